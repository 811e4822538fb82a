-- expect node: start a | start b | done b | start c | done c | start d | done a | done d | A B C D
-- expect node10: start a | start b | done b | start c | done c | start d | done a | done d | A B C D
-- expect browser: start a | start b | done b | start c | done c | start d | done a | done d | A B C D
--
-- Runs a job for each item, two at a time, and keeps the results in the order of the items.

local map = async(function(items, limit, job)
  local results, taken = {}, 0
  local work = async(function()
    while taken < #items do
      taken = taken + 1
      local index = taken -- other workers move `taken` while this one awaits
      results[index] = await(job(items[index]))
    end
  end)
  local workers = {}
  for i = 1, limit do
    workers[i] = work()
  end
  await(Promise.all(workers))
  return results
end)

local duration = { a = 200, b = 50, c = 70, d = 160 }
local download = async(function(name)
  print("start " .. name)
  await(Promise.delay(duration[name]))
  print("done " .. name)
  return name:upper()
end)

print(table.concat(await(map({ "a", "b", "c", "d" }, 2, download)), " "))

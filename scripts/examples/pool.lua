-- expect node: start a | start b | done b | start c | done c | start d | done a | done d | A B C D
-- expect node10: start a | start b | done b | start c | done c | start d | done a | done d | A B C D
-- expect browser: start a | start b | done b | start c | done c | start d | done a | done d | A B C D
--
-- Runs a job for each item, two at a time, and keeps the results in the order of the items. If one
-- failed, the other would be cancelled and no more would start.

local duration = { a = 200, b = 50, c = 70, d = 160 }

---@async
local function download(name)
  print("start " .. name)
  await(Promise.delay(duration[name]))
  print("done " .. name)
  return name:upper()
end

print(table.concat(await(Promise.map({ "a", "b", "c", "d" }, download, 2)), " "))

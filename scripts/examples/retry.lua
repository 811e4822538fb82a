-- expect node: busy; again in 50 ms | ETIMEDOUT; again in 100 ms | got the answer
-- expect node10: busy; again in 50 ms | ETIMEDOUT; again in 100 ms | got the answer
-- expect browser: busy; again in 50 ms | ETIMEDOUT; again in 100 ms | got the answer
--
-- Tries an operation again after a failure or a time-out, and waits twice as long each time.

local retry = async(function(operation, attempts, wait)
  for _ = 1, attempts - 1 do
    local ok, result = pcall(await, Promise.try(operation):timeout(200))
    if ok then return result end
    print(("%s; again in %d ms"):format(type(result) == "table" and result.code or result, wait))
    await(Promise.delay(wait))
    wait = wait * 2
  end
  return Promise.try(operation):timeout(200) -- the last failure is the caller's
end)

-- Stands in for a service that refuses the first request and never answers the second.
local requests = 0
local function ask()
  requests = requests + 1
  if requests == 1 then return Promise.reject("busy") end
  if requests == 2 then
    return Promise.new(function() end)
  end
  return Promise.delay(20, "the answer")
end

print("got " .. await(retry(ask, 5, 50)))

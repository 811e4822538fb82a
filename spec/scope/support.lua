-- What the specs of stops and requests share.
local loophost = require("loophost")

local support = {}

function support.forever()
  await(Promise.new(function() end))
end

--- A defer that takes `ms`, by default 10, and then logs its name and the time.
function support.slow(log, name, ms)
  return loophost.defer(function()
    await(Promise.delay(ms or 10))
    log(("%s at %d"):format(name, loophost.now()))
  end)
end

--- A defer that raises `reason` after `ms`.
function support.failing(reason, ms)
  return loophost.defer(function()
    await(Promise.delay(ms))
    error(reason, 0)
  end)
end

--- Starts an async function that waits for ever, with what `open(...)` gives in a <close> variable.
function support.waitWith(open, ...)
  return async(function(...)
    local _ <close> = open(...)
    support.forever()
  end)(...)
end

--- Awaits the promise, and logs as in "false ETIMEDOUT at 10".
function support.logOutcome(log, promise)
  local ok, value = pcall(await, promise)
  log(("%s %s at %d"):format(ok, type(value) == "table" and value.code or value, loophost.now()))
end

--- How many permits can be had now. It gives them back.
function support.freePermits(semaphore)
  local ok, permit = pcall(await, semaphore:acquire():timeout(1))
  if not ok then return 0 end
  local _ <close> = permit
  return 1 + support.freePermits(semaphore)
end

--- Keeps off standard error the warnings that a test is expected to cause. For a <close> variable.
function support.muteWarnings()
  warn("@off")
  return setmetatable({}, { __close = function() warn("@on") end })
end

return support

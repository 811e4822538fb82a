-- Each kind of work that a scope can own. It calls `fn` once, within 50 ms of the call or, where it
-- returns a trigger, of the trigger's call.
local loophost = require("loophost")

local function outsidePromise() return loophost.unscoped(Promise.withResolvers) end

return {
  Timeout = function(fn) setTimeout(fn, 5) end,
  Immediate = function(fn) setImmediate(fn) end,
  Tick = function(fn) nextTick(fn) end,
  Microtask = function(fn) queueMicrotask(fn) end,
  Frame = function(fn) requestAnimationFrame(fn) end,
  Delay = function(fn) Promise.delay(5):andThen(fn) end,
  QueuedHandler = function(fn) Promise.resolve():andThen(fn) end,
  Thenable = function(fn) Promise.resolve({ andThen = fn }) end,
  Interval = function(fn)
    local id
    id = setInterval(function()
      clearInterval(id)
      fn()
    end, 5)
  end,
  Handler = function(fn)
    local promise, resolve = outsidePromise()
    promise:andThen(fn)
    return resolve
  end,
  Await = function(fn)
    local promise, resolve = outsidePromise()
    async(function() fn(await(promise)) end)()
    return resolve
  end,
  Listener = function(fn)
    local target = loophost.unscoped(loophost.events)
    target:addEventListener("hit", fn)
    return function() target:dispatchEvent("hit") end
  end,
  Observer = function(fn)
    local proxy = loophost.observe({}, fn)
    return function() proxy.changed = true end
  end,
}

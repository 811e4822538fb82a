-- The loop skips the queue where a job would be the very next one. No script may be able to tell.
local loophost = require("loophost")
local s = require("spec.support.scenario")

TestShortcuts = {}

--- Starts `fn` in a new scope, which it gets, and resumes that scope a little later.
local function resumedLater(fn)
  return s.order({ "resume", "went on" }, function(log)
    local scope = loophost.scope()
    scope:run(fn, scope, s.say(log, "went on"))
    setTimeout(function()
      log("resume")
      scope:resume()
    end, 10)
  end)
end

for name, value in pairs({ Value = s.noop, Promise = function() return Promise.resolve() end }) do
  TestShortcuts["testPauseHoldsAnAwaitOfASettled" .. name] = resumedLater(function(scope, goOn)
    async(function()
      await(nil)
      scope:pause()
      await(value())
      goOn()
    end)()
  end)
end

TestShortcuts.testPauseHoldsTheNextHandler = resumedLater(function(scope, goOn)
  Promise.resolve():andThen(function() scope:pause() end):andThen(goOn)
end)

TestShortcuts.testPauseHoldsTheCaller = resumedLater(function(scope, goOn)
  async(function()
    await(async(function()
      s.sleep(1)
      scope:pause()
    end)())
    goOn()
  end)()
end)

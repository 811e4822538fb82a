local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")
local work = require("spec.scope.work")

local function paused(expected, from, to, scenario)
  return s.order(expected, function(log)
    local scope = loophost.scope()
    scope:run(scenario, function() log(("%g"):format(loophost.now())) end, scope)
    setTimeout(scope.pause, from, scope)
    setTimeout(scope.resume, to, scope)
  end)
end

TestPause = {}

for name, start in pairs(work) do
  TestPause["testHolds" .. name] = spec.async(function()
    local fn, calls = s.spy()
    local scope = loophost.scope()
    local trigger = scope:run(start, fn) or s.noop
    scope:pause()
    trigger()
    s.sleep(100)
    lu.assertEquals(#calls, 0)
    scope:resume()
    lu.assertEquals(#calls, 0)
    s.sleep(50)
    lu.assertEquals(#calls, 1)
  end)
end

TestPause.testTimerKeepsWhatWasLeft = paused(
  { "130" },
  10,
  110,
  function(logTime) setTimeout(logTime, 30) end
)

TestPause.testNoBurstOnResume = paused({ "10", "120", "130" }, 15, 115, function(logTime, scope)
  setInterval(function()
    logTime()
    if loophost.now() >= 130 then scope:cancel() end
  end, 10)
end)

TestPause.testReachesNestedScopes = paused(
  { "130" },
  10,
  110,
  function(logTime) loophost.scope():run(setTimeout, logTime, 30) end
)

TestPause.testTimerSetWhilePausedStartsOnResume = s.order({ "110" }, function(log)
  local scope = loophost.scope()
  scope:pause()
  scope:pause()
  scope:run(setTimeout, function() log(("%g"):format(loophost.now())) end, 10)
  setTimeout(scope.resume, 100, scope)
end)

TestPause.testChildStaysPausedWhenItsParentResumes = s.order({ "resume", "child" }, function(log)
  local parent = loophost.scope()
  local child = parent:run(loophost.scope)
  child:run(setTimeout, log, 5, "child")
  child:pause()
  parent:pause()
  parent:resume()
  setTimeout(log, 50, "resume")
  setTimeout(child.resume, 50, child)
end)

TestPause.testHeldJobsKeepTheirOrder = s.order({ "1", "2", "3", "4" }, function(log)
  local scope = loophost.scope()
  scope:run(function()
    setImmediate(log, "3")
    setImmediate(log, "4")
    queueMicrotask(s.say(log, "1"))
    queueMicrotask(s.say(log, "2"))
  end)
  scope:pause()
  setTimeout(scope.resume, 10, scope)
end)

TestPause.testHeldEventsAreNotOvertaken = s.order({ "1", "2", "3" }, function(log)
  local scope, target = loophost.scope(), loophost.events()
  scope:run(target.addEventListener, target, "hit", log)
  scope:pause()
  target:dispatchEvent("hit", "1")
  target:dispatchEvent("hit", "2")
  scope:resume()
  target:dispatchEvent("hit", "3")
end)

TestPause.testPausedWorkLetsTheLoopEnd = s.order({ "end" }, function(log)
  local scope = loophost.scope()
  scope:run(setInterval, log, 5, "tick")
  scope:run(requestAnimationFrame, log)
  scope:pause()
  setTimeout(log, 50, "end")
end)

TestPause.testHeldWorkCanBeCleared = s.order({ "end" }, function(log)
  local scope = loophost.scope()
  local timer = scope:run(setTimeout, log, 5, "timer")
  local immediate = scope:run(setImmediate, log, "immediate")
  scope:pause()
  setTimeout(function()
    clearTimeout(timer)
    clearImmediate(immediate)
    scope:resume()
    log("end")
  end, 20)
end)

TestPause.testCancelWhilePausedCleansUp = s.order({ "closed", "finally" }, function(log)
  local scope = loophost.scope()
  scope:run(function()
    async(function()
      local _ <close> = s.closer(s.say(log, "closed"))
      log(await("resumed"))
    end)():finally(s.say(log, "finally"))
  end)
  scope:pause()
  setTimeout(scope.cancel, 10, scope)
end)

TestPause.testTiesKeepTheirOrderAcrossScopes = s.order({ "A", "B", "C", "D" }, function(log)
  local outer = loophost.scope()
  local inner = outer:run(loophost.scope)
  for i, name in ipairs({ "A", "B", "C", "D" }) do
    (i % 2 == 1 and outer or inner):run(setTimeout, log, 10, name)
  end
  outer:pause()
  setTimeout(outer.resume, 50, outer)
end)

TestPause.testRefreshedTimerKeepsItsPlace = s.order({ "B", "A" }, function(log)
  local scope = loophost.scope()
  local first = scope:run(setTimeout, log, 10, "A")
  scope:run(setTimeout, log, 10, "B")
  loophost.refresh(first)
  scope:pause()
  scope:resume()
end)

for name, gap in pairs({ Together = false, Apart = true }) do
  TestPause["testEventsKeepTheirOrderThroughTwoPausesEnded" .. name] = s.order(
    { "first", "second" },
    function(log)
      local outer, target = loophost.scope(), loophost.events()
      local inner = outer:run(loophost.scope)
      inner:run(target.addEventListener, target, "news", log)
      outer:pause()
      target:dispatchEvent("news", "first")
      s.sleep(5)
      inner:pause()
      target:dispatchEvent("news", "second")
      s.sleep(5)
      outer:resume()
      if gap then s.sleep(5) end
      inner:resume()
    end
  )
end

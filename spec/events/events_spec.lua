local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")

local function withTarget(expected, scenario)
  return s.order(expected, function(log) scenario(loophost.events(), log) end)
end

TestEvents = {}

TestEvents.testListenersRunAtOnce = withTarget({ "a", "b", "end", "a!", "b!" }, function(t, log)
  for _, entry in ipairs({ "a", "b" }) do
    t:addEventListener("hit", function()
      log(entry)
      nextTick(log, entry .. "!")
    end)
  end
  t:addEventListener("other", error)
  loophost.events():dispatchEvent("hit")
  t:dispatchEvent("hit")
  log("end")
end)

TestEvents.testPassesValuesOrTheEventTable = spec.async(function()
  local target, event = loophost.events(), { type = "hit" }
  local listener, calls = s.spy()
  target:addEventListener("hit", listener)
  target:dispatchEvent("hit", nil, 2, nil)
  target:dispatchEvent(event)
  lu.assertEquals(calls, { { nil, 2, n = 3 }, { event, n = 1 } })
  lu.assertIs(calls[2][1], event)
end)

TestEvents.testAListenerIsAddedOnce = withTarget({ "first" }, function(t, log)
  t:addEventListener("hit", log)
  t:addEventListener("hit", log)
  t:removeEventListener("other", log)
  t:dispatchEvent("hit", "first")
  t:removeEventListener("hit", log)
  t:dispatchEvent("hit", "second")
end)

TestEvents.testOnceIsRemovedBeforeItRuns = withTarget({ "once" }, function(t, log)
  t:addEventListener("hit", function()
    log("once")
    t:dispatchEvent("hit")
  end, { once = true })
  t:dispatchEvent("hit")
  t:dispatchEvent("hit")
end)

TestEvents.testChangesDuringADispatch = withTarget({ "a", "c", "|", "c", "added" }, function(t, log)
  local removed = s.say(log, "removed")
  local function first()
    log("a")
    t:removeEventListener("hit", first)
    t:removeEventListener("hit", removed)
    t:addEventListener("hit", s.say(log, "added"))
    collectgarbage()
  end
  for _, listener in ipairs({ first, removed, s.say(log, "c") }) do
    t:addEventListener("hit", listener)
  end
  t:dispatchEvent("hit")
  log("|")
  t:dispatchEvent("hit")
end)

TestEvents.testErrorIsUncaughtAndStopsNoOtherListener = spec.async(function()
  local errors <close> = s.uncaught()
  local listener, calls = s.spy()
  local target = loophost.events()
  target:addEventListener("hit", s.raises("broken"))
  target:addEventListener("hit", listener)
  target:dispatchEvent("hit")
  lu.assertEquals(#calls, 1)
  s.drain()
  lu.assertEquals({ #errors, errors[1][1] }, { 1, "broken" })
end)

TestEvents.testEndlessDispatchIsAStackOverflow = spec.async(function()
  local errors <close> = s.uncaught()
  local target = loophost.events()
  target:addEventListener("hit", function() target:dispatchEvent("hit") end)
  target:dispatchEvent("hit")
  s.drain()
  lu.assertStrContains(errors[1][1], "stack overflow")
end)

TestEvents.testOrderSurvivesManyRemovals = withTarget({ "100", "200", "300" }, function(t, log)
  for i = 1, 300 do
    local listener = s.say(log, tostring(i))
    t:addEventListener("hit", listener)
    if i % 100 ~= 0 then t:removeEventListener("hit", listener) end
  end
  t:dispatchEvent("hit")
end)

TestEvents.testListenersHoldNeitherLoopNorTarget = spec.async(function()
  local isGone
  (function()
    local target = loophost.events()
    target:addEventListener("hit", function() return target end)
    isGone = s.watch(target)
  end)()
  lu.assertEquals(loophost.pending(), {})
  lu.assertTrue(isGone())
end)

TestEvents.testWrongArgumentsAreRefused = spec.async(function()
  local target = loophost.events()
  s.assertBlames(function() target:addEventListener("hit") end, "function")
  s.assertBlames(function() target:dispatchEvent({}) end, "type")
  s.assertBlames(function() target.addEventListener("hit", print) end, ":addEventListener(")
end)

TestEvents.testReplacementWaitsForTheNextDispatch = withTarget({ "a", "|", "c" }, function(t, log)
  local function b() log("b") end
  t:addEventListener("x", function()
    log("a")
    t:removeEventListener("x", b)
    t:addEventListener("x", function() log("c") end)
  end, { once = true })
  t:addEventListener("x", b)
  t:dispatchEvent("x")
  log("|")
  t:dispatchEvent("x")
end)

-- The rules of host/core/README.md and corners.md, one test each.
local loophost = require("loophost")
local s = require("spec.support.scenario")

local order, say = s.order, s.say

local function words(text)
  local list = {}
  for word in text:gmatch("%S+") do
    list[#list + 1] = word
  end
  return list
end

local function each(node, node10, browser)
  return { node = words(node), node10 = words(node10), browser = browser and words(browser) }
end

local function at(log, name)
  return function() log(("%s@%g"):format(name, loophost.now())) end
end

TestCheckpoint = {}

TestCheckpoint.testFollowsTheMainScript = order(
  each("main tick micro timer", "main tick micro timer", "main micro tick timer"),
  function(log)
    setTimeout(log, 0, "timer")
    queueMicrotask(say(log, "micro"))
    nextTick(log, "tick")
    log("main")
  end
)

TestCheckpoint.testTickFromAMicrotaskWaitsForTheWholeQueue = order(
  each("m1 m2 m3 tick", "m1 m2 m3 tick", "m1 m2 tick m3"),
  function(log)
    queueMicrotask(function()
      log("m1")
      nextTick(log, "tick")
      queueMicrotask(say(log, "m3"))
    end)
    queueMicrotask(say(log, "m2"))
  end
)

TestCheckpoint.testMicrotaskFromATickWaitsForAllTicks = order(
  each("t1 t2 micro", "t1 t2 micro", "t1 micro t2"),
  function(log)
    nextTick(function()
      log("t1")
      queueMicrotask(say(log, "micro"))
      nextTick(log, "t2")
    end)
  end
)

for name, schedule in pairs({ Timers = setTimeout, Immediates = setImmediate }) do
  TestCheckpoint["testBetween" .. name] = order(
    each("a a! b b!", "a b a! b!", "a a! b b!"),
    function(log)
      for _, entry in ipairs({ "a", "b" }) do
        schedule(function()
          log(entry)
          nextTick(log, entry .. "!")
        end)
      end
    end
  )
end

TestCheckpoint.testBetweenGroupsOfTimers = order(words("a a! b b!"), function(log)
  for delay, entry in ipairs({ "a", "b" }) do
    setTimeout(function()
      log(entry)
      nextTick(log, entry .. "!")
    end, delay)
  end
  loophost.block(10)
end)

TestPhases = {}

TestPhases.testFirstTurnWaitsForShortTimers = order(
  each("timer immediate", "timer immediate", "immediate timer"),
  function(log)
    setImmediate(log, "immediate")
    queueMicrotask(function() setTimeout(log, 0, "timer") end)
  end
)

TestPhases.testCheckFollowsTimers = order(
  each("immediate timer", "immediate timer", "timer immediate"),
  function(log)
    setTimeout(function()
      setTimeout(log, 0, "timer")
      setImmediate(log, "immediate")
    end)
  end
)

TestPhases.testImmediateFromCheckWaitsForTheNextTurn = order(
  each("a b timer c", "a b timer c", "a b c timer"),
  function(log)
    setImmediate(function()
      log("a")
      setTimeout(log, 1, "timer")
      loophost.block(2)
      setImmediate(log, "c")
    end)
    setImmediate(log, "b")
  end
)

TestPhases.testPollDoesNotWaitWhileAnImmediateIsQueued = order(
  each("i@1 t@50", "i@1 t@50", "i@0 t@50"),
  function(log)
    setTimeout(at(log, "t"), 50)
    setImmediate(setImmediate, at(log, "i"))
  end
)

TestPhases.testTimersPhaseReadsTheTimeOnce = order(words("a immediate b"), function(log)
  setTimeout(function()
    log("a")
    loophost.block(20)
    setImmediate(log, "immediate")
  end, 10)
  setTimeout(log, 15, "b")
end)

TestPhases.testErrorBeforeExitDoesNotBringItAgain = order(words("oops"), function(log)
  loophost.on("uncaughtException", log)
  loophost.on("beforeExit", s.raises("oops"))
end)

TestPhases.testWhereTheLoopEnds = order(each("immediate unref", "immediate"), function(log)
  setImmediate(function()
    loophost.unref(setTimeout(log, 1, "unref"))
    loophost.block(5)
    log("immediate")
  end)
end)

TestTimerOrder = {}

TestTimerOrder.testByDeadlineThenArming = order(words("a b c d"), function(log)
  setTimeout(log, 30, "d")
  setTimeout(log, 20, "b")
  setTimeout(function()
    log("a")
    setTimeout(log, 10, "c")
  end, 10)
end)

TestTimerOrder.testZeroIsOneInNode = order(each("1 0", "1 0", "0 1"), function(log)
  setTimeout(log, 1, "1")
  setTimeout(log, 0, "0")
end)

TestTimerOrder.testLateTimersRunInGroups = order(each("A C B", "A C B", "A B C"), function(log)
  setTimeout(log, 10, "A")
  setTimeout(log, 12, "B")
  loophost.block(5)
  setTimeout(log, 10, "C")
  loophost.block(20)
end)

TestTimerOrder.testGroupKeepsItsPlaceWhenItsFirstTimerIsCleared = order(
  each("C B", "C B", "B C"),
  function(log)
    local first = setTimeout(log, 10, "A")
    setTimeout(log, 12, "B")
    loophost.block(5)
    setTimeout(log, 10, "C")
    clearTimeout(first)
    loophost.block(20)
  end
)

local function twice(log, body)
  local id, count = nil, 0
  id = setInterval(function()
    count = count + 1
    at(log, "i")()
    if count == 1 then return body() end
    clearInterval(id)
  end, 10)
end

TestTimerOrder.testIntervalCountsFromTheStartOfItsCallback = order(words("i@10 i@20"), function(log)
  twice(log, function() loophost.block(4) end)
end)

TestTimerOrder.testLateIntervalDoesNotCatchUp = order({ node = words("i@36 i@46") }, function(log)
  twice(log, s.noop)
  setImmediate(loophost.block, 35)
end)

TestTimerOrder.testWhenAnIntervalIsRearmed = order(
  each("i@10 callback i@20 micro", "i@10 callback i@20 micro", "i@10 i@20 callback micro"),
  function(log)
    twice(log, function()
      setTimeout(log, 10, "callback")
      queueMicrotask(function() setTimeout(log, 10, "micro") end)
    end)
  end
)

TestNesting = {}

local clamped = { browser = words("0 0 0 0 0 0 4 8") }

local function chain(schedule)
  return function(log)
    local count = 0
    local function step()
      count = count + 1
      log(("%g"):format(loophost.now()))
      if count < 8 then schedule(step) end
    end
    setTimeout(step)
  end
end

TestNesting.testSeventhLevelWaits4ms = order(clamped, chain(setTimeout))

TestNesting.testCheckpointKeepsTheLevel =
  order(clamped, chain(function(step) nextTick(setTimeout, step) end))

TestNesting.testOtherTasksResetTheLevel = order(
  { browser = words("0 0 0 0 0 0 0 0") },
  chain(function(step) setImmediate(setTimeout, step) end)
)

TestNesting.testNodeHasNoLevels = order({ node = words("1 2 3 4 5 6 7 8") }, chain(setTimeout))

TestNesting.testEachRepeatIsOneDeeper = order(clamped, function(log)
  local id
  id = setInterval(function()
    log(("%g"):format(loophost.now()))
    if loophost.now() >= 8 then clearInterval(id) end
  end)
end)

TestVirtualClock = {}

TestVirtualClock.testStandsStillInCallbacksAndJumps = order(
  words("main@0 micro@0 day@8.64e+07"),
  function(log)
    setTimeout(at(log, "day"), 86400000)
    queueMicrotask(at(log, "micro"))
    at(log, "main")()
  end
)

TestVirtualClock.testBlockOnlyMovesTime = order(words("main@3.6e+06 timer"), function(log)
  setTimeout(log, 5, "timer")
  loophost.block(3600000)
  at(log, "main")()
end)

TestVirtualClock.testSpinningOnImmediatesReachesATimer = order({ "done@3" }, function(log)
  local fired = false
  setTimeout(function() fired = true end, 3)
  local function spin()
    if fired then return at(log, "done")() end
    setImmediate(spin)
  end
  spin()
end)

TestIntervalOnAScopesClock = {}

-- The browser's grid is on the loop's clock, where such an interval has no deadline.
TestIntervalOnAScopesClock.testKeepsItsDelay = order(words("t@57 t@107 t@157"), function(log)
  s.sleep(7)
  local scope = loophost.scope()
  scope:setSpeed(2)
  scope:run(setInterval, at(log, "t"), 100)
  setTimeout(scope.cancel, 160, scope)
end)

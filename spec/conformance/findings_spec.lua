-- Corners that comparing with the real runtimes brought to light. Each order is the real one.
local loophost = require("loophost")
local spec = require("loophost.spec")

local block, on, refresh, unref = loophost.block, loophost.on, loophost.refresh, loophost.unref

--- As spec.assertOrder, with each order as words. The scenario also gets `logs`, which makes a
--- callback that logs its entry.
local function assertOrders(orders, scenario)
  local expected = {}
  for profile, order in pairs(orders) do
    expected[profile] = {}
    for entry in order:gmatch("%S+") do
      table.insert(expected[profile], entry)
    end
  end
  spec.assertOrder(expected, function(log)
    scenario(log, function(entry)
      return function() log(entry) end
    end)
  end)
end

TestRealTimers = {}

function TestRealTimers:testLateGroupKeepsThePlaceOfItsClearedTimer()
  assertOrders({ node = "C B", node10 = "C B" }, function(_, logs)
    local a = setTimeout(logs("A"), 10)
    setTimeout(logs("B"), 12)
    block(5)
    setTimeout(logs("C"), 10)
    clearTimeout(a)
    block(20)
  end)
end

function TestRealTimers:testLateGroupKeepsThePlaceOfItsRefreshedTimer()
  assertOrders({ node = "A B", node10 = "A B" }, function(_, logs)
    local a = setTimeout(logs("A"), 10)
    setTimeout(logs("B"), 12)
    block(5)
    refresh(a)
    block(20)
  end)
end

function TestRealTimers:testTimeoutRefreshesItself()
  assertOrders({ node = "A A", node10 = "A A" }, function(log)
    local id, again = nil, true
    id = setTimeout(function()
      log("A")
      if again then refresh(id) end
      again = false
    end, 10)
  end)
end

function TestRealTimers:testRefreshFromTheCheckpointMissesTheNextTimerOfTheGroup()
  assertOrders({ node = "A B C", node10 = "A B C" }, function(log, logs)
    local b
    setTimeout(function()
      log("A")
      nextTick(refresh, b)
      setTimeout(logs("C"), 1)
    end, 10)
    b = setTimeout(logs("B"), 10)
  end)
end

function TestRealTimers:testOverdueUnreferencedTimerAfterTheLastImmediate()
  assertOrders({ node = "immediate timer", node10 = "immediate" }, function(log, logs)
    setImmediate(function()
      unref(setTimeout(logs("timer"), 1))
      block(5)
      log("immediate")
    end)
  end)
end

function TestRealTimers:testOverdueUnreferencedTimerAfterTheMainScript()
  assertOrders({ node = "main", node10 = "main" }, function(log, logs)
    unref(setTimeout(logs("timer"), 1))
    block(5)
    log("main")
  end)
end

TestRealRejections = {}

function TestRealRejections:testRejectionThatAnEarlierReportCatches()
  local orders = { node = "1 2 3 caught", node10 = "1 3 caught", browser = "1 caught 3" }
  assertOrders(orders, function(log, logs)
    local second
    on("unhandledRejection", function(reason)
      log(reason)
      if reason == "1" then second:catch(logs("caught")) end
    end)
    on("rejectionHandled", logs("handled"))
    Promise.reject("1")
    second = Promise.reject("2")
    Promise.reject("3")
  end)
end

function TestRealRejections:testRejectionByARejectionHandledHandlerJoinsTheBatch()
  local order = "1 caught handled 2 3 tick"
  assertOrders({ node = order, node10 = order }, function(log, logs)
    on("unhandledRejection", function(reason) log(reason) end)
    on("rejectionHandled", function()
      log("handled")
      nextTick(logs("tick"))
      Promise.reject("3")
    end)
    local first = Promise.reject("1")
    setImmediate(function()
      Promise.reject("2")
      first:catch(logs("caught"))
    end)
  end)
end

function TestRealRejections:testBrowserJudgesARejectionInALaterTask()
  assertOrders({ node = "1 caught handled", browser = "caught" }, function(log, logs)
    on("unhandledRejection", function(reason) log(reason) end)
    on("rejectionHandled", logs("handled"))
    local rejected = Promise.reject("1")
    setImmediate(function() rejected:catch(logs("caught")) end)
  end)
end

function TestRealRejections:testBrowserQueuesRejectionHandledAtTheCatch()
  assertOrders({ browser = "1 caught before handled after" }, function(log, logs)
    on("unhandledRejection", function(reason) log(reason) end)
    on("rejectionHandled", logs("handled"))
    local rejected = Promise.reject("1")
    setTimeout(function()
      setImmediate(logs("before"))
      rejected:catch(logs("caught"))
      setImmediate(logs("after"))
    end, 5)
  end)
end

TestRealErrors = {}

--- As assertOrders, under a handler that logs each error. `fails` makes a callback that queues a
--- tick, named as its error with a "t" before it, and then raises.
local function assertOrdersOfErrors(orders, scenario)
  assertOrders(orders, function(log, logs)
    on("uncaughtException", function(err) log(err) end)
    scenario(log, logs, function(name)
      return function()
        nextTick(logs("t" .. name))
        error(name, 0)
      end
    end)
  end)
end

function TestRealErrors:testNoCheckpointFollowsAnImmediateThatRaised()
  local orders = { node = "A B tA C", node10 = "A B C tA", browser = "A tA B C" }
  assertOrdersOfErrors(orders, function(_, logs, fails)
    setImmediate(fails("A"))
    setImmediate(logs("B"))
    setImmediate(logs("C"))
  end)
end

function TestRealErrors:testOnlyItsOwnGroupOvertakesTheCheckpointOfATimerThatRaised()
  assertOrdersOfErrors({ node = "A B tA tB C", node10 = "A B tA tB C" }, function(_, logs, fails)
    setTimeout(fails("A"), 5)
    setTimeout(fails("B"), 5)
    setTimeout(logs("C"), 8)
    block(20)
  end)
end

function TestRealErrors:testTickThatRaisesLetsTheNextTimerGoFirst()
  assertOrdersOfErrors({ node = "A B tA", node10 = "A tA B" }, function(_, logs, fails)
    setTimeout(function() nextTick(fails("A")) end, 5)
    setTimeout(logs("B"), 8)
    block(20)
  end)
end

function TestRealErrors:testRestOfTheCheckpointWaitsForTheNextPhase()
  assertOrdersOfErrors({ node = "A B tA", node10 = "A B tA" }, function(_, logs, fails)
    setImmediate(logs("B"))
    nextTick(fails("A"))
  end)
end

function TestRealErrors:testRestOfTheCheckpointRunsWithNoOtherWork()
  assertOrdersOfErrors({ node = "A tA B", node10 = "A tA B" }, function(_, logs, fails)
    nextTick(fails("A"))
    setTimeout(logs("B"), 50)
  end)
  assertOrdersOfErrors({ node = "A tA" }, function(_, _, fails) nextTick(fails("A")) end)
end

function TestRealErrors:testMicrotaskThatRaisesCutsNothing()
  assertOrdersOfErrors({ node = "A M tA B", browser = "A M tA B" }, function(_, logs, fails)
    setImmediate(logs("B"))
    queueMicrotask(fails("A"))
    queueMicrotask(logs("M"))
  end)
end

function TestRealErrors:testLastImmediateThatRaisesStartsTheNextBatch()
  local function scenario(_, logs, fails)
    setImmediate(function()
      setImmediate(logs("next"))
      setTimeout(logs("timer"), 1)
      block(5)
      fails("B")()
    end)
  end
  assertOrdersOfErrors({ node = "B next tB timer", node10 = "B timer tB next" }, scenario)
  assertOrdersOfErrors({ node10 = "A B next tA tB timer" }, function(log, logs, fails)
    setImmediate(fails("A"))
    scenario(log, logs, fails)
  end)
end

function TestRealErrors:testHandlerCanStillRefreshTheNextTimer()
  assertOrdersOfErrors({ node = "A tA C B" }, function(_, logs, fails)
    setTimeout(fails("A"), 5)
    local b = setTimeout(logs("B"), 5)
    setTimeout(logs("C"), 7)
    on("uncaughtException", function() refresh(b) end)
  end)
end

function TestRealErrors:testOnlyNode10EndsAnIntervalThatRaised()
  local orders = { node = "A tA A tA", node10 = "A tA", browser = "A tA A tA" }
  assertOrdersOfErrors(
    orders,
    function(_, _, fails) setTimeout(clearInterval, 25, setInterval(fails("A"), 10)) end
  )
end

TestRealBlocking = {}

--- Logs the times of an interval's first three runs. The loop is blocked from 90 ms to `resumeAt`.
local function beats(resumeAt)
  return function(log)
    local left, id = 3, nil
    id = setInterval(function()
      log(tostring(loophost.now()))
      left = left - 1
      if left == 0 then clearInterval(id) end
    end, 400)
    setTimeout(block, 90, resumeAt - 90)
  end
end

function TestRealBlocking:testOnlyChromiumKeepsALateIntervalOnItsGrid()
  assertOrders({ node = "440 840 1240", browser = "440 800 1200" }, beats(440))
  assertOrders({ browser = "1340 1600 2000" }, beats(1340))
end

function TestRealBlocking:testChromiumSkipsABeatThatIsTooNear()
  assertOrders({ browser = "780 800 1200" }, beats(780))
  assertOrders({ browser = "790 1200 1600" }, beats(790))
end

function TestRealBlocking:testChromiumQueuesATimerOnlyBetweenTasks()
  assertOrders({ browser = "soon due later" }, function(log, logs)
    setTimeout(logs("due"), 10)
    block(30)
    setTimeout(function()
      log("soon")
      setTimeout(logs("later"), 0)
    end, 0)
  end)
end

TestRealMicrotasks = {}

function TestRealMicrotasks:testOnlyNodeWrapsThePromiseThatTryGets()
  assertOrders({ node = "plain try", browser = "try plain" }, function(_, logs)
    Promise.try(Promise.resolve):andThen(logs("try"))
    Promise.resolve():andThen(logs("plain"))
  end)
end

function TestRealMicrotasks:testObserversShareOneMicrotaskOldestFirst()
  assertOrders({ browser = "older newer microtask" }, function(_, logs)
    local older = loophost.observe({}, logs("older"))
    local newer = loophost.observe({}, logs("newer"))
    newer.x = 1
    queueMicrotask(logs("microtask"))
    older.x = 1
  end)
end

TestRealStarvation = {}

function TestRealStarvation:testTaskWithNoDelayWaitsForThreeTimersAtMost()
  assertOrders({ browser = "1 2 3 4 soon 5", node = "1 2 3 4 5 soon" }, function(log, logs)
    setTimeout(function()
      log("1")
      setTimeout(logs("soon"), 0)
    end, 17)
    for i = 2, 5 do
      setTimeout(logs(tostring(i)), 17)
    end
  end)
end

function TestRealStarvation:testBatchOfRejectionsOvertakesAsOneTask()
  assertOrders({ browser = "1 2 3 4 a b 5" }, function(log, logs)
    on("unhandledRejection", function(reason) log(reason) end)
    setTimeout(function()
      log("1")
      Promise.reject("a")
      Promise.reject("b")
    end, 17)
    for i = 2, 5 do
      setTimeout(logs(tostring(i)), 17)
    end
  end)
end

function TestRealStarvation:testClearedTimerThatWasDueCountsAmongTheThree()
  assertOrders({ browser = "1 3 4 soon 5" }, function(log, logs)
    local ids = {}
    setTimeout(function()
      log("1")
      clearTimeout(ids[2])
      setTimeout(logs("soon"), 0)
    end, 17)
    for i = 2, 5 do
      ids[i] = setTimeout(logs(tostring(i)), 17)
    end
  end)
end

function TestRealStarvation:testClearedTimerWithNoDelayUsesUpTheTurn()
  assertOrders({ browser = "1 2 3 4 5 soon" }, function(log, logs)
    setTimeout(function()
      log("1")
      clearTimeout(setTimeout(logs("cleared"), 0))
      setTimeout(logs("soon"), 0)
    end, 17)
    for i = 2, 5 do
      setTimeout(logs(tostring(i)), 17)
    end
  end)
end

function TestRealStarvation:testBeatThatTheClampPutsOffUsesUpTheTurn()
  assertOrders({ browser = "3 6 9 12 15 21" }, function(log)
    local timers, runs, id = 0, 0, nil
    local function logTimers() log(tostring(timers)) end
    setTimeout(function()
      id = setInterval(function()
        logTimers()
        runs = runs + 1
        if runs < 5 then return end
        clearInterval(id)
        setImmediate(logTimers)
      end, 0)
    end, 10)
    for _ = 1, 30 do
      setTimeout(function() timers = timers + 1 end, 10)
    end
  end)
end

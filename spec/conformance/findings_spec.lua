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

local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")
local support = require("spec.scope.support")
local work = require("spec.scope.work")

local group, defer, logOutcome = loophost.group, loophost.defer, support.logOutcome

local function slowCleanUp(log, entry, ms)
  return defer(function()
    s.sleep(ms)
    log(entry)
  end)
end

TestGroup = {}

TestGroup.testPassesArgumentsAndValues = spec.async(function()
  s.assertFulfils(group(function(...) return select("#", ...), ... end, nil, 2), 2, nil, 2)
  s.assertFulfils(group(s.noop))
  s.assertFulfils(group(Promise.delay, 5, "adopted"), "adopted")
end)

TestGroup.testRunsAtOnceInAScopeOfItsOwn = spec.async(function()
  local inside
  local promise = group(function() inside = loophost.currentScope() end)
  lu.assertEquals(inside:status(), "active")
  await(promise)
  lu.assertEquals(inside:status(), "cancelled")
end)

for name in ("Timeout Immediate Tick Microtask Frame Delay Interval"):gmatch("%a+") do
  for depth = 0, 2 do
    TestGroup["testWaitsFor" .. name .. depth] = s.order({ "work", "ended" }, function(log)
      await(group(function()
        local scope = loophost.currentScope()
        for _ = 1, depth do
          scope = scope:run(loophost.scope)
        end
        scope:run(work[name], s.say(log, "work"))
      end))
      log("ended")
    end)
  end
end

TestGroup.testWaitsForAFunctionThatAwaitsTheOutside = s.order({ "true 1 at 30" }, function(log)
  local outside = Promise.delay(30)
  logOutcome(log, group(function() return 1, async(await)(outside) end))
end)

TestGroup.testWaitsForAHandlerOnAFrame = s.order({ "frame", "ended" }, function(log)
  await(group(function() loophost.nextFrame():andThen(s.say(log, "frame")) end))
  log("ended")
end)

TestGroup.testWaitsForAHandlerOnAPromiseFromOutside = s.order({ "handler", "ended" }, function(log)
  local outside = Promise.delay(30)
  await(group(function() outside:andThen(s.say(log, "handler")) end))
  log("ended")
end)

TestGroup.testWaitsForAPausedScope = s.order({ "timer", "true nil at 60" }, function(log)
  local inner
  local promise = group(function()
    inner = loophost.scope()
    inner:run(setTimeout, log, 10, "timer")
    inner:pause()
  end)
  setTimeout(inner.resume, 50, inner)
  logOutcome(log, promise)
end)

TestGroup.testEndsWhenItsLastWorkIsClearedFromOutside = s.order({ "true nil at 5" }, function(log)
  local id
  local promise = group(function() id = setTimeout(log, 100, "never") end)
  setTimeout(clearTimeout, 5, id)
  logOutcome(log, promise)
end)

TestGroup.testCancelsWhatItDoesNotWaitFor = s.order({ "true nil at 0" }, function(log)
  local target = loophost.events()
  logOutcome(
    log,
    group(function()
      target:addEventListener("hit", log)
      loophost.unref(setTimeout(log, 10, "unref"))
      s.never():catch(log)
    end)
  )
  target:dispatchEvent("hit", "listener")
  s.sleep(20)
end)

TestGroup.testEndsARaceAndLosesNothing = spec.async(function()
  local first, second, lock = loophost.channel(1), loophost.channel(1), loophost.semaphore(1)
  local function race()
    return Promise.race({
      first:receive(),
      second:receive(),
      loophost.channel():receive(),
      loophost.events():wait("never"),
      lock:acquire(),
      lock:acquire(),
    })
  end
  first:send("first")
  second:send("second")
  s.assertFulfils(group(race), "first")
  s.assertFulfils(group(race), "second")
  lu.assertEquals(support.freePermits(lock), 1)
end)

TestGroup.testWaitsForWhatItSends = s.order({ "true nil at 5" }, function(log)
  local channel = loophost.channel()
  setTimeout(channel.receive, 5, channel)
  logOutcome(log, group(function() channel:send(1) end))
end)

local failures = {
  Function = function()
    s.sleep(5)
    error("boom", 0)
  end,
  Callback = function() setTimeout(error, 5, "boom", 0) end,
  Rejection = function() s.rejectAfter(5, "boom") end,
  Child = function()
    async(function() error(await(Promise.delay(5, "boom")), 0) end)()
  end,
  InnerScope = function() loophost.scope():run(setTimeout, error, 5, "boom", 0) end,
  InnerGroup = function() group(setTimeout, error, 5, "boom", 0) end,
  Listener = function()
    local target = loophost.events()
    target:addEventListener("hit", s.raises("boom"))
    setTimeout(target.dispatchEvent, 5, target, "hit")
  end,
}

for name, fail in pairs(failures) do
  TestGroup["testFailsWith" .. name] = s.order({ "cleaned", "false boom at 15" }, function(log)
    logOutcome(
      log,
      group(function()
        async(function()
          local _ <close> = slowCleanUp(log, "cleaned", 10)
          s.sleep(1000)
          log("never")
        end)()
        fail()
      end)
    )
  end)
end

TestGroup.testFailsAtOnce = s.order({ "false boom at 0" }, function(log)
  logOutcome(
    log,
    group(function()
      setTimeout(log, 1, "never")
      error("boom", 0)
    end)
  )
end)

TestGroup.testAHandledFailureIsNone = s.order({ "true boom at 5" }, function(log)
  logOutcome(log, group(function() return s.reasonOf(s.rejectAfter(5, "boom")) end))
end)

TestGroup.testAnyValueIsAReason = spec.async(function()
  for _, reason in ipairs({ false, {}, 0 }) do
    s.assertRejects(group(error, reason), reason)
  end
end)

local secondFailures = {
  InCleanUp = function()
    async(function()
      local _ <close> = defer(s.raises("second"))
      s.sleep(100)
    end)()
    setTimeout(error, 1, "first", 0)
  end,
  InFinally = function()
    s.never():finally(s.raises("second"))
    setTimeout(error, 1, "first", 0)
  end,
  InTheSameJob = function()
    Promise.reject("first")
    Promise.reject("second")
  end,
  OnItsWayToAWaiter = function()
    async(await)(Promise.reject("second"))
    error("first", 0)
  end,
  InTheCleanUpOfItsFunction = function()
    local _ <close> = defer(s.raises("second"))
    error("first", 0)
  end,
}

for name, fail in pairs(secondFailures) do
  TestGroup["testListsASecondFailure" .. name] = s.order({ "first" }, function(log)
    local promise = loophost.scope({ onError = log }):run(group, fail)
    log(s.reasonOf(promise))
    lu.assertStrContains(loophost.traceback(promise), "second")
  end)
end

TestGroup.testOneErrorInSeveralPlacesIsOneFailure = s.order({ "false boom at 5" }, function(log)
  logOutcome(
    log,
    group(function()
      local shared = s.rejectAfter(5, "boom")
      async(await)(shared)
      async(await)(shared)
    end)
  )
end)

TestGroup.testTimeOutCancelsAndWaits = s.order({ "cleaned", "false ETIMEDOUT at 30" }, function(log)
  logOutcome(
    log,
    group(function()
      local _ <close> = slowCleanUp(log, "cleaned", 20)
      setInterval(s.noop, 3)
      s.sleep(1000)
    end):timeout(10)
  )
end)

TestGroup.testTimeOutKeepsAnEarlierFailure = s.order(
  { "cleaned", "false boom at 25" },
  function(log)
    logOutcome(
      log,
      group(function()
        local _ <close> = slowCleanUp(log, "cleaned", 20)
        setTimeout(error, 5, "boom", 0)
        s.sleep(1000)
      end):timeout(10)
    )
  end
)

TestGroup.testTheShorterOfTwoTimeOutsCancels = s.order(
  { "false ETIMEDOUT at 10" },
  function(log) logOutcome(log, group(setTimeout, log, 20, "never"):timeout(50):timeout(10)) end
)

TestGroup.testInTime = s.order(
  { "true done at 5" },
  function(log) logOutcome(log, group(Promise.delay, 5, "done"):timeout(10)) end
)

TestGroup.testCancelledFromOutside = s.order(
  { "cleaned", "caller closed", "false ECANCELED at 10" },
  function(log)
    local scope = loophost.scope()
    local promise = scope:run(async(function()
      local _ <close> = s.closer(s.say(log, "caller closed"))
      await(group(function()
        local _ <close> = slowCleanUp(log, "cleaned", 10)
        s.sleep(1000)
      end))
    end))
    scope:cancel()
    logOutcome(log, promise)
  end
)

TestGroup.testCancelledFromInside = s.order({ "false ECANCELED at 5" }, function(log)
  logOutcome(
    log,
    group(function()
      setTimeout(loophost.currentScope().cancel, 5, loophost.currentScope())
      s.sleep(1000)
    end)
  )
end)

TestGroup.testKeepsItsValuesIfItCancelsWhatIsLeft = s.order({ "true 7 at 5" }, function(log)
  logOutcome(
    log,
    group(function()
      local helpers <close> = loophost.scope()
      helpers:run(setInterval, s.noop, 1)
      return await(Promise.delay(5, 7))
    end)
  )
end)

TestGroup.testLeavesNothingBehind = spec.async(function()
  local isGone
  await(group(function()
    isGone = s.watch(loophost.currentScope())
    s.sleep(1)
  end))
  s.drain()
  lu.assertTrue(isGone())
end)

TestMap = {}

TestMap.testGivesResultsInOrder = spec.async(function()
  local results = await(Promise.map({ 30, 10, 20 }, function(ms, index)
    s.sleep(ms)
    return ms + index, "dropped"
  end))
  lu.assertEquals({ results, results.n, loophost.now() }, { { 31, 12, 23 }, 3, 30 })
end)

TestMap.testKeepsToItsLimit = spec.async(function()
  local running, most, starts = 0, 0, {}
  await(Promise.map({ 30, 10, 10, 5, 5 }, function(ms)
    running = running + 1
    most, starts[#starts + 1] = math.max(most, running), loophost.now()
    s.sleep(ms)
    running = running - 1
  end, 2))
  lu.assertEquals({ most, starts }, { 2, { 0, 0, 10, 20, 25 } })
end)

TestMap.testWaitsForAPromiseThatIsReturned = spec.async(function()
  lu.assertEquals(await(Promise.map({ 10, 20 }, Promise.delay, 1)), { 1, 2 })
  lu.assertEquals(loophost.now(), 30)
end)

TestMap.testNilsAndEmptyLists = spec.async(function()
  lu.assertEquals(await(Promise.map({}, error)), {})
  local results = await(Promise.map(table.pack(nil, 2, nil), function(value) return value end))
  lu.assertEquals(table.pack(table.unpack(results, 1, results.n)), table.pack(nil, 2, nil))
  lu.assertEquals(await(Promise.map({ 1, 2 }, s.noop)).n, 2)
end)

TestMap.testLeavesItsListAlone = spec.async(function()
  local list = { 1, 2 }
  local promise = Promise.map(list, function(n) return await(n * 2) end, 1)
  list[2] = "changed"
  lu.assertEquals({ await(promise), list }, { { 2, 4 }, { 1, "changed" } })
end)

for name, wrap in pairs({ Plain = function(fn) return fn end, Async = async }) do
  TestMap["testStartsNoMoreAfterAFailure" .. name] = s.order(
    { "1", "2", "1 closed", "false boom at 5" },
    function(log)
      local step = wrap(function(n)
        log(tostring(n))
        if n == 2 then error(await(Promise.delay(5, "boom")), 0) end
        local _ <close> = s.closer(s.say(log, n .. " closed"))
        s.sleep(100)
      end)
      logOutcome(log, Promise.map({ 1, 2, 3, 4 }, step, 2))
    end
  )

  TestMap["testStartsNoMoreAfterAFailureAtOnce" .. name] = s.order(
    { "1", "false boom at 0" },
    function(log)
      local step = wrap(function(n)
        log(tostring(n))
        error("boom", 0)
      end)
      logOutcome(log, Promise.map({ 1, 2, 3 }, step))
    end
  )
end

TestMap.testTimeOutStopsIt = s.order({ "1", "false ETIMEDOUT at 15" }, function(log)
  local function step(n) log(await(Promise.delay(10, tostring(n)))) end
  logOutcome(log, Promise.map({ 1, 2, 3 }, step, 1):timeout(15))
end)

TestMap.testALongListThatNeverAwaits = spec.async(function()
  local list = {}
  for i = 1, 20000 do
    list[i] = -i
  end
  lu.assertEquals(await(Promise.map(list, math.abs, 3))[20000], 20000)
end)

TestMap.testBadArguments = spec.async(function()
  s.assertBlames(function() Promise.map({ 1 }) end, "Promise.map(list, fn")
  s.assertBlames(function() Promise.map(print, { 1 }) end, "Promise.map(list, fn")
  s.assertBlames(function() Promise.map({ key = 1 }, print) end, "'key'")
  for _, limit in ipairs({ 0, -1, 1.5, {}, 0 / 0 }) do
    s.assertBlames(function() Promise.map({ 1 }, print, limit) end, "#3")
  end
  s.assertBlames(function() group(Promise.resolve()) end, "group(function")
  lu.assertEquals(await(Promise.map({ -1 }, math.abs, math.huge)), { 1 })
end)

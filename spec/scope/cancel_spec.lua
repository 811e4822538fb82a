local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")
local work = require("spec.scope.work")

local function assertCancelled(promise) lu.assertTrue(loophost.isCancelled(s.reasonOf(promise))) end

local function scoped(test)
  return spec.async(function() test(loophost.scope()) end)
end

TestScope = {}

for name, start in pairs(work) do
  TestScope["testCancelDrops" .. name] = scoped(function(scope)
    local inside, dropped = s.spy()
    local outside, kept = s.spy()
    local trigger = scope:run(start, inside) or s.noop
    local control = start(outside) or s.noop
    scope:cancel()
    trigger()
    control()
    s.sleep(50)
    lu.assertEquals({ #dropped, #kept }, { 0, 1 })
  end)

  TestScope["testOwnsWhatIsScheduledBy" .. name] = scoped(function(scope)
    local trigger = scope:run(start, function() setInterval(s.noop, 1000) end) or s.noop
    trigger()
    s.sleep(50)
    lu.assertEquals(#loophost.pending(), 1)
    scope:cancel()
    lu.assertEquals(loophost.pending(), {})
  end)
end

TestScope.testRunPassesValuesAndErrors = scoped(function(scope)
  lu.assertEquals(table.pack(scope:run(select, 1, nil, 2, nil)), { nil, 2, n = 3 })
  lu.assertEquals({ pcall(scope.run, scope, s.raises(false)) }, { false, false })
  local outside = Promise.delay(5, "outside again")
  scope:cancel()
  s.assertFulfils(outside, "outside again")
end)

TestScope.testCancelledScopeRefusesToRun = scoped(function(scope)
  scope:cancel()
  scope:cancel()
  scope:pause()
  scope:resume()
  s.assertBlames(function() scope:run(s.noop) end, "cancelled")
end)

TestScope.testCancelsOnClose = spec.async(function()
  do
    local scope <close> = loophost.scope()
    scope:run(setInterval, error, 5)
  end
  lu.assertEquals(loophost.pending(), {})
end)

TestScope.testCollectedScopeKeepsItsWork = s.order({ "ran" }, function(log)
  loophost.scope():run(setTimeout, log, 5, "ran")
  collectgarbage()
end)

TestScope.testCancelGoesDownButNotUp = s.order({ "parent", "sibling" }, function(log)
  local parent = loophost.scope()
  local child, sibling = parent:run(loophost.scope), parent:run(loophost.scope)
  child:run(setTimeout, log, 10, "child")
  parent:run(setTimeout, log, 10, "parent")
  sibling:run(setTimeout, log, 10, "sibling")
  sibling:run(loophost.scope):run(setTimeout, log, 30, "grandchild")
  child:cancel()
  setTimeout(parent.cancel, 20, parent)
end)

TestScope.testNestingHasALimit = scoped(function(root)
  local scope = root
  for _ = 1, 990 do
    scope = scope:run(loophost.scope)
  end
  scope:run(setTimeout, error, 5)
  lu.assertErrorMsgContains("1000", function()
    for _ = 1, 20 do
      scope = scope:run(loophost.scope)
    end
  end)
  root:cancel()
  lu.assertEquals(loophost.pending(), {})
end)

TestScope.testUnscopedWorkOutlivesTheScope = scoped(function(scope)
  local shared, inside = scope:run(function()
    local load = loophost.unscoped(async(await), loophost.unscoped(Promise.delay, 10, "loaded"))
    return load, load:andThen(error)
  end)
  scope:cancel()
  assertCancelled(inside)
  s.assertFulfils(shared, "loaded")
end)

TestScope.testCancelClosesSuspendedFunctions = scoped(function(scope)
  local onClose, calls = s.spy()
  local caught = false
  scope:run(async(function()
    local _ <close> = s.closer(onClose)
    pcall(s.sleep, 10)
    caught = true
  end))
  scope:cancel()
  lu.assertEquals(#calls, 1)
  s.sleep(20)
  lu.assertEquals({ #calls, caught }, { 1, false })
end)

TestScope.testFinallyStillRunsButCatchDoesNot = s.order({ "first", "second" }, function(log)
  local scope = loophost.scope()
  scope:run(
    function()
      Promise.delay(10)
        :finally(s.say(log, "first"))
        :catch(s.say(log, "catch"))
        :finally(s.say(log, "second"))
    end
  )
  scope:cancel()
end)

TestScope.testOrderOfCleanUp = s.order({ "close 2", "close 1", "1", "2", "end" }, function(log)
  local scope = loophost.scope()
  for i = 1, 2 do
    scope:run(function()
      s.never():finally(s.say(log, tostring(i)))
      async(function()
        local _ <close> = s.closer(s.say(log, "close " .. i))
        await(s.never())
      end)()
    end)
  end
  scope:cancel()
  log("end")
end)

TestScope.testNewestFirstAcrossScopes = s.order({ "new", "inner", "old" }, function(log)
  local hold = async(function(name)
    local _ <close> = s.closer(s.say(log, name))
    await(s.never())
  end)
  local parent = loophost.scope()
  parent:run(hold, "old")
  parent:run(loophost.scope):run(hold, "inner")
  parent:run(hold, "new")
  parent:cancel()
end)

TestScope.testFinallyOnAnOutsidePromiseRunsOnce = scoped(function(scope)
  local cleanUp, calls = s.spy()
  local outside = Promise.delay(10)
  scope:run(outside.finally, outside, cleanUp)
  scope:cancel()
  s.drain()
  lu.assertEquals(#calls, 1)
  s.sleep(20)
  lu.assertEquals(#calls, 1)
end)

TestScope.testCleanUpCannotAwaitOrLeaveWork = scoped(function(scope)
  local awaited
  scope:run(async(function()
    local _ <close> = s.closer(function()
      setTimeout(error, 1)
      awaited = pcall(await, 1)
    end)
    await(s.never())
  end))
  scope:cancel()
  s.sleep(10)
  lu.assertEquals(awaited, false)
end)

TestScope.testErrorInCleanUpIsReportedAndTheRestRuns = scoped(function(scope)
  local errors <close> = s.uncaught()
  local onClose, calls = s.spy()
  for _, cleanUp in ipairs({ onClose, s.raises("broken"), onClose }) do
    scope:run(async(function()
      local _ <close> = s.closer(cleanUp)
      await(s.never())
    end))
  end
  scope:cancel()
  s.drain()
  lu.assertEquals({ #calls, #errors, errors[1][1] }, { 2, 1, "broken" })
end)

TestScope.testCancellingFromInsideEndsAtTheNextAwait = s.order({ "on", "closed" }, function(log)
  local scope = loophost.scope()
  scope:run(async(function()
    local _ <close> = s.closer(s.say(log, "closed"))
    s.sleep(1)
    scope:cancel()
    log("on")
    setTimeout(log, 1, "timer")
    pcall(await, 1)
    log("past the await")
  end))
end)

TestScope.testOutsideWaiterGetsARejection = spec.async(function()
  local outside = s.never()
  for _, make in ipairs({
    s.never,
    Promise.withResolvers,
    async(function() await(outside) end),
    function() return Promise.delay(100) end,
    function() return outside:andThen(error) end,
    function() return outside:timeout(100) end,
    function() return Promise.all({ outside }) end,
    function() return Promise.race({ outside }) end,
    function() return Promise.try(Promise.resolve, outside) end,
  }) do
    local scope = loophost.scope()
    setTimeout(scope.cancel, 5, scope)
    assertCancelled((scope:run(make)))
    lu.assertEquals(loophost.pending(), {})
  end
  lu.assertEquals(outside:status(), "pending")
end)

TestScope.testSettledPromisesKeepTheirValues = scoped(function(scope)
  local done = scope:run(Promise.delay, 1, "done")
  s.sleep(5)
  scope:cancel()
  s.assertFulfils(done:andThen(string.upper), "DONE")
end)

TestScope.testCancellationIsUnhandledOnlyOutside = scoped(function(scope)
  local handler, calls = s.spy()
  loophost.on("unhandledRejection", handler)
  local inside = scope:run(function() return s.never():andThen(error) end)
  local outside = inside:andThen(error)
  scope:run(s.never)
  scope:cancel()
  s.drain()
  lu.assertEquals(#calls, 1)
  lu.assertIs(calls[1][2], outside)
  lu.assertStrContains(tostring(calls[1][1]), "cancel")
end)

TestScope.testRealFailureIsNotHiddenByCancel = s.order({ "failure" }, function(log)
  loophost.on("unhandledRejection", function(reason) log(reason) end)
  local scope = loophost.scope()
  scope:run(async(s.raises("failure")))
  scope:cancel()
end)

TestScope.testErrorAfterCancellingItsOwnScopeIsReported = spec.async(function()
  local calls <close> = s.uncaught()
  for _, start in ipairs({
    function(fn) async(fn)() end,
    function(fn)
      async(function() fn(await(1)) end)()
    end,
    function(fn) Promise.resolve():andThen(fn) end,
    Promise.new,
    Promise.try,
    setTimeout,
  }) do
    local scope = loophost.scope()
    scope:run(start, function()
      scope:cancel()
      error("real", 0)
    end)
    s.sleep(5)
    lu.assertEquals(#calls, 1)
    lu.assertEquals(table.remove(calls)[1], "real")
  end
end)

TestScope.testTwoScopesMayAddTheSameListener = s.order({ "heard" }, function(log)
  local target, old, new = loophost.events(), loophost.scope(), loophost.scope()
  old:run(target.addEventListener, target, "hit", log)
  new:run(target.addEventListener, target, "hit", log)
  old:cancel()
  target:dispatchEvent("hit", "heard")
end)

TestScope.testRemovesItsOwnListenerOrElseAll = s.order({ "one left" }, function(log)
  local target, a, b = loophost.events(), loophost.scope(), loophost.scope()
  a:run(target.addEventListener, target, "hit", log)
  b:run(target.addEventListener, target, "hit", log)
  b:run(target.removeEventListener, target, "hit", log)
  target:dispatchEvent("hit", "one left")
  b:run(target.addEventListener, target, "hit", log)
  target:removeEventListener("hit", log)
  target:dispatchEvent("hit", "none left")
end)

function TestScope.testOtherReasonsAreNoCancellation()
  for _, reason in ipairs({ "cancelled", false, {}, setmetatable({}, { __index = error }) }) do
    lu.assertFalse(loophost.isCancelled(reason))
  end
  lu.assertFalse(loophost.isCancelled(nil))
end

TestScope.testAMillionCyclesLeaveMemoryFlat = scoped(function(parent)
  local target, longLived = loophost.events(), s.never()
  local wait = async(await)
  local function populate(i)
    setTimeout(error, 1000)
    if i % 50 ~= 0 then return end
    target:addEventListener("hit", function() return i end)
    longLived:andThen(error)
    wait(longLived)
  end
  local function kilobytesAfter(cycles)
    for i = 1, cycles do
      local scope <close> = parent:run(loophost.scope)
      scope:run(populate, i)
      if i % 1000 == 0 then s.drain() end
    end
    collectgarbage()
    collectgarbage()
    return collectgarbage("count")
  end
  local before = kilobytesAfter(10000)
  lu.assertAlmostEquals(math.max(kilobytesAfter(1000000) - before, 0), 0, 200)
end)

TestLateFailure = {}

--- Logs what is reported when a function fails after `wait` was called for it and cancelled.
local function late(expected, wait)
  return s.order(expected, function(log)
    local outer = loophost.scope({ onError = log })
    local failing = outer:run(async(function()
      s.sleep(10)
      error("boom", 0)
    end))
    local scope = loophost.scope()
    scope:run(wait, failing, log)
    s.sleep(5)
    scope:cancel()
    s.sleep(10)
    log("end")
  end)
end

for name, wait in pairs({
  Await = async(function(p) await(p) end),
  Catch = function(p) p:catch(s.noop) end,
  All = function(p) Promise.all({ p }) end,
  Race = function(p) Promise.race({ p, s.never() }) end,
  Several = function(p) return p:timeout(100), p:finally(s.noop) end,
}) do
  TestLateFailure["testIsUnhandledAfter" .. name] = late({ "boom", "end" }, wait)
end

for name, wait in pairs({
  ALostRace = function(p) Promise.race({ p, "won" }) end,
  ATimeOut = function(p) p:timeout(1):catch(s.noop) end,
  AnotherWaiter = function(p)
    p:catch(error)
    loophost.unscoped(p.catch, p, s.noop)
  end,
}) do
  TestLateFailure["testIsHandledBy" .. name] = late({ "end" }, wait)
end

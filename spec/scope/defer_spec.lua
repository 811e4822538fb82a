local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")
local support = require("spec.scope.support")

local defer, forever, slow = loophost.defer, support.forever, support.slow

--- Runs `fn` as an async function in a scope whose errors are logged.
local function start(log, fn)
  local scope = loophost.scope({ onError = function(err) log("error: " .. tostring(err)) end })
  return scope, scope:run(async(fn), scope)
end

--- A test that cancels `fn` at its first await, and then waits for the clean-up. The cancel is to
--- reject with `failure`, if there is one.
local function cancelled(expected, fn, failure)
  expected[#expected + 1] = failure or "stopped"
  return s.order(expected, function(log)
    local ok, reason = pcall(await, start(log, function(scope) fn(log, scope) end):cancel())
    log(ok and "stopped" or reason)
  end)
end

TestDefer = {}

TestDefer.testRunsNewestFirstAfterAReturn = s.order(
  { "b at 10", "plain", "a at 20", "1 2" },
  function(log)
    log(table.concat({
      await(async(function()
        local _ <close> = slow(log, "a")
        local _ <close> = s.closer(s.say(log, "plain"))
        local _ <close> = slow(log, "b")
        return 1, 2
      end)()),
    }, " "))
  end
)

TestDefer.testRunsAfterAnError = s.order({ "b at 10", "a at 20", "boom" }, function(log)
  log(s.reasonOf(async(function()
    local _ <close> = slow(log, "a")
    local _ <close> = slow(log, "b")
    error("boom", 0)
  end)()))
end)

TestDefer.testEndsWithItsBlock = s.order({ "1 at 10", "2 at 20", "after" }, function(log)
  for i = 1, 3 do
    local _ <close> = slow(log, i)
    if i == 2 then break end
  end
  log("after")
end)

TestDefer.testRunsNewestFirstAfterACancel = cancelled(
  { "b at 10", "plain", "a at 20" },
  function(log)
    local _ <close> = slow(log, "a")
    local _ <close> = s.closer(s.say(log, "plain"))
    local _ <close> = slow(log, "b")
    forever()
  end
)

TestDefer.testBeginsBeforeCancelReturns = s.order({ "clean-up", "returned" }, function(log)
  start(log, function()
    local _ <close> = defer(s.say(log, "clean-up"))
    forever()
  end):cancel()
  log("returned")
end)

local catchers = {
  Pcall = pcall,
  Xpcall = function(fn) return xpcall(fn, debug.traceback) end,
  XpcallThatReplaces = function(fn)
    return xpcall(fn, function() return "replaced" end)
  end,
  PcallOfPcall = function(fn) return pcall(pcall, fn) end,
  PcallInALoop = function(fn)
    while true do
      pcall(fn)
    end
  end,
}

for name, catch in pairs(catchers) do
  TestDefer["testCancelPasses" .. name] = cancelled({ "inner at 10", "outer at 20" }, function(log)
    local _ <close> = slow(log, "outer")
    catch(function()
      local _ <close> = slow(log, "inner")
      forever()
    end)
    log("caught")
  end)

  TestDefer["testCancelInCleanUpPasses" .. name] = cancelled({ "inner at 10" }, function(log)
    catch(function() local _ <close> = slow(log, "inner") end)
    log("caught")
  end)
end

TestDefer.testPcallWorksInCleanUp = cancelled({ "deferred", "plain" }, function(log)
  local _ <close> = s.closer(function() log(select(2, pcall(error, "plain", 0))) end)
  local _ <close> = defer(function() log(s.reasonOf(s.rejectAfter(1, "deferred"))) end)
  forever()
end)

TestDefer.testCoroutinesWorkInCleanUp = cancelled({ "yielded" }, function(log)
  local _ <close> = s.closer(function() log(coroutine.wrap(coroutine.yield)("yielded")) end)
  local _ <close> = defer(s.noop)
  forever()
end)

TestDefer.testCallersWait = cancelled({ "callee at 10", "caller", "top at 20" }, function(log)
  local _ <close> = slow(log, "top")
  await(async(function()
    local _ <close> = s.closer(s.say(log, "caller"))
    await(async(function()
      local _ <close> = slow(log, "callee")
      forever()
    end)())
  end)())
end)

local links = {
  All = function(p) return Promise.all({ p }) end,
  Handler = function(p) return p:andThen(s.noop) end,
  Return = async(function(p) return p end),
  TimeOut = function(p) return p:timeout(1000) end,
}

for name, link in pairs(links) do
  TestDefer["testCallerWaitsThrough" .. name] = cancelled(
    { "callee at 10", "caller" },
    function(log)
      local _ <close> = s.closer(s.say(log, "caller"))
      await(link(async(function()
        local _ <close> = slow(log, "callee")
        forever()
      end)()))
    end
  )
end

TestDefer.testMayJoinTheWorkOfItsFunction = cancelled(
  { "worker at 10", "first", "second", "joined" },
  function(log)
    local worker
    local _ <close> = defer(function()
      s.reasonOf(worker)
      log("joined")
    end)
    worker = async(function()
      local _ <close> = slow(log, "worker")
      forever()
    end)()
    worker = worker:finally(s.say(log, "first")):andThen(log):finally(s.say(log, "second"))
    forever()
  end
)

TestDefer.testMayBeJoiningItAlready = cancelled({ "worker at 10", "joined" }, function(log)
  local worker = async(function()
    local _ <close> = slow(log, "worker")
    forever()
  end)()
  local _ <close> = defer(function()
    s.reasonOf(worker)
    log("joined")
  end)
end)

TestDefer.testRunsSideBySideTheNewestFirst = cancelled(
  { "new at 10", "inner at 10", "old at 10" },
  function(log)
    local wait = async(function(name)
      local _ <close> = slow(log, name)
      forever()
    end)
    wait("old")
    loophost.scope():run(wait, "inner")
    wait("new")
  end
)

TestDefer.testNoCancelReachesIt = s.order({ "a at 10", "stopped", "stopped" }, function(log)
  local outer = loophost.scope()
  local inner = outer:run(start, log, function()
    local _ <close> = slow(log, "a")
    forever()
  end)
  inner:cancel():andThen(s.say(log, "stopped"))
  s.sleep(5)
  inner:cancel()
  await(outer:cancel())
  log("stopped")
end)

TestDefer.testCancelInTheMiddleOfIt = s.order({ "b at 10", "a at 20", "stopped" }, function(log)
  local scope = start(log, function()
    local _ <close> = slow(log, "a")
    do
      local _ <close> = slow(log, "b")
    end
    log("never")
  end)
  s.sleep(5)
  await(scope:cancel())
  log("stopped")
end)

TestDefer.testFunctionThatCancelsItself = s.order({ "goes on", "a at 10", "stopped" }, function(log)
  local ended
  start(log, function(scope)
    local _ <close> = slow(log, "a")
    ended = scope:cancel()
    log("goes on")
    s.sleep(1)
    log("never")
  end)
  await(ended)
  log("stopped")
end)

TestDefer.testOpenedAfterItsOwnCancel = cancelled({ "b at 10", "a at 20" }, function(log, scope)
  scope:cancel()
  local _ <close> = slow(log, "a")
  local _ <close> = slow(log, "b")
  forever()
end)

for name, hold in pairs({
  Paused = function(scope) scope:pause() end,
  Still = function(scope) scope:setSpeed(0) end,
}) do
  TestDefer["testRunsThoughItsScopeWas" .. name] = cancelled({ "a at 10" }, function(log, scope)
    local _ <close> = slow(log, "a")
    hold(scope)
    forever()
  end)

  TestDefer["testGoesOnThoughItsScopeWas" .. name] = s.order({ "a at 105" }, function(log)
    local scope = start(log, function() local _ <close> = slow(log, "a") end)
    s.sleep(5)
    hold(scope)
    s.sleep(95)
    await(scope:cancel())
  end)
end

TestDefer.testGoesOnAfterAResumeAndACancel = s.order({ "cleaned" }, function(log)
  local scope = start(log, function()
    local _ <close> = defer(function() log(await("cleaned")) end)
  end)
  scope:pause()
  s.sleep(5)
  scope:resume()
  await(scope:cancel())
end)

TestDefer.testKeepsToAPauseFurtherOut = s.order({ "a at 110" }, function(log)
  local world = loophost.scope()
  local scope = world:run(start, log, function()
    local _ <close> = slow(log, "a")
    forever()
  end)
  world:pause()
  scope:cancel()
  setTimeout(world.resume, 100, world)
end)

TestDefer.testMayUseEverything = cancelled({ "mapped", "message", "nested at 11" }, function(log)
  local _ <close> = defer(function()
    local _ <close> = slow(log, "nested")
    log(await(Promise.map({ "mapped" }, tostring))[1])
    local channel = loophost.channel()
    setTimeout(channel.send, 1, channel, "message")
    log(await(channel:receive():timeout(5)))
  end)
  forever()
end)

TestDefer.testSeesItsOwnersScope = cancelled({ "true" }, function(log, scope)
  local _ <close> = defer(function() log(tostring(loophost.currentScope() == scope)) end)
  forever()
end)

TestDefer.testWhatItLeavesIsItsScopes = s.order({ "kept" }, function(log)
  start(log, function()
    local _ <close> = defer(function() setTimeout(log, 5, "kept") end)
  end)
  start(log, function()
    local _ <close> = defer(function() setTimeout(log, 5, "dropped") end)
    forever()
  end):cancel()
end)

TestDefer.testMayStartItsFunctionAgainAndAgain = spec.async(function()
  local scope, lives, live = loophost.scope(), 0, nil
  live = async(function()
    local _ <close> = defer(function()
      s.sleep(1)
      lives = lives + 1
      setTimeout(live, 1)
    end)
  end)
  scope:run(live)
  s.sleep(2500)
  await(scope:cancel())
  lu.assertAlmostEquals(lives, 1250, 1)
end)

TestDefer.testItsErrorIsRaisedAtTheEndOfTheBlock = s.order({ "a at 15", "late" }, function(log)
  log(s.reasonOf(async(function()
    local _ <close> = slow(log, "a")
    local _ <close> = defer(function() await(s.rejectAfter(5, "late")) end)
  end)()))
end)

for name, fail in pairs({
  AtOnce = s.raises("second"),
  Later = function() await(s.rejectAfter(1, "second")) end,
}) do
  TestDefer["testHidesNoError" .. name] = s.order({ "first" }, function(log)
    local _, promise = start(log, function()
      s.sleep(1)
      local _ <close> = defer(fail)
      error("first", 0)
    end)
    log(s.reasonOf(promise))
    lu.assertStrContains(loophost.traceback(promise), "second")
  end)

  TestDefer["testItsErrorAfterACancelGoesToTheCancel" .. name] = cancelled({ "last" }, function(log)
    local _ <close> = defer(s.say(log, "last"))
    local _ <close> = defer(fail)
    forever()
  end, "second")
end

TestDefer.testACancelHidesNoErrorThatIsUnwinding = cancelled({ "a at 10" }, function(log)
  local _ <close> = slow(log, "a")
  error("boom", 0)
end, "boom")

TestDefer.testNorDoesACancelByTheCleanUpItself = s.order({ "error: boom" }, function(log)
  start(log, function(scope)
    local _ <close> = defer(function() await(scope:cancel() and nil) end)
    error("boom", 0)
  end)
end)

TestDefer.testErrorOfAPlainCloserOnTheWay = cancelled({ "a at 10" }, function(log)
  local _ <close> = slow(log, "a")
  pcall(function()
    local _ <close> = s.closer(s.raises("boom"))
    forever()
  end)
end, "boom")

TestDefer.testWhereNothingCanWait = s.order({ "after", "b at 15", "a at 25" }, function(log)
  setTimeout(function()
    do
      local _ <close> = slow(log, "a")
      local _ <close> = slow(log, "b")
    end
    log("after")
  end, 5)
end)

TestDefer.testInAGeneratorOfACancelledFunction = cancelled({ "a at 10" }, function(log)
  local generator = coroutine.create(function()
    local _ <close> = slow(log, "a")
    coroutine.yield()
  end)
  coroutine.resume(generator)
  local _ <close> = s.closer(function() coroutine.close(generator) end)
  forever()
end)

TestDefer.testMayBeReturned = s.order({ "used", "a at 11" }, function(log)
  local open = async(function()
    s.sleep(1)
    return slow(log, "a")
  end)
  local _ <close> = await(open())
  log("used")
end)

TestDefer.testRunsOnce = s.order({ "a at 10" }, function(log)
  local first <close> = slow(log, "a")
  local _ <close> = first
end)

TestDefer.testForgottenCloseIsAnError = spec.async(function()
  local errors <close> = s.uncaught()
  async(function() local _ = defer(s.noop) end)()
  lu.assertStrContains(errors[1][1], "defer_spec%.lua:%d+: this clean%-up never ran", true)
  s.assertBlames(function() defer(Promise.resolve()) end, "defer(function")
end)

TestCancelPromise = {}

TestCancelPromise.testFulfilsWithNothingToWaitFor = spec.async(function()
  local scope = loophost.scope()
  s.assertFulfils(scope:cancel())
  s.assertFulfils(scope:cancel())
end)

TestCancelPromise.testOfAnInnerScopeWaitsOnlyForThat = s.order(
  { "inner at 10", "inner stopped", "outer at 20" },
  function(log)
    local inner
    start(log, function()
      local _ <close> = slow(log, "outer")
      inner = start(log, function()
        local _ <close> = slow(log, "inner")
        forever()
      end)
      forever()
    end):cancel()
    await(inner:cancel())
    log("inner stopped")
  end
)

TestCancelPromise.testGoesOnWhenAnInnerScopeIsCancelledMeanwhile = function()
  for microtasks = 0, 8 do
    s.order({ "outer at 10" }, function(log)
      local inner
      local ended = start(log, function()
        local _ <close> = slow(log, "outer")
        inner = start(log, function()
          local _ <close> = defer(await)
          forever()
        end)
        forever()
      end):cancel()
      for _ = 1, microtasks do
        await(nil)
      end
      inner:cancel()
      await(ended)
    end)()
  end
end

TestCancelPromise.testOfAnInnerScopeThatWasCancelledFirst = s.order(
  { "a at 10", "ended" },
  function(log)
    local world = loophost.scope()
    local inner = world
      :run(start, log, function()
        local _ <close> = defer(s.noop)
        forever()
      end)
      :run(loophost.scope)
    inner:run(function() local _ <close> = slow(log, "a") end)
    world:run(start, log, function()
      local _ <close> = defer(function() s.sleep(50) end)
      forever()
    end)
    local ended = inner:cancel()
    await(Promise.all({ world:cancel(), ended }))
    log("ended")
  end
)

TestCancelPromise.testWaiterOutsideHearsAfterTheCleanUp = s.order(
  { "a at 10", "true" },
  function(log)
    local scope, promise = start(log, function()
      local _ <close> = slow(log, "a")
      forever()
    end)
    scope:cancel()
    log(tostring(loophost.isCancelled(s.reasonOf(promise))))
  end
)

TestCancelPromise.testCleanUpMayCancelAndAwaitAnotherScope = cancelled(
  { "helper at 10", "main at 20" },
  function(log)
    local helper = loophost.unscoped(start, log, function()
      local _ <close> = slow(log, "helper")
      forever()
    end)
    local _ <close> = slow(log, "main")
    local _ <close> = defer(function() await(helper:cancel()) end)
    forever()
  end
)

TestCancelPromise.testWaitsForManyFunctions = spec.async(function()
  local scope, count = loophost.scope(), 0
  local wait = async(function()
    local _ <close> = defer(function() count = await(1) + count end)
    forever()
  end)
  for _ = 1, 3000 do
    scope:run(loophost.scope):run(wait)
  end
  await(scope:cancel())
  lu.assertEquals(count, 3000)
end)

-- Rules 3 and 4: the order in which a stop unwinds, its grace time, and where its failures go.
local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")
local support = require("spec.scope.support")

local defer, group = loophost.defer, loophost.group
local failing, forever, slow = support.failing, support.forever, support.slow
local logOutcome, waitWith = support.logOutcome, support.waitWith

--- Each way to stop what `fn` starts, 5 ms after the start. It returns the promise of the stop.
local stops = {
  Cancel = function(fn)
    local scope = loophost.scope()
    scope:run(async(fn))
    s.sleep(5)
    return scope:cancel()
  end,
  TimeOut = function(fn) return group(fn):timeout(5) end,
  First = function(fn)
    return Promise.first({ fn, function() s.sleep(5) end })
  end,
  GroupThatFails = function(fn)
    return group(function()
      async(fn)()
      await(s.never():timeout(5))
    end)
  end,
}

TestStopOrder, TestStopFailures = {}, {}

--- Tests that `fn(log)` logs the same, in every kind of stop and before that is over.
local function unwinds(name, expected, fn)
  expected[#expected + 1] = "over"
  for kind, stop in pairs(stops) do
    TestStopOrder["test" .. name .. "In" .. kind] = s.order(expected, function(log)
      local ok, reason = pcall(await, stop(function() fn(log) end))
      log((ok or reason.code == "ETIMEDOUT") and "over" or reason)
    end)
  end
end

--- A defer that takes the lock for 10 ms.
local function saving(log, name, lock)
  return defer(function()
    local _ <close> = await(lock:acquire())
    local _ <close> = slow(log, name)
  end)
end

unwinds("SideBySide", { "c at 15", "b at 15", "a at 15" }, function(log)
  for _, name in ipairs({ "a", "b", "c" }) do
    waitWith(slow, log, name)
  end
end)

unwinds("ACallerAfterWhatItAwaits", { "callee at 15", "caller" }, function(log)
  local _ <close> = s.closer(s.say(log, "caller"))
  await(Promise.all({ group(waitWith, slow, log, "callee"):timeout(1000), s.never() }))
end)

unwinds("NoCallerAfterAnOlderFunction", { "newer", "older at 15" }, function(log)
  local older = waitWith(slow, log, "older")
  async(function()
    local _ <close> = s.closer(s.say(log, "newer"))
    await(older)
  end)()
end)

unwinds("ADeferAfterWhatItsFunctionStarted", { "plain", "helper at 15", "own at 25" }, function(log)
  local _ <close> = slow(log, "own")
  local _ <close> = s.closer(s.say(log, "plain"))
  async(function() waitWith(slow, log, "helper") end)()
  forever()
end)

for name, later in pairs({
  ATimer = setTimeout,
  AnImmediate = setImmediate,
  ATick = nextTick,
  AHandler = function(fn) Promise.delay(1):andThen(fn) end,
  TwoCallbacks = function(fn) setTimeout(nextTick, 1, fn) end,
  AListener = function(fn)
    local target = loophost.events()
    target:addEventListener("go", fn)
    loophost.unscoped(setTimeout, target.dispatchEvent, 1, target, "go")
  end,
}) do
  unwinds("ADeferAfterWhatCameThrough" .. name, { "saved at 15", "closed" }, function(log)
    local lock = loophost.semaphore(1)
    local _ <close> = defer(s.say(log, "closed"))
    local _ <close> = await(lock:acquire())
    later(function() waitWith(saving, log, "saved", lock) end)
    forever()
  end)
end

unwinds("WorkersThatShareALock", { "c at 15", "b at 25", "a at 35" }, function(log)
  local lock = loophost.semaphore(1)
  for _, name in ipairs({ "a", "b", "c" }) do
    async(function()
      local _ <close> = saving(log, name, lock)
      local _ <close> = await(lock:acquire())
      forever()
    end)()
  end
end)

unwinds("AHolderCleansUpUnderItsPermit", { "rolled back at 15", "saved at 25" }, function(log)
  local lock = loophost.semaphore(1)
  async(function()
    local _ <close> = await(lock:acquire())
    local _ <close> = slow(log, "rolled back")
    forever()
  end)()
  waitWith(saving, log, "saved", lock)
end)

unwinds("ATokenThatAnOlderSiblingSends", { "token" }, function(log)
  local tokens = loophost.channel()
  waitWith(defer, function() await(tokens:send("token")) end)
  waitWith(defer, function() log(await(tokens:receive())) end)
end)

unwinds("OperationsFirstAndHandlersLast", { "operation", "function", "finally" }, function(log)
  s.never():finally(s.say(log, "finally"))
  Promise.new(function(_, _, onCancel) onCancel(s.say(log, "operation")) end)
  waitWith(s.closer, s.say(log, "function"))
end)

unwinds(
  "AFinallyAfterItsFunction",
  { "function at 15", "finally" },
  function(log) waitWith(slow, log, "function"):finally(s.say(log, "finally")) end
)

TestStopOrder.testWhatNeedNotWaitIsClosedBeforeCancelReturns = s.order(
  { "bystander", "returned", "slow at 10" },
  function(log)
    local scope = loophost.scope()
    scope:run(waitWith, s.closer, s.say(log, "bystander"))
    scope:run(waitWith, slow, log, "slow")
    scope:cancel()
    log("returned")
  end
)

TestStopOrder.testTheLoopsStopComesAfterMicrotasksAndBeforeHandOvers = s.order(
  { "microtasks", "closed", "kept" },
  function(log)
    local jobs = loophost.channel(1)
    jobs:send("kept")
    s.reasonOf(group(function()
      async(function()
        local _ <close> = s.closer(s.say(log, "closed"))
        for _ = 1, 20 do
          await(nil)
        end
        log("microtasks")
        log("took " .. await(jobs:receive()))
      end)()
      error("boom")
    end))
    log(await(jobs:receive()))
  end
)

-- ---- Failures ----

for kind, stop in pairs(stops) do
  -- A group whose own function has raised ETIMEDOUT has its reason already.
  if kind ~= "GroupThatFails" then
    TestStopFailures["testTheFirstIsTheReasonIn" .. kind] = s.order({}, function(log)
      local first = {}
      local promise = await(loophost.scope({ onError = log }):run(async(function()
        return {
          stop(function()
            waitWith(failing, "the second", 20)
            waitWith(failing, first, 10)
            waitWith(failing, "the third", 30)
          end),
        }
      end)))[1]
      s.assertRejects(promise, first)
      lu.assertEquals(loophost.now(), 35)
      lu.assertStrMatches(loophost.traceback(promise), ".*the second.*the third.*")
    end)
  end

  TestStopFailures["testAnyErrorOfACleanUpIsOneIn" .. kind] = spec.async(function()
    local closed = loophost.channel()
    closed:close()
    local promise = stop(function()
      waitWith(defer, function() await(closed:send(1)) end)
    end)
    s.reasonOf(promise)
    lu.assertStrContains(loophost.traceback(promise), "closed")
  end)
end

TestStopFailures.testTwoAtOnceReachOnePcall = s.order({ "false audio at 10" }, function(log)
  local ready = Promise.delay(10)
  local start = async(function(name) error(await(ready) or name, 0) end)
  local promise = group(function() return start("audio") and start("video") and nil end)
  logOutcome(log, promise)
  lu.assertStrContains(loophost.traceback(promise), "video")
end)

TestStopFailures.testAMapWithCleanUpIsOneFailure = s.order({ "false 1 at 10" }, function(log)
  logOutcome(
    log,
    Promise.map({ 1, 2, 3 }, function(n)
      local _ <close> = defer(function() s.sleep(5) end)
      error(await(Promise.delay(5, n)))
    end)
  )
end)

TestStopFailures.testOneThatWasUnwindingOutranksTheTimeOut = s.order(
  { "cleaned at 15", "false status 500 at 15" },
  function(log)
    local request = async(function()
      local _ <close> = slow(log, "cleaned")
      error(await(Promise.delay(5, "status 500")), 0)
    end)
    logOutcome(log, group(function() pcall(await, request()) end):timeout(10))
  end
)

TestStopFailures.testAnOwnErrorThatWasOnItsWayIsNone = s.order({ "true nil at 0" }, function(log)
  local scope, closed = loophost.scope(), loophost.channel()
  closed:close()
  scope:run(async(function() await(closed:send(1)) end))
  logOutcome(log, scope:cancel())
end)

TestStopFailures.testPassOutwardFromAStopThatIsStopped = s.order(
  { "false unsaved at 25" },
  function(log)
    local function inner() pcall(await, group(waitWith, failing, "unsaved", 20):timeout(5)) end
    logOutcome(log, group(inner):timeout(10))
  end
)

TestStopFailures.testPassOutwardFromACancelThatIsStopped = s.order(
  { "false unsaved at 20" },
  function(log)
    local function inner()
      local scope = loophost.scope()
      scope:run(waitWith, failing, "unsaved", 20)
      pcall(await, scope:cancel())
    end
    logOutcome(log, group(inner):timeout(10))
  end
)

for name, cancel in pairs({
  AnUnhandledCancel = function(scope) scope:cancel() end,
  AClose = function(scope) local _ <close> = scope end,
}) do
  TestStopFailures["testEachGoesToItsOwnScopeAfter" .. name] = s.order(
    { "a: first", "b: second" },
    function(log)
      local function mod(prefix)
        return loophost.scope({ onError = function(err) log(prefix .. err) end })
      end
      local all = loophost.scope()
      all:run(mod, "a: "):run(waitWith, failing, "first", 1)
      all:run(mod, "b: "):run(waitWith, failing, "second", 2)
      cancel(all)
    end
  )
end

TestStopFailures.testAModsOnErrorGetsThatOfItsCleanUp = s.order({ "boom", "unsaved" }, function(log)
  local mod
  mod = loophost.scope({
    onError = function(err)
      log(err)
      mod:cancel()
    end,
  })
  mod:run(waitWith, failing, "unsaved", 1)
  mod:run(setTimeout, error, 5, "boom", 0)
end)

TestStopFailures.testATracebackListsAHundredAtMost = spec.async(function()
  local scope = loophost.scope()
  for i = 1, 300 do
    scope:run(waitWith, failing, "failure #" .. i, i)
  end
  local promise = scope:cancel()
  s.assertRejects(promise, "failure #1")
  local text = loophost.traceback(promise)
  lu.assertStrContains(text, "failure #101")
  lu.assertNotStrContains(text, "failure #102")
end)

-- ---- The grace time ----

TestGraceTime = {}

local function stuck() return defer(forever) end

local function graced(expected, fn, grace)
  return s.order(expected, function(log)
    local scope = loophost.scope()
    scope:run(async(fn), log, scope)
    logOutcome(log, scope:cancel(grace or 100))
    lu.assertEquals(loophost.pending(), {})
  end)
end

TestGraceTime.testChangesNothingIfAllEndsInTime = graced(
  { "a at 10", "true nil at 10" },
  function(log) waitWith(slow, log, "a") end
)

TestGraceTime.testEndsEachCleanUpAtItsNextAwait = graced(
  { "inside", "begun", "plain", "false ETIMEDOUT at 100" },
  function(log)
    local _ <close> = s.closer(s.say(log, "plain"))
    local _ <close> = defer(function()
      log("begun")
      pcall(await, nil)
      log("never")
    end)
    local _ <close> = defer(function()
      local _ <close> = s.closer(s.say(log, "inside"))
      while true do
        pcall(s.sleep, 7)
      end
    end)
    forever()
  end
)

TestGraceTime.testReachesACleanUpInACleanUp = graced({ "false ETIMEDOUT at 100" }, function()
  waitWith(defer, function() await(group(waitWith, stuck):timeout(1)) end)
end)

TestGraceTime.testReachesAnEarlierStop = graced({ "false ETIMEDOUT at 100" }, function()
  local inner = loophost.scope()
  inner:run(waitWith, stuck)
  pcall(await, inner:cancel())
end)

TestGraceTime.testGoesByTheLoopsClock = graced({ "false ETIMEDOUT at 100" }, function(_, scope)
  scope:setSpeed(0.5)
  waitWith(stuck)
end)

TestGraceTime.testAFailureOutranksIt = graced({ "false unsaved at 100" }, function()
  waitWith(stuck)
  waitWith(failing, "unsaved", 1)
end)

TestGraceTime.testASecondCancelJoinsTheFirst = s.order(
  { "false ETIMEDOUT at 30", "false ETIMEDOUT at 30" },
  function(log)
    local scope = loophost.scope()
    scope:run(waitWith, stuck)
    async(logOutcome)(log, scope:cancel())
    s.sleep(10)
    logOutcome(log, scope:cancel(20))
  end
)

TestGraceTime.testNamesTheLinesOfWhatItCutShort = spec.async(function()
  local scope, line = loophost.scope(), debug.getinfo(1, "l").currentline
  scope:run(async(function() local _ <close> = defer(forever) end))
  scope:run(async(function() local _ <close> = defer(forever) end))
  local message = s.reasonOf(scope:cancel(5)).message
  lu.assertStrContains(message, "stop_spec.lua:" .. line + 1)
  lu.assertStrContains(message, "stop_spec.lua:" .. line + 2)
end)

TestGraceTime.testSlips = spec.async(function()
  local scope = loophost.scope()
  for _, grace in ipairs({ -1, 0 / 0, {}, "soon" }) do
    s.assertBlames(function() scope:cancel(grace) end, "cancel")
  end
  lu.assertEquals(scope:status(), "active")
end)

function TestGraceTime.testCancellingAScopeOfAScenarioThatIsOver()
  local scope
  spec.async(function() scope = loophost.scope() end)()
  lu.assertEquals(scope:cancel(5):status(), "fulfilled")
end

TestStopFailures.testAFailureOutranksASecondTimeOutToo = s.order(
  { "false late at 25" },
  function(log)
    logOutcome(
      log,
      group(function() await(waitWith(failing, "late", 20)) end):timeout(5):timeout(10)
    )
  end
)

TestStopFailures.testACancelThatHasTimedOutHandlesNoFailure = s.order(
  { "false ETIMEDOUT at 5", "late" },
  function(log)
    local scope = loophost.scope({ onError = function(err) log(err) end })
    scope:run(waitWith, failing, "late", 20)
    logOutcome(log, scope:cancel():timeout(5))
  end
)

TestGraceTime.testAHandlerOfTheCancelThatIsStoppedHoldsNothingUp = s.order(
  { "false ETIMEDOUT at 20" },
  function(log)
    local scope = loophost.scope()
    scope:run(waitWith, defer, forever)
    pcall(await, group(function() await(scope:cancel(20):catch(log)) end):timeout(5))
    logOutcome(log, scope:cancel())
  end
)

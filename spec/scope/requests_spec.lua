-- A receive or an acquire whose wait is given up, and values that go back.
local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")

local function drained(channel)
  local list = {}
  channel:close()
  for value in channel:values() do
    list[#list + 1] = value
  end
  return list
end

local function isFree(lock)
  local ok, permit = pcall(await, lock:acquire():timeout(5))
  local _ <close> = ok and permit
  return ok
end

TestRace = {}

TestRace.testALoserTakesNoLaterMessage = spec.async(function()
  local channel = loophost.channel()
  await(Promise.race({ channel:receive(), Promise.delay(5) }))
  local sent = channel:send("kept")
  lu.assertEquals(sent:status(), "pending")
  lu.assertEquals(drained(channel), { "kept" })
end)

TestRace.testALoserGivesItsMessageBack = spec.async(function()
  local a, b, got = loophost.channel(2), loophost.channel(2), {}
  for n = 1, 2 do
    a:send("a" .. n)
    b:send("b" .. n)
  end
  for n, combine in ipairs({ Promise.race, Promise.any, Promise.race, Promise.any }) do
    got[n] = await(combine({ a:receive(), b:receive() }))
  end
  lu.assertEquals(got, { "a1", "a2", "b1", "b2" })
end)

TestRace.testOnlyTheWinnerIsFulfilled = spec.async(function()
  local a, b = loophost.channel(), loophost.channel()
  local first, second = a:receive(), b:receive()
  local race = Promise.race({ first, second })
  b:send("b")
  a:send("a")
  s.assertFulfils(race, "b")
  lu.assertEquals({ first:status(), second:status() }, { "pending", "fulfilled" })
  s.assertFulfils(first, "a")
end)

TestRace.testALoserMayBeWaitedForAgain = spec.async(function()
  local channel = loophost.channel()
  local received = channel:receive()
  setTimeout(channel.send, 25, channel, "late", 2)
  local polls = 0
  while not await(Promise.race({ received, Promise.delay(10) })) do
    polls = polls + 1
  end
  lu.assertEquals(polls, 2)
  s.assertFulfils(received, "late", 2)
end)

TestRace.testALoserThatAnotherWaitsForKeepsItsPlace = spec.async(function()
  for _, isFirst in ipairs({ true, false }) do
    local channel = loophost.channel()
    local received = channel:receive()
    local other = isFirst and received:andThen(string.upper)
    local race = Promise.race({ received, Promise.delay(1) })
    other = other or received:andThen(string.upper)
    await(race)
    channel:send("kept")
    s.assertFulfils(other, "KEPT")
  end
end)

TestRace.testALoserIsCancelledWithItsScope = spec.async(function()
  local channel, scope = loophost.channel(1), loophost.scope()
  local received = scope:run(channel.receive, channel)
  await(Promise.race({ received, Promise.delay(1) }))
  channel:send("kept")
  scope:cancel()
  lu.assertTrue(loophost.isCancelled(s.reasonOf(received)))
  lu.assertEquals(drained(channel), { "kept" })
end)

TestRace.testLosersLeaveNothingBehind = spec.async(function()
  local channel = loophost.channel()
  local scope <close> = loophost.scope()
  await(scope:run(async(function()
    local received = channel:receive()
    local isCollected = s.watch(received)
    await(Promise.race({ received, Promise.delay(1) }))
    received = nil -- luacheck: ignore 311
    s.drain()
    lu.assertTrue(isCollected())
  end)))
end)

TestRace.testALoserMadeOfRequestsIsCancelled = spec.async(function()
  for _, isReady in ipairs({ true, false }) do
    local a, b = loophost.channel(1), loophost.channel(1)
    if isReady then a:send("a") end
    if isReady then b:send("b") end
    local timed, nested = a:receive():timeout(100), Promise.race({ b:receive() })
    if isReady then s.drain() end
    s.assertFulfils(Promise.race({ "won", timed, nested }), "won")
    if not isReady then a:send("a") end
    if not isReady then b:send("b") end
    lu.assertTrue(loophost.isCancelled(s.reasonOf(timed)))
    lu.assertTrue(loophost.isCancelled(s.reasonOf(nested)))
    lu.assertEquals({ drained(a), drained(b) }, { { "a" }, { "b" } })
  end
end)

TestRace.testVeryDeepWrappers = spec.async(function()
  local promise = loophost.channel():receive()
  for _ = 1, 100000 do
    promise = Promise.race({ promise })
  end
  s.assertFulfils(Promise.race({ promise, "won" }), "won")
end)

TestSeveralPermits = {}

local function acquire(lock) return lock:acquire() end
local function awaitPermit(lock) return await(lock:acquire()) end

for name, takeBoth in pairs({
  All = function(a, b) return Promise.all({ a:acquire(), b:acquire() }):timeout(5) end,
  Settled = function(a, b) return Promise.allSettled({ a:acquire(), b:acquire() }):timeout(5) end,
  AllThatFails = function(a, b)
    return Promise.all({ a:acquire(), b:acquire(), s.rejectAfter(5, {}) }):catch(error)
  end,
  EachTimed = function(a, b)
    local first = a:acquire():timeout(5)
    return Promise.all({ first, b:acquire():timeout(5) })
  end,
  Map = function(a, b) return Promise.map({ a, b }, acquire):timeout(5) end,
  MapThatAwaits = function(a, b) return Promise.map({ a, b }, awaitPermit):timeout(5) end,
  MapOfHelpers = function(a, b) return Promise.map({ a, b }, async(awaitPermit)):timeout(5) end,
  Helpers = function(a, b)
    local helper = async(awaitPermit)
    return loophost.group(function() return Promise.all({ helper(a), helper(b) }) end):timeout(5)
  end,
}) do
  TestSeveralPermits["testGoBackFrom" .. name] = spec.async(function()
    local a, b = loophost.semaphore(1), loophost.semaphore(1)
    do
      local _ <close> = await(b:acquire())
      s.reasonOf(takeBoth(a, b))
      lu.assertTrue(isFree(a))
    end
    lu.assertTrue(isFree(b))
  end)
end

TestSeveralPermits.testAreTheCallersOnceItHasThem = spec.async(function()
  for _, take in ipairs({ acquire, awaitPermit }) do
    local lock, scope = loophost.semaphore(1), loophost.scope()
    local permits = await(scope:run(Promise.map, { lock }, take))
    scope:cancel()
    do
      local _ <close> = permits[1]
      lu.assertFalse(isFree(lock))
    end
    lu.assertTrue(isFree(lock))
  end
end)

TestSeveralPermits.testOneThatIsOnlyPassedThroughStays = spec.async(function()
  local lock, scope = loophost.semaphore(1), loophost.scope()
  local permit <close> = await(lock:acquire())
  scope:run(async(function() return permit end))
  scope:cancel()
  lu.assertFalse(isFree(lock))
end)

TestSeveralPermits.testOneThatIsReturnedAfterACancelGoesBack = spec.async(function()
  local lock, scope = loophost.semaphore(1), loophost.scope()
  s.reasonOf(scope:run(async(function()
    local permit = await(lock:acquire())
    scope:cancel()
    return permit
  end)))
  lu.assertTrue(isFree(lock))
end)

TestComingBack = {}

TestComingBack.testKeepsTheOrderWhateverTheOrderOfCancels = spec.async(function()
  local channel, scopes, expected = loophost.channel(math.huge), {}, {}
  for n = 1, 60 do
    expected[n] = n
    channel:send(n)
  end
  for n = 1, 50 do
    scopes[n] = loophost.scope()
    scopes[n]:run(channel.receive, channel)
  end
  for n = 1, 50 do
    scopes[n * 37 % 50 + 1]:cancel()
  end
  lu.assertEquals(drained(channel), expected)
end)

TestComingBack.testOneWhoWaitsGetsTheOldest = spec.async(function()
  local channel, scope = loophost.channel(1), loophost.scope()
  scope:run(function() return channel:receive(), channel:receive() end)
  local waiting = channel:receive()
  channel:send(1)
  channel:send(2)
  scope:cancel()
  channel:send(3)
  s.assertFulfils(waiting, 1)
  lu.assertEquals(drained(channel), { 2, 3 })
end)

for name, case in pairs({
  InTheSameJob = { {}, { "last" }, function(scope) scope:cancel() end },
  InAPause = {
    {},
    { "last" },
    function(scope)
      scope:pause()
      setTimeout(scope.cancel, 50, scope)
    end,
  },
  OrNotAtAll = {
    { "last" },
    {},
    function(scope)
      scope:pause()
      setTimeout(scope.resume, 50, scope)
    end,
  },
}) do
  TestComingBack["testComesBeforeTheEnd" .. name] = spec.async(function()
    local channel, scope, first, second = loophost.channel(), loophost.scope(), {}, {}
    local read = async(function(list)
      for value in channel:values() do
        list[#list + 1] = value
      end
    end)
    scope:run(read, first)
    local reader = read(second)
    channel:send("last")
    channel:close()
    case[3](scope)
    await(reader)
    lu.assertEquals({ first, second }, { case[1], case[2] })
  end)
end

TestComingBack.testTheEndDoesNotWaitForAMessageThatLiesStill = spec.async(function()
  local channel = loophost.channel(1)
  local scope <close> = loophost.scope()
  channel:send("only")
  channel:close()
  local both = scope:run(
    function() return Promise.all({ channel:receive(), channel:receive() }) end
  )
  lu.assertEquals(await(both), { "only" })
end)

TestPromiseAsMessage = {}

TestPromiseAsMessage.testGoesBackAfterACancel = spec.async(function()
  for microtasks = 0, 4 do
    local channel, scope, got = loophost.channel(1), loophost.scope(), {}
    scope:run(async(function() got[1] = await(channel:receive()) end))
    channel:send(Promise.resolve("kept"))
    for _ = 1, microtasks do
      await(nil)
    end
    scope:cancel()
    lu.assertEquals(table.concat(got) .. table.concat(drained(channel)), "kept")
  end
end)

TestPromiseAsMessage.testGoesBackAfterATimeOutOrARace = spec.async(function()
  local thenable = { andThen = function(_, resolve) setTimeout(resolve, 20, "first") end }
  for _, message in ipairs({ Promise.delay(20, "first"), thenable }) do
    local channel = loophost.channel(2)
    channel:send(message)
    channel:send("second")
    lu.assertEquals(s.reasonOf(channel:receive():timeout(5)).code, "ETIMEDOUT")
    local loser = channel:receive()
    s.assertFulfils(Promise.race({ loser, Promise.delay(5) }), nil)
    s.assertFulfils(channel:receive(), "first")
    s.assertFulfils(loser, "second")
  end
end)

TestPromiseAsMessage.testItsFailureIsTheReceivers = spec.async(function()
  local channel, scope = loophost.channel(2), loophost.scope()
  channel:send(s.rejectAfter(5, "boom"))
  s.assertRejects(channel:receive(), "boom")
  local received = channel:receive()
  scope:run(function() channel:send(s.never()) end)
  scope:cancel()
  lu.assertTrue(loophost.isCancelled(s.reasonOf(received)))
  lu.assertEquals(drained(channel), {})
end)

-- A receive or an acquire whose wait is given up, and values that go back.
local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")

local drained = s.drained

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

for name, wrap in pairs({
  ATimeOut = function(request) return request:timeout(100) end,
  ARace = function(request) return Promise.race({ request }) end,
  AnAll = function(request) return Promise.all({ Promise.all({ request }) }) end,
  AFunction = async(function(request) return request end),
  AFunctionThatIsLate = async(function(request)
    await(nil)
    return async(function() return request end)()
  end),
  AHandler = function(request)
    return Promise.resolve():andThen(function() return request end)
  end,
}) do
  TestRace["testALoserMayBe" .. name] = spec.async(function()
    local channel = loophost.channel(2)
    local loser = wrap(channel:receive())
    await(Promise.race({ loser, Promise.delay(1) }))
    s.reasonOf(loser:timeout(1))
    channel:send("first")
    channel:send("second")
    s.assertFulfils(channel:receive(), "first")
    if name ~= "ATimeOut" then await(loser) end
    lu.assertEquals(drained(channel), name == "ATimeOut" and { "second" } or {})
  end)

  TestRace["testAMessageComesOutOf" .. name] = spec.async(function()
    local channel = loophost.channel(1)
    channel:send("kept")
    local loser = wrap(channel:receive())
    s.drain()
    s.assertFulfils(Promise.race({ "won", loser }), "won")
    lu.assertTrue(loophost.isCancelled(s.reasonOf(loser)))
    lu.assertEquals(drained(channel), { "kept" })
  end)
end

TestRace.testAGroupDoesNotWaitForAFunctionsLostRequest = spec.async(function()
  local channel = loophost.channel()
  local receive = async(function() return channel:receive() end)
  local function race() return await(Promise.race({ receive(), Promise.delay(5, "idle") })) end
  s.assertFulfils(loophost.group(race):timeout(100), "idle")
end)

TestRace.testALosersOwnFailureStaysSilent = s.order({ "won" }, function(log)
  local winner = Promise.race({ "won" }):timeout(100)
  local loser = Promise.all({ loophost.channel():receive(), Promise.reject("boom") }):timeout(100)
  log(await(Promise.race({ winner, loser })))
end)

TestRace.testASharedLoserKeepsItsMessage = spec.async(function()
  local channel, quit = loophost.channel(), loophost.channel()
  local shared = Promise.race({ channel:receive() })
  local patient, hasty = async(await)(shared), Promise.race({ quit:receive(), shared })
  channel:send("message")
  quit:send("quit")
  lu.assertEquals({ await(hasty), await(patient), drained(channel) }, { "quit", "message", {} })
end)

TestRace.testAMessageThatTwoScopesHaveDoesNotComeTwice = spec.async(function()
  local channel, a, b = loophost.channel(1), loophost.scope(), loophost.scope()
  local received = a:run(channel.receive, channel)
  local all = a:run(Promise.all, { received, Promise.delay(10) })
  b:run(received.timeout, received, 100)
  channel:send("once")
  s.sleep(1)
  b:cancel()
  lu.assertEquals({ await(all)[1], drained(channel) }, { "once", {} })
end)

TestRace.testTwoTimeOutsThatAreDueWithTheMessage = s.order({ "in time" }, function(log)
  local channel = loophost.channel()
  setTimeout(channel.send, 5, channel, "in time")
  log(await(channel:receive():timeout(5):timeout(5)))
end)

TestRace.testTheEndWaitsForALosersMessage = spec.async(function()
  local jobs, quit = loophost.channel(), loophost.channel()
  Promise.race({ quit:receive(), jobs:receive() })
  local other = jobs:receive()
  quit:send("quit")
  jobs:send("job")
  jobs:close()
  s.assertFulfils(other, "job")
end)

TestRace.testALostWaitStillHearsItsEvent = spec.async(function()
  local door = loophost.events()
  local knock, both = door:wait("knock"), Promise.all({ door:wait("knock"), door:wait("open") })
  for _ = 1, 2 do
    await(Promise.race({ knock, both, Promise.delay(1) }))
    collectgarbage()
  end
  door:dispatchEvent("knock", 1, 2, 3)
  setTimeout(door.dispatchEvent, 5, door, "open", 4)
  s.assertFulfils(knock, 1, 2, 3)
  lu.assertEquals(await(both), { 1, 4 })
end)

TestRace.testAFunctionThatWaitsAgainIsNotCollected = s.order({ "heard" }, function(log)
  local door = loophost.events()
  async(function()
    local knock = door:wait("knock")
    await(Promise.race({ knock, Promise.delay(1) }))
    log(await(knock))
  end)()
  s.sleep(5)
  collectgarbage()
  collectgarbage()
  door:dispatchEvent("knock", "heard")
end)

TestRace.testLostWaitsLeaveNoListener = spec.async(function()
  local door = loophost.events()
  local function kilobytesAfter(rounds)
    for round = 1, rounds do
      await(Promise.race({ door:wait("knock"), Promise.delay(1) }))
      pcall(await, Promise.any({ door:wait("knock"), door:wait("open") }):timeout(1))
      if round % 100 == 0 then collectgarbage() end
    end
    collectgarbage()
    return collectgarbage("count")
  end
  local before = kilobytesAfter(500)
  lu.assertTrue(kilobytesAfter(1500) - before < 400)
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
  Nested = function(a, b)
    return Promise.all({ Promise.all({ a:acquire(), b:acquire() }) }):timeout(5)
  end,
  SecondValues = function(a, b)
    local open = async(function(lock) return "connection", awaitPermit(lock) end)
    return loophost.group(function() return Promise.all({ open(a), open(b) }) end):timeout(5)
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

TestPromiseAsMessage.testOneThatHasFailedGoesBackToo = spec.async(function()
  local a, b = loophost.channel(1), loophost.channel(1)
  a:send("won")
  b:send(Promise.reject("boom"))
  s.assertFulfils(Promise.race({ a:receive(), b:receive() }), "won")
  s.assertRejects(b:receive(), "boom")
end)

TestPromiseAsMessage.testItsFailureIsReportedFromInsideALoser = s.order({ "boom" }, function(log)
  local channel = loophost.channel(1)
  loophost.scope({ onError = log }):run(function()
    channel:send(Promise.reject("boom"))
    Promise.race({ Promise.race({ Promise.race({ "won" }) }), Promise.race({ channel:receive() }) })
  end)
end)

TestPromiseAsMessage.testItsFailureComesOutOfAllSettled = spec.async(function()
  local channel = loophost.channel(1)
  local settled = Promise.allSettled({ channel:receive(), s.never() })
  local failure = Promise.reject("boom")
  failure:catch(s.noop)
  channel:send(failure)
  s.reasonOf(settled:timeout(5))
  s.assertRejects(channel:receive():timeout(5), "boom")
end)

TestPromiseAsMessage.testOneThatWentBackHidesNoError = s.order({ "boom" }, function(log)
  local channel, scope = loophost.channel(1), loophost.scope({ onError = log })
  channel:send(scope:run(s.rejectAfter, 5, "boom"))
  await(Promise.race({ channel:receive(), Promise.delay(1) }))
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

-- A receive or an acquire whose wait is given up takes nothing.
local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")
local support = require("spec.scope.support")

local drained = s.drained

local function isFree(lock) return support.freePermits(lock) == 1 end

TestRace = {}

TestRace.testALoserTakesNoLaterMessage = spec.async(function()
  local channel = loophost.channel()
  await(Promise.race({ channel:receive(), Promise.delay(5) }))
  local sent = channel:send("kept")
  lu.assertEquals(sent:status(), "pending")
  lu.assertEquals(drained(channel), { "kept" })
end)

TestRace.testALoserLeavesItsMessage = spec.async(function()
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
  s.assertFulfils(race, "a") -- the older request, as both had a message at the checkpoint
  lu.assertEquals({ first:status(), second:status() }, { "fulfilled", "pending" })
  s.assertFulfils(second, "b")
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

  TestRace["testALoserKeepsWhatItHadAs" .. name] = spec.async(function()
    local channel = loophost.channel(1)
    channel:send("taken")
    local loser = wrap(channel:receive())
    s.drain()
    s.assertFulfils(Promise.race({ "won", loser }), "won")
    lu.assertEquals({ loser:status(), drained(channel) }, { "fulfilled", {} })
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
  quit:send("quit")
  s.assertFulfils(hasty, "quit")
  channel:send("message")
  lu.assertEquals({ await(patient), drained(channel) }, { "message", {} })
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

-- Node 10 has no checkpoint between timers, so there the time-outs come before the hand-over.
TestRace.testTwoTimeOutsThatAreDueWithTheMessage = s.order(
  { node = { "in time" }, browser = { "in time" }, node10 = { "ETIMEDOUT", "in time" } },
  function(log)
    local channel = loophost.channel()
    setTimeout(channel.send, 5, channel, "in time")
    local ok, value = pcall(await, channel:receive():timeout(5):timeout(5))
    log(ok and value or value.code)
    if not ok then log(await(channel:receive())) end
  end
)

TestRace.testALosersMessageComesBeforeTheEnd = spec.async(function()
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
  AGroup = function(a, b)
    return loophost
      .group(function() return Promise.all({ a:acquire(), b:acquire() }) end)
      :timeout(5)
  end,
}) do
  TestSeveralPermits["testAreNotTakenBy" .. name] = spec.async(function()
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

TestLeftInTheChannel = {}

TestLeftInTheChannel.testKeepsTheOrderWhateverTheOrderOfCancels = spec.async(function()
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

TestLeftInTheChannel.testOneWhoWaitsGetsTheOldest = spec.async(function()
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

for _, change in ipairs({ "cancel", "pause" }) do
  TestLeftInTheChannel["testGoesToTheNextReaderAfterA" .. change] = spec.async(function()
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
    scope[change](scope)
    await(reader)
    lu.assertEquals({ first, second }, { {}, { "last" } })
  end)
end

TestLeftInTheChannel.testAnAllGetsTheLastMessageAndTheEnd = spec.async(function()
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

TestPromiseAsMessage.testStaysAfterACancel = spec.async(function()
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

TestPromiseAsMessage.testBelongsToTheReceiveThatTookIt = spec.async(function()
  local thenable = { andThen = function(_, resolve) setTimeout(resolve, 20, "first") end }
  for _, message in ipairs({ Promise.delay(20, "first"), thenable }) do
    local channel = loophost.channel(2)
    channel:send(message)
    channel:send("second")
    local loser = channel:receive()
    s.assertFulfils(Promise.race({ loser, Promise.delay(5) }), nil)
    s.assertFulfils(channel:receive(), "second")
    s.assertFulfils(loser, "first")
  end
end)

TestPromiseAsMessage.testOneThatHasFailedStaysToo = spec.async(function()
  local a, b = loophost.channel(1), loophost.channel(1)
  a:send("won")
  local failure = Promise.reject("boom")
  failure:catch(s.noop)
  b:send(failure)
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

TestPromiseAsMessage.testStaysIfAnAllSettledTimesOut = spec.async(function()
  local channel = loophost.channel(1)
  local settled = Promise.allSettled({ channel:receive(), s.never() })
  local failure = Promise.reject("boom")
  failure:catch(s.noop)
  channel:send(failure)
  s.reasonOf(settled:timeout(5))
  s.assertRejects(channel:receive():timeout(5), "boom")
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

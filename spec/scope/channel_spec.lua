local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")
local support = require("spec.scope.support")

local drained = s.drained

--- How many kilobytes stay in use after `step` has run many times.
local function growth(step)
  local function measure()
    for _ = 1, 2000 do
      step()
    end
    collectgarbage()
    collectgarbage()
    return collectgarbage("count")
  end
  local before = measure()
  return measure() - before
end

TestChannel = {}

TestChannel.testSenderWaitsForAReceiver = spec.async(function()
  local channel = loophost.channel()
  local sent = channel:send("a")
  s.sleep(5)
  lu.assertEquals(sent:status(), "pending")
  s.assertFulfils(channel:receive(), "a")
  s.assertFulfils(sent)
end)

TestChannel.testStoresUpToItsCapacity = spec.async(function()
  local channel = loophost.channel(2)
  local sends = { channel:send(1), channel:send(2), channel:send(3) }
  lu.assertEquals({ sends[2]:status(), sends[3]:status() }, { "fulfilled", "pending" })
  s.assertFulfils(channel:receive(), 1)
  s.assertFulfils(sends[3])
  lu.assertEquals(drained(channel), { 2, 3 })
end)

TestChannel.testCarriesAnyValues = spec.async(function()
  local messages = { {}, { n = 1 }, { false }, { io.stdout }, table.pack(1, nil, 3, nil) }
  for _, capacity in ipairs({ 0, math.huge }) do
    local channel = loophost.channel(capacity)
    for _, message in ipairs(messages) do
      local count = message.n or #message
      channel:send(table.unpack(message, 1, count))
      s.assertFulfils(channel:receive(), table.unpack(message, 1, count))
    end
  end
end)

TestChannel.testAPromiseIsAwaitedWheneverItComes = spec.async(function()
  local channel = loophost.channel(1)
  channel:send(Promise.delay(1, "at hand"))
  setTimeout(channel.send, 5, channel, Promise.resolve("awaited"))
  local nextValue = channel:values()
  lu.assertEquals({ nextValue(), (nextValue()) }, { "at hand", "awaited" })
end)

TestChannel.testServesReceiversInOrder = s.order({ "a1", "b2", "c3" }, function(log)
  local channel = loophost.channel()
  for _, name in ipairs({ "a", "b", "c" }) do
    channel:receive():andThen(function(n) log(name .. n) end)
  end
  for n = 1, 3 do
    channel:send(n)
  end
end)

TestChannel.testCloseKeepsWhatWasSent = spec.async(function()
  local channel = loophost.channel(1)
  channel:send("stored")
  local waiting = channel:send("waiting")
  channel:close()
  lu.assertEquals(s.reasonOf(channel:send("late")).code, "ECLOSED")
  lu.assertEquals(drained(channel), { "stored", "waiting" })
  s.assertFulfils(waiting)
  s.assertFulfils(channel:receive(), nil)
end)

TestChannel.testCloseStopsASenderThatNobodyHears = spec.async(function()
  local channel = loophost.channel()
  local producer = async(function()
    while true do
      await(channel:send("more"))
    end
  end)()
  channel:close()
  lu.assertEquals(s.reasonOf(producer).code, "ECLOSED")
end)

TestChannel.testCloseEndsThoseWhoWait = spec.async(function()
  local onClose, calls = s.spy()
  local first, second
  do
    local channel <close> = loophost.channel(0, onClose)
    first, second = channel:receive(), async(channel:values())()
    channel:close()
  end
  s.assertFulfils(first, nil)
  s.assertFulfils(second, nil)
  lu.assertEquals(#calls, 1)
end)

TestChannel.testWhoTimesOutLeavesTheLine = spec.async(function()
  local channel = loophost.channel()
  lu.assertEquals(s.reasonOf(channel:receive():timeout(5)).code, "ETIMEDOUT")
  lu.assertEquals(s.reasonOf(channel:send("withdrawn"):timeout(5)).code, "ETIMEDOUT")
  channel:send("kept")
  lu.assertEquals(drained(channel), { "kept" })
end)

TestChannel.testATimeOutLeavesOtherWaitersAlone = spec.async(function()
  local channel = loophost.channel()
  local received = channel:receive()
  local other = received:andThen(string.upper)
  s.reasonOf(received:timeout(5))
  channel:send("kept")
  s.assertFulfils(other, "KEPT")
end)

TestChannel.testALoserOfARaceMayStillTimeOut = spec.async(function()
  local channel = loophost.channel()
  local received = channel:receive()
  await(Promise.race({ received, Promise.delay(1) }))
  s.reasonOf(received:timeout(5))
  channel:send("kept")
  lu.assertEquals(drained(channel), { "kept" })
end)

TestChannel.testALoopThatCannotAwaitTakesNothing = spec.async(function()
  local channel = loophost.channel()
  lu.assertErrorMsgContains("cannot await", coroutine.wrap(channel:values()))
  channel:send("kept")
  lu.assertEquals(coroutine.wrap(drained)(channel), { "kept" })
end)

TestChannel.testWhoIsCancelledLeavesTheLine = spec.async(function()
  local receives, sends, scope = loophost.channel(), loophost.channel(), loophost.scope()
  scope:run(receives.receive, receives)
  scope:run(sends.send, sends, "withdrawn")
  scope:cancel()
  receives:send("kept")
  lu.assertEquals({ drained(receives), drained(sends) }, { { "kept" }, {} })
end)

TestChannel.testACancelRightAfterASendTakesNoMessage = spec.async(function()
  local channel, scope = loophost.channel(1), loophost.scope()
  local receive = async(function() error("received " .. await(channel:receive())) end)
  scope:run(receive)
  scope:run(receive)
  for n = 1, 4 do
    channel:send(n)
  end
  scope:cancel()
  lu.assertEquals(drained(channel), { 1, 2, 3, 4 })
end)

TestChannel.testAMessageGoesOnToTheNextReceiver = spec.async(function()
  local channel, scope = loophost.channel(), loophost.scope()
  local first, second = scope:run(channel.receive, channel), channel:receive()
  channel:send("job", 2)
  lu.assertEquals(first:status(), "pending")
  scope:cancel()
  lu.assertTrue(loophost.isCancelled(s.reasonOf(first)))
  s.assertFulfils(second, "job", 2)
end)

TestChannel.testWaitingKeepsNothingAlive = spec.async(function()
  loophost.channel():receive()
  loophost.channel():send(1)
  lu.assertEquals(loophost.pending(), {})
end)

TestChannel.testTimeOutsLeaveNothingBehind = spec.async(function()
  local channel = loophost.channel()
  channel:receive()
  lu.assertTrue(growth(function() pcall(await, channel:receive():timeout(1)) end) < 80)
end)

TestChannel.testSlips = spec.async(function()
  local channel = loophost.channel(1)
  s.assertBlames(function() channel.send(1) end, "channel:send(")
  s.assertBlames(function() channel:receive(print) end, "await(channel:receive())")
  for _, capacity in ipairs({ -1, 0.5, {}, 0 / 0 }) do
    s.assertBlames(function() loophost.channel(capacity) end, "#1")
  end
  channel:send(nil, "value")
  s.assertBlames(function() channel:values()() end, "starts with nil")
end)

TestSemaphore = {}

TestSemaphore.testLetsInSoManyInOrder = s.order({ "1 0", "2 0", "3 10", "4 20" }, function(log)
  local semaphore = loophost.semaphore(2)
  for n = 1, 4 do
    async(function()
      local _ <close> = await(semaphore:acquire())
      log(n .. " " .. loophost.now())
      s.sleep(n * 10)
    end)()
  end
end)

TestSemaphore.testAPermitGoesBackOnce = spec.async(function()
  local lock = loophost.semaphore(1)
  pcall(function()
    local permit <close> = await(lock:acquire())
    local _ <close> = permit
    error("boom")
  end)
  lu.assertEquals(support.freePermits(lock), 1)
end)

TestSemaphore.testACancelFreesHolderAndWaiters = spec.async(function()
  local lock, scope = loophost.semaphore(1), loophost.scope()
  for _ = 1, 3 do
    scope:run(async(function()
      local _ <close> = await(lock:acquire())
      await(s.never())
    end))
  end
  s.sleep(1)
  lu.assertEquals(s.reasonOf(lock:acquire():timeout(1)).code, "ETIMEDOUT")
  scope:cancel()
  lu.assertEquals(support.freePermits(lock), 1)
end)

TestSemaphore.testSlips = spec.async(function()
  s.assertBlames(function() loophost.semaphore() end, "semaphore(count)")
  s.assertBlames(function() loophost.semaphore(0) end, "#1")
  s.assertBlames(function() loophost.semaphore(1):acquire(print) end, "<close>")
  lu.assertError(function() local _ <close> = loophost.semaphore(1):acquire() end)
end)

TestWait = {}

TestWait.testGivesTheNextEventsValues = spec.async(function()
  local target = loophost.events()
  local waits = { target:wait("hit"), target:wait("hit") }
  target:dispatchEvent("miss")
  target:dispatchEvent("hit", 1, nil)
  target:dispatchEvent("hit", 2)
  s.assertFulfils(waits[1], 1, nil)
  s.assertFulfils(waits[2], 1, nil)
end)

TestWait.testTimeOutsAndCancelsLeaveNoListener = spec.async(function()
  local target = loophost.events()
  lu.assertTrue(growth(function() pcall(await, target:wait("hit"):timeout(1)) end) < 80)
  lu.assertTrue(growth(function()
    local scope <close> = loophost.scope()
    scope:run(target.wait, target, "hit")
  end) < 80)
end)

TestWait.testDuringAPause = s.order({ "waits 1", "drops 3" }, function(log)
  local target, scope = loophost.events(), loophost.scope()
  scope:run(function()
    target:wait("hit"):andThen(function(n) log("waits " .. n) end)
    target:wait("hit", { whilePaused = "drop" }):andThen(function(n) log("drops " .. n) end)
  end)
  scope:pause()
  target:dispatchEvent("hit", 1)
  target:dispatchEvent("hit", 2)
  s.sleep(5)
  scope:resume()
  s.sleep(5)
  target:dispatchEvent("hit", 3)
end)

TestWait.testAListenerMayDropEventsInAPause = s.order({ "after" }, function(log)
  local target, outer = loophost.events(), loophost.scope()
  outer
    :run(loophost.scope)
    :run(target.addEventListener, target, "hit", log, { whilePaused = "drop" })
  outer:pause()
  target:dispatchEvent("hit", "during")
  outer:resume()
  target:dispatchEvent("hit", "after")
end)

TestWait.testSlips = spec.async(function()
  local target = loophost.events()
  s.assertBlames(function() target:wait() end, "target:wait(type")
  s.assertBlames(function() target:wait("hit", print) end, "target:wait(type")
  s.assertBlames(function() target:wait("hit", { whilePaused = true }) end, '"drop"')
end)

TestOnCancel = {}

local function cancellable(log)
  local settle
  return Promise.new(function(resolve, _, onCancel)
    settle = resolve
    onCancel(s.say(log, "older"))
    onCancel(s.say(log, "newer"))
  end),
    settle
end

TestOnCancel.testOnACancel = s.order({ "newer", "older", "cancelled" }, function(log)
  local scope = loophost.scope()
  scope:run(cancellable, log)
  scope:cancel()
  scope:cancel()
  log("cancelled")
end)

TestOnCancel.testOnATimeOut = s.order({ "newer", "older", "ETIMEDOUT" }, function(log)
  local scope <close> = loophost.scope()
  log(s.reasonOf(scope:run(cancellable, log):timeout(5)).code)
end)

TestOnCancel.testNotOnceItIsResolved = s.order({ "ETIMEDOUT" }, function(log)
  local scope <close> = loophost.scope()
  select(2, scope:run(cancellable, log))(1)
  local following, resolve = scope:run(cancellable, log)
  resolve(s.never())
  log(s.reasonOf(following:timeout(5)).code)
end)

TestOnCancel.testAtOnceInACancelledScope = s.order({ "older", "newer" }, function(log)
  local scope = loophost.scope()
  scope:run(function()
    scope:cancel()
    cancellable(log)
  end)
end)

TestOnCancel.testItsErrorIsAFailureOfTheStop = s.order({ "other", "boom" }, function(log)
  local scope = loophost.scope({ onError = log })
  scope:run(Promise.new, function(_, _, onCancel)
    onCancel(s.say(log, "other"))
    onCancel(s.raises("boom"))
  end)
  scope:cancel()
end)

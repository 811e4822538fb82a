local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")

TestErrorHandlers = {}

TestErrorHandlers.testAnyValueArrivesUnchangedFromEveryQueue = spec.async(function()
  local calls <close> = s.uncaught()
  local values = table.pack("text", 42, {}, false, nil)
  local queues = { setTimeout, setImmediate, nextTick, queueMicrotask, requestAnimationFrame }
  for _, schedule in ipairs(queues) do
    for i = 1, values.n do
      schedule(s.raises(values[i]))
      s.sleep(20)
      lu.assertEquals(#calls, 1)
      lu.assertEquals(calls[1][2], "uncaughtException")
      lu.assertIs(table.remove(calls)[1], select(2, pcall(error, values[i], 0))) -- 5.5 names nil
    end
  end
end)

TestErrorHandlers.testIntervalOutlivesItsError = s.order(
  { node = { "1", "2" }, browser = { "1", "2" } },
  function(log)
    loophost.on("uncaughtException", function(err) log(err) end)
    local id, count = nil, 0
    id = setInterval(function()
      count = count + 1
      if count == 2 then clearInterval(id) end
      error(tostring(count), 0)
    end, 5)
  end
)

TestErrorHandlers.testHandlersRunInOrderUntilRemoved = s.order({ "a", "b", "b" }, function(log)
  local remove = loophost.on("uncaughtException", s.say(log, "a"))
  loophost.on("uncaughtException", s.say(log, "b"))
  setTimeout(error, 1)
  setTimeout(remove, 2)
  setTimeout(remove, 3)
  setTimeout(error, 4)
end)

TestErrorHandlers.testUnknownEventIsRefused = spec.async(function()
  s.assertBlames(function() loophost.on("uncaughtExeption", print) end, "uncaughtExeption")
  s.assertBlames(function() loophost.on("exit") end, "function")
end)

TestErrorHandlers.testUnhandledRejectionThenHandled = spec.async(function()
  local onUnhandled, unhandled = s.spy()
  local onHandled, handled = s.spy()
  loophost.on("unhandledRejection", onUnhandled)
  loophost.on("rejectionHandled", onHandled)
  local promise = Promise.reject(false)
  s.drain()
  lu.assertEquals({ unhandled, handled }, { { { false, promise, n = 2 } }, {} })
  promise:catch(s.noop)
  promise:catch(s.noop)
  s.drain()
  lu.assertEquals({ #unhandled, handled }, { 1, { { promise, n = 1 } } })
end)

TestErrorHandlers.testRejectionsAreJudgedWhenTheCheckpointEnds = s.order({
  node = { "micro", "a", "b", "timer" },
  node10 = { "micro", "a", "b", "timer" },
  browser = { "micro", "timer", "a", "b" },
}, function(log)
  loophost.on("unhandledRejection", function(reason) log(reason) end)
  setTimeout(log, 0, "timer")
  Promise.reject("a")
  Promise.reject("b"):andThen(s.noop):finally(s.noop)
  local saved = Promise.reject("handled later in the checkpoint")
  queueMicrotask(function()
    log("micro")
    nextTick(queueMicrotask, function() saved:catch(s.noop) end)
  end)
end)

TestErrorHandlers.testBrowserSkipsWhatIsHandledBeforeItsTask = s.order(
  { node = { "reported", "caught" }, browser = { "caught" } },
  function(log)
    loophost.on("unhandledRejection", s.say(log, "reported"))
    local promise = Promise.reject("caught")
    setImmediate(promise.catch, promise, log)
  end
)

TestErrorHandlers.testCollectedPromiseIsStillReported = s.order({ "lost" }, function(log)
  loophost.on("unhandledRejection", function(reason) log(reason) end)
  Promise.reject("lost")
  collectgarbage()
end)

TestErrorHandlers.testNodeTurnsARejectionIntoAnException = s.order(
  { node = { "why unhandledRejection" } },
  function(log)
    loophost.on("uncaughtException", function(err, origin) log(err .. " " .. origin) end)
    Promise.reject("why")
  end
)

TestErrorHandlers.testHandlerOutlivesASweepOfRemovedOnes = s.order({ "a", "b" }, function(log)
  local removers = {}
  for i = 1, 12 do
    removers[i] = loophost.on("unhandledRejection", error)
  end
  loophost.on("unhandledRejection", function(reason) log(reason) end)
  for _, remove in ipairs(removers) do
    remove()
  end
  Promise.reject("a")
  Promise.reject("b")
end)

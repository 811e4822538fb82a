local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")

local function identity(...) return ... end

TestPromise = {}

TestPromise.testExecutorRunsAtOnce = s.order({ "executor", "script" }, function(log)
  Promise.new(s.say(log, "executor"))
  log("script")
end)

TestPromise.testExecutorErrorRejectsUnlessItResolved = spec.async(function()
  s.assertRejects(Promise.new(s.raises("early")), "early")
  local promise = Promise.new(function(resolve)
    resolve(Promise.delay(1, "kept"))
    error("late")
  end)
  s.assertFulfils(promise, "kept")
end)

TestPromise.testResolveReturnsAPromiseAsItIs = spec.async(function()
  local promise = s.never()
  lu.assertIs(Promise.resolve(promise), promise)
end)

TestPromise.testRejectDoesNotAdopt = spec.async(function()
  local reason = Promise.resolve(1)
  s.assertRejects(Promise.reject(reason), reason)
end)

TestPromise.testTryCallsAtOnce = spec.async(function()
  local fn, calls = s.spy()
  Promise.try(fn, 1, nil)
  lu.assertEquals(calls, { { 1, n = 2 } })
  s.assertRejects(Promise.try(s.raises("no")), "no")
  s.assertFulfils(Promise.try(Promise.delay, 5, "adopted"), "adopted")
end)

TestPromise.testHandlersMayBeCallableTables = spec.async(function()
  local double = setmetatable({}, { __call = function(_, x) return x and x * 2 end })
  s.assertFulfils(Promise.reject(1):catch(double):andThen(double):finally(double), 4)
  s.assertFulfils(Promise.try(double, 4), 8)
end)

TestPromise.testDelayWaits = spec.async(function()
  s.assertFulfils(Promise.delay(30, "a"), "a")
  lu.assertEquals(loophost.now(), 30)
end)

TestPromise.testWrongArgumentsAreRefused = spec.async(function()
  s.assertBlames(function() Promise.new() end, "new")
  s.assertBlames(function() Promise.delay("soon") end, "delay")
  s.assertBlames(function() s.never():timeout({}) end, "timeout")
  s.assertBlames(function() s.never():timeout() end, "timeout")
end)

TestPromiseValues = {}

for name, carry in pairs({
  Resolve = Promise.resolve,
  Try = function(...) return Promise.try(identity, ...) end,
  Delay = function(...) return Promise.delay(1, ...) end,
  Async = function(...) return async(identity)(...) end,
  Handler = function(...) return Promise.resolve(...):andThen(identity) end,
  MissingHandler = function(...) return Promise.resolve(...):catch(error) end,
  Finally = function(...) return Promise.resolve(...):finally(os.time) end,
  Timeout = function(...) return Promise.delay(1, ...):timeout(10) end,
  Adoption = function(...) return Promise.try(Promise.delay, 1, ...) end,
  Resolver = function(...)
    local promise, resolve = Promise.withResolvers()
    resolve(...)
    return promise
  end,
}) do
  TestPromiseValues["testExactCountThrough" .. name] = spec.async(function()
    local many = table.pack(string.byte(("x"):rep(300), 1, -1))
    local lists = { { n = 0 }, { n = 1 }, { false, n = 1 }, { 1, nil, 3, n = 4 }, many }
    for _, values in ipairs(lists) do
      s.assertFulfils(carry(table.unpack(values, 1, values.n)), table.unpack(values, 1, values.n))
    end
  end)
end

TestPromiseValues.testOnlyTheFirstValueIsAdopted = spec.async(function()
  local inner = Promise.resolve("inner")
  s.assertFulfils(Promise.resolve(inner, "dropped"), "inner")
  lu.assertIs(select(2, await(Promise.resolve(1, inner))), inner)
end)

TestPromiseValues.testNilAndFalseAreReasons = spec.async(function()
  for _, reason in ipairs({ { nil }, { false } }) do
    local _, raised = pcall(error, reason[1]) -- Lua 5.5 raises a message in place of nil
    s.assertRejects(Promise.reject(reason[1]):andThen(s.noop), raised)
    s.assertRejects(Promise.resolve():andThen(s.raises(reason[1])), raised)
    s.assertRejects(async(s.raises(reason[1]))(), raised)
    s.assertRejects(Promise.all({ s.rejectAfter(1, reason[1]) }), raised)
  end
end)

TestFinally = {}

TestFinally.testGetsNoArgumentsAndKeepsTheOutcome = spec.async(function()
  local handler, calls = s.spy()
  s.assertFulfils(Promise.resolve(1):finally(handler), 1)
  s.assertRejects(Promise.reject("why"):finally(handler), "why")
  s.assertRejects(Promise.reject(false):finally(function() return "ignored" end), false)
  lu.assertEquals(calls, { { n = 0 }, { n = 0 } })
end)

TestFinally.testItsFailureReplacesTheOutcome = spec.async(function()
  for _, start in ipairs({ Promise.resolve, Promise.reject }) do
    s.assertRejects(start("old"):finally(s.raises("new")), "new")
    s.assertRejects(start("old"):finally(function() return s.rejectAfter(1, "new") end), "new")
  end
end)

TestFinally.testWaitsForWhatItReturns = spec.async(function()
  s.assertFulfils(Promise.resolve(1):finally(function() return Promise.delay(20, 2) end), 1)
  lu.assertEquals(loophost.now(), 20)
end)

TestFinally.testMissingHandlerPassesTheOutcome = spec.async(function()
  s.assertFulfils(Promise.resolve(1):finally(), 1)
  s.assertRejects(Promise.reject(2):finally(), 2)
end)

TestPromiseTimeout = {}

TestPromiseTimeout.testRejectsWithACode = spec.async(function()
  local slow = Promise.delay(100, "late")
  local err = s.reasonOf(slow:timeout(40))
  lu.assertEquals({ err.code, loophost.now() }, { "ETIMEDOUT", 40 })
  lu.assertStrContains(tostring(err), err.message)
  s.assertFulfils(slow, "late")
end)

TestPromiseTimeout.testClearsItsTimerWhenThePromiseSettles = spec.async(function()
  s.assertFulfils(Promise.delay(5, "ok"):timeout(1000), "ok")
  lu.assertEquals(loophost.pending(), {})
  s.assertRejects(s.rejectAfter(5, "no"):timeout(1000), "no")
  lu.assertEquals(loophost.pending(), {})
end)

TestPromiseTimeout.testLateRejectionCountsAsHandled = spec.async(function()
  lu.assertEquals(s.reasonOf(s.rejectAfter(20, "late"):timeout(5)).code, "ETIMEDOUT")
  s.sleep(50)
end)

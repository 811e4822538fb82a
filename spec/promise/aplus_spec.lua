-- Promises/A+, clause by clause. 2.3.3.1 and 2.3.3.2 are about property getters, which Lua values
-- do not have here: see thenable_spec.lua for how `andThen` is found.
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")

local value, other = {}, {}
local notCallable = { nil, false, 5, "text", {}, n = 5 }

TestAPlus = {}

-- Each clause is tried on a promise that settled before, just after, and long after it was used.
local timings = {
  function(settle, x)
    settle(x)
    return s.noop
  end,
  function(settle, x)
    return function() settle(x) end
  end,
  function(settle, x)
    return function() setTimeout(settle, 50, x) end
  end,
}

--- A test that calls `use(promise)` for each timing, and then the check that `use` returned.
local function settled(how, x, use)
  return spec.async(function()
    for _, timing in ipairs(timings) do
      local promise, resolve, reject = Promise.withResolvers()
      promise:catch(s.noop)
      local finish = timing(how == "fulfilled" and resolve or reject, x)
      local check = use(promise)
      finish()
      check()
    end
  end)
end

local function calledOnceWith(calls, x)
  s.sleep(100)
  lu.assertEquals(#calls, 1)
  lu.assertEquals(calls[1].n, 1)
  lu.assertIs(calls[1][1], x)
end

TestAPlus.test_2_1_1_pendingMayGoEitherWay = spec.async(function()
  local a, resolve = Promise.withResolvers()
  local b, _, reject = Promise.withResolvers()
  s.drain()
  lu.assertEquals({ a:status(), b:status() }, { "pending", "pending" })
  resolve()
  reject(value)
  lu.assertEquals({ a:status(), b:status() }, { "fulfilled", "rejected" })
  s.assertRejects(b, value)
end)

TestAPlus.test_2_1_2_fulfilledIsFinal = spec.async(function()
  local promise, resolve, reject = Promise.withResolvers()
  resolve(value)
  reject(other)
  resolve(other)
  s.drain()
  reject(other)
  lu.assertIs(await(promise), value)
end)

TestAPlus.test_2_1_3_rejectedIsFinal = spec.async(function()
  local promise, resolve, reject = Promise.withResolvers()
  reject(value)
  resolve(other)
  reject(other)
  s.assertRejects(promise, value)
  resolve(other)
  s.assertRejects(promise, value)
end)

TestAPlus.test_2_2_1_1_ignoresOnFulfilledThatCannotBeCalled = spec.async(function()
  for i = 1, notCallable.n do
    s.assertFulfils(Promise.reject(1):andThen(notCallable[i], tostring), "1")
  end
end)

TestAPlus.test_2_2_1_2_ignoresOnRejectedThatCannotBeCalled = spec.async(function()
  for i = 1, notCallable.n do
    s.assertFulfils(Promise.resolve(1):andThen(tostring, notCallable[i]), "1")
  end
end)

-- 2.2.2 and 2.2.3 mirror each other, as do the halves of 2.2.6.
for _, side in ipairs({
  { state = "fulfilled", clause = "2_2_2", many = "2_2_6_1" },
  { state = "rejected", clause = "2_2_3", many = "2_2_6_2" },
}) do
  local function attach(promise, wanted, unwanted)
    if side.state == "fulfilled" then return promise:andThen(wanted, unwanted) end
    return promise:andThen(unwanted, wanted)
  end
  local function add(clause, name, use)
    TestAPlus[("test_%s_%s_%s"):format(clause, side.state, name)] = settled(side.state, value, use)
  end

  add(side.clause .. "_1", "handlerGetsTheResult", function(promise)
    local wanted, calls = s.spy()
    local unwanted, strays = s.spy()
    attach(promise, wanted, unwanted)
    return function()
      calledOnceWith(calls, value)
      lu.assertEquals(strays, {})
    end
  end)

  add(side.clause .. "_2", "handlerWaitsForIt", function(promise)
    local seen = attach(promise, function() return promise:status() end)
    return function() s.assertFulfils(seen, side.state) end
  end)

  TestAPlus[("test_%s_3_%s_handlerRunsOnce"):format(side.clause, side.state)] = spec.async(
    function()
      local promise, resolve, reject = Promise.withResolvers()
      local settle = side.state == "fulfilled" and resolve or reject
      local handler, calls = s.spy()
      attach(promise, handler)
      settle(value)
      settle(other)
      setTimeout(settle, 5, other)
      calledOnceWith(calls, value)
    end
  )

  add("2_2_4", "handlerWaitsForAnEmptyStack", function(promise)
    local handler, calls = s.spy()
    attach(promise, handler)
    return function()
      lu.assertEquals(calls, {})
      calledOnceWith(calls, value)
    end
  end)

  add(side.many, "handlersRunInOrderPastAFailure", function(promise)
    local seen = {}
    for i = 1, 3 do
      attach(promise, function()
        seen[#seen + 1] = i
        if i == 1 then attach(promise, function() seen[#seen + 1] = "nested" end) end
        if i == 2 then error("only this branch fails") end
      end):catch(s.noop)
    end
    return function()
      s.sleep(100)
      lu.assertEquals(seen, { 1, 2, 3, "nested" })
    end
  end)

  add("2_2_7_1", "returnedValueResolvesTheNext", function(promise)
    local following = attach(promise, function() return other end)
    return function() lu.assertIs(await(following), other) end
  end)

  add("2_2_7_2", "errorRejectsTheNext", function(promise)
    local following = attach(promise, s.raises(other))
    return function() s.assertRejects(following, other) end
  end)
end

TestAPlus.test_2_2_4_settlingInAHandlerDoesNotNest = s.order({ "end", "inner" }, function(log)
  local inner, resolve = Promise.withResolvers()
  inner:andThen(s.say(log, "inner"))
  Promise.resolve():andThen(function()
    resolve()
    log("end")
  end)
end)

TestAPlus.test_2_2_5_handlersGetNoSelf = spec.async(function()
  local handler, calls = s.spy()
  await(Promise.resolve():andThen(handler))
  await(Promise.reject("why"):catch(handler))
  lu.assertEquals(calls, { { n = 0 }, { "why", n = 1 } })
end)

TestAPlus.test_2_2_7_returnsANewPromise = spec.async(function()
  local promise = Promise.resolve()
  lu.assertNotIs(promise:andThen(), promise)
  lu.assertEquals(promise:andThen():status(), "pending")
end)

TestAPlus.test_2_2_7_3_valuePassesAMissingHandler = spec.async(function()
  for i = 1, notCallable.n do
    lu.assertIs(await(Promise.resolve(value):andThen(notCallable[i])), value)
  end
end)

TestAPlus.test_2_2_7_4_reasonPassesAMissingHandler = spec.async(function()
  for i = 1, notCallable.n do
    s.assertRejects(Promise.reject(value):andThen(s.noop, notCallable[i]), value)
  end
end)

-- 2.3, the resolution procedure, through each door that leads to it.
local doors = {
  function(x)
    return Promise.resolve():andThen(function() return x end)
  end,
  function(x)
    return Promise.reject():catch(function() return x end)
  end,
  function(x)
    return Promise.new(function(resolve) resolve(x) end)
  end,
  function(x)
    return async(function() return x end)()
  end,
  function(x)
    return async(function() return await(x) end)()
  end,
  Promise.resolve,
}

local function resolving(make, check)
  return spec.async(function()
    for _, door in ipairs(doors) do
      check(door(make()))
    end
  end)
end

local function fulfils(promise) lu.assertIs(await(promise), value) end
local function rejects(promise) s.assertRejects(promise, value) end
local function staysPending(promise)
  s.sleep(100)
  lu.assertEquals(promise:status(), "pending")
end

local function thenable(body)
  return function()
    return { andThen = function(_, resolve, reject) body(resolve, reject) end }
  end
end

TestAPlus.test_2_3_1_resolvingWithItselfIsAnError = spec.async(function()
  local chained
  chained = Promise.resolve():andThen(function() return chained end)
  lu.assertStrContains(tostring(s.reasonOf(chained)), "itself")
  local promise, resolve = Promise.withResolvers()
  resolve(promise)
  lu.assertStrContains(tostring(s.reasonOf(promise)), "itself")
end)

TestAPlus.test_2_3_2_1_followsAPendingPromise = resolving(s.never, staysPending)

TestAPlus.test_2_3_2_1_cannotBeSettledWhileItFollows = spec.async(function()
  local promise, resolve, reject = Promise.withResolvers()
  resolve(Promise.delay(10, value))
  resolve(other)
  reject(other)
  fulfils(promise)
end)

TestAPlus.test_2_3_3_3_andThenGetsItsOwnerAndTwoFunctions = spec.async(function()
  local andThen, calls = s.spy()
  local x = { andThen = andThen }
  staysPending(Promise.resolve(x))
  lu.assertEquals({ #calls, calls[1].n }, { 1, 3 })
  lu.assertIs(calls[1][1], x)
  lu.assertIsFunction(calls[1][2])
  lu.assertIsFunction(calls[1][3])
end)

local good = thenable(function(resolve) resolve(value) end)
local slow = thenable(function(resolve) setTimeout(resolve, 10, value) end)

for name, make in pairs({
  ["2_3_2_2_followsAFulfilledPromise"] = function() return Promise.resolve(value) end,
  ["2_3_2_2_followsALaterFulfilment"] = function() return Promise.delay(10, value) end,
  ["2_3_3_3_1_thenableResolvesAtOnce"] = good,
  ["2_3_3_3_1_thenableResolvesLater"] = slow,
  ["2_3_3_3_1_thenableGivesAThenable"] = thenable(function(resolve) resolve(slow()) end),
  ["2_3_3_3_1_thenableGivesAPromise"] = thenable(function(ok) ok(Promise.delay(5, good())) end),
  ["2_3_3_3_3_firstResolveWins"] = thenable(function(resolve, reject)
    resolve(value)
    reject(other)
    resolve(other)
  end),
  ["2_3_3_3_3_firstResolveWinsWhileItIsPending"] = thenable(function(resolve, reject)
    resolve(slow())
    reject(other)
    setTimeout(resolve, 1, other)
  end),
  ["2_3_3_3_4_1_errorAfterResolveIsIgnored"] = thenable(function(resolve)
    resolve(slow())
    error(other)
  end),
}) do
  TestAPlus["test_" .. name] = resolving(make, fulfils)
end

for name, make in pairs({
  ["2_3_2_3_followsARejectedPromise"] = function() return Promise.reject(value) end,
  ["2_3_2_3_followsALaterRejection"] = function() return s.rejectAfter(10, value) end,
  ["2_3_3_3_2_thenableRejectsAtOnce"] = thenable(function(_, reject) reject(value) end),
  ["2_3_3_3_2_thenableRejectsLater"] = thenable(function(_, no) setTimeout(no, 10, value) end),
  ["2_3_3_3_3_firstRejectWins"] = thenable(function(resolve, reject)
    reject(value)
    resolve(other)
    reject(other)
  end),
  ["2_3_3_3_4_1_errorAfterRejectIsIgnored"] = thenable(function(_, reject)
    reject(value)
    error(other)
  end),
  ["2_3_3_3_4_2_errorRejects"] = thenable(function(resolve)
    queueMicrotask(function() resolve(other) end)
    error(value)
  end),
}) do
  TestAPlus["test_" .. name] = resolving(make, rejects)
end

TestAPlus.test_2_3_3_3_2_reasonIsNeverAdopted = spec.async(function()
  for _, reason in ipairs({ good(), Promise.resolve(1) }) do
    s.assertRejects(Promise.resolve(thenable(function(_, reject) reject(reason) end)()), reason)
  end
end)

local function fulfilsWithEach(list)
  return spec.async(function()
    for i = 1, list.n or #list do
      for _, door in ipairs(doors) do
        lu.assertIs(await(door(list[i])), list[i])
      end
    end
  end)
end

TestAPlus.test_2_3_3_4_andThenThatCannotBeCalledIsData =
  fulfilsWithEach({ {}, { andThen = 5 }, { andThen = {} }, { andThen = true }, io.stdout })

TestAPlus.test_2_3_4_otherValuesFulfil =
  fulfilsWithEach(table.pack(nil, false, true, 0, 1.5, "text", print, coroutine.create(print)))

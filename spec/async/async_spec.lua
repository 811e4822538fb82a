local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")

TestAsync = {}

TestAsync.testRunsAtOnceUpToItsFirstAwait = s.order({ "made", "a", "script", "b" }, function(log)
  local fn = async(function()
    log("a")
    await(nil)
    log("b")
  end)
  log("made")
  fn()
  log("script")
end)

TestAsync.testCallsAreIndependent = spec.async(function()
  local echo = async(function(ms, x)
    s.sleep(ms)
    return x
  end)
  s.assertFulfils(Promise.all({ echo(20, "a"), echo(10, "b") }), { "a", "b" })
end)

TestAsync.testTakesACallableTable = spec.async(function()
  local callable = setmetatable({}, { __call = function(_, x) return await(x) + 1 end })
  s.assertFulfils(async(callable)(1), 2)
  s.assertBlames(function() async({}) end, "function")
end)

TestAsync.testServesAsACallback = s.order({ "x" }, function(log)
  setTimeout(async(function(x) log(await(Promise.delay(5, x))) end), 1, "x")
end)

TestAsync.testAnyErrorValueRejectsUnchanged = spec.async(function()
  for _, value in ipairs({ "text", 42, {}, false, print }) do
    s.assertRejects(async(s.raises(value))(), value)
    s.assertRejects(async(await)(s.rejectAfter(1, value)), value)
  end
end)

TestAsync.testAwaitWorksThroughProtectedCalls = spec.async(function()
  lu.assertEquals({ pcall(pcall, await, Promise.delay(1, "a", "b")) }, { true, true, "a", "b" })
  lu.assertEquals({ xpcall(await, string.upper, s.rejectAfter(1, "no")) }, { false, "NO" })
end)

TestAsync.testAwaitWorksInIteratorsAndMetamethods = spec.async(function()
  local lazy = setmetatable(
    {},
    { __index = function(_, key) return await(Promise.delay(1, key)) end }
  )
  local sum = 0
  for i in function(_, i) return i < 3 and lazy[i + 1] or nil end, nil, 0 do
    sum = sum + i
  end
  lu.assertEquals(sum, 6)
end)

TestAsync.testGeneratorsWorkBetweenAwaits = spec.async(function()
  local generate = coroutine.wrap(function()
    coroutine.yield(1)
    coroutine.yield(async(await)(Promise.delay(1, 2)))
  end)
  lu.assertEquals({ await(generate()), await(generate()) }, { 1, 2 })
end)

TestAsync.testSuspendedFunctionSurvivesCollection = s.order({ "resumed" }, function(log)
  async(function() log(await(Promise.delay(10, "resumed"))) end)()
  setTimeout(collectgarbage, 5)
end)

-- As a script, as a scenario keeps its functions in order to close them when it ends.
function TestAsync.testFunctionThatNothingCanResumeIsCollected()
  local out = require("spec.support.shell").run([[
    async(function()
      local held = setmetatable({}, { __gc = function() print("collected") end })
      await(Promise.race({}))
      return held
    end)()
    setTimeout(collectgarbage)
    setTimeout(print, 1, "end")]])
  lu.assertEquals(out, "collected\nend\n")
end

TestAsync.testNestingLimitNamesTheRemedy = spec.async(function()
  local nest
  nest = async(function(n) return n == 0 and "bottom" or await(nest(n - 1)) end)
  s.assertFulfils(nest(150), "bottom")
  lu.assertStrContains(tostring(s.reasonOf(nest(1000))), "await")
end)

TestAsyncClose = {}

TestAsyncClose.testRunsBeforeThePromiseSettles = spec.async(function()
  local failure, seen = {}, {}
  for _, ending in ipairs({ s.noop, s.raises(failure) }) do
    local promise = async(function()
      local _ <close> = s.closer(function(err) seen[#seen + 1] = err == failure end)
      s.sleep(1)
      ending()
    end)()
    await(promise:catch(s.noop))
  end
  lu.assertEquals(seen, { false, true })
end)

TestAsyncClose.testCleanUpThatAwaitsKeepsTheError = spec.async(function()
  local failure, closed = {}, false
  local promise = async(function()
    local _ <close> = s.closer(function()
      s.sleep(5)
      closed = true
    end)
    error(failure)
  end)()
  s.assertRejects(promise, failure)
  lu.assertTrue(closed)
end)

TestAsyncClose.testCleanUpThatCatchesAnErrorKeepsTheFirst = spec.async(function()
  local promise = async(function()
    local _ <close> = s.closer(function() pcall(await, Promise.reject("second")) end)
    error("first", 0)
  end)()
  s.assertRejects(promise, "first")
end)

TestKeptCoroutine = {}

-- Starts an async function that awaits, and returns its coroutine and its promise.
local function suspended(onClose)
  local thread
  local promise = async(function()
    local _ <close> = s.closer(onClose or s.noop)
    thread = coroutine.running()
    return await(Promise.delay(10, "real"))
  end)()
  return thread, promise
end

TestKeptCoroutine.testResumingByHandDoesNothing = spec.async(function()
  local thread, promise = suspended()
  for _ = 1, 2 do
    lu.assertIsString(select(2, coroutine.resume(thread, "forged")))
  end
  s.assertFulfils(promise, "real")
end)

TestKeptCoroutine.testClosingByHandRejects = spec.async(function()
  local onClose, calls = s.spy()
  local thread, promise = suspended(onClose)
  coroutine.close(thread)
  lu.assertEquals(#calls, 1)
  lu.assertStrContains(tostring(s.reasonOf(promise)), "closed")
  s.assertFulfils(select(2, suspended()), "real")
end)

TestKeptCoroutine.testFinishedOneReachesNoOtherCall = spec.async(function()
  local kept, first = suspended()
  await(first)
  local later = {}
  for i = 1, 20 do
    later[i] = async(await)(Promise.delay(1, i))
  end
  lu.assertEquals(coroutine.status(kept), "dead")
  lu.assertFalse((coroutine.resume(kept, "forged")))
  coroutine.close(kept)
  for i = 1, 20 do
    s.assertFulfils(later[i], i)
  end
end)

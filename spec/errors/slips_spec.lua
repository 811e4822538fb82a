-- Common slips get an error at the caller's line that says what to write.
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")

TestSlips = {}

TestSlips.testDelayBeforeCallback = spec.async(function()
  s.assertBlames(function() setTimeout(100, print) end, "setTimeout(fn, ")
  s.assertBlames(function() setInterval(100, print) end, "setInterval(fn, ")
end)

TestSlips.testDotInPlaceOfColon = spec.async(function()
  for _, method in ipairs({ "andThen", "catch", "finally", "timeout", "status" }) do
    s.assertBlames(function() s.never()[method](print) end, ":" .. method .. "(")
  end
end)

TestSlips.testColonInPlaceOfDot = spec.async(function()
  for _, name in ipairs({ "new", "resolve", "reject", "try", "delay", "all", "race" }) do
    s.assertBlames(function() Promise[name](Promise, print) end, "Promise." .. name .. "(")
  end
end)

TestSlips.testMapInPlaceOfList = spec.async(function()
  s.assertBlames(function() Promise.all({ key = 1 }) end, "Promise.all({ a, b })")
end)

TestSlips.testKeysBesideAList = spec.async(function()
  for _, name in ipairs({ "all", "allSettled", "any", "race" }) do
    s.assertBlames(function() Promise[name]({ 1, extra = 2 }) end, "'extra'")
    s.assertBlames(function() Promise[name]({ [0] = 1, 2 }) end, "'0'")
    s.assertBlames(function() Promise[name]({ [1] = 1, [1000] = 2 }) end, "'1000'")
    s.assertBlames(function() Promise[name](s.never(), s.never()) end, "({ a, b })")
  end
end)

TestSlips.testPromiseInPlaceOfItsValue = spec.async(function()
  local p = Promise.resolve({ 1 })
  local uses = {
    function() ipairs(p)(p, 0) end,
    function() pairs(p) end,
    function() return #p end,
    function() return p[1] end,
    function() return p.size end,
    function() table.unpack(p) end,
    function() p:close() end,
  }
  for _, use in ipairs(uses) do
    s.assertBlames(use, "await(p)")
  end
  s.assertBlames(function() p["then"](p, print) end, "andThen")
end)

TestSlips.testAsyncFunctionInPlaceOfItsPromise = spec.async(function()
  local save = async(s.noop)
  s.assertBlames(function() await(save) end, "never called")
  s.assertBlames(function() Promise.all({ 1, save }) end, "never called")
  s.assertBlames(function() Promise.race({ save }) end, "never called")
end)

TestSlips.testPromiseInPlaceOfAFunction = spec.async(function()
  local p = Promise.resolve()
  for _, method in ipairs({ "andThen", "catch", "finally" }) do
    s.assertBlames(function() p[method](p, p) end, "function expected")
  end
  for _, call in ipairs({ setTimeout, setImmediate, nextTick, queueMicrotask, async }) do
    s.assertBlames(function() call(p) end, "function expected")
  end
  s.assertBlames(function() clearTimeout(p) end, "setTimeout")
end)

TestSlips.testTimeOutSaysHowLongAndWhere = spec.async(function()
  local promise, line = s.never():timeout(25), debug.getinfo(1, "l").currentline
  local reason = s.reasonOf(promise)
  lu.assertEquals(
    "failed: " .. reason,
    "failed: ETIMEDOUT: the promise did not settle within 25 ms"
  )
  lu.assertEquals(reason .. "!", tostring(reason) .. "!")
  lu.assertStrContains(require("loophost").traceback(promise), "slips_spec.lua:" .. line .. ":")
end)

local function awaits() await(1) end

TestSlips.testAwaitInAnExecutor = spec.async(function()
  s.assertBlames(function() await(Promise.new(awaits)) end, "Promise.new", "async(")
  s.assertBlames(function() await(Promise.try(awaits)) end, "Promise.try", "async(")
end)

TestSlips.testAwaitInCleanUpAfterACancel = spec.async(function()
  local scope = require("loophost").scope()
  scope:run(async(function()
    local _ <close> = s.closer(awaits)
    await(s.never())
  end))
  s.assertBlames(s.raises(s.reasonOf(scope:cancel())), "defer(")
end)

TestSlips.testAwaitInAPlainCallback = s.order({ "1", "2", "3" }, function(log)
  local function check(entry)
    s.assertBlames(awaits, "async(")
    log(entry)
  end
  Promise.resolve("1"):andThen(check)
  setTimeout(check, 1, "2")
  setTimeout(nextTick, 2, check, "3")
end)

TestSlips.testAwaitInAPlainCoroutine = spec.async(
  function() coroutine.wrap(s.assertBlames)(awaits, "coroutine", "async(") end
)

TestSlips.testAwaitAcrossACCall = spec.async(function()
  s.assertBlames(function() table.sort({ 1, 2 }, awaits) end, "await", "sort")
  s.assertBlames(function() string.gsub("x", ".", awaits) end, "await", "gsub")
  s.assertFulfils(Promise.delay(1, "still works"), "still works")
end)

TestSlips.testAwaitStraightInScopeRun = spec.async(function()
  s.assertBlames(function() require("loophost").scope():run(awaits) end, "async(")
end)

TestSlips.testAwaitWhileRequireLoads = spec.async(function()
  package.preload["awaiting module"] = awaits
  s.assertBlames(function() require("awaiting module") end, "require", "async")
  package.preload["awaiting module"] = nil
end)

TestSlips.testYieldFromAnAsyncFunction = spec.async(function()
  local onClose, calls = s.spy()
  local promise = async(function()
    local _ <close> = s.closer(onClose)
    coroutine.yield(1)
  end)()
  s.assertBlames(function() await(promise) end, "yield", "await")
  lu.assertEquals(#calls, 1)
end)

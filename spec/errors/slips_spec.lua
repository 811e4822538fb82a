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

local function awaits() await(1) end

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

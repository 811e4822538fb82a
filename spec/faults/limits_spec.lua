-- The table of limits in lua/limits.md: each is reached, and then passed.
local loophost = require("loophost")
local lu = require("luaunit")
local scenario = require("spec.support.scenario")
local shell = require("spec.support.shell")
local spec = require("loophost.spec")

local noop, assertBlames = scenario.noop, scenario.assertBlames

TestLimits = {}

TestLimits.testNestedAsyncCalls = spec.async(function()
  local nest
  nest = async(function(depth) return depth == 0 or nest(depth - 1) end)
  scenario.assertFulfils(nest(180), true)
  lu.assertStrContains(scenario.reasonOf(nest(200)), "async calls nest too deeply")
end)

-- Each async call starts Lua's own count of C calls anew, so that count alone would not do.
TestLimits.testAsyncCallsThroughDeepCCalls = spec.async(function()
  local nest, deepest
  local function descend(depth)
    if depth == 0 then deepest = nest() end
    return depth == 0 or ("x"):gsub("x", function() descend(depth - 1) end)
  end
  nest = async(function()
    descend(60)
    return deepest
  end)
  lu.assertStrContains(scenario.reasonOf(nest()), "async calls nest too deeply")
end)

TestLimits.testCallsThatNestThroughTheLoop = spec.async(function()
  local errors <close> = scenario.uncaught()
  local target, scope = loophost.events(), loophost.scope()
  local function dispatch() target:dispatchEvent("again") end
  local function run() scope:run(run) end
  local function try() return Promise.try(try) end
  target:addEventListener("again", dispatch)
  dispatch()
  lu.assertErrorMsgContains("C stack overflow", run)
  lu.assertStrContains(scenario.reasonOf(try()), "C stack overflow")
  lu.assertEquals(#errors, 1)
  lu.assertStrContains(errors[1][1], "C stack overflow")
end)

TestLimits.testNestedScopes = spec.async(function()
  local outermost = loophost.scope()
  local scope = outermost
  for _ = 2, 1000 do
    scope = scope:run(loophost.scope)
  end
  lu.assertErrorMsgContains("scopes nest 1000 deep at most", scope.run, scope, loophost.scope)
  local delay = scope:run(Promise.delay, 1)
  outermost:pause()
  outermost:resume()
  outermost:cancel()
  lu.assertTrue(loophost.isCancelled(scenario.reasonOf(delay)))
end)

TestLimits.testValuesInOneCall = spec.async(function()
  local function count(...) return select("#", ...) end
  local function values(n) return table.unpack({}, 1, n) end
  scenario.assertFulfils(Promise.delay(1, values(400000)):andThen(count), 400000)
  local many = Promise.resolve(values(600000))
  local function twice(...) return count(await(many)), ... end
  lu.assertStrContains(scenario.reasonOf(many:andThen(async(twice))), "stack overflow")
end)

TestLimits.testElementsOfAList = spec.async(function()
  assertBlames(function() Promise.all({ n = 50000001 }) end, "50,000,000 elements at most")
end)

TestLimits.testLongestDelay = spec.async(function()
  local start, longest = loophost.now(), (1 << 48) - 2
  local never = setTimeout(error, longest + 1, "it fired")
  lu.assertEquals(loophost.pending()[1].due, math.huge)
  scenario.sleep(longest)
  lu.assertEquals(loophost.now() - start, longest)
  scenario.sleep(longest)
  clearTimeout(never)
  assertBlames(function() loophost.block(longest + 1) end, "that would block for ever")
end)

TestLimits.testEndOfSimulatedTime = spec.async(function()
  for _ = 1, 20 do
    loophost.block((1 << 48) - 2)
  end
  local last = loophost.now()
  lu.assertEquals(last // (365.25 * 24 * 3600 * 1000 * 1000), 146)
  local interval = setInterval(error, 1, "it fired")
  spec.advance(1000)
  clearInterval(interval)
  lu.assertEquals(loophost.now(), last)
end)

TestLimits.testIndexTablesOfAThenable = spec.async(function()
  local object = { andThen = function(_, resolve) resolve("adopted") end }
  for _ = 2, 2000 do
    object = setmetatable({}, { __index = object })
  end
  lu.assertEquals(await(object), "adopted")
  object = setmetatable({}, { __index = object })
  lu.assertIs(await(object), object)
end)

function TestLimits:testLengthOfATraceback()
  local _, calls = shell.run("local function f(n) assert(n > 0) f(n - 1) end f(100)")
  lu.assertEquals(select(2, calls:gsub("\n\t", "")), 31)
  lu.assertStrContains(calls, "\n\t...\n")
  local _, chain = shell.run([[
    local f
    f = async(function(n) await() assert(n > 0) await(f(n - 1)) end)
    await(f(10000))]])
  lu.assertTrue(#chain > 4096 and #chain < 5000, #chain)
  lu.assertStrContains(chain, "\n\t...\n")
end

function TestLimits:testSlackAndKeys()
  lu.assertEquals(#spec.explore(setTimeout, { slack = 10000 }), 1)
  lu.assertErrorMsgContains("slack", spec.explore, noop, { slack = 10001 })
  local key = "v1n4" -- spec/kit has the limit of version 2
  lu.assertErrorMsgContains("does not fit", spec.async(noop, { replay = key .. ("-1.1"):rep(64) }))
  lu.assertErrorMsgContains("is not a key", spec.async(noop, { replay = key .. ("-1.1"):rep(65) }))
end

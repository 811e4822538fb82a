local loophost = require("loophost")
local lu = require("luaunit")
local shell = require("spec.support.shell")
local spec = require("loophost.spec")

local function line() return debug.getinfo(2, "l").currentline end

--- The message that `fn` raises, less the folders of this file's name.
local function failure(fn, ...)
  local ok, message = pcall(fn, ...)
  lu.assertFalse(ok, "it did not fail")
  return (message:gsub("[^%s]*/kit_spec", "kit_spec"))
end

local function noop() end

TestAssertOrder = {}

function TestAssertOrder:testFailureShowsBothOrdersAndExplainsTheDifference()
  local at = line()
  local function scenario(log)
    log("first")
    setTimeout(log, 0, "timer")
    nextTick(log, "tick")
  end
  local message = failure(
    function() spec.assertOrder({ "first", "timer", "tick" }, scenario, {}) end
  )
  local expected = [[
kit_spec.lua:%d: LuaUnit test FAILURE: the order differs at entry 2, under node
     expected | got
  1  "first"  | "first"
> 2  "timer"  | "tick"
  3  "tick"   | "timer"
"tick" came at 2, from the tick queue, scheduled at kit_spec.lua:%d
"timer" came at 3, from the timeout queue, scheduled at kit_spec.lua:%d]]
  lu.assertEquals(message, expected:format(at + 7, at + 4, at + 3))
end

function TestAssertOrder:testMissingAndSurplusEntries()
  local function scenario(log) log(1) end
  lu.assertStrContains(failure(spec.assertOrder, { 1, 2 }, scenario), "2 did not come at 2")
  lu.assertStrContains(failure(spec.assertOrder, {}, scenario), "came at 1, from the scenario")
  lu.assertStrContains(failure(spec.assertOrder, { "1" }, scenario), '> 1  "1"      | 1')
end

function TestAssertOrder:testEntriesAreAnyValues()
  local function scenario(log)
    log({ a = { 1 } })
    log(false)
    log(nil)
  end
  spec.assertOrder(table.pack({ a = { 1 } }, false, nil), scenario)
  failure(spec.assertOrder, table.pack({ a = { 2 } }, false, nil), scenario)
  failure(spec.assertOrder, { { a = { 1 } }, false }, scenario)
end

function TestAssertOrder:testALongOrderIsShownAroundTheDifference()
  local expected = {}
  for i = 1, 1000 do
    expected[i] = i == 500 and 0 or i
  end
  local message = failure(spec.assertOrder, expected, function(log)
    for i = 1, 1000 do
      log(i)
    end
  end)
  lu.assertStrContains(message, "> 500  0        | 500")
  lu.assertTrue(#message < 2000)
end

local function differsByProfile(log)
  Promise.resolve("promise"):andThen(log)
  nextTick(log, "tick")
end

function TestAssertOrder:testEachGivenProfileIsChecked()
  local node, browser = { "tick", "promise" }, { "promise", "tick" }
  spec.assertOrder({ node = node, node10 = node, browser = browser }, differsByProfile)
  spec.assertOrder(browser, differsByProfile, { profile = "browser" })
  spec.assertOrder({ node = {}, browser = browser }, differsByProfile, { profile = "browser" })
  local message = failure(spec.assertOrder, { node = node, browser = node }, differsByProfile)
  lu.assertStrContains(message, "under browser")
end

function TestAssertOrder:testTheProfileInForceIsTheDefault()
  local function test() spec.assertOrder({ "promise", "tick" }, differsByProfile) end
  spec.async(test, { profile = "browser" })()
end

function TestAssertOrder:testWrongCallsAreRefused()
  for part, call in pairs({
    ["unknown profile 'nodejs'"] = { { nodejs = {} }, noop },
    ["unknown profile 'deno'"] = { {}, noop, { profile = "deno" } },
    ["not both"] = { { 1, node = {} }, noop },
    ["must be a list, not function"] = { noop, noop },
    ["must be a function, not table"] = { noop, {} },
    ["unknown option 'slack'"] = { {}, noop, { slack = 1 } },
    ["'timeout' must be a number"] = { {}, noop, { timeout = "1" } },
    ["given for the profile browser"] = { { node = {} }, noop, { profile = "browser" } },
  }) do
    local message = failure(spec.assertOrder, table.unpack(call))
    lu.assertStrMatches(message, "kit_spec%.lua:%d+: .*")
    lu.assertStrContains(message, part)
  end
end

TestScenario = {}

function TestScenario:testAnErrorFailsWithTheLineThatScheduledIt()
  local at = line()
  local message = failure(spec.assertOrder, {}, function() setTimeout(error, 5, "broken") end)
  lu.assertStrContains(message, "broken")
  lu.assertStrContains(message, "scheduled from:\n\tkit_spec.lua:" .. at + 1)
end

function TestScenario:testAnUnhandledRejectionFailsUnderEveryProfile()
  for _, profile in ipairs({ "node", "node10", "browser" }) do
    local test = spec.async(function() Promise.reject("lost") end, { profile = profile })
    lu.assertStrContains(failure(test), "lost")
  end
end

function TestScenario:testAnEndlessOneNamesTheLinesThatSchedule()
  local at = line()
  local function busy()
    setTimeout(noop)
    setInterval(noop, 10)
  end
  local function starved()
    setTimeout(noop)
    local function again() queueMicrotask(again) end
    again()
  end
  local text =
    "does not end: after 1000000 jobs, work is still scheduled from\n\tkit_spec.lua:%d (%s)"
  lu.assertStrContains(failure(spec.async(busy)), text:format(at + 3, "interval"))
  lu.assertStrContains(failure(spec.async(starved)), text:format(at + 7, "microtask"))
end

function TestScenario:testOneThatOnlyWaitsNamesWhatFor()
  local at = line()
  local never = spec.async(function() setTimeout(noop, math.huge) end)
  local slow = spec.async(function() setInterval(noop, 5) end, { clock = "real", timeout = 20 })
  lu.assertStrContains(failure(never), ("ever for\n\tkit_spec.lua:%d (timeout)"):format(at + 1))
  lu.assertStrContains(failure(slow), ("waited for\n\tkit_spec.lua:%d (interval)"):format(at + 2))
  lu.assertStrContains(failure(spec.async(function() await(Promise.new(noop)) end)), "never finish")
end

function TestScenario:testLeavesNothingBehind()
  local savedSetTimeout, before, ran = setTimeout, #loophost.pending(), false
  failure(spec.async(function()
    savedSetTimeout(function() ran = true end, 10)
    loophost.on("beforeExit", function() ran = true end)
    error("early")
  end))
  spec.assertOrder({ 0, 0, 20 }, function(log)
    log(loophost.now())
    log(#loophost.pending())
    savedSetTimeout(function() log(loophost.now()) end, 20)
  end)
  lu.assertEquals({ ran, #loophost.pending() }, { false, before })
end

function TestScenario:testWhatItsCleanUpLogsIsNoPartOfTheOrder()
  spec.assertOrder({}, function(log)
    Promise.new(noop):finally(function() log("never in JavaScript") end)
  end)
end

function TestScenario:testAFinallyThatNothingReachesRunsOnlyAfterAFailure()
  spec.async(function() Promise.new(noop):finally(error) end)()
  local restored = false
  failure(spec.async(function()
    Promise.delay(5):finally(function() restored = true end)
    error("early")
  end))
  lu.assertTrue(restored)
end

function TestScenario:testAJobThatNeverReturnsIsStopped()
  local source = [[
    local spec = require("loophost.spec"), require("loophost").install()
    local function spin() while true do end end
    for _, scenario in ipairs({
      spin,
      function() setTimeout(spin, 5) end,
      function() await(1) while true do pcall(spin) end end,
      function() pcall(coroutine.wrap(spin)) end,
      function() nextTick(spin) spec.advance(1) end,
      function() Promise.delay(5):finally(spin) error("early") end,
    }) do
      local _, message = pcall(spec.async(scenario, { timeout = 20 }))
      assert(message:find("one job has run for 20 ms.*script.lua:2:"), message)
      assert(not debug.gethook())
    end
    local function advanceForEver() while true do spec.advance(1) end end
    assert(not pcall(spec.async(advanceForEver, { timeout = 20 })))
    spec.assertOrder({ "on" }, function(log) setTimeout(log, 1, "on") end)]]
  for _, stock in ipairs({ false, true }) do
    lu.assertEquals({ shell.run({ source = source, stock = stock }) }, { "", "", 0 })
  end
end

function TestScenario:testAFailedAssertionShowsOnlyTheSpecsOwnCalls()
  local message = failure(spec.async(function()
    setTimeout(function() lu.assertEquals(1, 2) end)
  end))
  lu.assertStrContains(message, "stack traceback:\n\tkit_spec.lua:" .. line() - 2)
end

function TestScenario:testAnotherToolKeepsItsHook()
  local lines = 0
  local function count() lines = lines + 1 end
  debug.sethook(count, "l")
  spec.async(noop)()
  local kept = debug.gethook()
  debug.sethook()
  lu.assertIs(kept, count)
  lu.assertTrue(lines > 0)
end

function TestScenario:testOriginsEndWithIt()
  spec.async(function()
    setTimeout(noop)
    lu.assertStrContains(loophost.pending()[1].origin, "kit_spec.lua:" .. line() - 1)
  end)()
  local id = setTimeout(noop)
  local pending = loophost.pending()
  clearTimeout(id)
  lu.assertNil(pending[#pending].origin)
end

TestTimeByHand = {}

function TestTimeByHand:testAdvanceRunsMicrotasksBetweenTimers()
  spec.assertOrder({ "a", "then", "b", 25, 1, "c" }, function(log)
    setTimeout(function()
      log("a")
      Promise.resolve("then"):andThen(log)
    end, 10)
    setTimeout(log, 10, "b")
    setTimeout(log, 26, "c")
    spec.advance(25)
    log(loophost.now())
    log(spec.pending())
  end)
end

function TestTimeByHand:testNextAndRunAll()
  spec.assertOrder({ 10, true, 2, 20, 30, 0, false }, function(log)
    for ms = 10, 30, 10 do
      setTimeout(log, ms, ms)
    end
    log(spec.next())
    log(spec.pending())
    spec.runAll()
    log(spec.pending())
    log(spec.next())
  end)
end

TestTimeByHand.testWorksAfterAnAwait = spec.async(function()
  await(Promise.delay(5))
  local later = Promise.delay(100)
  spec.advance(99)
  lu.assertEquals(later:status(), "pending")
  spec.advance(1)
  lu.assertEquals(later:status(), "fulfilled")
end)

function TestTimeByHand:testIsRefusedElsewhere()
  lu.assertStrContains(failure(spec.advance, 1), "only in a scenario's own function")
  local inCallback = spec.async(function() setTimeout(spec.next) end)
  lu.assertStrContains(failure(inCallback), "not in a callback")
  lu.assertStrContains(failure(spec.async(spec.next, { clock = "real" })), "virtual clock")
end

TestSpecFiles = {}

local FILE = [[
local spec = require("loophost.spec")
require("loophost").install()
TestIt = {}
function TestIt:testGood() spec.assertOrder({ 1 }, function(log) setTimeout(log, 1e6, 1) end) end
function TestIt:testBad() spec.assertOrder({ "<&>" }, function(log) nextTick(log, 1) end) end
TestIt.testAsserts = spec.async(function() require("luaunit").assertEquals(await(1), 2) end)
os.exit(require("luaunit").LuaUnit.run())
]]

function TestSpecFiles:testRunUnderBothWithLuaUnitsOptions()
  for _, stock in ipairs({ false, true }) do
    local function run(...) return shell.run({ source = FILE, stock = stock, args = { ... } }) end
    lu.assertEquals(select(3, run("-p", "Good")), 0)
    local tap, _, status = run("-o", "tap")
    lu.assertEquals(status, 2)
    lu.assertStrContains(tap, "not ok 2\tTestIt.testBad")
    lu.assertStrContains(tap, "1 success, 2 failures")
    local path = shell.tempdir() .. "/report.xml"
    run("-o", "junit", "-n", path)
    lu.assertStrContains(shell.read(path), 'errors="0" failures="2"')
  end
end

-- Scripts can reach loophost.internal, and must get no more than an error from it.
TestInternal = {}

function TestInternal:testAListenerMayUseTheLoopAndFail()
  local out, err, status = shell.run([[
    local internal, loophost = require("loophost.internal"), require("loophost")
    local scope, notes = loophost.scope(), 0
    internal.listen(function()
      notes = notes + 1
      if notes == 20 then scope:cancel() end
      if notes == 30 then require("loophost.spec").async(function() await(1) end)() end
      if notes == 200 then error("deaf") end
      for id = 1, notes % 7 == 0 and 50 or 0 do clearTimeout(id) end
      internal.here(internal.running(), collectgarbage("step"))
    end)
    loophost.on("uncaughtException", print)
    for i = 1, 100 do
      pcall(scope.run, scope, function() Promise.delay(i):timeout(1):catch(type) end)
      setImmediate(nextTick, type, i)
    end
    print(pcall(internal.disturb, 0), pcall(internal.races, -1), (pcall(internal.course, 1)))
  ]])
  lu.assertStrMatches(err, "loophost: [^\n]*deaf\n.*")
  lu.assertEquals({ out, status }, { "false\tfalse\tfalse\n", 1 })
end

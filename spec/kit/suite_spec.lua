local loophost = require("loophost")
local lu = require("luaunit")
local shell = require("spec.support.shell")
local spec = require("loophost.spec")

--- Runs a LuaUnit file under the command and under the stock interpreter, which must agree.
local function runFile(body, ...)
  local source = 'local spec, lu = require("loophost.spec"), require("luaunit") '
    .. 'local loophost = require("loophost").install() '
    .. body
    .. "\nos.exit(lu.LuaUnit.run())"
  local out, err, status = shell.run({ source = source, args = { ... } })
  lu.assertEquals(select(3, shell.run({ source = source, args = { ... }, stock = true })), status)
  return out, status, err
end

TestSuite = spec.suite({
  setUp = function(self)
    self.ticks = 0
    self.ticker = setInterval(function() self.ticks = self.ticks + 1 end, 1000)
    await(Promise.delay(1500))
  end,
})

function TestSuite:tearDown()
  await(Promise.delay(10))
  clearInterval(self.ticker)
end

function TestSuite:testSharesTheLoopAndClockOfItsSetUp()
  lu.assertEquals({ loophost.now(), self.ticks }, { 1500, 1 })
  spec.advance(2000)
  lu.assertEquals(self.ticks, 3)
end

TestSuite.testKeepsTheOptionsOfSpecAsync = spec.async(function(self)
  local order = {}
  queueMicrotask(function() order[#order + 1] = "microtask" end)
  nextTick(function() order[#order + 1] = "tick" end)
  await(Promise.delay(1000))
  lu.assertEquals({ order, self.ticks }, { { "microtask", "tick" }, 2 })
end, { profile = "browser" })

TestSuiteFailures = {}

function TestSuiteFailures:testTearDownRunsOnceOnTheSameLoopHoweverTheTestEnds()
  local out, status = runFile([[
    local Base = {}
    function Base:setUp() self.id = setInterval(type, 5, 1) await(Promise.delay(7)) end
    function Base:tearDown()
      await(Promise.delay(1))
      io.write("[", self.name, " ", tostring(loophost.now() > 7 and loophost.ref(self.id)), "]")
      clearInterval(self.id)
    end
    TestIt = spec.suite(setmetatable({}, { __index = Base }))
    function TestIt:testA() self.name = "passes" end
    function TestIt:testB() self.name = "fails" lu.assertEquals(await(1), 2) end
    function TestIt:testC() self.name = "callback" setTimeout(error) await(Promise.delay(9)) end
    function TestIt:testD() self.name = "skips" lu.skip("not now") end
    function TestIt:testE() self.name = "late" setImmediate(error, "y") end]])
  local torn = table.concat({ out:match(("(%b[]).-"):rep(5)) })
  lu.assertEquals(torn, "[passes true][fails true][callback true][skips true][late true]")
  lu.assertEquals(select(2, out:gsub(" true%]", "")), 5)
  lu.assertStrContains(out, "1 success, 1 failure, 2 errors, 1 skipped")
  lu.assertEquals(status, 3)
end

function TestSuiteFailures:testAnErrorOfAFixtureIsNotLost()
  local out, _, err = runFile([[
    TestA = spec.suite({ setUp = function() await(1) error("in setUp") end, testIt = os.exit })
    TestB = spec.suite({ tearDown = function() await(1) error("in tearDown") end, testIt = type })
    TestC = spec.suite({ tearDown = function() error("second") end })
    function TestC:testIt() error("first") end]])
  lu.assertStrContains(out, "in setUp.*in tearDown.*first.*3 errors", true)
  lu.assertStrContains(err, "tearDown failed too: .*second", true)
end

function TestSuiteFailures:testFixturesMayBeInheritedEitherWay()
  local out, status = runFile([[
    local Base = spec.suite({ setUp = function(self) self.count = (self.count or 0) + 1 end })
    TestPlain = setmetatable({}, { __index = Base })
    function TestPlain:testIt() lu.assertEquals(self.count, 1) end
    TestOver = spec.suite(setmetatable({}, { __index = Base }))
    function TestOver:setUp() Base.setUp(self) await(Promise.delay(5)) end
    function TestOver:testIt() lu.assertEquals({ self.count, loophost.now() }, { 1, 5 }) end]])
  lu.assertEquals(status, 0, out)
  lu.assertStrContains(out, "2 successes")
end

TestCalendar = {}

function TestCalendar:testWhatAModuleKeepsOfItStaysRight()
  local kept
  spec.async(function()
    kept = os.time
    spec.advance(1e9)
  end)()
  lu.assertAlmostEquals(kept(), os.time(), 100)
  spec.async(function()
    spec.advance(5e9)
    lu.assertEquals(kept(), os.time())
  end)()
end

function TestCalendar:testFollowsTheVirtualClockAndIsPutBack()
  local time, date, before = os.time, os.date, os.time()
  local function scenario()
    local start = os.time()
    lu.assertTrue(start >= before and start <= time())
    await(Promise.delay(3 * 86400 * 1000))
    lu.assertEquals(os.time() - start, 3 * 86400)
    lu.assertEquals(os.date("!*t"), date("!*t", start + 3 * 86400))
    lu.assertEquals(os.date("!%Y", 0), "1970")
    lu.assertEquals(
      os.time({ year = 2000, month = 1, day = 1 }),
      time({ year = 2000, month = 1, day = 1 })
    )
    spec.async(function()
      spec.advance(5000)
      lu.assertEquals(os.time() - start, 3 * 86400 + 5)
    end)()
    lu.assertEquals(os.time() - start, 3 * 86400)
  end
  spec.async(scenario)()
  lu.assertError(spec.async(error))
  spec.async(function() lu.assertIs(os.time, time) end, { clock = "real" })()
  lu.assertEquals({ os.time, os.date }, { time, date })
end

TestUnrun = {}

function TestUnrun:testOneThatATestMakesAndDropsFailsThatTest()
  local out, status = runFile([[
    TestIt = {}
    function TestIt:testDrops() spec.async(type) end
    function TestIt:testReturns() return spec.async(type) end
    TestIt.testNests = spec.async(function() spec.async(type) end)
    function TestIt:testRuns() spec.async(print)() end
    function testPlain() spec.async(type) end]])
  lu.assertStrContains(out, "testDrops\n[^\n]*script.lua:2: this spec.async was never run", true)
  lu.assertStrContains(out, "1 success, 4 failures")
  lu.assertEquals(status, 4)
end

function TestUnrun:testThoseThatAFilterLeavesOutDoNot()
  local source = [[
    TestIt = { testA = spec.async(await), testB = spec.async(error) }
    function TestIt:setUp() self.helper = spec.async(error) end]]
  lu.assertEquals(select(2, runFile(source, "-p", "testA")), 0)
end

TestErrorObjects = {}

function TestErrorObjects:testPassThroughUnchangedAndAreAccountedFor()
  local out, err = shell.run([[
    local spec, problem = require("loophost.spec"), { code = 7 }
    local function late() setTimeout(error, 1, problem) end
    local function racy() if spec.choose({ false, true }) then error(problem) end end
    print(select(2, pcall(spec.async(late))) == problem)
    print(select(2, pcall(spec.assertOrder, {}, late)) == problem)
    print(select(2, pcall(spec.check, racy)) == problem, next(problem, next(problem)))]])
  lu.assertEquals(out, "true\ntrue\ntrue\tnil\n")
  lu.assertStrContains(err, '{code=7}\n.*script.lua:2.*replay = "v2n4%-0.1"', true)
end

TestBusted = {}

local BUSTED = [[
package.loaded.luaunit, package.preload.luaunit = nil, function() error("no LuaUnit here") end
local spec = require("loophost.spec")
local reply = spec.anytime, require("loophost").install()
describe("the kit", function()
  it("passes", spec.async(function() assert.equal(1, await(Promise.delay(1e6, 1))) end))
  it("compares tables", function() spec.assertOrder({ {} }, function(log) log({}) end) end)
  it("fails", spec.async(function() assert.equal(1, await(2)) end))
  it("fails late", spec.async(function() setTimeout(function() assert.is_true(false) end) end))
  it("fails in order", function() spec.assertOrder({ { 1 } }, function(log) log({ 2 }) end) end)
  it("fails in a race", function()
    spec.check(function() assert.equal(1, await(Promise.any({ reply(1), reply(2) }))) end)
  end)
  it("is pending", spec.async(function() await(1) pending("later") end))
  it("is pending too", function() spec.check(function() pending("later") end) end)
  it("raises", spec.async(function() error("broken") end))
  it("drops #unrun", function() spec.async(error) end)
  it("goes on", function() end)
end)]]

function TestBusted:testFailuresAreFailuresAndPendingIsPending()
  local isInstalled = package.searchpath("busted.runner", package.path) and pcall(require, "system")
  lu.skipIf(not isInstalled, "busted is not installed for this Lua")
  local folder = shell.tempdir()
  shell.write(folder .. "/a_spec.lua", BUSTED)
  shell.write(folder .. "/main.lua", 'require("busted.runner")({ standalone = false })')
  for _, command in ipairs({ shell.quote(shell.command), shell.lua }) do
    local function run(options)
      return shell.exec(
        command .. " main.lua -o plainTerminal a_spec.lua " .. options,
        { cwd = folder }
      )
    end
    local out = run("--exclude-tags=unrun")
    lu.assertStrContains(out, "3 successes / 4 failures / 1 error / 2 pending")
    lu.assertStrContains(out, "come after the reply from a_spec.lua:11 (2)")
    lu.assertStrContains(out, "a_spec.lua:13: later")
    lu.assertEquals(select(3, run("--filter=passes")), 0)
    local page = assert(out:match("See it as a page: loophost ([^\n]*)"), out)
    local again = shell.exec(shell.quote(shell.command) .. " " .. page, { cwd = folder })
    lu.assertStrContains(again, "0 successes / 1 failure / 0 errors")
    lu.assertStrContains(shell.read(folder .. "/race.html"), "a_spec.lua")
    local unrun, _, status = run("--tags=unrun")
    lu.assertStrContains(unrun, "a_spec.lua:16: this spec.async was never run")
    lu.assertEquals(status, 1)
  end
end

TestCoverage = {}

function TestCoverage:testALineHookSeesScenariosAndTheirCallbacks()
  local source = [[
    local spec, seen = require("loophost.spec"), {}
    require("loophost").install()
    spec.async(await)() -- so that there are coroutines from before the hook
    debug.sethook(function(_, line) seen[debug.getinfo(2).source:sub(-10) .. line] = 1 end, "l")
    spec.check(function()
      setTimeout(function()
        seen.timer = 1
      end)
      await(spec.anytime())
      seen.resumed = 1
    end)
    print(seen["script.lua7"], seen["script.lua10"])]]
  for _, stock in ipairs({ false, true }) do
    lu.assertEquals(shell.run({ source = source, stock = stock }), "1\t1\n")
  end
end

-- require "loophost" and its `run`: each script must work in the command and in the stock lua5.4.
local lu = require("luaunit")
local shell = require("spec.support.shell")

local PRELUDE = 'local loophost = require("loophost") loophost.install() '

local function check(source, expected, stock)
  lu.assertEquals({ shell.run({ source = source, stock = stock }) }, { expected, "", 0 })
end

TestModule = {}

for name, case in pairs({
  RunReturnsValuesOnceNoWorkIsLeft = {
    [[print(loophost.run(function()
        setTimeout(print, 5, "later")
        return await(Promise.delay(1, 1, nil, 3))
      end, { clock = "virtual" }))]],
    "later\n1\tnil\t3\n",
  },
  RunWithNoMainRunsWhatIsPending = {
    [[for i = 1, 2 do
        setTimeout(print, 1, i)
        print(select("#", loophost.run()))
      end]],
    "1\n0\n2\n0\n",
  },
  RunRaisesWhatWasUncaught = {
    [[local value = {}
      for _, profile in ipairs({ "node", "node10", "browser" }) do
        for _, fail in ipairs({ error, Promise.reject, function(v) setTimeout(error, 0, v) end }) do
          local ok, err = pcall(loophost.run, function() fail(value) end, { profile = profile })
          assert(not ok and err == value, profile)
        end
      end
      print(loophost.run(function() return "usable" end))]],
    "usable\n",
  },
  RunRaisesTheErrorOfMainDespiteAHandler = {
    [[loophost.on("uncaughtException", print)
      print(pcall(loophost.run, function() error(await("main"), 0) end))]],
    "false\tmain\n",
  },
  RunWorksInACoroutine = {
    [[print(coroutine.wrap(loophost.run)(function() return await(Promise.delay(1, "ok")) end))]],
    "ok\n",
  },
  VirtualRunStartsAtZeroAndTheRealClockGoesOn = {
    [[local last = 0
      for _, clock in ipairs({ "virtual", "real", "virtual", "real" }) do
        loophost.run(function()
          assert(clock == "real" and loophost.now() >= last or loophost.now() == 0)
          await(Promise.delay(clock == "real" and 1 or 1e6))
          last = loophost.now()
        end, { clock = clock })
      end]],
    "",
  },
  RunAppliesItsOptionsWhileItRuns = {
    [[local function main()
        queueMicrotask(function() io.write("m") end)
        nextTick(io.write, "t")
      end
      loophost.run(main, { profile = "browser" })
      loophost.run(main)
      loophost.run(function() await(Promise.delay(86400000)) end, { clock = "virtual" })
      loophost.run(function() await(Promise.delay(1)) end)]],
    "mttm",
  },
  RunRefusesWrongOptions = {
    [[for _, options in ipairs({ { profile = "deno" }, { clock = "deno" }, { deno = true } }) do
        local ok, err = pcall(loophost.run, print, options)
        assert(not ok and err:find("deno"), err)
      end]],
    "",
  },
  RunIsRefusedFromACallback = {
    [[setTimeout(function() print((pcall(loophost.run))) end)
      loophost.run(function() print((pcall(loophost.run))) end)]],
    "false\nfalse\n",
  },
  RunReportsAnAwaitThatCanNeverFinish = {
    [[local ok, err = pcall(loophost.run, function() await(Promise.race({})) end)
      print(ok, tostring(err):find("never") ~= nil)]],
    "false\ttrue\n",
  },
  InstallIntoATable = {
    [[local env, names = {}, {}
      loophost.install(env)
      for name, value in pairs(env) do
        assert(loophost[name] == _G[name] and (_G[name] == value) == (name ~= "Promise"))
        names[#names + 1] = name
      end
      table.sort(names)
      io.write(table.concat(names, " "))]],
    "Promise async await cancelAnimationFrame clearImmediate clearInterval clearTimeout nextTick "
      .. "queueMicrotask requestAnimationFrame setImmediate setInterval setTimeout",
  },
}) do
  local source = PRELUDE .. case[1]
  TestModule["test" .. name] = function() check(source, case[2]) end
  TestModule["test" .. name .. "InStockLua"] = function() check(source, case[2], true) end
end

function TestModule.testSetsNoGlobal()
  check(
    'setmetatable(_G, { __newindex = error }) require("loophost") print(Promise)',
    "nil\n",
    true
  )
end

function TestModule.testOutlivesTheCoroutineThatLoadedIt()
  local source = [[
    local loophost = coroutine.wrap(require)("loophost")
    collectgarbage()
    loophost.setTimeout(print, 1, "fired")
    loophost.run()]]
  check(source, "fired\n", true)
end

function TestModule.testClosingTheStateRunsNoCallback()
  local source = [[
    EARLY = setmetatable({}, { __gc = function() print((pcall(setTimeout, print))) end })
    require("loophost").install()
    setTimeout(print, 0, "timer")
    Promise.resolve("handler"):andThen(print)]]
  local out, err = shell.run({ source = source, stock = true })
  lu.assertEquals(out, "false\n")
  lu.assertStrContains(err, "2 of its callbacks never ran; only loophost.run() runs them")
end

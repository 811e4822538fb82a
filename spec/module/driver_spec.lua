-- loophost.driver, under the stock interpreter: a script that stands in for a program's main loop.
local lu = require("luaunit")
local shell = require("spec.support.shell")

local PRELUDE = 'local loophost = require("loophost") loophost.install() '

local function run(source) return shell.run({ source = PRELUDE .. source, stock = true }) end

local function check(source, expected) lu.assertEquals({ run(source) }, { expected, "", 0 }) end

local function needs(name)
  local _, _, status = shell.run({ source = ("require(%q)"):format(name), stock = true })
  lu.skipIf(status ~= 0 or not shell.has_io, "needs the I/O and the module " .. name)
end

TestDriver = {}

for name, case in pairs({
  StepsByTheHostsClock = {
    [[local driver = loophost.driver({ clock = "host" })
      print(driver:step(), driver:timeout())
      setTimeout(function() print("timer", loophost.now()) end, 30)
      requestAnimationFrame(function(time) print("frame", time) end)
      driver:advance(10)
      print(driver:step(), driver:timeout())
      driver:advance(40)
      driver:frame()
      print(driver:timeout())
      print(driver:step())]],
    "idle\tnil\nwaiting\t20\n0\ntimer\t30\nframe\t50\nidle\n",
  },
  ABudgetEndsAStep = {
    [[local driver, count = loophost.driver(), 0
      for _ = 1, 3 do queueMicrotask(function() count = count + 1 loophost.block(2) end) end
      print(driver:step(1), count, driver:timeout())
      print(driver:step(), count)]],
    "busy\t1\t0\nidle\t3\n",
  },
  StepRaisesEachValueAndTheNextGoesOn = {
    [[local driver, value = loophost.driver({ clock = "virtual", profile = "browser" }), {}
      setTimeout(error, 1, value)
      setTimeout(Promise.reject, 2, "lost")
      setTimeout(print, 3, "goes on")
      print(select(2, pcall(driver.step, driver)) == value)
      print(pcall(driver.step, driver))
      print(driver:step())]],
    "true\nfalse\tlost\ngoes on\nidle\n",
  },
  PluginsShareItAndEachHearsOfAnError = {
    [[local function plugin(name)
        return loophost.driver({ clock = "virtual", onError = function(err, traceback)
          print(name, err.code, traceback:match("^stack traceback:.-script.lua:(%d+)"))
        end })
      end
      local driver = plugin("a")
      setTimeout(function() error({ code = 7 }) end, 1)
      setTimeout(print, 2, "goes on")
      print(plugin("b") == driver, loophost.driver() == driver)
      print(driver:step())
      print(select(2, pcall(loophost.driver, { clock = "host" })):match("clock '%a+'"))]],
    "true\ttrue\na\t7\t7\nb\t7\t7\ngoes on\nidle\nclock 'virtual'\n",
  },
  ErrorsBetweenStepsAndOfPeersReachOnError = {
    [[local driver = loophost.driver({ onError = function(err) print("told", err) end })
      local target = loophost.events()
      target:addEventListener("key", error)
      target:dispatchEvent("key", "between", 0)
      print(driver:timeout())
      local of_a_peer = { __nonfatal = true, __tostring = function() return "peer" end }
      nextTick(error, setmetatable({}, of_a_peer))
      driver:step()]],
    "0\ntold\tbetween\ntold\tpeer\n",
  },
  AChainOfErrorsDoesNotHoldTheStep = {
    [[local driver = loophost.driver({ onError = function() end })
      local function again() queueMicrotask(again) error("again") end
      local scope = loophost.scope()
      scope:run(queueMicrotask, again)
      print(driver:step())
      scope:cancel()]],
    "busy\n",
  },
  TheWatchdogReachesWhatWasWaiting = {
    [[async(function() await(nil) while true do end end)()
      local driver = loophost.driver({ watchdog = 20 })
      print(select(2, pcall(driver.step, driver)):match("watchdog stopped a callback"))]],
    "watchdog stopped a callback\n",
  },
  ShutdownRunsCleanUpForTheGraceTime = {
    [[local driver = loophost.driver({ clock = "host", onError = function() end })
      local function start(ms)
        async(function()
          local _ <close> = loophost.defer(function() print(await(Promise.delay(ms, "saved"))) end)
          await(Promise.delay(1e6))
        end)()
      end
      start(1)
      print(driver:shutdown())
      setTimeout(print, 1, "usable")
      driver:advance(5)
      print(driver:step())
      start(1e6)
      print(driver:shutdown(5))]],
    "saved\ntrue\nusable\nidle\nfalse\n",
  },
  WorksFromACoroutineButNotFromACallback = {
    [[local driver = loophost.driver()
      nextTick(function() print(driver:step(), (pcall(driver.shutdown, driver))) end)
      print(coroutine.wrap(driver.step)(driver))
      print(loophost.run(function() return await(Promise.delay(1, "run")) end))
      nextTick(error, "still raised", 0)
      print(pcall(driver.step, driver))]],
    "busy\tfalse\nidle\nrun\nfalse\tstill raised\n",
  },
  NamesWhatIsWrong = {
    [[local function refuses(words, ...)
        local ok, err = pcall(...)
        assert(not ok and err:find(words, 1, true), err)
      end
      refuses("outside loophost.run", loophost.run, function() loophost.driver() end)
      refuses("unknown option 'clok'", loophost.driver, { clok = "host" })
      refuses("real, virtual or host", loophost.driver, { clock = "wall" })
      refuses("watchdog must be", loophost.driver, { watchdog = 0 / 0 })
      refuses("onError must be", loophost.driver, { onError = 1 })
      local driver = loophost.driver()
      refuses("with a colon", driver.step)
      refuses("0 ms or more", driver.step, driver, -1)
      refuses('clock = "host"', driver.advance, driver, 1)]],
    "",
  },
  SubmodulesNeedNoSearcher = {
    ([[package.searchers = { package.searchers[1] }
      print(type(require("loophost.spec")), type(require("loophost.%s")))]]):format(
      shell.has_io and "fs" or "trace"
    ),
    "table\ttable\n",
  },
}) do
  TestDriver["test" .. name] = function() check(case[1], case[2]) end
end

function TestDriver.testAnErrorThatNoStepTookIsWrittenAtTheEnd()
  for ending, expected in pairs({ [""] = 0, ["os.exit()"] = 1 }) do
    local _, err, status = run([[
      local target = loophost.events()
      loophost.driver()
      setTimeout(print, 1000)
      target:addEventListener("key", error)
      target:dispatchEvent("key", "unseen", 0)
    ]] .. ending)
    lu.assertStrContains(err, "loophost: unseen")
    lu.assertNotStrContains(err, "never ran")
    lu.assertEquals(status, expected)
  end
end

function TestDriver.testAHostThatDrivesTheLoopSaysSo()
  local _, err = shell.run(PRELUDE .. "loophost.driver()")
  lu.assertStrContains(err, "this program drives the loop itself")
end

function TestDriver.testIoGoesOnWithADescriptorOrWithout()
  lu.skipIf(not shell.has_io, "needs the I/O")
  check(
    [[local driver = loophost.driver()
      require("loophost.fs").stat("."):andThen(function() print("done") end)
      while driver:step() ~= "idle" do assert(driver:pollfd() or driver:timeout() <= 10) end]],
    "done\n"
  )
end

function TestDriver.testTheDescriptorIsReadableOnlyWhenAStepIsDue()
  shell.skip_on("windows", "it has no such descriptor")
  needs("socket")
  check(
    [[local driver, socket = loophost.driver(), require("socket")
      local watched = { { getfd = function() return driver:pollfd() end } }
      local function is_readable(seconds) return #socket.select(watched, nil, seconds or 0) > 0 end
      local function wakes(name, action, seconds)
        repeat driver:step() until driver:timeout() ~= 0 and not is_readable(0.01)
        loophost.now()
        assert(not is_readable(), name .. ": too early")
        action()
        assert(is_readable(seconds), name)
      end
      local promise, resolve = Promise.withResolvers()
      local scope, channel = loophost.scope(), loophost.channel()
      promise:andThen(function() setTimeout(print, 5e5) end)
      scope:run(async(function()
        local _ <close> = loophost.defer(function() await(nil) end)
        await(channel:receive())
        await(Promise.delay(1e6))
      end))
      wakes("a timer", function() setTimeout(print, 9e5) end)
      wakes("another plugin's step", function() resolve() driver:step() end)
      wakes("a promise", function() promise:andThen(function() end) end)
      wakes("a message", function() channel:send(1) end)
      wakes("a speed", function() scope:setSpeed(10) end)
      wakes("a cancel", function() scope:cancel() end)
      wakes("a frame", function() driver:frame() end)
      local started
      wakes("I/O that starts", function()
        started = require("loophost.process").spawn({ "sleep", "60" })
      end)
      local child
      started:andThen(function(value) child = value child:wait() end)
      repeat driver:step() until child
      wakes("I/O that ends", function() os.execute("kill " .. child.pid) end, 20)
      driver:shutdown()]],
    ""
  )
end

for name, module in pairs({ Luv = "luv", Cqueues = "cqueues" }) do
  TestDriver["testTheExampleSleepsInside" .. name] = function()
    needs(module)
    local script = ("host/examples/in_%s.lua"):format(module)
    local out, err, status = shell.run({ script = script, stock = true })
    lu.assertEquals({ err, status }, { "", 0 })
    local idle, child = out:match("idle second:\t(%d+)\n.*child's run:\t(%d+)\n")
    lu.assertTrue(tonumber(idle) <= 5 and tonumber(child) <= 12, out)
  end
end

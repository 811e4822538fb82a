local fs = require("loophost.fs")
local loophost = require("loophost")
local lu = require("luaunit")
local process = require("loophost.process")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local rejects = support.assertRejects

local function output(argv, options)
  options = options or {}
  options.stdout = "pipe"
  return await(await(process.spawn(argv, options)).stdout:readAll())
end

TestIoProcess = support.suite()

function TestIoProcess.testArgumentsMeetNoShell()
  lu.assertEquals(output({ "printf", "<%s>", "a b", "$HOME;*", "", 7 }), "<a b><$HOME;*><><7>")
end

function TestIoProcess.testOptions()
  lu.assertEquals(output({ "pwd" }, { cwd = "/" }), "/\n")
  lu.assertEquals(output({ "/usr/bin/env" }, { env = { ONLY = "a=b" } }), "ONLY=a=b\n")
  lu.assertEquals(output({ "sh", "-c", "echo a; echo b >&2" }, { stderr = "stdout" }), "a\nb\n")
  lu.assertEquals(output({ "cat" }, { stdin = "ignore" }), "")
end

function TestIoProcess.testPipes()
  local options = { stdin = "pipe", stdout = "pipe", stderr = "pipe" }
  local child = await(process.spawn({ "sh", "-c", "cat; echo done >&2; exit 3" }, options))
  local text = ("x"):rep(1 << 20)
  child.stdin:write(text)
  child.stdin:shutdown()
  lu.assertTrue(await(child.stdout:readAll()) == text)
  lu.assertEquals(await(child:wait()), { status = 3 })
  lu.assertEquals(await(child.stderr:readLine()), "done")
end

function TestIoProcess.testBrokenPipeIsAnError()
  local child = await(process.spawn({ "true" }, { stdin = "pipe" }))
  rejects("EPIPE", child.stdin:write(("x"):rep(1 << 20)))
end

function TestIoProcess.testFailures()
  lu.assertStrContains(rejects("ENOENT", process.spawn({ "no-such-tool" })).message, "no-such-tool")
  lu.assertStrContains(
    rejects("ENOENT", process.spawn({ "ls" }, { cwd = "/none" })).message,
    "/none"
  )
  lu.assertErrorMsgContains("such as {", process.spawn, "ls -l")
  lu.assertErrorMsgContains("zero byte", process.spawn, { "ls", "a\0" })
  lu.assertErrorMsgContains("must be a string", process.spawn, { "ls", {} })
  lu.assertErrorMsgContains("unknown option 'dir'", process.spawn, { "ls" }, { dir = "/" })
  lu.assertErrorMsgContains('"inherit"', process.spawn, { "ls" }, { stdin = "stdout" })
  lu.assertErrorMsgContains("keys of env", process.spawn, { "ls" }, { env = { "A=1" } })
end

function TestIoProcess.testKill()
  local child = await(process.spawn({ "sleep", "60" }))
  rejects("ETIMEDOUT", child:wait():timeout(1))
  lu.assertErrorMsgContains("signal's name", child.kill, child, "TERM")
  lu.assertTrue(child:kill())
  lu.assertEquals(await(child:wait()), { signal = "SIGTERM" })
  lu.assertFalse(child:kill())
  rejects("ENOENT", fs.stat("/proc/" .. child.pid))
end

function TestIoProcess.testChildIsStoppedAtTheEndOfItsBlock()
  local exit
  do
    local child <close> = await(process.spawn({ "sleep", "60" }))
    lu.assertErrorMsgContains("with ':', not '.'", child.wait)
    exit = child:wait()
  end
  lu.assertEquals(await(exit), { signal = "SIGTERM" })
end

function TestIoProcess.testChildEndsWithItsScopeAndLeavesNoZombie()
  local scope = loophost.scope()
  local child = await(scope:run(process.spawn, { "sleep", "60" }))
  scope:cancel()
  lu.assertTrue(loophost.isCancelled(select(2, pcall(await, child:wait()))))
  while pcall(await, fs.stat("/proc/" .. child.pid)) do
    await(Promise.delay(1))
  end
end

function TestIoProcess.testChildKeepsTheLoopAliveAndSharesItsOutput()
  local source =
    'io.write("a") require("loophost.process").spawn({ "sh", "-c", "sleep 0.02; echo b" })'
  lu.assertEquals(support.run(source), "ab\n")
end

local SIGNALS = [[
  local loophost = require("loophost")
  loophost.install()
  local function send(name) io.popen("kill -s " .. name .. " $PPID"):close() end
  local function catch(name)
    local arrived, resolve = Promise.withResolvers()
    local off = loophost.on("SIG" .. name, resolve)
    send(name)
    print(await(arrived:timeout(10000)))
    off()
  end
]]

function TestIoProcess.testSignalsArriveThroughOn()
  for _, stock in ipairs({ false, true }) do
    local source = SIGNALS
      .. 'loophost.run(function() catch("USR1") catch("TERM") send("TERM") end)'
    local out, _, status = shell.run({ source = source, stock = stock })
    lu.assertEquals({ out, status }, { "SIGUSR1\nSIGTERM\n", 128 + 15 })
  end
end

function TestIoProcess.testCtrlCIsBackAfterTheLastHandler()
  local out, err = shell.run(SIGNALS .. 'catch("INT") send("INT") while true do end')
  lu.assertEquals(out, "SIGINT\n")
  lu.assertStrContains(err, "interrupted")
end

function TestIoProcess.testCtrlCEndsAWaitUnderTheStockInterpreter()
  local source = [[
    require("loophost").run(function()
      require("loophost.net").listen("127.0.0.1", 0, print)
      local line = "sleep 0.05; kill -s INT $PPID; exec sleep 60"
      require("loophost.process").spawn({ "sh", "-c", line })
    end)]]
  local _, err, status = shell.run({ source = source, stock = true, timeout = 20 })
  lu.assertStrContains(err, "interrupted")
  lu.assertEquals(status, 1)
end

function TestIoProcess.testHandlerKeepsNothingAlive()
  support.run({ source = 'require("loophost").on("SIGHUP", print)', timeout = 10 })
  lu.assertError(loophost.on, "SIGKILL", print)
  lu.assertError(loophost.on, "SIGNONE", print)
end

function TestIoProcess.testClosedOutputEndsQuietly()
  local command = support.command([[
    await(require("loophost.fs").writeFile("/dev/null", "x"))
    while true do print("y") end]])
  lu.assertEquals({ shell.exec(command .. " | head -1") }, { "y\n", "", 0 })
end

function TestIoProcess.testANameInTheEnvironmentIsNeverCutShort()
  lu.assertErrorMsgContains("zero byte", process.spawn, { "true" }, { env = { ["a\0b"] = "x" } })
end

local fs = require("loophost.fs")
local loophost = require("loophost")
local lu = require("luaunit")
local process = require("loophost.process")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local rejects = support.assertRejects

local program = support.program

local function output(argv, options) return shell.text(await(process.run(argv, options)).stdout) end

local CAT = "for block in io.lines(nil, 4096) do io.write(block) end "

TestIoProcess = support.suite()

function TestIoProcess.testArgumentsMeetNoShell()
  local argv = program("io.write(table.concat(arg, '|'))", "a b", '$HOME;"é', "", 7)
  lu.assertEquals(output(argv), 'a b|$HOME;"é||7')
end

function TestIoProcess.testOptions()
  local folder = shell.tempdir()
  shell.write(folder .. "/here", "found")
  local cwd = (shell.system == "windows" and "Z:" or "") .. folder
  lu.assertEquals(output(program("io.write(io.lines('here')())"), { cwd = cwd }), "found")
  local both = "io.write('a'):flush() io.stderr:write('b')"
  lu.assertEquals(output(program(both), { stderr = "stdout" }), "ab")
  lu.assertEquals(output(program(CAT), { stdin = "ignore" }), "")
end

function TestIoProcess.testEnvIsTheWholeEnvironment()
  local options = { env = { ONLY = "a=b" } }
  if shell.system ~= "windows" then
    local printed = output({ "/usr/bin/env" }, options)
    return lu.assertStrMatches(printed, "ONLY=a=b\nLOOPHOST_CHILD_[%w_]+=1\n")
  end
  -- No program starts there without some variables.
  local argv = program("print(os.getenv('ONLY'), os.getenv('LOOPHOST_SYSTEM'))")
  lu.assertEquals(output(argv), "nil\twindows\n")
  lu.assertEquals(output(argv, options), "a=b\tnil\n")
end

function TestIoProcess.testEnvironIsACopyToChange()
  local env = process.environ()
  lu.assertEquals(env.PATH or env.Path, os.getenv("PATH"))
  env.ADDED = "a=é"
  lu.assertNil(process.environ().ADDED)
  local argv = program("print(require('loophost.process').environ().ADDED)")
  lu.assertEquals(output(argv, { env = env }), "a=é\n")
  lu.assertErrorMsgContains("os.getenv", process.environ, "HOME")
end

function TestIoProcess.testCoresAreThoseThatMayBeUsed()
  lu.assertEquals(math.type(process.cores), "integer")
  lu.assertTrue(process.cores >= 1)
  if shell.system == "macos" or shell.system == "windows" then return end
  local first = shell.read("/proc/self/status"):match("Cpus_allowed_list:%s*(%d+)")
  local command = support.command("print(require('loophost.process').cores)")
  lu.assertEquals(shell.exec(("taskset -c %s %s"):format(first, command)), "1\n")
end

function TestIoProcess.testAProgramIsLookedForInTheChildsPath()
  shell.skip_on("windows", "it has no sh")
  local first, second = shell.tempdir(), shell.tempdir()
  shell.write(first .. "/tool", "#!/bin/sh\necho first")
  shell.exec("chmod +x " .. shell.write(second .. "/tool", "#!/bin/sh\necho second"))
  local path = ("/none:%s:%s"):format(first, second)
  lu.assertEquals(output({ "tool" }, { env = { PATH = path } }), "second\n")
  lu.assertEquals(output({ "./tool" }, { cwd = second }), "second\n")
  rejects("EACCES", process.run({ "tool" }, { env = { PATH = first .. ":/none" } }))
  rejects("ENOENT", process.run({ "tool" }, { cwd = second }))
  rejects("ENOENT", process.run({ "" }))
end

function TestIoProcess.testABatchFileIsRefusedOnWindows()
  for _, name in ipairs({ "build.bat", "npm.CMD", "build.bat. ." }) do
    if shell.system == "windows" then
      lu.assertErrorMsgContains('"cmd", "/c"', process.run, { name, "a & b" })
    else
      rejects("ENOENT", process.run({ "./" .. name }))
    end
  end
end

-- With the first limit, most get no descriptor to tell of their exit.
function TestIoProcess.testManyChildrenHaveOnlyTheirOwnStreams()
  shell.skip_on("windows macos", "it has no /proc")
  local command = support.command([[
    local process = require("loophost.process")
    local function count(folder) return #await(require("loophost.fs").readdir(folder)) end
    local foreign <close> = assert(io.open("/dev/null"))
    local descriptors, threads, children = count("/proc/self/fd"), count("/proc/self/task"), {}
    for i = 1, 80 do
      local argv = { "sh", "-c", "read status; echo $status; exit $status" }
      children[i] = await(process.spawn(argv, { stdin = "pipe", stdout = "pipe" }))
    end
    print(select(2, pcall(await, process.run({ "no-such-tool" }))).code)
    print(count("/proc/self/task") - threads < 4)
    for i, child in ipairs(children) do child.stdin:write(tostring(i)) end
    for _, child in ipairs({ children[1], children[80] }) do
      while count("/proc/" .. child.pid .. "/fd") ~= 3 do await(Promise.delay(5)) end
    end
    for _, child in ipairs(children) do child.stdin:close() end
    for i, child in ipairs(children) do
      assert(await(child.stdout:readAll()) == i .. "\n" and await(child:wait()).status == i)
    end
    print(count("/proc/self/fd") - descriptors)]])
  for _, limit in ipairs({ "ulimit -n 200; ", "" }) do
    lu.assertEquals({ shell.exec(limit .. command) }, { "ENOENT\ntrue\n0\n", "", 0 })
  end
end

function TestIoProcess.testPipes()
  local options = { stdin = "pipe", stdout = "pipe", stderr = "pipe" }
  local child = await(process.spawn(program(CAT .. "io.stderr:write('done') os.exit(3)"), options))
  local text = ("x"):rep(1 << 20)
  child.stdin:write(text)
  child.stdin:shutdown()
  lu.assertTrue(await(child.stdout:readAll()) == text)
  lu.assertEquals(await(child:wait()), { status = 3 })
  lu.assertEquals(await(child.stderr:readLine()), "done")
end

function TestIoProcess.testBrokenPipeIsAnError()
  local child = await(process.spawn(program(""), { stdin = "pipe" }))
  rejects("EPIPE", child.stdin:write(("x"):rep(1 << 20)))
end

function TestIoProcess.testRun()
  local input = ("x"):rep(1 << 20)
  local noisy = program("io.stderr:write(('e'):rep(1 << 20)) " .. CAT .. "os.exit(2)")
  local result = await(process.run(noisy, { input = input }))
  lu.assertEquals(result.status, 2)
  lu.assertTrue(result.stdout == input and result.stderr == ("e"):rep(1 << 20))
  local deaf = await(process.run(program(""), { input = input }))
  lu.assertEquals(deaf, { status = 0, stdout = "", stderr = "" })
  lu.assertEquals(
    await(process.run(program(CAT), { stderr = "ignore" })),
    { status = 0, stdout = "" }
  )
  rejects("ENOENT", process.run({ "no-such-tool" }))
end

function TestIoProcess.testOutputIntoAnOpenFile()
  local path, hello = shell.tempdir() .. "/log", program("io.write('child ')")
  local stream = await(fs.open(path, "w"))
  local written = stream:write("before ")
  lu.assertErrorMsgContains("await the file's writes", process.run, hello, { stdout = stream })
  await(written)
  lu.assertErrorMsgContains("other direction", process.run, hello, { stdin = stream })
  await(await(process.spawn(hello, { stdout = stream })):wait())
  stream:write("after ")
  await(stream:close())
  lu.assertErrorMsgContains("not an open file", process.run, hello, { stdout = stream })

  local file <close> = assert(io.open(path, "ab"))
  file:write("buffered ")
  await(process.run(hello, { stdout = file }))
  local copied = output(program(CAT), { stdin = await(fs.open(path)) })
  lu.assertEquals(copied, "before child after buffered child ")
end

function TestIoProcess.testFailures()
  lu.assertStrContains(rejects("ENOENT", process.spawn({ "no-such-tool" })).message, "no-such-tool")
  local lost = process.spawn({ shell.executable }, { cwd = "/none" })
  lu.assertStrContains(rejects("ENOENT", lost).message, "/none")
  for message, arguments in pairs({
    ["such as {"] = { "ls -l" },
    ["zero byte"] = { { "ls", "a\0" } },
    ["must be a string"] = { { "ls", {} } },
    ["second table"] = { { "ls", cwd = "/" } },
    ["unknown option 'dir'"] = { { "ls" }, { dir = "/" } },
    ["unknown option 'input'"] = { { "ls" }, { input = "" } },
    ["option 'detached'"] = { { "ls" }, { detached = "yes" } },
    ['"inherit"'] = { { "ls" }, { stdin = "stdout" } },
    ["keys of env"] = { { "ls" }, { env = { "A=1" } } },
    ["no callback"] = { { "ls" }, print },
  }) do
    lu.assertErrorMsgContains(message, process.spawn, table.unpack(arguments))
  end
  lu.assertErrorMsgContains("unknown option", process.run, { "ls" }, { detached = true })
  lu.assertErrorMsgContains("either", process.run, { "ls" }, { input = "", stdin = "ignore" })
end

function TestIoProcess.testKill()
  local child = await(process.spawn(program("io.read()"), { stdin = "pipe" }))
  rejects("ETIMEDOUT", child:wait():timeout(1))
  lu.assertErrorMsgContains("signal's name", child.kill, child, "TERM")
  lu.assertErrorMsgContains("with ':', not '.'", child.wait)
  lu.assertTrue(child:kill("SIGKILL"))
  lu.assertEquals(await(child:wait()), { signal = "SIGKILL" })
  lu.assertFalse(child:kill())
end

function TestIoProcess.testChildKeepsTheLoopAliveAndSharesItsOutput()
  local source = 'io.write("a") require("loophost.process").spawn(arg)'
  local args = program("await(Promise.delay(20)) print('b')")
  lu.assertEquals(support.run({ source = source, args = args }), "ab\n")
end

local HEARS = [[
  local loophost, process = require("loophost"), require("loophost.process")
  loophost.run(function()
    local arrived, resolve = loophost.Promise.withResolvers()
    loophost.on("SIGUSR1", resolve)
    local child = loophost.await(process.spawn({ "sh", "-c", "sleep 0.05; kill -s USR1 $PPID" }))
    print(loophost.await(child:wait()).status, loophost.await(arrived:timeout(10000)))
  end)]]

function TestIoProcess.testSignalsThatCameBlockedOrIgnored()
  shell.skip_on("windows", "it has no signal mask")
  for _, flag in ipairs({ "--block-signal", "--ignore-signal=CHLD" }) do
    local line = ("env %s %s %s"):format(flag, shell.lua, shell.quote(support.script(HEARS)))
    lu.assertEquals({ shell.exec(line) }, { "0\tSIGUSR1\n", "", 0 })
  end
end

function TestIoProcess.testChildrenOfASecondLibuv()
  support.needs("luv")
  local out = support.run([[
    local process, uv = require("loophost.process"), require("luv")
    local function theirs(seconds)
      uv.spawn("sleep", { args = { seconds } }, function() print("theirs") end)
    end
    local ours = await(process.spawn({ "sleep", "0.1" }))
    theirs("0")
    uv.run()
    print(await(ours:wait()).status)
    theirs("0.1")
    print(await(process.run({ "true" })).status)
    uv.run()
    os.exit()]])
  lu.assertEquals(out, "theirs\n0\n0\ntheirs\n")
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
  shell.skip_on("windows", "it has no way to send a signal")
  for _, stock in ipairs({ false, true }) do
    local source = SIGNALS
      .. 'loophost.run(function() catch("USR1") catch("TERM") send("TERM") end)'
    local out, _, status = shell.run({ source = source, stock = stock })
    lu.assertEquals({ out, status }, { "SIGUSR1\nSIGTERM\n", 128 + 15 })
  end
end

function TestIoProcess.testCtrlCIsBackAfterTheLastHandler()
  local child <close> = require("spec.support.child").start(support.command([[
    local arrived, resolve = Promise.withResolvers()
    local off = require("loophost").on("SIGINT", resolve)
    print("ready")
    local name = await(arrived:timeout(20000))
    off()
    print(name)
    while true do end]]))
  child:expect("ready\n")
  child:signal("INT")
  lu.assertEquals(child:expect("\n"), "SIGINT\n")
  child:signal("INT")
  lu.assertStrMatches(child:wait(), "loophost: [^\n]*interrupted.*")
end

function TestIoProcess.testCtrlCEndsAWaitUnderTheStockInterpreter()
  shell.skip_on("windows", "it has no way to send a signal")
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

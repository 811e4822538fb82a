-- How a child and its descendants are stopped.
local loophost = require("loophost")
local lu = require("luaunit")
local net = require("loophost.net")
local process = require("loophost.process")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local rejects = support.assertRejects

-- Starts a chain of `depth` more like itself. Each keeps a connection for as long as it lives.
local CHAIN = [[
  local executable, port, depth = arg[1], arg[2], math.tointeger(arg[3])
  local argv = { executable, arg[0], executable, port, depth - 1 }
  if depth > 0 then require("loophost.process").spawn(argv) end
  await(await(require("loophost.net").connect("127.0.0.1", port)):read())]]

-- `start` gets the chain's arguments, and returns the function that must stop all of it.
local function assertStopsAChain(start)
  local ends = {}
  local server <close> =
    await(net.listen(support.host, 0, function(peer) ends[#ends + 1] = peer:read():catch(type) end))
  local stop = start(support.program(CHAIN, shell.executable, select(2, server:address()), 2))
  support.eventually(function() return #ends == 3 end)
  stop()
  await(Promise.all(ends))
end

local function lives(pid)
  local file <close> = io.open("/proc/" .. pid .. "/stat")
  return file and (file:read("a") or ""):match("%) (.)") ~= "Z"
end

local function awaitGone(pid)
  support.eventually(function() return not lives(pid) end)
end

local function sh(line, options)
  shell.skip_on("windows", "it has no sh")
  options = options or {}
  options.stdout = "pipe"
  return process.spawn({ "sh", "-c", line }, options)
end

TestIoStop = support.suite()

function TestIoStop.testByACancel()
  assertStopsAChain(function(argv)
    local scope = loophost.scope()
    local child = await(scope:run(process.spawn, argv))
    return function()
      scope:cancel()
      lu.assertTrue(loophost.isCancelled(select(2, pcall(await, child:wait()))))
    end
  end)
end

function TestIoStop.testAtTheEndOfABlock()
  assertStopsAChain(function(argv)
    local child = await(process.spawn(argv))
    return function() local _ <close> = child end
  end)
end

function TestIoStop.testByATimeOutOnRun()
  assertStopsAChain(function(argv)
    local running = process.run(argv)
    return function() rejects("ETIMEDOUT", running:timeout(1)) end
  end)
end

function TestIoStop.testByATimeOutOnSpawn()
  local source = [[
    await(Promise.new(function(resolve) setImmediate(resolve) end))
    local late = require("loophost.process").spawn(arg):timeout(1)
    require("loophost").block(5)
    print(select(2, pcall(await, late)).code)]]
  local args = support.program("await(Promise.delay(1e6))")
  lu.assertEquals(support.run({ source = source, args = args, timeout = 20 }), "ETIMEDOUT\n")
end

function TestIoStop.testLeavesNoZombie()
  local scope = loophost.scope()
  local child = await(scope:run(sh, "exec sleep 60"))
  scope:cancel()
  support.eventually(function() return #shell.list("/proc/" .. child.pid) == 0 end)
end

function TestIoStop.testFindsOrphansAndThoseWithAnotherEnvironment()
  for _, case in ipairs({
    { "(sleep 60 & echo $!); exec sleep 60" },
    { "setsid sleep 60 & echo $!", exits = true },
    { "sleep 60 & echo $!; wait", env = { PATH = os.getenv("PATH") } },
  }) do
    local scope = loophost.scope()
    local child = await(scope:run(sh, case[1], { env = case.env }))
    local pid = await(child.stdout:readLine())
    if case.exits then await(child:wait()) end
    lu.assertTrue(lives(pid))
    scope:cancel()
    awaitGone(pid)
  end
end

function TestIoStop.testManyAtOnce()
  local scope, pids = loophost.scope(), {}
  for i = 1, 20 do
    pids[i] = await(await(scope:run(sh, "sleep 60 & echo $!; wait")).stdout:readLine())
  end
  scope:cancel()
  for _, pid in ipairs(pids) do
    awaitGone(pid)
  end
end

function TestIoStop.testLeavesOthersAlone()
  local sibling = await(sh("exec sleep 60"))
  local daemon = await(process.run({ "sh", "-c", "sleep 60 >/dev/null 2>&1 & echo $!" })).stdout
  local exit
  do
    local child <close> = await(sh("exec sleep 60"))
    exit = child:wait()
  end
  lu.assertEquals(await(exit), { signal = "SIGTERM" })
  local both = lives(sibling.pid) and lives(tonumber(daemon))
  shell.exec("kill " .. daemon)
  lu.assertTrue(both)
end

function TestIoStop.testGivesTimeToCleanUpAndThenKills()
  local polite = await(sh("trap 'sleep 0.05 && echo clean; exit' TERM; echo; sleep 60 & wait"))
  local stubborn = await(sh("trap '' TERM; sleep 60 & echo $!; wait"))
  await(polite.stdout:readLine())
  local pid = await(stubborn.stdout:readLine())
  do
    local _ <close> = polite
    local _ <close> = stubborn
  end
  lu.assertEquals(await(polite.stdout:readAll()), "clean\n")
  lu.assertEquals(await(stubborn:wait()), { signal = "SIGKILL" })
  awaitGone(pid)
end

function TestIoStop.testAnExitWaitsUntilTheyAreGone()
  shell.skip_on("windows", "it has no sh")
  local pid = support.run([[
    local argv = { "sh", "-c", "sleep 60 & echo $!; wait" }
    local child = await(require("loophost.process").spawn(argv, { stdout = "pipe" }))
    io.write(await(child.stdout:readLine()))
    os.exit()]])
  lu.assertEvalToFalse(lives(pid))
end

function TestIoStop.testWithNoDescriptorToSpare()
  shell.skip_on("windows", "it has no ulimit")
  local pid = shell.exec("ulimit -n 64; " .. support.command([[
    local argv, files = { "sh", "-c", "sleep 20 >/dev/null & echo $!; wait" }, {}
    local child <close> = await(require("loophost.process").spawn(argv, { stdout = "pipe" }))
    io.write(await(child.stdout:readLine()))
    repeat
      local file = io.open("/dev/null")
      files[#files + 1] = file
    until not file
    do local _ <close> = child end
    await(child:wait())
    await(Promise.delay(200))]]))
  lu.assertEvalToFalse(lives(assert(tonumber(pid))))
end

function TestIoStop.testInputThatIsCutShortHasNoEnd()
  for _, cut in ipairs({
    function(scope) scope:cancel() end,
    function(_, child) rejects("ETIMEDOUT", child.stdin:close():timeout(0)) end,
  }) do
    local folder, scope = shell.tempdir(), loophost.scope()
    local line = "echo; sleep 0.2; cat >/dev/null && : >complete"
    local child = await(scope:run(sh, line, { stdin = "pipe", cwd = folder }))
    await(child.stdout:readLine())
    child.stdin:write(("x"):rep(1 << 25)):catch(type)
    cut(scope, child)
    awaitGone(child.pid)
    lu.assertEquals(shell.list(folder .. "/*"), {})
  end
end

function TestIoStop.testAChildHasTheTerminal()
  shell.skip_on("windows", "it has no /dev/tty")
  local terminal <close> = require("spec.support.child").on_terminal(support.command([[
    local line = "echo ready; read a; read b </dev/tty; echo got $a $b"
    await(await(require("loophost.process").spawn({ "sh", "-c", line })):wait())]]))
  terminal:expect("ready")
  terminal:send("one\ntwo\n")
  terminal:expect("got one two")
end

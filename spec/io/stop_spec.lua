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

-- The letter for the state of a process, or nil if there is none.
local function stateOf(pid)
  if shell.system == "macos" then return shell.exec("ps -o stat= -p " .. pid):match("%u") end
  local file <close> = io.open("/proc/" .. pid .. "/stat")
  return file and (file:read("a") or ""):match("%) (.)")
end

local function lives(pid) return (stateOf(pid) or "Z") ~= "Z" end

local function awaitGone(pid)
  support.eventually(function() return not lives(pid) end)
end

local function sh(line, options)
  shell.skip_on("windows", "it has no sh")
  options = options or {}
  options.stdout = "pipe"
  return process.spawn({ "sh", "-c", line }, options)
end

-- Leaves its session, and then prints its id.
local SERVICE = [[perl -MPOSIX -e 'setsid; $| = 1; print "$$\n"; exec "sleep", 60']]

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

-- Takes a while to end after SIGTERM, and its last act is to remove the file that it has made.
local SLOW_TO_END = [[
  require("loophost").on("SIGTERM", function()
    setTimeout(function() os.remove(arg[1]) os.exit() end, 100)
  end)
  io.open(arg[1], "w"):close()
  await(Promise.delay(1e6))]]

function TestIoStop.testAStopIsOverOnlyWhenTheChildHasGone()
  local function exists(path) return #shell.list(shell.quote(path)) > 0 end
  for way, stop in pairs({
    cancel = function(argv, ready)
      local scope = loophost.scope()
      scope:run(process.spawn, argv)
      ready()
      await(scope:cancel())
    end,
    close = function(argv, ready)
      local _ <close> = await(process.spawn(argv))
      ready()
    end,
    ["time-out of run"] = function(argv, ready)
      local running = process.run(argv)
      ready()
      rejects("ETIMEDOUT", running:timeout(0))
    end,
    ["time-out of a group"] = function(argv, ready)
      local group = loophost.group(function()
        local _ <close> = await(process.spawn(argv))
        await(Promise.delay(1e6))
      end)
      ready()
      rejects("ETIMEDOUT", group:timeout(0))
    end,
    ["end of a grace time"] = function(argv, ready)
      local scope = loophost.scope()
      scope:run(process.spawn, argv)
      ready()
      rejects("ETIMEDOUT", scope:cancel(0))
      support.eventually(function() return not exists(argv[3]) end)
    end,
  }) do
    local path = shell.tempdir() .. "/alive"
    -- Windows ends a child at once, but holds the files that it has open for a moment more.
    local source = shell.system ~= "windows" and SLOW_TO_END
      or "local _ <close> = io.open(arg[1], 'w') await(Promise.delay(1e6))"
    if shell.system ~= "windows" or not way:find("grace") then
      stop(support.program(source, path), function()
        support.eventually(function() return exists(path) end)
      end)
      if shell.system == "windows" then assert(os.remove(path)) end
      lu.assertFalse(exists(path), way)
    end
  end
end

function TestIoStop.testCleanUpCanTalkToAChildAndWaitForIt()
  local heard
  local argv = support.program("print(io.read():upper()) os.exit(3)")
  local started, start = Promise.withResolvers()
  local group = loophost.group(function()
    local child = await(process.spawn(argv, { stdin = "pipe", stdout = "pipe" }))
    local _ <close> = loophost.defer(function()
      await(Promise.delay(20))
      child.stdin:write("unlock\n")
      heard = { await(child.stdout:readLine()), await(child:wait()), await(child:wait()) }
    end)
    start()
    await(child:wait())
  end)
  await(started)
  rejects("ETIMEDOUT", group:timeout(0))
  lu.assertEquals(heard, { "UNLOCK", { status = 3 }, { status = 3 } })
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
  support.eventually(function() return not stateOf(child.pid) end)
end

function TestIoStop.testFindsOrphansAndThoseWithAnotherEnvironment()
  for _, case in ipairs({
    { "(sleep 60 & echo $!); exec sleep 60" },
    { "(sleep 60 & echo $!); exec sleep 60", env = { PATH = os.getenv("PATH") } },
    { "(" .. SERVICE .. " &); exec sleep 60" },
    { "sleep 60 & echo $!", exits = true },
    { "env -i sleep 60 & echo $!; wait" },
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

function TestIoStop.testLeavesTheServiceOfAChildThatHasEnded()
  local service, plain
  do
    local child <close> = await(sh(("%s & sleep 60 & echo plain $!"):format(SERVICE)))
    for _ = 1, 2 do
      local label, pid = await(child.stdout:readLine()):match("(%D*)(%d+)")
      if label == "" then
        service = pid
      else
        plain = pid
      end
    end
    await(child:wait())
  end
  awaitGone(plain)
  local lived = lives(service)
  shell.exec("kill " .. service)
  lu.assertTrue(lived)
end

-- Starts two detached children that echo over a connection, and ends unless told to stay.
local DETACHER = [[
  local loophost, process = require("loophost"), require("loophost.process")
  local argv = { arg[1], "-e", ([=[
    local link = await(require("loophost.net").connect("127.0.0.1", %d))
    await(link:write(await(link:readLine())))]=]):format(arg[2]) }
  await(loophost.group(function()
    local _ <close> = await(process.spawn(argv, { detached = true }))
  end))
  local scope = loophost.scope()
  await(scope:run(process.spawn, argv, { detached = true }))
  scope:cancel()
  if arg[3] == "stay" then await(Promise.delay(1e6)) end]]

function TestIoStop.testNothingTouchesADetachedChild()
  -- On Windows, it stays in the job of a program above us.
  for _, how in ipairs({ "exit", shell.system ~= "windows" and "stay" or nil }) do
    local links = {}
    local server <close> =
      await(net.listen(support.host, 0, function(peer) links[#links + 1] = peer end))
    local parent =
      process.run(support.program(DETACHER, shell.executable, select(2, server:address()), how))
    support.eventually(function() return #links == 2 end)
    if how == "exit" then
      lu.assertEquals(await(parent), { status = 0, stdout = "", stderr = "" })
    else
      rejects("ETIMEDOUT", parent:timeout(0))
    end
    await(Promise.delay(50))
    for _, link in ipairs(links) do
      link:write("alive\n")
      lu.assertEquals(await(link:readAll()), "alive")
    end
  end
end

function TestIoStop.testOnlyAWaitThatIsWantedKeepsADetachedChildsParentAlive()
  local source = [[
    local child = await(require("loophost.process").spawn(arg, { detached = true }))
    assert(not pcall(await, child:wait():timeout(1)))
    await(Promise.race({ child:wait(), Promise.delay(1) }))
    local other = await(require("loophost.process").spawn(arg, { detached = true }))
    print(other:kill(), await(other:wait()).signal)
    require("loophost").on("exit", function() print(child:kill()) end)]]
  local args = support.program("await(Promise.delay(2e4))")
  lu.assertEquals(support.run({ source = source, args = args }), "true\tSIGTERM\ntrue\n")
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

-- What must still hold as a child, a worker, a watch or a socket ends.
local fs = require("loophost.fs")
local loophost = require("loophost")
local lu = require("luaunit")
local net = require("loophost.net")
local process = require("loophost.process")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

TestIoEndings = support.suite()

-- ---- Children ----

-- It answers for as long as it lives.
local ORPHAN = [[
  local link = await(require("loophost.net").connect("127.0.0.1", arg[1]))
  for line in link:lines() do link:write(line .. "\n") end]]

-- Leaves an orphan, and says so. Returns the child, and the connection to its orphan.
local function startWithOrphan(options)
  local accepted, accept = Promise.withResolvers()
  local server <close> = await(net.listen(support.host, 0, accept))
  local argv = support.program(ORPHAN, (select(2, server:address())))
  local form = "'%s' '%s' %d &"
  if shell.system == "windows" then
    form, argv[1] = 'start "" /b "%s" "%s" %d', argv[1]:gsub("/", "\\")
  end
  local source = "os.execute(...) print() await(Promise.delay(1e6))"
  options.stdout = "pipe"
  local child =
    await(process.spawn(support.program(source, form:format(table.unpack(argv))), options))
  await(child.stdout:readLine())
  return child, await(accepted)
end

local function answers(orphan)
  orphan:write("there\n"):catch(type)
  return await(orphan:readLine():catch(type)) == "there"
end

local function assertStopsOnlyItsOwnOrphan(options)
  local child, orphan = startWithOrphan(options)
  local _ <close>, bystander = startWithOrphan(options)
  lu.assertTrue(answers(orphan))
  do
    local _ <close> = child
  end
  await(orphan:readAll():catch(type))
  lu.assertTrue(answers(bystander))
end

function TestIoEndings.testTheOrphansOfAChildWithAnEnvAreStopped()
  assertStopsOnlyItsOwnOrphan({ env = { ONLY = "this" } })
end

-- ---- Workers ----

-- The worker cannot end before its output is read, and that starts only after the cancel. A child
-- that ignores SIGTERM holds a worker up in the same way, but only for a time.
function TestIoEndings.testACancelDoesNotWaitForAWorkersCleanUp()
  local slow = support.script([[
    require("loophost.fs").appendFile("/dev/stdout", ("x"):rep(1 << 20))
    require("loophost.fs").writeFile("no/file", "x")
    require("loophost.worker").parent:postMessage()
    while true do end]])
  local command = support.command([[
    local scope = require("loophost").scope()
    local w = scope:run(require("loophost.worker").new, ...)
    await(Promise.new(function(resolve) w:addEventListener("message", resolve) end))
    scope:cancel()
    await(Promise.delay(1))
    io.open("cancelled", "w"):close()]])
  local line =
    "{ %s %s; echo $? >status; } | { until [ -e cancelled ]; do sleep 0.01; done; wc -c; }"
  local out, err =
    shell.exec(line:format(command, slow) .. "; cat status", { cwd = shell.tempdir() })
  lu.assertEquals(out, "1048576\n1\n")
  lu.assertStrContains(err, "writeFile 'no/file'")
end

-- ---- Watches ----

function TestIoEndings.testAWatchOutlivesTheFolderThatHoldsItsPath()
  local dir = shell.tempdir()
  local path = dir .. "/a/b/file"
  await(fs.mkdir(dir .. "/a/b", { recursive = true }))
  shell.write(path, "")
  local changes <close> = await(fs.watch(path))
  for _, removed in ipairs({ "/a/b", "/a" }) do
    shell.exec("rm -r " .. shell.quote(dir .. removed))
    await(fs.mkdir(dir .. "/a/b", { recursive = true }))
    -- The removal gives only a few changes, so the rest are of the new file.
    for _ = 1, 20 do
      local writing <close> = loophost.scope()
      writing:run(setInterval, function() shell.write(path, "x") end, 2)
      lu.assertEquals(await(changes:receive()), { path = path })
    end
  end
end

-- ---- Sockets ----

local SIZE = 1000000 -- more than a peer's system takes unread, and less than ours does

-- The wait is longer than a socket stays for a peer that has everything.
local function assertGetsAllAfterLateInput(receiver)
  await(Promise.delay(2500))
  await(receiver:write("late"))
  lu.assertEquals(#await(receiver:readAll()), SIZE)
end

function TestIoEndings.testVeryLateInputDestroysNothing()
  local receiver <close>, sender = support.pair()
  sender:write(("x"):rep(SIZE))
  sender:close()
  assertGetsAllAfterLateInput(receiver)
end

function TestIoEndings.testAProgramStaysUntilItsClosedSocketHasSentAll()
  local accepted, accept = Promise.withResolvers()
  local server <close> = await(net.listen(support.host, 0, accept))
  local source = [[
    local sender <close> = await(require("loophost.net").connect(arg[2], arg[3]))
    sender:write(("x"):rep(arg[1]))]]
  local running = process.run(support.program(source, SIZE, server:address()))
  assertGetsAllAfterLateInput(await(accepted))
  lu.assertEquals(await(running).status, 0)
end

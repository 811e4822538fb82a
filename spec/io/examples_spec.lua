local fs = require("loophost.fs")
local lu = require("luaunit")
local net = require("loophost.net")
local process = require("loophost.process")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local FOLDER = "scripts/examples/io/"

TestIoExamples = support.suite()

function TestIoExamples.testChat()
  local argv = { shell.executable, FOLDER .. "chat.lua", "0" }
  local server = await(process.spawn(argv, { stdout = "pipe" }))
  local host, port = await(server.stdout:readLine()):match("on (%S+) port (%d+)")
  local function join(name)
    local member = await(net.connect(host, port))
    lu.assertEquals(await(member:readLine()), "What is your name?")
    member:write(name .. "\r\n")
    lu.assertEquals(await(member:readLine()), "* " .. name .. " has joined")
    return member
  end
  local first, second = join("first"), join("second")
  second:write("hello\n")
  second:close()
  for _, line in ipairs({ "* second has joined", "second: hello", "* second has left" }) do
    lu.assertEquals(await(first:readLine()), line)
  end
  server:kill()
  local exit = shell.system == "windows" and { signal = "SIGTERM" } or { status = 0 }
  lu.assertEquals(await(server:wait()), exit)
end

function TestIoExamples.testTheFollowerLosesAndDoublesNothing()
  local dir = shell.tempdir()
  local log, copy, written, rotations = dir .. "/log", dir .. "/copy", "", 0
  local argv = { shell.executable, FOLDER .. "follow.lua", log, copy }
  local function append(path)
    local text = ("%d\n"):format(#written):rep(math.random(300))
    written = written .. text
    await(fs.appendFile(path, text))
  end
  local function rotate()
    for age = rotations, 0, -1 do
      await(fs.rename(age == 0 and log or log .. "." .. age, log .. "." .. age + 1))
    end
    rotations = rotations + 1
    await(fs.writeFile(log, ""))
    if math.random(2) == 1 then append(log .. ".1") end -- the writer has yet to open the new file
    if math.random(4) > 1 then append(log) end
  end
  local function catchesUp()
    append(log)
    support.eventually(function() return await(fs.stat(copy)).size >= #written end)
    lu.assertTrue(shell.read(copy) == written)
  end

  math.randomseed(1)
  shell.write(copy, "")
  local follower = await(process.spawn(argv)) -- before there is a log
  catchesUp()
  for round = 1, 30 do
    for _ = 1, math.random(6) do
      append(log)
      if math.random(4) == 1 then rotate() end
      await(Promise.delay(math.random(3)))
    end
    if round % 5 == 0 then catchesUp() end
    append(log)
    follower:kill("SIGKILL")
    lu.assertEquals(await(follower:wait()), { signal = "SIGKILL" })
    for _ = 1, math.random(0, 2) do
      rotate()
    end
    follower = await(process.spawn(argv))
  end
  catchesUp()
  await(fs.writeFile(log, "cut\n"))
  written = written .. "cut\n"
  support.eventually(function() return shell.read(copy) == written end)
end

function TestIoExamples.testParallel()
  shell.skip_on("windows", "it has no sh")
  local script = FOLDER .. "parallel.lua"
  local out, _, status =
    shell.run({ script = script, args = { 20, "echo a", "echo b >&2; exit 2" } })
  lu.assertEquals(
    { out, status },
    { "[status 0] echo a\na\n[status 2] echo b >&2; exit 2\nb\n", 1 }
  )
  out = shell.run({ script = script, args = { 0.02, "exec sleep 60" } })
  lu.assertEquals(out, "[ETIMEDOUT] exec sleep 60\n")
end

function TestIoExamples.testPrimes()
  local out = support.run({ script = FOLDER .. "primes.lua", args = { 10000 } })
  lu.assertEquals(out, "1229 primes up to 10000\n")
end

function TestIoExamples.testCqueues()
  support.needs("cqueues")
  lu.assertEquals(support.run({ script = FOLDER .. "with_cqueues.lua" }), "hello from loophost\n")
end

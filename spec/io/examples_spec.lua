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

function TestIoExamples.testRedis()
  shell.skip_on("windows", "it has no redis-server")
  local probe = await(net.listen(support.host, 0, error))
  local _, port = probe:address()
  await(probe:close())
  local argv = { "redis-server", "--bind", support.host, "--port", port, "--save", "" }
  local ok, redis = pcall(await, process.spawn(argv, { stdout = "pipe", cwd = shell.tempdir() }))
  lu.skipIf(not ok, "it needs redis-server")
  repeat
    local line = assert(await(redis.stdout:readLine()), "redis-server has ended")
  until line:find("Ready to accept")

  local args = { port, "SET a é", "GET a", "INCR a", "GET b", "RPUSH l x y", "LRANGE l 0 -1" }
  table.move({ "SETRANGE big 2999999 !", "GET big" }, 1, 2, #args + 1, args)
  local out = support.run({ script = FOLDER .. "redis.lua", args = args })
  local expected = "OK\né\n(error) ERR value is not an integer or out of range\n(nil)\n2\n[x, y]\n"
  lu.assertEquals(out:sub(1, #expected), expected)
  lu.assertTrue(out:sub(#expected + 1) == "3000000\n" .. ("\0"):rep(2999999) .. "!\n")
  out = support.run({ script = FOLDER .. "redis.lua", args = { port, "SHUTDOWN" } })
  lu.assertEquals(out, "(error) the connection has ended\n")
end

function TestIoExamples.testLuaSocket()
  support.needs("socket")
  local out = support.run({ script = FOLDER .. "with_luasocket.lua", args = { "one", "two" } })
  lu.assertEquals(out, "ONE\nTWO\n")
end

function TestIoExamples.testLuaSec()
  support.needs("ssl")
  local folder = shell.tempdir()
  local _, _, status = shell.exec(
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
      .. " -subj /CN=localhost -keyout key.pem -out cert.pem",
    { cwd = folder }
  )
  lu.skipIf(status == 127, "it needs openssl")
  local args = { folder .. "/cert.pem", folder .. "/key.pem" }
  local out = support.run({ script = FOLDER .. "with_luasec.lua", args = args })
  lu.assertEquals(out, "5000000 bytes came back\n")
end

function TestIoExamples.testCqueues()
  support.needs("cqueues")
  lu.assertEquals(support.run({ script = FOLDER .. "with_cqueues.lua" }), "hello from loophost\n")
end

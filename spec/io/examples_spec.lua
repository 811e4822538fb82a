local lu = require("luaunit")
local net = require("loophost.net")
local process = require("loophost.process")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local FOLDER = "scripts/examples/io/"

TestIoExamples = support.suite()

function TestIoExamples.testChat()
  local argv = { shell.command, FOLDER .. "chat.lua", "0" }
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
  lu.assertEquals(await(server:wait()), { status = 0 })
end

function TestIoExamples.testParallel()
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

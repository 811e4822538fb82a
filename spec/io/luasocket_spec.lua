-- loophost.luasocket. Since `install` cannot be undone, its tests run in a process of their own.
local lu = require("luaunit")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

TestLuaSocket = {}

local function runCases(name)
  local args = { "spec/io/luasocket/" .. name .. ".lua" }
  local out, err, status =
    shell.run({ script = "spec/run.lua", args = args, env = { MAX_SKIPPED_PERCENT = "" } })
  lu.assertEquals({ status, err }, { 0, "" }, out)
  lu.skipIf(out:find("skipped: "), out:match("skipped: ([^\n]*)") or "")
end

function TestLuaSocket.testCalls()
  support.needs("socket")
  runCases("calls")
end

function TestLuaSocket.testLibraries()
  support.needs("socket.http", "socket.smtp", "ssl.https")
  runCases("libraries")
end

function TestLuaSocket.testUnderTheStockInterpreter()
  support.needs("socket")
  local source = [[
    require("loophost.luasocket").install()
    local loophost, socket = require("loophost"), require("socket")
    socket.sleep(0.001)
    local function nap() return socket.sleep(3600) or loophost.now() end
    print(loophost.run(nap, { clock = "virtual" }))
  ]]
  lu.assertEquals(support.run({ source = source, stock = true }), "3600000\n")
end

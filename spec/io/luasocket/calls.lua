-- LuaSocket's own calls, against peers on this loop: a call that blocked would never be answered.
local loophost = require("loophost")
local lu = require("luaunit")
local net = require("loophost.net")
local socket = require("socket")
local support = require("spec.io.support")

local protectFromBefore = socket.protect
require("loophost.luasocket").install()
require("loophost.luasocket").install()

--- Returns a socket of LuaSocket's, and the stream at its other end.
local function pair()
  local accepted, accept = Promise.withResolvers()
  local server <close> = await(net.listen(support.host, 0, accept))
  return assert(socket.connect(server:address())), await(accepted)
end

--- Writes each piece a little after the one before. False stands for the close.
local drip = async(function(stream, ...)
  for _, piece in ipairs({ ... }) do
    await(Promise.delay(2))
    await(piece and stream:write(piece) or stream:close())
  end
end)

local function udp()
  local sock = assert(socket.udp())
  assert(sock:setsockname(support.host, 0))
  return sock
end

local function isOpen(sock) return sock:getfd() >= 0 end

TestCalls = support.suite()

function TestCalls.testReceive()
  local sock, peer = pair()
  drip(peer, "li", "ne\r", "\n12", "34", "5", "all", " of it", false)
  lu.assertEquals(sock:receive(nil, ">"), ">line")
  lu.assertEquals(sock:receive(5, "0"), "01234")
  lu.assertEquals(sock:receive(1, "full"), "full")
  lu.assertEquals(sock:receive(0), "")
  lu.assertErrorMsgContains("invalid receive pattern", sock.receive, sock, -1)
  lu.assertEquals({ sock:gettimeout() }, { -1, -1 })
  lu.assertEquals(sock:receive("*a"), "5all of it")
  lu.assertEquals({ sock:receive("*a", ">") }, { nil, "closed", ">" })
end

function TestCalls.testMuchBothWays()
  local sock, peer = pair()
  local text = ("0123456789"):rep(2000000)
  local echoed = peer:read(#text - 2):andThen(function(got) return peer:write(got) end)
  lu.assertEquals(sock:send(text, 2, -2), #text - 1)
  lu.assertTrue(sock:receive(#text - 2) == text:sub(2, -2))
  await(echoed)
end

function TestCalls.testTimeouts()
  local sock, peer = pair()
  await(peer:write("part"))
  socket.select({ sock })
  local hasTicked = false
  setImmediate(function() hasTicked = true end)
  sock:settimeout(0)
  lu.assertEquals({ sock:receive(5) }, { nil, "timeout", "part" })
  lu.assertFalse(hasTicked)
  sock:settimeout(0.02)
  lu.assertEquals({ sock:receive("*l", "part") }, { nil, "timeout", "part" })
  lu.assertTrue(hasTicked)
  local _, problem, sent = sock:send(("x"):rep(50 << 20))
  lu.assertEquals({ problem, sent > 0 and sent < 50 << 20 }, { "timeout", true })
  sock:settimeout(20)
  sock:settimeout(0.05, "t")
  local ticker = setInterval(peer.write, 1, peer, "x")
  lu.assertEquals(select(2, sock:receive()), "timeout")
  clearInterval(ticker)
  lu.assertEquals({ sock:gettimeout() }, { 20, 0.05 })
end

function TestCalls.testServer()
  local server = assert(socket.bind("localhost", 0))
  server:settimeout(0.01)
  lu.assertEquals({ server:accept() }, { nil, "timeout" })
  server:settimeout(nil)
  support.assertRejects("ETIMEDOUT", loophost.group(server.accept, server):timeout(5))
  local host, port = server:getsockname()
  net.connect(host, tonumber(port)):andThen(function(stream) drip(stream, "hello\n", false) end)
  local peer = await(loophost.group(function()
    local accepted = assert(server:accept())
    lu.assertEquals(accepted:receive(), "hello")
    return accepted
  end))
  lu.assertEquals({ isOpen(peer), isOpen(server) }, { false, true })
end

function TestCalls.testUdp()
  local server, client = udp(), assert(socket.udp())
  assert(client:setpeername(server:getsockname()))
  setTimeout(client.send, 2, client, "ping")
  local text, host, port = server:receivefrom()
  setTimeout(server.sendto, 2, server, text:upper(), host, port)
  lu.assertEquals(client:receive(4), "PING")
  client:settimeout(0.01)
  lu.assertEquals({ client:receive() }, { nil, "timeout" })
end

function TestCalls.testSelect()
  local first, second, closed = udp(), udp(), udp()
  closed:close()
  lu.assertEquals({ socket.select({ first, second, closed }, nil, 0.01) }, { {}, {}, "timeout" })
  lu.assertEquals({ socket.select(nil, nil, 0.001) }, { {}, {}, "timeout" })
  setTimeout(first.sendto, 2, first, "ping", second:getsockname())
  lu.assertEquals({ socket.select({ first, second }) }, { { second, [second] = 1 }, {} })
  lu.assertEquals(select(2, socket.select({ second }, { first }))[1], first)
  for _, entry in ipairs(loophost.pending()) do
    lu.assertNotEquals(entry.kind, "readable")
  end
end

function TestCalls.testSleep()
  local log = {}
  local nap = async(function(time)
    socket.sleep(time)
    log[#log + 1] = time
  end)
  local scope <close> = loophost.scope()
  scope:run(nap, 3600)
  await(nap(0.002))
  lu.assertEquals(log, { 0.002 })
end

function TestCalls.testBlocksWhereNothingCanWait()
  local sock, hasTicked = udp(), false
  sock:settimeout(0.02)
  setImmediate(function() hasTicked = true end)
  coroutine.wrap(function()
    socket.sleep(0.01)
    lu.assertEquals({ sock:receive() }, { nil, "timeout" })
    lu.assertEquals(select(3, socket.select({ sock }, nil, 0.01)), "timeout")
    local server = assert(socket.bind("localhost", 0))
    assert(socket.connect("localhost", (select(2, server:getsockname())))):send("hello\n")
    lu.assertEquals(server:accept():receive(), "hello")
  end)()
  lu.assertFalse(hasTicked)
end

function TestCalls.testEndlessInputLetsTimersRun()
  local sock, hasFired = udp(), false
  setTimeout(function() hasFired = true end, 1)
  for _ = 1, 1000000 do
    sock:sendto("x", sock:getsockname())
    if hasFired then return end
  end
  lu.fail("the timer has starved")
end

function TestCalls.testProtectAndTry()
  local sock, peer = pair()
  local try = socket.newtry(function() sock:send(sock:receive():upper() .. "\n") end)
  drip(peer, "first\n", "last\n")
  local run = protectFromBefore(function() try(nil, try(sock:receive())) end)
  lu.assertEquals({ run() }, { nil, "first" })
  lu.assertEquals(await(peer:readLine()), "LAST")
end

TestLifetimes = support.suite()

function TestLifetimes.testSocketClosesLastWithItsScope()
  local scope, opened, open = loophost.scope(), Promise.withResolvers()
  scope:run(async(function()
    local sock, peer = pair()
    local _ <close> = loophost.defer(function()
      socket.sleep(0.002)
      drip(peer, "bye\n")
      open = sock:receive()
    end)
    open(sock)
    socket.sleep(3600)
  end))
  local sock = await(opened)
  await(scope:cancel())
  lu.assertEquals({ open, isOpen(sock) }, { "bye", false })
end

function TestLifetimes.testTimedOutCallsLeaveNoConnection()
  local ended, kept = 0, {}
  local server <close> = await(net.listen(support.host, 0, function(peer)
    await(peer:readAll())
    ended = ended + 1
  end))
  for _ = 1, 20 do
    local connected, connect = Promise.withResolvers()
    local call = loophost.group(function()
      kept[#kept + 1] = assert(socket.connect(server:address()))
      connect()
      socket.sleep(3600)
    end)
    await(connected)
    support.assertRejects("ETIMEDOUT", call:timeout(0))
  end
  support.eventually(function() return ended == 20 end)
end

function TestLifetimes.testCallThatIsStoppedClosesItsSocket()
  for method, argument in pairs({ receive = "*l", send = ("x"):rep(50 << 20) }) do
    local sock = pair()
    support.assertRejects("ETIMEDOUT", loophost.group(sock[method], sock, argument):timeout(5))
    lu.assertEquals(select(2, sock:receive()), "closed")
  end
  local sock, peer = pair()
  local call = async(sock.receive)(sock) -- no time-out stops this, so it takes its own reply
  support.assertRejects("ETIMEDOUT", call:timeout(2))
  drip(peer, "first\nsecond\n")
  lu.assertEquals({ await(call), (sock:receive()) }, { "first", "second" })
end

function TestLifetimes.testCloseEndsAWait()
  local sock, peer = pair()
  setTimeout(sock.close, 2, sock)
  lu.assertEquals({ sock:receive() }, { nil, "closed", "" })
  peer:close()
end

function TestLifetimes.testGarbageLeavesNothingInItsScope()
  local function memoryAfter(count)
    for _ = 1, count do
      socket.tcp()
    end
    for _ = 1, 4 do
      collectgarbage()
    end
    return collectgarbage("count")
  end
  local before = memoryAfter(3000)
  for _ = 1, 9 do
    memoryAfter(3000)
  end
  lu.assertTrue(memoryAfter(3000) < before + 400)
end

TestNames = support.suite()

--- Until the result is closed, every name has these addresses, a little later.
local function resolveAs(...)
  local lookup, addresses = net.lookup, { ... }
  function net.lookup()
    if not addresses[1] then return Promise.reject({ code = "ENOTFOUND" }) end
    return Promise.delay(1, { table.unpack(addresses) })
  end
  return setmetatable({}, { __close = function() net.lookup = lookup end })
end

function TestNames.testEachAddressIsTried()
  local _ <close> = resolveAs("::1", support.host)
  local count = 0
  local server <close> = await(net.listen(support.host, 0, function(peer)
    count = count + 1
    drip(peer, "hi\n", false)
  end))
  local port = select(2, server:address())
  for _, sock in ipairs({ socket.tcp(), (socket.tcp4()) }) do
    sock:settimeout(20)
    lu.assertEquals(sock:connect("localhost", port), 1)
    lu.assertEquals({ sock:getpeername() }, { support.host, port, "inet" })
    lu.assertEquals({ sock:receive(), (sock:gettimeout()) }, { "hi", 20 })
  end
  lu.assertEquals(socket.connect("localhost", port, support.host):receive(), "hi")
  lu.assertEquals(count, 3)
  lu.assertEquals(socket.udp4():setpeername("localhost", port), 1)
  local ip, more = socket.dns.toip("localhost")
  lu.assertEquals({ ip, more.ip }, { support.host, { support.host } })
  lu.assertEquals(socket.dns.getaddrinfo("localhost"), {
    { family = "inet6", addr = "::1" },
    { family = "inet", addr = support.host },
  })
  await(server:close())
  lu.assertEquals({ socket.connect("localhost", port) }, { nil, "connection refused" })
  lu.assertEquals({ socket.connect(support.host, port) }, { nil, "connection refused" })
end

function TestNames.testUnknownName()
  local _ <close> = resolveAs()
  local unknown = { nil, "host or service not provided, or not known" }
  lu.assertEquals({ socket.connect("localhost", 1) }, unknown)
  lu.assertEquals({ socket.bind("localhost", 0) }, unknown)
  lu.assertEquals({ socket.dns.toip("localhost") }, { nil, "host not found" })
end

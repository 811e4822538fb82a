-- Libraries on LuaSocket, unchanged. But for Redis, their servers are on this loop.
local loophost = require("loophost")
local lu = require("luaunit")
local net = require("loophost.net")
local process = require("loophost.process")
local rig = require("spec.io.serve.rig")
local servers = require("spec.io.http.servers")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

-- They are loaded first, as by a program that installs late.
local http, https, smtp = require("socket.http"), require("ssl.https"), require("socket.smtp")
local socket, ssl = require("socket"), require("ssl")
require("loophost.luasocket").install()

TestLibraries = support.suite()

function TestLibraries.testHttpCallsRunSideBySide()
  local arrived, all, release = 0, Promise.withResolvers()
  local server <close> = rig.start(function(request)
    arrived = arrived + 1
    if arrived == 10 then release() end
    await(all)
    return { body = request.body }
  end)
  local texts = {}
  for i = 1, 10 do
    texts[i] = tostring(i):rep(10000)
  end
  local url = "http://localhost:" .. select(2, server:address())
  local answers = await(Promise.map(texts, function(text) return http.request(url, text) end))
  lu.assertEquals({ table.unpack(answers) }, texts)
end

function TestLibraries.testSmtp()
  local lines = {}
  local server <close> = await(net.listen(support.host, 0, function(peer)
    peer:write("220 ready\r\n")
    local isData = false
    for line in peer:lines() do
      lines[#lines + 1] = line
      isData = line == "DATA" or isData and line ~= "."
      if line == "DATA" or not isData then peer:write(isData and "354 go\r\n" or "250 ok\r\n") end
    end
  end))
  local mail = { from = "<a@localhost>", rcpt = "<b@localhost>", domain = "localhost" }
  mail.source = smtp.message({ headers = { subject = "hi" }, body = "first\r\n.second" })
  mail.server, mail.port = server:address()
  lu.assertEquals(smtp.send(mail), 1)
  lu.assertStrMatches(table.concat(lines, "|"), "EHLO .*|Subject: hi|.*first|%.%.second|%.|QUIT")
end

--- Starts a TLS server on LuaSec, which calls `onPeer` for one client. Returns its port.
local function startTls(onPeer)
  local folder, listener = servers.certificates(), assert(socket.bind(support.host, 0))
  local options = { mode = "server", protocol = "any" }
  options.certificate, options.key = folder .. "/server.pem", folder .. "/server.key"
  async(function()
    local peer = assert(ssl.wrap(assert(listener:accept()), options))
    assert(peer:dohandshake())
    onPeer(peer)
  end)()
  return (select(2, listener:getsockname()))
end

function TestLibraries.testHttps()
  local text = ("hello"):rep(1000000)
  local port = startTls(function(peer)
    repeat
    until assert(peer:receive()) == ""
    assert(peer:send("HTTP/1.1 200 OK\r\nContent-Length: " .. #text .. "\r\n\r\n" .. text))
  end)
  local body, status = https.request("https://127.0.0.1:" .. port)
  lu.assertEquals({ status, body == text }, { 200, true })
end

function TestLibraries.testTlsTimesOutAndEndsWithThePlainSocketsScope()
  local function connect()
    local plain = assert(socket.connect(
      support.host,
      startTls(function(peer)
        peer:send("part")
        socket.sleep(3600)
      end)
    ))
    return await(loophost.group(function()
      local sock = assert(ssl.wrap(plain, { mode = "client", protocol = "any" }))
      assert(sock:dohandshake())
      return sock
    end))
  end
  local scope = loophost.scope()
  local first, second = await(scope:run(async(connect))), connect()
  lu.assertEquals(first:receive(2), "pa")
  first:settimeout(0.01)
  lu.assertEquals({ first:receive() }, { nil, "wantread", "rt" })
  await(scope:cancel())
  lu.assertEquals(select(2, first:receive()), "closed")
  support.assertRejects(
    "ETIMEDOUT",
    loophost.group(second.send, second, ("x"):rep(50 << 20)):timeout(50)
  )
  lu.assertEquals(select(2, second:send("x")), "closed")
end

function TestLibraries.testRedis()
  local chunk = loadfile("/usr/share/lua/5.3/redis.lua")
  local port = servers.freePort()
  local argv = { "redis-server", "--bind", support.host, "--port", port, "--save", "" }
  local ok, server = pcall(await, process.spawn(argv, { stdout = "pipe", cwd = shell.tempdir() }))
  lu.skipIf(not (chunk and ok), "it needs redis-server and lua-redis")
  repeat
  until assert(await(server.stdout:readLine())):find("Ready to accept")
  local redis = chunk()
  local worker, producer = redis.connect("localhost", port), redis.connect(support.host, port)

  local job = async(worker.blpop)(worker, "jobs", 0)
  support.eventually(function() return producer:info().clients.blocked_clients == "1" end)
  local big = ("é"):rep(2000000)
  producer:rpush("jobs", big)
  lu.assertTrue(await(job)[2] == big)

  support.assertRejects("ETIMEDOUT", loophost.group(worker.blpop, worker, "jobs", 0):timeout(20))
  support.eventually(function() return producer:info().clients.connected_clients == "1" end)
  producer:rpush("jobs", "for the call that was stopped")
  lu.assertErrorMsgContains("closed", worker.get, worker, "key")
  lu.assertEquals(producer:llen("jobs"), 1)
end

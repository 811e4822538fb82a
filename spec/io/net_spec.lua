local fs = require("loophost.fs")
local loophost = require("loophost")
local lu = require("luaunit")
local net = require("loophost.net")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local host, rejects = support.host, support.assertRejects

local function echo(peer)
  await(peer:write(await(peer:read(5))))
  peer:close()
end

local function assertEchoes(...)
  local client <close> = await(net.connect(...))
  await(client:write("hello"))
  lu.assertEquals(await(client:readAll()), "hello")
end

TestIoNet = support.suite()

function TestIoNet.testAddresses()
  local server = await(net.listen(host, 0, echo))
  local address, port = server:address()
  lu.assertEquals(address, host)
  assertEchoes(host, port)
  assertEchoes("localhost", port)
  lu.assertEquals({ await(net.connect(host, port)):remoteAddress() }, { host, port })
  rejects("EADDRINUSE", net.listen(host, port, echo))
  await(server:close())
  lu.assertStrContains(
    rejects("ECONNREFUSED", net.connect(host, port)).message,
    host .. ":" .. port
  )
  assertEchoes(await(net.listen("localhost", 0, echo)):address())
end

function TestIoNet.testIPv6()
  local ok, server = pcall(await, net.listen("::1", 0, echo))
  lu.skipIf(not ok and (server.code == "EADDRNOTAVAIL" or server.code == "EAFNOSUPPORT"), "no IPv6")
  lu.assertEquals(server:address(), "::1")
  assertEchoes(server:address())
end

function TestIoNet.testUnixSocket()
  local path = shell.tempdir() .. "/socket"
  rejects("ENOENT", net.connect(path))
  local server = await(net.listen(path, echo))
  -- Wine lets two servers have one named pipe.
  if shell.system ~= "windows" then rejects("EADDRINUSE", net.listen(path, echo)) end
  lu.assertEquals({ server:address() }, { path })
  assertEchoes(path)
  await(server:close())
  rejects("ENOENT", fs.stat(path))
  rejects("ENAMETOOLONG", net.listen(path .. ("x"):rep(250), echo))
  if shell.system ~= "windows" then rejects("ENOENT", net.listen(path .. "/none", echo)) end
end

-- The resolver refuses this name without asking any server.
function TestIoNet.testUnknownHost() rejects("ENOTFOUND", net.connect("no..host", 80)) end

function TestIoNet.testLookup()
  lu.assertEquals(await(net.lookup(host)), { host })
  lu.assertEquals(await(net.lookup("0:0::1")), { "::1" })
  local addresses = await(net.lookup("localhost"))
  table.sort(addresses)
  lu.assertEquals(addresses, { host, addresses[2] and "::1" })
end

function TestIoNet.testWrongArguments()
  lu.assertErrorMsgContains("expected a host", net.lookup, 127)
  lu.assertErrorMsgContains("host is empty", net.lookup, "")
  lu.assertErrorMsgContains("no callback", net.lookup, host, print)
  lu.assertErrorMsgContains("expected a host", net.listen, 8080, echo)
  lu.assertErrorMsgContains("expected a host", net.listen, nil, 8080, echo)
  lu.assertErrorMsgContains("host is empty", net.listen, "", 8080, echo)
  lu.assertErrorMsgContains("expected a port", net.listen, host, echo)
  lu.assertErrorMsgContains("function expected", net.listen, host, 0)
  lu.assertErrorMsgContains("no callback", net.connect, host, 1, print)
  lu.assertErrorMsgContains("no callback", net.connect, "./socket", print)
  lu.assertErrorMsgContains("no such argument", net.listen, host, 0, echo, { backlog = 1 })
  lu.assertErrorMsgContains("0 to 65535", net.connect, host, 65536)
end

function TestIoNet.testServerAndPeersEndWithTheirScope()
  local scope = loophost.scope()
  local server = await(scope:run(net.listen, host, 0, function(peer)
    peer:write("hi")
    await(peer:read())
  end))
  local client = await(net.connect(server:address()))
  lu.assertEquals(await(client:read()), "hi")
  scope:cancel()
  lu.assertNil(await(client:read()))
  rejects("ECONNREFUSED", net.connect(server:address()))
end

function TestIoNet.testServerOutlivesItsHandlersFailures()
  local out, err = support.run([[
    local net = require("loophost.net")
    local broken, onBroken = Promise.withResolvers()
    local server <close> = await(net.listen("127.0.0.1", 0, function(peer)
      local request = await(peer:readLine())
      if request == "fail" then error("bad request") end
      if request ~= "vanish" then return peer:write("fine") end
      local timer = setInterval(function() peer:write("nobody awaits this") end, 1)
      repeat until not pcall(await, peer:write("probe"))
      await(Promise.delay(3))
      clearInterval(timer)
      onBroken()
    end))
    local function ask(request)
      local client <close> = await(net.connect(server:address()))
      client:write(request .. "\n")
      return await(client:read())
    end
    print(ask("fail"))
    ask("vanish")
    await(broken)
    print(ask("other"))]])
  lu.assertEquals(out, "nil\nfine\n")
  lu.assertStrMatches(err, ".*connection handler failed: [^\n]*:5: bad request\n.*script.lua:5.*")
  lu.assertTrue(err:find("EPIPE") ~= nil or err:find("ECONNRESET") ~= nil, err)
end

function TestIoNet.testAStoppedHandlerIsNoFailureAndItsPeerStaysForTheCleanUp()
  local out, err = support.run([[
    local loophost, net = require("loophost"), require("loophost.net")
    local scope, accepted, accept = loophost.scope(), Promise.withResolvers()
    local server = await(scope:run(net.listen, "127.0.0.1", 0, function(peer)
      accept(peer)
      await(peer:read())
    end))
    local client = await(net.connect(server:address()))
    local peer = await(accepted)
    scope:run(async(function()
      local _ <close> = loophost.defer(function()
        await(Promise.delay(5))
        await(peer:write("goodbye"))
      end)
      await(Promise.delay(math.huge))
    end))
    await(scope:cancel())
    print(await(client:readAll()))]])
  lu.assertEquals({ out, err }, { "goodbye\n", "" })
end

function TestIoNet.testNorIsOneThatTheProgramsEndHasStopped()
  local _, err = shell.run([[
    local loophost, net = require("loophost"), require("loophost.net")
    local server = await(net.listen("127.0.0.1", 0, function(peer)
      setTimeout(error, 1, "fatal")
      await(peer:read())
    end))
    local _ <close> = loophost.defer(function() await(Promise.delay(20)) end)
    await(await(net.connect(server:address())):read())]])
  lu.assertStrContains(err, "fatal")
  lu.assertNotStrContains(err, "handler failed")
end

function TestIoNet.testServerOutlivesALackOfDescriptors()
  shell.skip_on("windows", "it has no limit on sockets")
  local out, err, status = shell.exec("ulimit -n 64; " .. support.command([[
    local net = require("loophost.net")
    local server <close> = await(net.listen("127.0.0.1", 0, function(p) p:write("served") end))
    local files = {}
    repeat
      local file = io.open("/dev/null")
      files[#files + 1] = file
    until not file
    print(select(2, pcall(await, net.connect(server:address()))).code)
    require("loophost").on("uncaughtException", function(err)
      print(err.code)
      for _, file in ipairs(files) do file:close() end
    end)
    table.remove(files):close()
    print(await(await(net.connect(server:address())):read()))]]))
  lu.assertEquals({ out, err, status }, { "EMFILE\nEMFILE\nserved\n", "", 0 })
end

function TestIoNet.testConnectionsLeakNoDescriptor()
  shell.skip_on("windows", "it has no list of descriptors")
  local leaked = support.watchDescriptors()
  local server = await(net.listen(host, 0, echo))
  for _ = 1, 200 do
    assertEchoes(server:address())
  end
  await(server:close())
  lu.assertEquals(leaked(), {})
end

-- net.readable and net.writable. The examples show them with other libraries.
local loophost = require("loophost")
local lu = require("luaunit")
local net = require("loophost.net")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local rejects = support.assertRejects

local function udp()
  support.needs("socket")
  local socket = assert(require("socket").udp())
  assert(socket:setsockname(support.host, 0))
  return socket
end

TestIoReadiness = support.suite()

function TestIoReadiness.testSeveralMayWaitForOneDescriptor()
  local socket = udp()
  local first, second = net.readable(socket), net.readable(socket:getfd())
  await(net.writable(socket))
  rejects("ETIMEDOUT", net.readable(socket):timeout(5))
  lu.assertEquals(first:status(), "pending")
  socket:sendto("x", socket:getsockname())
  await(Promise.all({ first, second }))
  lu.assertEquals(socket:receive(), "x")
end

function TestIoReadiness.testACloseDuringTheWaitIsAnError()
  for _, delay in ipairs({ 0, 5, 120 }) do
    local socket = udp()
    local ready = net.readable(socket)
    if delay > 0 then await(Promise.delay(delay)) end
    socket:close()
    local heir = assert(require("socket").udp4()) -- it gets the same number
    rejects("EBADF", ready)
    rejects("EBADF", net.writable(socket))
    heir:close()
  end
end

function TestIoReadiness.testACancelLeavesNothingOpen()
  shell.skip_on("windows", "it has no list of descriptors")
  local socket, scope = udp(), loophost.scope()
  local leaked = support.watchDescriptors()
  scope:run(net.readable, socket)
  scope:cancel()
  lu.assertEquals(leaked(), {})
end

function TestIoReadiness.testAPipeIsWaitedForWithNoPollingAndStaysBlocking()
  shell.skip_on("windows", "only sockets can be waited for")
  local out = shell.exec("(sleep 1; echo a; sleep 0.1; echo b) | " .. support.command([[
    local function sleeps()
      return io.open("/proc/self/status"):read("a"):match("\nvoluntary_ctxt_switches:%s*(%d+)")
    end
    local net, before = require("loophost.net"), sleeps()
    await(net.readable({ pollfd = function() return 0 end }))
    print(sleeps() - before < 8, io.read("l", "l"))]]))
  lu.assertEquals(out, "true\ta\tb\n")
end

function TestIoReadiness.testAFileIsAlwaysReady()
  shell.skip_on("windows", "only sockets can be waited for")
  local source = 'await(require("loophost.net").readable(0)) print(io.read())'
  lu.assertEquals(support.run({ source = source, stdin = "text" }), "text\n")
  lu.assertEquals(support.run(source), "nil\n")
end

function TestIoReadiness.testWrongArguments()
  for _, wrong in ipairs({ "3", 1.5, {}, io.stdout, true }) do
    lu.assertErrorMsgContains(":getfd()", net.readable, wrong)
  end
  lu.assertErrorMsgContains("no callback", net.writable, 1, print)
  for _, closed in ipairs({ -1, 99999, 1 << 40 }) do
    rejects("EBADF", net.readable(closed))
  end
end

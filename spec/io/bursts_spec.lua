-- Calls that come in a burst share their system calls, and no script can tell.
local fs = require("loophost.fs")
local loophost = require("loophost")
local lu = require("luaunit")
local net = require("loophost.net")
local process = require("loophost.process")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local pair = support.pair

--- Writes the numbers up to `count`, a line at a time. Returns their text, and the promises.
local function writeBurst(stream, count, padding)
  local lines, writes = {}, {}
  for i = 1, count do
    lines[i] = i .. (padding or "") .. "\n"
    writes[i] = stream:write(lines[i])
  end
  return table.concat(lines), writes
end

TestIoBursts = support.suite()

function TestIoBursts.testWritesShareSystemCalls()
  local counts = "/proc/thread-self/io"
  lu.skipIf(shell.system == "windows" or not io.open(counts), "it needs Linux's count of calls")
  local function calls() return tonumber(shell.read(counts):match("syscw: (%d+)")) end
  local child <close> = await(process.spawn({ "cat" }, { stdin = "pipe", stdout = "pipe" }))
  local before = calls()
  local text, writes = writeBurst(child.stdin, 1000)
  await(Promise.all(writes))
  lu.assertTrue(calls() - before < 10)
  lu.assertEquals(await(child.stdout:read(#text)), text)
end

function TestIoBursts.testWritesSettleInTheOrderOfTheCalls()
  local ends, order = { pair() }, {}
  for i, side in ipairs({ 1, 1, 2, 1, 2, 2, 1 }) do
    ends[side]:write("x"):andThen(function() order[#order + 1] = i end)
  end
  await(Promise.new(setImmediate))
  await(Promise.new(setImmediate))
  lu.assertEquals(order, { 1, 2, 3, 4, 5, 6, 7 })
end

function TestIoBursts.testAWriteThatHadToWaitDoesNotOvertakeOneThatWentAtOnce()
  local child <close> = await(process.spawn(support.program("io.read('a')"), { stdin = "pipe" }))
  for _ = 1, 5 do
    local order = {}
    await(child.stdin:write("so that the next writes are made in the pending phase"))
    local writes = {}
    for i, size in ipairs({ 1, 1, 70000 }) do
      writes[i] = child.stdin:write(("x"):rep(size)):andThen(function() order[#order + 1] = i end)
    end
    local start = loophost.now()
    repeat -- the child makes room before the loop polls
    until loophost.now() - start > 10
    await(Promise.all(writes))
    lu.assertEquals(order, { 1, 2, 3 })
  end
  child.stdin:close()
  await(child:wait())
end

function TestIoBursts.testOutputArrivesWhileTheScriptBlocks()
  local path = shell.tempdir() .. "/seen"
  local accepted, accept = Promise.withResolvers()
  local server <close> = await(net.listen(support.host, 0, accept))
  local source = [[
    for line in await(require("loophost.net").connect(arg[2], tonumber(arg[3]))):lines() do
      if line == "100" then io.open(arg[1], "w"):close() end
    end]]
  local running = process.run(support.program(source, path, server:address()))
  local link = await(accepted)
  for _ = 1, 2 do
    writeBurst(link, 100)
    local deadline = os.time() + shell.time_limit
    while not os.remove(path) do
      lu.assertTrue(os.time() <= deadline, "the child has not got the last line")
    end
    await(Promise.delay(20))
  end
  link:close()
  await(running)
end

function TestIoBursts.testNoWayToEndLosesOutput()
  for _, ending in ipairs({ "", "os.exit()", "error('bad')", "scope:cancel()", "link:close()" }) do
    local accepted, accept = Promise.withResolvers()
    local server <close> = await(net.listen(support.host, 0, accept))
    local source = [[
      local scope = require("loophost").scope()
      local link = await(scope:run(require("loophost.net").connect, arg[1], tonumber(arg[2])))
      for i = 1, 5 do link:write(i) end ]]
    local running = process.run(support.program(source .. ending, server:address()))
    lu.assertEquals(await(await(accepted):readAll()), "12345", ending)
    await(running)
  end
end

function TestIoBursts.testWritesThatWereSentAreFulfilledThoughTheStreamIsStopped()
  local scope = loophost.scope()
  local a = await(scope:run(async(pair)))
  local _, writes = writeBurst(a, 5)
  scope:cancel()
  await(Promise.all(writes))
end

function TestIoBursts.testABurstWaitsForASlowReader()
  local a, b = pair()
  local text, writes = writeBurst(a, 20000, ("x"):rep(1000))
  lu.assertTrue(a:unsent() > 0)
  support.assertRejects("ETIMEDOUT", writes[#writes]:timeout(5))
  a:shutdown()
  lu.assertTrue(await(b:readAll()) == text)
  await(Promise.all(writes))
end

function TestIoBursts.testABurstToNobodyFails()
  local a, b = pair()
  b:abort()
  local failure
  while not failure do
    for _, result in ipairs(await(Promise.allSettled(select(2, writeBurst(a, 10))))) do
      lu.assertTrue(result.reason ~= nil or not failure, "a write after a failure has succeeded")
      failure = failure or result.reason
    end
  end
  lu.assertStrContains("EPIPE ECONNRESET ECONNABORTED", failure.code)
end

function TestIoBursts.testAStatIsTheSameAloneAndInACrowd()
  local folder = shell.tempdir()
  local paths = { folder, shell.write(folder .. "/file", "text") }
  if shell.system ~= "windows" then
    paths[3] = folder .. "/link"
    await(fs.symlink("file", paths[3]))
  end
  for _, stat in ipairs({ fs.stat, fs.lstat }) do
    for _, path in ipairs(paths) do
      local alone, crowd = await(stat(path)), {}
      for i = 1, 100 do
        crowd[i] = stat(path)
      end
      lu.assertEquals(await(Promise.all(crowd))[100], alone)
    end
  end
end

local loophost = require("loophost")
local lu = require("luaunit")
local net = require("loophost.net")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local pair, rejects = support.pair, support.assertRejects

-- More than the system's buffers take.
local LARGE = ("0123456789abcdef"):rep(1 << 20)

TestIoStream = support.suite()

function TestIoStream.testLines()
  local a, b = pair()
  a:write("one\r\n\ntw")
  local lines = Promise.all({ b:readLine(), b:readLine(), b:readLine(), b:read() })
  await(Promise.delay(2))
  a:write("o\nrest")
  lu.assertEquals(await(lines), { "one", "", "two", "rest" })
  a:write("no newline")
  a:close()
  lu.assertEquals(await(b:readLine()), "no newline")
  lu.assertNil(await(b:readLine()))
  lu.assertNil(await(b:read()))
  lu.assertEquals(await(b:readAll()), "")
end

function TestIoStream.testLoopOverLines()
  local a, b = pair()
  a:write("1\n2\r\n3\n4\n5")
  setTimeout(function() a:write("5\n6\ntoo long\n") end, 2)
  local seen = {}
  local _, err = pcall(function()
    for line in b:lines(3) do
      seen[#seen + 1] = line
      if line == "2" then seen[#seen + 1] = b:readLine() end
    end
  end)
  lu.assertEquals(await(Promise.all(seen)), { "1", "2", "3", "4", "55", "6" })
  lu.assertEquals(err.code, "EMSGSIZE")
end

function TestIoStream.testLineLimit()
  local a, b = pair()
  a:write("12345\r\n123456\n" .. LARGE .. "!!")
  lu.assertEquals(await(b:readLine(5)), "12345")
  rejects("EMSGSIZE", b:readLine(5))
  lu.assertEquals(await(b:readLine()), "123456")
  lu.assertStrContains(rejects("EMSGSIZE", b:readLine()).message, "16777216")
end

function TestIoStream.testReadsOfAnExactSize()
  local a, b = pair()
  local parts = Promise.all({ b:read(0), b:read(3), b:readLine(), b:read(#LARGE + 1) })
  a:write("12")
  await(Promise.delay(2))
  a:write("34\n" .. LARGE .. "!rest")
  parts = await(parts)
  lu.assertEquals({ parts[1], parts[2], parts[3] }, { "", "123", "4" })
  lu.assertTrue(parts[4] == LARGE .. "!")
  rejects("ETIMEDOUT", b:read(5):timeout(5))
  a:close()
  lu.assertEquals(await(b:read(math.maxinteger)), "rest")
  lu.assertNil(await(b:read(1)))
  lu.assertNil(await(b:read(0)))
end

-- Whatever the mix of reads, and wherever a cancel falls, each byte is seen once and in order.
function TestIoStream.testBytesReachTheCancelledReaderOrStay()
  local text = ("one\r\n\ntwo\nthree, four\r\n"):rep(20)
  for seed = 1, 60 do
    math.randomseed(seed)
    local a <close>, b = pair()
    a:write("!" .. text)
    a:shutdown()
    await(b:read(1))
    local scope, seen = loophost.scope(), 0
    local function check(got, isLine)
      lu.assertEquals(got, text:sub(seen + 1, seen + #got), "seed " .. seed)
      seen = isLine and text:find("\n", seen + 1) or seen + #got
    end
    scope:run(async(function()
      local reads = {}
      for i = 1, 12 do
        local isLine = math.random(2) == 1
        reads[i] = { isLine and b:readLine() or b:read(math.random(9)), isLine }
      end
      for _, read in ipairs(reads) do
        check(await(read[1]), read[2])
      end
    end))
    for _ = 1, math.random(0, 20) do
      await(nil)
    end
    scope:cancel()
    lu.assertTrue(await(b:readAll()) == text:sub(seen + 1), "seed " .. seed)
  end
end

function TestIoStream.testSlipsAreErrorsAtTheCallersLine()
  local a = pair()
  for _, method in ipairs({ "read", "readLine", "readAll", "lines", "shutdown", "close" }) do
    local _, err = pcall(function() a[method](a, print) end)
    lu.assertStrMatches(err, ".*stream_spec.lua:%d+: .*no callback.*")
  end
  lu.assertErrorMsgContains("no callback", a.write, a, "text", print)
  lu.assertErrorMsgContains("readAll", a.read, a, "a")
  lu.assertErrorMsgContains("negative", a.read, a, -1)
  lu.assertErrorMsgContains("no such argument", a.close, a, { force = true })
end

function TestIoStream.testErrorsJoinWithStrings()
  local a = pair()
  a:close()
  local err = rejects("EBADF", a:read())
  lu.assertEquals("<" .. err .. ">", "<EBADF: the stream is closed, or its scope has ended, read>")
  lu.assertErrorMsgContains("concatenate a nil", function() return err .. nil end)
end

function TestIoStream.testTimedOutReadConsumesNothing()
  local a, b = pair()
  rejects("ETIMEDOUT", b:read():timeout(1))
  await(a:write("par"))
  local first, second = b:readLine():timeout(5), b:readLine()
  rejects("ETIMEDOUT", first)
  a:write("tial\n")
  lu.assertEquals(await(second), "partial")
end

function TestIoStream.testCancelledReadConsumesNothing()
  local a, b = pair()
  a:write("1\n2\n")
  lu.assertEquals(await(b:readLine()), "1")
  local scope = loophost.scope()
  scope:run(async(function() await(b:readLine()) end))
  local after = b:readLine()
  scope:cancel()
  lu.assertEquals(await(after), "2")
end

function TestIoStream.testHalfClose()
  local a, b = pair()
  a:write("question")
  await(a:shutdown())
  rejects("EPIPE", a:write("more"))
  lu.assertEquals(await(b:readAll()), "question")
  b:write("answer")
  b:shutdown()
  lu.assertEquals(await(a:readAll()), "answer")
end

function TestIoStream.testWriteWaitsForTheReader()
  local a, b = pair()
  local written = a:write(LARGE)
  await(Promise.delay(10))
  lu.assertEquals(written:status(), "pending")
  local closed = a:close()
  lu.assertTrue(await(b:readAll()) == LARGE)
  await(Promise.all({ written, closed }))
end

function TestIoStream.testWriterThatNeverWaitsIsRefused()
  local a, b = pair()
  local writes = {}
  for i = 1, 10 do
    writes[i] = a:write(LARGE)
  end
  local outcomes = Promise.allSettled(writes)
  rejects("ENOBUFS", writes[10])
  rejects("ETIMEDOUT", a:close():timeout(1))
  lu.assertEquals(await(outcomes)[2].reason.code, "ECANCELED")
  b:close()
end

function TestIoStream.testCloseWithUnreadInputStillDelivers()
  local a, b = pair()
  await(a:write("never read"))
  b:write("reply")
  await(b:close())
  lu.assertEquals(await(a:readAll()), "reply")
end

function TestIoStream.testAfterClose()
  local a = pair()
  local waiting = a:read()
  await(a:close())
  lu.assertNil(await(waiting))
  rejects("EBADF", a:read())
  rejects("EBADF", a:write("x"))
  await(a:close())
end

function TestIoStream.testClosesAtTheEndOfItsBlock()
  local a, b = pair()
  do
    local closing <close> = a
    closing:write(LARGE)
  end
  lu.assertEquals(#await(b:readAll()), #LARGE)
end

function TestIoStream.testClosesWithItsScope()
  local accepted, accept = Promise.withResolvers()
  local server <close> = await(net.listen(support.host, 0, accept))
  local scope = loophost.scope()
  local client = await(scope:run(net.connect, server:address()))
  local outside = client:read()
  scope:cancel()
  rejects("ECANCELED", outside)
  lu.assertNil(await(await(accepted):read()))
end

function TestIoStream.testWriteOutlivesTheScopeThatMadeIt()
  local a, b = pair()
  local scope = loophost.scope()
  scope:run(a.write, a, LARGE)
  scope:cancel()
  a:shutdown()
  lu.assertEquals(#await(b:readAll()), #LARGE)
end

function TestIoStream.testCleanUpCanWriteCloseAndRemove()
  local a, b = pair()
  local path = shell.write(shell.tempdir() .. "/lock", "")
  local scope = loophost.scope()
  scope:run(function()
    Promise.delay(1e6):finally(function()
      a:read()
      a:write(LARGE)
      a:close()
      net.connect(support.host, 1)
      require("loophost.process").spawn({ "true" })
      require("loophost.fs").remove(path)
    end)
  end)
  scope:cancel()
  lu.assertEquals(#await(b:readAll()), #LARGE)
  while #shell.list(path) > 0 do
    await(Promise.delay(1))
  end
end

function TestIoStream.testCloseOutlivesTheScopeThatAskedForIt()
  local a, b = pair()
  a:write(LARGE)
  local scope = loophost.scope()
  scope:run(a.close, a)
  scope:cancel()
  lu.assertEquals(#await(b:readAll()), #LARGE)
end

function TestIoStream.testCollectedStreamFinishesAndCloses()
  local ends = { pair() }
  ends[1]:write(LARGE)
  ends[1] = nil
  await(Promise.delay(1)) -- until then, the promise of the connection holds it
  collectgarbage()
  local all = ends[2]:readAll()
  ends[2] = nil
  collectgarbage()
  lu.assertEquals(#await(all), #LARGE)
end

function TestIoStream.testPausedReaderGetsItsDataLater()
  local a, b = pair()
  local scope = loophost.scope()
  local read = scope:run(b.read, b)
  scope:pause()
  await(a:write("held"))
  await(Promise.delay(5))
  lu.assertEquals(read:status(), "pending")
  scope:resume()
  lu.assertEquals(await(read), "held")
end

function TestIoStream.testResetAndBrokenPipe()
  shell.skip_on("windows", "Wine's recv takes a reset for the end")
  local a, b = pair()
  await(a:write("unread"))
  await(b:close())
  lu.assertEquals(
    rejects("ECONNRESET", a:read()).message,
    "ECONNRESET: connection reset by peer, read"
  )
  rejects("EPIPE", a:write("x"))
end

function TestIoStream.testIdleStreamKeepsNothingAlive()
  local source = [[
    local net = require("loophost.net")
    local server = await(net.listen("127.0.0.1", 0, function(peer) PEER = peer end))
    CLIENT = await(net.connect(server:address()))
    server:close()]]
  support.run({ source = source, timeout = 10 })
end

function TestIoStream.testStandardInput()
  local command = support.command([[
    local stdin = require("loophost.process").stdin
    for line in stdin:lines() do io.write("<", line, ">") end]])
  lu.assertEquals(shell.exec(command, { stdin = "a\nb" }), "<a><b>")
  lu.assertEquals(shell.exec("(echo a; echo b) | " .. command), "<a><b>")
  if shell.system == "windows" then return end -- Wine opens a file of its own in the gap
  lu.assertEquals({ shell.exec(command .. " <&-") }, { "", "", 0 })
end

function TestIoStream.testStandardInputStaysBlocking()
  shell.skip_on("windows", "it has no O_NONBLOCK")
  local out = shell.exec(
    "echo a | "
      .. support.command(
        [[
    await(require("loophost.process").stdin:read())
    print(tonumber(io.open("/proc/self/fdinfo/0"):read("a"):match("flags:%s*(%d+)"), 8) & 2048)]]
      )
  )
  lu.assertEquals(out, "0\n")
end

function TestIoStream.testInputAfterACloseDestroysNothingThatWasWritten()
  for _, halfClosesFirst in ipairs({ false, true }) do
    local client <close>, peer = support.pair()
    peer:write(("x"):rep(1000000))
    if halfClosesFirst then peer:shutdown() end
    local closed = peer:close()
    await(Promise.delay(5))
    await(client:write("late"))
    lu.assertEquals(#await(client:readAll()), 1000000)
    await(closed)
  end
end

function TestIoStream.testACloseOutlastsAPeerThatWritesAllBeforeItReads()
  local client <close>, peer = support.pair()
  local text = ("x"):rep(16 << 20)
  peer:write(text)
  peer:close()
  await(client:write(text))
  lu.assertEquals(#await(client:readAll()), #text)
end

function TestIoStream.testACloseEndsWhenThePeerGoes()
  local client, peer = support.pair()
  peer:write(("x"):rep(1000000)):catch(type)
  local closed = peer:close()
  await(Promise.delay(5))
  client:close()
  await(closed)
end

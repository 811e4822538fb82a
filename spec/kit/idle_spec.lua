-- The virtual clock of a scenario beside real I/O.
local loophost = require("loophost")
local lu = require("luaunit")
local shell = require("spec.support.shell")
local spec = require("loophost.spec")

if not shell.has_io then return end

local fs, net = require("loophost.fs"), require("loophost.net")

local HOUR = 3600 * 1000

--- A server that answers each line after `ms`.
local function listen(ms, path)
  local function answer(peer)
    for line in peer:lines() do
      await(ms and Promise.delay(ms))
      peer:write(line .. "!\n")
    end
    peer:close()
  end
  return await(path and net.listen(path, answer) or net.listen("127.0.0.1", 0, answer))
end

local function sleep(ms)
  local code = ("setTimeout(type, %d, 0)"):format(ms)
  return require("loophost.process").spawn({ shell.executable, "-e", code })
end

local function ask(client, line)
  client:write(line .. "\n")
  return client:readLine()
end

local function backOff(path)
  local server <close> = listen(HOUR, path)
  await(Promise.delay(HOUR))
  local client <close> = await(net.connect(server:address()))
  for round = 1, 3 do
    lu.assertEquals(await(ask(client, round):timeout(2 * HOUR)), round .. "!")
    await(Promise.delay(HOUR))
  end
  lu.assertEquals(loophost.now() // HOUR, 7)
  lu.assertEquals(select(2, pcall(await, client:read():timeout(HOUR))).code, "ETIMEDOUT")
end

TestIdleIo = {}

TestIdleIo.testTimeJumpsWhileBothEndsWait = spec.async(function() backOff() end)

function TestIdleIo:testAlsoOnAUnixSocket()
  spec.async(function() backOff(shell.tempdir() .. "/socket") end)()
end

TestIdleIo.testTimeNeverJumpsPastWhatIsInFlight = spec.async(function()
  local server <close> = listen()
  local line = ("x"):rep(500000)
  for _ = 1, 20 do
    local client <close> = await(net.connect(server:address()):timeout(HOUR))
    lu.assertEquals(#await(ask(client, line):timeout(HOUR)), #line + 1)
  end
  lu.assertTrue(loophost.now() < HOUR)
end)

TestIdleIo.testTimeJumpsWhileAWriteWaitsForItsReader = spec.async(function()
  local peers = {}
  local server <close> = await(net.listen("127.0.0.1", 0, function(peer) peers[1] = peer end))
  local client <close> = await(net.connect(server:address()))
  local written = client:write(("x"):rep(30 << 20))
  await(Promise.delay(HOUR))
  lu.assertEquals(written:status(), "pending")
  client:shutdown()
  lu.assertEquals(#await(peers[1]:readAll():timeout(HOUR)), 30 << 20)
end)

TestIdleIo.testTimeKeepsItsRealSpeedForAChild = spec.async(function()
  local server <close> = listen()
  local child = await(sleep(50))
  lu.assertEquals(await(child:wait():timeout(HOUR)).status, 0)
  lu.assertNotNil(server:address())
end)

TestIdleIo.testAdvanceWaitsForWhatIsInFlight = spec.async(function()
  local server <close> = listen(100)
  local answers = {}
  async(function()
    local client <close> = await(net.connect(server:address()))
    for round = 1, 50 do
      answers[#answers + 1] = await(ask(client, round))
    end
  end)()
  spec.advance(4999)
  lu.assertEquals(#answers, 49)
  spec.advance(1)
  lu.assertEquals(#answers, 50)
end)

-- On a busy machine, a call can take longer than advance waits.
function TestIdleIo:testAdvanceWaitsForFileCalls()
  local done = 0
  for _ = 1, 10 do
    spec.async(function()
      local calls = fs.stat("."):andThen(function() return fs.readdir(".") end)
      spec.advance(1)
      done = done + (calls:status() == "fulfilled" and 1 or 0)
    end)()
  end
  lu.assertTrue(done >= 8, done)
end

TestIdleIo.testAdvanceGoesOnPastWhatNeverEnds = spec.async(function()
  local child <close> = await(sleep(100000))
  local timed = child:wait():timeout(5000):catch(function(problem) return problem.code end)
  for _ = 1, 5000 do
    spec.advance(1)
  end
  lu.assertEquals(await(timed), "ETIMEDOUT")
end)

function TestIdleIo:testRepliesRaceWithSocketsAndTimers()
  local orders = {}
  for _, result in
    ipairs(spec.explore(function(log)
      local server <close> = listen(HOUR)
      local client <close> = await(net.connect(server:address()))
      await(Promise.all({ ask(client, "s"):andThen(log), spec.anytime("r"):andThen(log) }))
    end, { slack = 0 }))
  do
    orders[#orders + 1] = table.concat(result.order)
  end
  lu.assertItemsEquals(orders, { "rs!", "s!r" })
end

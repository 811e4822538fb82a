-- Streams and files under races, pauses and stops.
local fs = require("loophost.fs")
local loophost = require("loophost")
local lu = require("luaunit")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local pair, rejects = support.pair, support.assertRejects

local function fileWith(content) return shell.write(shell.tempdir() .. "/file", content) end

--- Makes the promise lose a race, and returns it.
local function lose(promise)
  lu.assertEquals(await(Promise.race({ Promise.resolve("other"), promise })), "other")
  return promise
end

TestIoLifetimes = support.suite()

-- ---- Reads that are not wanted ----

function TestIoLifetimes.testALostReadTakesNothingUntilItIsWantedAgain()
  local a, b = pair()
  local first, second = lose(b:readLine()), lose(b:readLine():andThen(string.upper))
  await(a:write("a\nb\nc\nd\n"))
  lu.assertEquals(await(b:readLine()), "a")
  lu.assertEquals(await(Promise.all({ b:readLine(), second, first })), { "d", "C", "b" })
end

function TestIoLifetimes.testALostReadHearsOfACloseOnlyWhenItIsWanted()
  local _, b = pair()
  local calls = 0
  local late = lose(b:readLine():finally(function() calls = calls + 1 end))
  await(b:close())
  await(Promise.delay(1))
  lu.assertEquals(calls, 0)
  lu.assertNil(await(late))
end

function TestIoLifetimes.testLostReadsLeaveNothingAndLetAGarbageStreamClose()
  local ends = { pair() }
  local function heap()
    await(Promise.delay(1))
    collectgarbage()
    collectgarbage()
    return collectgarbage("count")
  end
  local function loseMany()
    for _ = 1, 10000 do
      lose(ends[1]:readLine())
    end
    return heap()
  end
  local before = loseMany()
  lu.assertTrue(loseMany() - before < 300)
  local kept = { lose(ends[1]:readLine()) }
  ends[1] = nil
  await(ends[2]:write("still open\n"))
  heap()
  lose(kept[1])
  kept[1] = nil
  local ended = false
  ends[2]:readAll():catch(type):finally(function() ended = true end)
  support.eventually(function() return heap() and ended end)
end

function TestIoLifetimes.testAStepPassesALostReadButWaitsForAPausedOne()
  local path = fileWith("0123456789")
  local file <close> = await(fs.open(path, "r+"))
  local lost = lose(file:read(2))
  lu.assertEquals(await(file:seek("cur", 1)), 1)
  rejects("ECANCELED", lost)

  local scope <close> = loophost.scope()
  local read = scope:run(file.read, file, 2)
  scope:pause()
  local written = file:write("x")
  await(Promise.delay(20))
  scope:resume()
  lu.assertEquals(await(read), "12")
  await(written)
  lu.assertEquals(shell.read(path), "012x456789")
end

function TestIoLifetimes.testALostWaitForADescriptorKeepsNothingAlive()
  support.needs("socket")
  local out = support.run([[
    local net, udp = require("loophost.net"), require("socket").udp()
    udp:setsockname("127.0.0.1", 0)
    local ready
    for _ = 1, 3000 do
      ready = net.readable(udp)
      await(Promise.race({ Promise.resolve(), ready }))
    end
    udp:sendto("ping", udp:getsockname())
    await(ready)
    print(udp:receive())
    KEPT = net.readable(udp)
    print(await(Promise.race({ KEPT, Promise.delay(1, "silence") })))]])
  lu.assertEquals(out, "ping\nsilence\n")
end

-- ---- Stops ----

local LARGE = ("x"):rep(1 << 23)

function TestIoLifetimes.testAStopIsOverWhenItsFilesAreWritten()
  local path = fileWith("")
  local outer <close> = await(fs.open(path, "a"))
  for _, write in ipairs({
    function() fs.writeFile(path, LARGE) end,
    function() outer:write(LARGE) end,
    function() await(fs.open(path, "w")):write(LARGE) end,
    function()
      local file = await(fs.open(path, "w"))
      return setmetatable({}, { __close = function() file:write(LARGE) end })
    end,
  }) do
    shell.write(path, "")
    local scope, started, start = loophost.scope(), Promise.withResolvers()
    scope:run(async(function()
      local _ <close> = write()
      start()
      await(Promise.delay(math.huge))
    end))
    await(started)
    await(scope:cancel())
    lu.assertEquals(#shell.read(path), #LARGE)
  end
end

function TestIoLifetimes.testAFailedChangeBelongsToTheStop()
  for _, write in ipairs({
    function() fs.writeFile("/dev/full", "x") end,
    function(file) file:write("x") end,
  }) do
    local scope = loophost.scope()
    scope:run(write, await(scope:run(fs.open, "/dev/full", "w")))
    rejects("ENOSPC", scope:cancel())
  end
end

function TestIoLifetimes.testAStreamNamesTheGroupThatItEndedWith()
  local line = debug.getinfo(1, "l").currentline + 1
  local file = await(loophost.group(function() return await(fs.open(fileWith("text"))) end))
  lu.assertStrContains(rejects("EBADF", file:read()).message, "lifetimes_spec.lua:" .. line)
end

function TestIoLifetimes.testCleanUpHearsFromAWatchWhichEndsLast()
  local scope, folder, heard = loophost.scope(), shell.tempdir(), {}
  local changes = await(scope:run(fs.watch, folder))
  await(fs.mkdir(folder .. "/before"))
  await(Promise.delay(20))
  scope:run(async(function()
    local _ <close> = loophost.defer(function()
      await(fs.mkdir(folder .. "/during"))
      repeat
        heard[await(changes:receive()).path:match("%a*$")] = true
      until heard.before and heard.during
    end)
    await(Promise.delay(math.huge))
  end))
  await(scope:cancel(5000))
  for _ in changes:values() do
    lu.fail("a closed watch has kept a change")
  end
end

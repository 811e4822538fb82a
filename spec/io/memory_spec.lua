-- The network in memory: that it does what loopback does, and what a search varies of it.
local loophost = require("loophost")
local lu = require("luaunit")
local net = require("loophost.net")
local orders = require("spec.kit.orders")
local shell = require("spec.support.shell")
local spec = require("loophost.spec")
local support = require("spec.io.support")

local host, pair = support.host, support.pair

-- ---- The specs of streams, once more ----

--- Whether a test makes its connections in this process.
local function connects(test)
  for i = 1, debug.getinfo(test, "u").nups do
    local name = debug.getupvalue(test, i)
    if name == "pair" or name == "net" then return true end
  end
  return false
end

--- The tests of a spec file, as they are written.
local function testsOf(path)
  local tests = {}
  local bare = setmetatable({ suite = function() return tests end }, { __index = support })
  local function requireBare(name) return name == "spec.io.support" and bare or require(name) end
  assert(loadfile(path, "t", setmetatable({ require = requireBare }, { __index = _G })))()
  return tests
end

TestIoStreamInMemory, TestIoStreamInASearch = {}, {}

for name, test in pairs(testsOf("spec/io/stream_spec.lua")) do
  local function scenario()
    local scope <close> = loophost.scope()
    await(scope:run(async(test)))
  end
  if connects(test) then
    TestIoStreamInMemory[name] = spec.async(scenario, { timeout = 60000 })
    TestIoStreamInASearch[name] = spec.async(scenario, { timeout = 60000, replay = "v3n4" })
  end
end
TestIoStreamInASearch.testCollectedStreamFinishesAndCloses = nil -- a search collects none

TestIoMemory = {}

-- Which of several sockets is first in one poll is the system's affair, so these have one client.
function TestIoMemory:testTheOrdinaryRunIsThatOfLoopback()
  shell.skip_on("windows", "its loopback takes other turns")
  shell.skip_on("macos", "its loopback takes other turns")
  local talk = require("spec.kit.keys.talks")
  for seed = 1, 100 do
    local function order(options)
      local log = {}
      spec.async(function()
        talk(seed, function(entry) log[#log + 1] = entry end, false, 1)
      end, options)()
      return table.concat(log, " ")
    end
    local inMemory, real = order({}), nil
    for _ = 1, 5 do -- on a busy machine, the kernel may put off a packet
      real = real == inMemory and real or order({ clock = "real" })
    end
    lu.assertEquals({ inMemory, order({ replay = "v3n4" }) }, { real, real }, "seed " .. seed)
  end
end

function TestIoMemory:testAConnectionTakesNoDescriptor()
  shell.skip_on("windows", "it has no list of descriptors")
  spec.async(function()
    local peers = {}
    local server <close> = await(net.listen(host, 0, function(peer) peers[#peers + 1] = peer end))
    local opened = support.watchDescriptors()
    for i = 1, 20 do
      peers[-i] = await(net.connect("localhost", select(2, server:address())))
    end
    lu.assertEquals(opened(), {})
  end)()
end

TestIoMemory.testAddresses = spec.async(function()
  local client, peer = pair()
  lu.assertEquals((client:remoteAddress()), host)
  lu.assertEquals({ peer:remoteAddress() }, { host, 49153 })
  local path = shell.tempdir() .. "/socket"
  local _ <close> = await(net.listen(path, type))
  lu.assertEquals({ await(net.connect(path)):remoteAddress() }, { path })
end)

TestIoMemory.testAServerThatClosesResetsThoseWhoWait = spec.async(function()
  local server = await(net.listen(host, 0, error))
  local connecting = net.connect(server:address())
  server:close()
  support.assertRejects("ECONNRESET", await(connecting):read())
end)

-- A leak here shows under AddressSanitizer.
function TestIoMemory:testAScenarioMayFailBeforeItsServerAccepts()
  local _, err, status = shell.run([[
    local net = require("loophost.net")
    require("loophost.spec").async(function()
      net.connect(await(net.listen("127.0.0.1", 0, type)):address())
      error("early")
    end)()]])
  lu.assertEquals({ err:match("early"), err:match("Sanitizer") or "", status }, { "early", "", 1 })
end

TestIoMemory.testACloseGivesUpOnTheScenariosClock = spec.async(function()
  local client, peer = pair()
  client:write(("x"):rep(8 << 20)):catch(type)
  local closed = client:close()
  await(Promise.delay(20000))
  await(peer:read(3 << 20))
  support.assertRejects("ETIMEDOUT", closed)
  lu.assertEquals(loophost.now() // 1000, 50)
  support.assertRejects("ECONNRESET", peer:readAll())
end)

-- ---- What a search varies ----

TestIoSearch = {}

--- Runs `talk` with the two ends of a connection. Logs the code of its error, if it has one.
local function between(talk)
  return function(log)
    local scope <close> = loophost.scope()
    local ok, problem = pcall(await, scope:run(async(function() talk(log, pair()) end)))
    if not ok then log(problem.code or error(problem)) end
  end
end

local function readChunks(log, link)
  for chunk in function() return await(link:read()) end do
    log(chunk .. "|")
  end
end

function TestIoSearch:testReadsAreSplitAndJoinedInEveryWay()
  local found = orders(between(function(log, client, peer)
    setTimeout(function()
      peer:write("c")
      peer:close()
    end, 10)
    peer:write("ab")
    readChunks(log, client)
  end))
  lu.assertEquals(found, "abc| ab|c| a|bc| a|b|c|")
end

function TestIoSearch:testALineMayComeWithOrWithoutTheNext()
  local found = orders(between(function(log, client, peer)
    peer:write("a\nb\n")
    log(await(client:readLine()))
    log(await(client:readLine():timeout(100)))
  end))
  lu.assertEquals(found, "aETIMEDOUT ab")
end

function TestIoSearch:testClientsAreAcceptedInAnyOrder()
  local found = orders(function(log)
    local done, finish = Promise.withResolvers()
    local count = 0
    local server <close> = await(net.listen(host, 0, function(peer)
      log(select(2, peer:remoteAddress()) % 4)
      count = count + 1
      if count == 3 then finish() end
    end))
    for _ = 1, 3 do
      net.connect(server:address())
    end
    await(done)
  end)
  lu.assertEquals(found, "123 132 213 231 312 321")
end

function TestIoSearch:testARefusalByAServerThatHasClosedMayBeLate()
  shell.skip_on("windows", "it takes seconds to refuse")
  local function scenario(log)
    local server = await(net.listen(host, 0, error))
    server:close()
    log(select(2, pcall(await, net.connect(server:address()):timeout(100))).code)
  end
  lu.assertEquals(orders(scenario), "ECONNREFUSED ETIMEDOUT")
end

function TestIoSearch:testResetsRefuseConnectionsAndCutWrites()
  local function scenario(log)
    local served, finish = Promise.withResolvers()
    local server <close> = await(net.listen(host, 0, function(peer)
      local ok, text = pcall(await, peer:read(4))
      finish(ok and text or select(2, pcall(await, peer:read(2))))
    end))
    local isOpen, link = pcall(await, net.connect(server:address()))
    if not isOpen then return log(link.code) end
    log(pcall(await, link:write("abcd")) and "sent:" or "failed:")
    local got = await(served)
    log(got.code or got)
  end
  lu.assertEquals(orders(scenario), "sent:abcd")
  lu.assertEquals(
    orders(scenario, { resets = 1 }),
    "ECONNREFUSED failed:ECONNRESET failed:ab sent:ECONNRESET sent:abcd"
  )
end

function TestIoSearch:testNoMoreThanSoManyConnectionsBreak()
  local function scenario(log)
    local server <close> = await(net.listen(host, 0, type))
    for _ = 1, 3 do
      log(pcall(await, net.connect(server:address())) and "." or "x")
    end
  end
  lu.assertEquals(orders(scenario, { resets = 2 }), "... ..x .x. .xx x.. x.x xx.")
  lu.assertErrorMsgContains("resets must be a whole number", spec.check, type, { resets = -1 })
end

function TestIoSearch:testTheCollectorClosesNothing()
  local found = orders(function(log)
    local server <close> = await(net.listen(host, 0, type))
    local link <close> = await(net.connect(server:address()))
    setTimeout(collectgarbage, 10)
    log(select(2, pcall(await, link:read():timeout(100))).code)
  end)
  lu.assertEquals(found, "ETIMEDOUT")
end

function TestIoSearch:testADeadlockFailsAtOnceAndNamesItsReads()
  local _, story = pcall(spec.check, between(function(_, client) await(client:read()) end))
  lu.assertStrContains(story, "it would wait for ever for.*memory_spec.lua:%d+ %(read%)", true)
end

function TestIoSearch:testAnAssertionInAHandlerFailsTheRunAndALostClientDoesNot()
  local out, err = shell.run([[
    local spec, net = require("loophost.spec"), require("loophost.net")
    for _, call in ipairs({ "read", "readLine" }) do
      print(pcall(spec.check, function()
        local server <close> = await(net.listen("127.0.0.1", 0, function(peer)
          assert(await(peer[call](peer)):find("hi"), "half a greeting")
          peer:write("bye")
          peer:close()
        end))
        pcall(function()
          local link <close> = await(net.connect(server:address()))
          await(link:write("hi\n"))
          await(link:readAll())
        end)
      end, { resets = 1 }))
    end]])
  lu.assertStrMatches(out, "false\t[^\n]*half a greeting\n.*got only.*'assert'.*\ntrue\t.*")
  lu.assertEquals(err, "")
end

function TestIoSearch:testALargeReadIsSplitAtSomePlacesAndSaysSo()
  local sizes = {}
  local _, coverage = spec.explore(between(function(_, client, peer)
    peer:write(("x"):rep(1000))
    sizes[#await(client:read())] = true
  end))
  lu.assertTrue(sizes[1] and sizes[128] and sizes[999] and sizes[1000])
  lu.assertEquals(
    coverage.unvaried,
    { "a read of more than 256 bytes was split at only some places" }
  )
end

function TestIoSearch:testTheStoryNamesTheCallTheConnectionAndTheBytes()
  local out = shell
    .run([[
    local spec, net = require("loophost.spec"), require("loophost.net")
    print(select(2, pcall(spec.check, function()
      local server <close> = await(net.listen("127.0.0.1", 0, function(it) it:write("\200é") end))
      local link <close> = await(net.connect(server:address()))
      assert(#await(link:read()) ~= 2)
    end)))]])
    :gsub("%S*script.lua", "script.lua")
  local call = "the client's read at script.lua:5 (connection 1)"
  lu.assertStrContains(out, call .. [[ got only "\200\195" of "\200é"]] .. "\nWhat ran:\n")
  lu.assertStrContains(out, [[at 1 ms, "\200\195" for ]] .. call .. "\nThe search came to it in")
end

function TestIoSearch:testTheCommandExploresAScriptsOwnConnections()
  local source = [[
    local net = require("loophost.net")
    local server <close> = await(net.listen("127.0.0.1", 0, function(peer) peer:write("ab") end))
    print(await(await(net.connect(server:address())):read()))]]
  local out = shell.run({ source = source, options = { "--explore" } })
  lu.assertStrContains(out, "2 outputs .*exhaustive over replies and the network", true)
  lu.assertEquals(shell.run({ source = source, options = { out:match("(%S+)\n  a\n") } }), "a\n")
end

-- Random runs in which ends are closed, cancelled and paused at any time.
function TestIoSearch:testWhatArrivesIsAlwaysAStartOfWhatWasSent()
  local LARGE = ("0123456789"):rep(300000)
  local function scenario(seed, log)
    math.randomseed(seed)
    local text = seed % 10 == 0 and LARGE or LARGE:sub(1, 12)
    local scopes = { loophost.scope(), loophost.scope() }
    local function talk(link)
      link:write(text):catch(type)
      local ending = ({ "shutdown", "close", "abort", "remoteAddress" })[math.random(4)]
      setTimeout(function() Promise.resolve(link[ending](link)):catch(type) end, math.random(30))
      for at = 1, #text, #text // 3 do
        local ok, got = pcall(await, link:read(#text // 3):timeout(20))
        log(ok and #(got or "") or got.code)
        if not ok or not got or #got < #text // 3 then return end
        lu.assertTrue(got == text:sub(at, at + #got - 1))
      end
    end
    local server = await(scopes[1]:run(net.listen, host, 0, talk))
    for _ = 1, 3 do
      scopes[2]:run(
        function() net.connect(server:address()):timeout(10):andThen(async(talk), type) end
      )
    end
    for _, scope in ipairs(scopes) do
      local ms = math.random(40)
      setTimeout(scope[({ "pause", "cancel", "resume" })[math.random(3)]], ms, scope)
      setTimeout(scope.resume, ms + 10, scope)
      setTimeout(scope.cancel, 100, scope)
    end
  end
  for seed = 1, tonumber(os.getenv("SEEDS")) or 10 do
    local function seeded(log) scenario(seed, log) end
    local results = spec.explore(seeded, { runs = 40, resets = 2, seed = seed })
    for i = 1, #results, 5 do
      spec.assertOrder(results[i].order, seeded, { replay = results[i].key })
    end
  end
end

local loophost = require("loophost")
local lu = require("luaunit")
local orders = require("spec.kit.orders")
local shell = require("spec.support.shell")
local spec = require("loophost.spec")

local function timers(...)
  local delays = { ... }
  return function(log)
    for i, ms in ipairs(delays) do
      setTimeout(log, ms, string.char(96 + i))
    end
  end
end

local function timeoutAndImmediate(log)
  setTimeout(log, 0, "t")
  setImmediate(log, "i")
end

TestExplore = {}

function TestExplore:testTheFirstTurnIsARaceInNodeAlone()
  lu.assertEquals(orders(timeoutAndImmediate), "it ti")
  lu.assertEquals(orders(timeoutAndImmediate, { slack = 0, profile = "node10" }), "it ti")
  lu.assertEquals(orders(timeoutAndImmediate, { profile = "browser" }), "ti")
  lu.assertEquals(spec.explore(timeoutAndImmediate)[1], { order = { "t", "i" }, key = "v2n4" })
end

function TestExplore:testWhatTheRulesForceIsNoRace()
  lu.assertEquals(orders(timers(10, 100)), "ab")
  lu.assertEquals(orders(timers(100, 10)), "ba")
  lu.assertEquals(orders(timers(5, 5, 5)), "abc")
  lu.assertEquals(orders(timers(1, 2), { slack = 50 }), "ab")
  lu.assertEquals(orders(function(log) setTimeout(timeoutAndImmediate, 1, log) end), "it")
end

function TestExplore:testTheSlackDecidesWhichTimersRace()
  lu.assertEquals(orders(timers(14, 10)), "ab ba")
  lu.assertEquals(orders(timers(15, 10)), "ba")
  lu.assertEquals(orders(timers(100, 10), { slack = 89 }), "ba")
  lu.assertEquals(orders(timers(100, 10), { slack = 90 }), "ab ba")
end

function TestExplore:testATimerRacesAnImmediateFromTheCheckPhase()
  lu.assertEquals(orders(function(log) setImmediate(timeoutAndImmediate, log) end), "it ti")
end

function TestExplore:testIntervalsDriftAndRefreshesComeLate()
  local function interval(log)
    local id = setInterval(log, 5, "i")
    setTimeout(clearInterval, 11, id)
  end
  lu.assertEquals(orders(interval), "i ii")
  local function refreshed(log)
    local id = setTimeout(log, 20, "a")
    setTimeout(log, 31, "b")
    setTimeout(loophost.refresh, 10, id)
  end
  lu.assertEquals(orders(refreshed), "ab ba")
end

function TestExplore:testATimerRacesAFrame()
  local function scenario(log)
    setTimeout(log, 16, "t")
    requestAnimationFrame(function() log("f") end)
  end
  lu.assertEquals(orders(scenario, { profile = "browser" }), "ft tf")
end

-- Work that really takes time, within the slack, must give one of the listed orders.
function TestExplore:testListsWhatBlockingAnywhereGives()
  for seed = 1, 25 do
    local function scenario(log, blockAt, ms)
      local count = 0
      local function spawn(name, depth)
        local hash = (seed * 7919 + name) * 2654435761 >> 8
        local function run()
          log(name .. ",")
          for i = 1, depth do
            spawn(name * 3 + i, depth - 1)
          end
        end
        count = count + 1
        if count == blockAt then loophost.block(ms) end
        if hash % 3 == 0 then return setImmediate(run) end
        setTimeout(run, hash // 3 % 4)
      end
      spawn(1, 1)
      spawn(2, 1)
    end
    local listed = " " .. orders(scenario) .. " "
    for blockAt = 1, 4 do
      for ms = 1, 3 do
        local order = {}
        spec.async(function()
          scenario(function(entry) order[#order + 1] = entry end, blockAt, ms)
        end)()
        lu.assertStrContains(listed, " " .. table.concat(order) .. " ", false, "seed " .. seed)
      end
    end
  end
end

function TestExplore:testSlipsThatCannotChangeTheOrderCostNoRuns()
  for _, profile in ipairs({ "node", "node10", "browser" }) do
    local results, coverage = spec.explore(timers(1, 2, 3, 4), { slack = 20, profile = profile })
    lu.assertEquals({ #results, coverage.runs, coverage.exhaustive }, { 1, 1, true })
  end
end

-- The timers that race here are set in ascending order, or far apart.
function TestExplore:testSlipsAreTriedWhereTheRulesAreIrregular()
  local function staleGroup(log)
    local cleared
    setTimeout(function()
      timers(3, 7, 10)(log)
      clearTimeout(cleared)
    end, 4)
    cleared = setTimeout(type, 10)
  end
  lu.assertEquals(orders(staleGroup, { slack = 7, runs = 100000 }), "abc acb")
  local function earlyFirstTurn(log)
    setImmediate(setTimeout, log, 11, "a")
    setTimeout(setTimeout, 5, log, 6, "b")
  end
  lu.assertEquals(orders(earlyFirstTurn, { slack = 0 }), "ab ba")
  local function insideInterval(log)
    local id, isFirst = nil, true
    id = setInterval(function()
      if isFirst then
        setTimeout(log, 8, "t")
      else
        log("i", clearInterval(id))
      end
      isFirst = false
    end, 10)
  end
  lu.assertEquals(orders(insideInterval), "it ti")
end

-- Reading the clock makes every slip matter, so that search leaves nothing out.
function TestExplore:testLeavingThoseSlipsOutLosesNoOrder()
  local programs, saved = require("spec.kit.keys.programs"), 0
  for seed = 1, tonumber(os.getenv("SEEDS")) or 40 do
    for _, kind in ipairs({ "calm", "timers", "frames", "pause" }) do
      local options = { profile = ({ "node", "node10", "browser" })[1 + seed % 3], slack = 2 }
      local function search(readsClock)
        local results, coverage = spec.explore(function(log)
          if readsClock then loophost.now() end
          if kind == "calm" then return require("spec.kit.calm")(seed, log) end
          programs[kind](seed, log)
        end, options)
        local found = {}
        for _, result in ipairs(results) do
          found[table.concat(result.order, " ")] = true
        end
        return found, coverage
      end
      local all, whole = search(true)
      local found, pruned = search(false)
      if whole.exhaustive then lu.assertEquals(found, all, kind .. " " .. seed) end
      saved = saved + (pruned.runs < whole.runs / 2 and 1 or 0)
    end
  end
  lu.assertTrue(saved > 10, saved)
end

function TestExplore:testAssertDeterministic()
  spec.assertDeterministic(timers(10, 100))
  local message = select(2, pcall(spec.assertDeterministic, timeoutAndImmediate))
  lu.assertStrContains(
    message,
    "FAILURE: a race allows 2 orders (4 ms of slack, 3 runs, exhaustive over the clock)"
  )
  lu.assertStrContains(message, '     v2n4 | v2n4-0.1\n> 1  "t"  | "i"\n')
end

function TestExplore:testAnErrorInOneOrderComesWithItsKey()
  local function scenario()
    local ready
    setTimeout(function() ready = true end)
    setImmediate(function() assert(ready, "too early") end)
  end
  local message = select(2, pcall(spec.explore, scenario))
  local replay = assert(message:match('too early\n.*{ replay = "(.-)" }'))
  lu.assertErrorMsgContains("too early", spec.async(scenario, { replay = replay }))
end

function TestExplore:testBadKeysAndSettingsAreRefused()
  for key, part in pairs({
    ["v4n4"] = "another version",
    ["v2n4r1"] = "is not a key",
    ["v2n4~3.1.0.5"] = "is not a key",
    ["v2n4" .. ("-1.1"):rep(1024)] = "does not fit",
    ["v2n4" .. ("-1.1"):rep(1025)] = "is not a key",
    ["v2n4-7.1"] = "does not fit",
    ["v1x4"] = "is not a key",
    ["v1n4-1"] = "is not a key",
    ["v1n4-99999999999999999999.1"] = "is not a key",
    ["v1n4-7.1"] = "does not fit",
    ["v1n4-0.2"] = "does not fit",
  }) do
    lu.assertErrorMsgContains(part, spec.async(function() timers(1)(type) end, { replay = key }))
  end
  local browser = spec.async(type, { replay = "v1n4", profile = "browser" })
  lu.assertErrorMsgContains("is for the profile node", browser)
  lu.assertErrorMsgContains("slack must be a whole number", spec.explore, type, { slack = 0.5 })
end

function TestExplore:testPastTheBoundItSamplesFromTheSeedAndSaysSo()
  local source = [[
    local results, coverage = require("loophost.spec").explore(function(log)
      for ms = 12, 1, -1 do setTimeout(log, ms, ms) end
    end, { runs = 100, seed = tonumber(arg[1]) })
    for _, result in ipairs(results) do print(result.key) end
    print(coverage.exhaustive, coverage.runs <= 121)
  ]]
  local out, err = shell.run({ source = source, args = { 1 } })
  lu.assertStrContains(out, "false\ttrue\n")
  lu.assertStrContains(err, "sampled from seed 1, so there may be more")
  lu.assertEquals(shell.run({ source = source, args = { 1 } }), out)
  lu.assertNotEquals(shell.run({ source = source, args = { 2 } }), out)
end

function TestExplore:testALongRunCountsAsSeveral()
  local out = shell.run([[
    local _, coverage = require("loophost.spec").explore(function()
      for ms = 1, 9 do setTimeout(type, ms, ms) end
      for _ = 1, 10000 do await() end
    end, { runs = 500 })
    print(coverage.runs < 10)
  ]])
  lu.assertEquals(out, "true\n")
end

if not shell.has_io then return end

local net = require("loophost.net")

--- Calls `scenario` in a poll phase with `count` connections, on each of which "1\n2\n" is
--- about to be sent.
local function withSockets(count, scenario)
  return function(log)
    local accepted, peers, clients = nil, {}, {}
    local server <close> = await(net.listen("127.0.0.1", 0, function(peer) accepted(peer) end))
    for i = 1, count do
      local peer
      peer, accepted = Promise.withResolvers()
      clients[i], peers[i] = await(net.connect(server:address())), await(peer)
    end
    server:close()
    local reads = scenario(log, clients)
    for _, peer in ipairs(peers) do
      peer:write("1\n2\n")
    end
    await(Promise.all(reads))
    for i = 1, count do
      clients[i]:close()
      peers[i]:close()
    end
  end
end

TestExploreIo = {}

function TestExploreIo:testStreamsRaceButEachKeepsItsOrder()
  local scenario = withSockets(2, function(log, clients)
    local function read(i, name)
      return clients[i]:readLine():andThen(function(line) log(name .. line) end)
    end
    return { read(1, "a"), read(1, "a"), read(2, "b") }
  end)
  lu.assertEquals(orders(scenario, { slack = 0 }), "a1a2b1 a1b1a2 b1a1a2")
end

function TestExploreIo:testInputComesBeforeOrAfterAnImmediate()
  local scenario = withSockets(1, function(log, clients)
    setImmediate(setImmediate, log, "i")
    return { clients[1]:readLine():andThen(log) }
  end)
  lu.assertEquals(orders(scenario, { slack = 0 }), "1i i1")
end

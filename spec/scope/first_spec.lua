local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")
local support = require("spec.scope.support")

local logOutcome, slow, waitWith = support.logOutcome, support.slow, support.waitWith

local function after(ms, ...)
  local values = table.pack(...)
  return function() return await(Promise.delay(ms, table.unpack(values, 1, values.n))) end
end

local function receiver(channel)
  return function() return await(channel:receive()) end
end

TestFirst = {}

TestFirst.testGivesAllValuesOfTheWinner = spec.async(function()
  s.assertFulfils(Promise.first({ after(20, "slow"), after(10, 1, nil, 3) }), 1, nil, 3)
  s.assertFulfils(Promise.first({ s.noop, after(10, "slow") }))
  s.assertFulfils(Promise.first({ async(after(1, "async")) }), "async")
  lu.assertEquals(loophost.pending(), {})
end)

TestFirst.testWaitsForTheLosersToStop = s.order({ "loser at 15", "true won at 15" }, function(log)
  local function loser() waitWith(slow, log, "loser") end
  logOutcome(log, Promise.first({ loser, after(5, "won") }))
end)

TestFirst.testAnArmWinsWhenAllThatItStartedHasEnded = s.order({ "true b at 10" }, function(log)
  local function a() return "a", setTimeout(log, 20, "never") end
  logOutcome(log, Promise.first({ a, after(10, "b") }))
end)

TestFirst.testAFailureMayWin = s.order({ "loser at 15", "false boom at 15" }, function(log)
  local function loser() waitWith(slow, log, "loser") end
  logOutcome(log, Promise.first({ loser, function() s.rejectAfter(5, "boom") end }))
end)

TestFirst.testTheEarlierOfTwoAtOnceWins = spec.async(function()
  local gate = Promise.delay(5)
  local function arm(name)
    return function() return await(gate) or name end
  end
  s.assertFulfils(Promise.first({ arm("a"), arm("b") }), "a")
end)

TestFirst.testTakesOneMessageOnly = spec.async(function()
  local a, b = loophost.channel(1), loophost.channel(1)
  b:send("b")
  a:send("a")
  s.assertFulfils(Promise.first({ receiver(a), receiver(b) }), "a")
  lu.assertEquals(s.drained(b), { "b" })
end)

TestFirst.testAnArmThatFailsStopsTheRestBeforeAHandOver = spec.async(function()
  local jobs = loophost.channel(1)
  jobs:send("kept")
  s.assertRejects(Promise.first({ receiver(jobs), s.raises("boom") }), "boom")
  lu.assertEquals(s.drained(jobs), { "kept" })
end)

TestFirst.testItsWinnerArrivesBeforeAFailureStopsItsGroup = s.order({ "boom" }, function(log)
  local jobs, gate, got = loophost.channel(1), Promise.delay(5), nil
  local promise = loophost.group(function()
    async(function() got = await(Promise.first({ receiver(jobs), after(100) })) end)()
    await(gate)
    await(jobs:send("job"))
    error("boom", 0)
  end)
  log(s.reasonOf(promise))
  lu.assertEquals(got or s.drained(jobs)[1], "job")
end)

TestFirst.testATimeOutStopsIt = s.order({ "arm at 15", "false ETIMEDOUT at 15" }, function(log)
  local function arm() waitWith(slow, log, "arm") end
  logOutcome(log, Promise.first({ arm }):timeout(5))
end)

TestFirst.testACancelStopsIt = s.order({ "arm at 10", "false ECANCELED at 10" }, function(log)
  local scope = loophost.scope()
  local promise = scope:run(Promise.first, { function() waitWith(slow, log, "arm") end })
  scope:cancel()
  logOutcome(log, promise)
end)

TestFirst.testAPauseHoldsIt = s.order({ "true won at 60" }, function(log)
  local scope = loophost.scope()
  local promise = scope:run(Promise.first, { after(10, "won"), after(20) })
  scope:pause()
  setTimeout(scope.resume, 50, scope)
  logOutcome(log, promise)
end)

TestFirst.testSlips = spec.async(function()
  local started, calls = s.spy()
  s.assertBlames(function() Promise.first({ started, Promise.resolve() }) end, "function")
  s.assertBlames(function() Promise.first({ started, 1 }) end, "function")
  s.assertBlames(function() Promise.first(started) end, "Promise.first(")
  s.assertBlames(function() Promise.first({ key = started }) end, "'key'")
  lu.assertEquals(#calls, 0)
end)

local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")

local delay, rejectAfter = Promise.delay, s.rejectAfter

TestCombinators = {}

TestCombinators.testAllKeepsTheOrderOfItsList = spec.async(function()
  local thenable = { andThen = function(_, resolve) resolve("d") end }
  local list = { delay(30, "a", "dropped"), delay(10, "b"), "c", thenable }
  s.assertFulfils(Promise.all(list), { "a", "b", "c", "d" })
  lu.assertEquals({ list.n, list[4] }, { nil, thenable })
end)

TestCombinators.testAllRejectsWithTheEarliestReason = spec.async(function()
  s.assertRejects(Promise.all({ rejectAfter(20, "late"), rejectAfter(10, "early") }), "early")
  lu.assertEquals(loophost.now(), 10)
  s.sleep(50)
end)

TestCombinators.testAllSettledReportsEach = spec.async(
  function()
    s.assertFulfils(Promise.allSettled({ delay(9, 1, 2), rejectAfter(5, false), nil, n = 3 }), {
      { status = "fulfilled", value = 1 },
      { status = "rejected", reason = false },
      { status = "fulfilled" },
    })
  end
)

TestCombinators.testAnyTakesTheEarliestFulfilment = spec.async(
  function()
    s.assertFulfils(
      Promise.any({ rejectAfter(1, "no"), delay(30, "b"), delay(20, false, 2) }),
      false
    )
  end
)

TestCombinators.testAnyGathersTheReasonsInListOrder = spec.async(function()
  local err = s.reasonOf(Promise.any({ rejectAfter(9, "a"), rejectAfter(1), rejectAfter(5, "c") }))
  lu.assertEquals(err.errors, { "a", nil, "c" })
  lu.assertNotStrContains(tostring(err), "table:")
end)

TestCombinators.testRaceTakesTheEarliestOutcome = spec.async(function()
  s.assertFulfils(Promise.race({ rejectAfter(20, "a"), delay(10, "b", "dropped") }), "b")
  s.assertRejects(Promise.race({ delay(20, "a"), rejectAfter(10, "b") }), "b")
  s.assertFulfils(Promise.race({ s.never(), Promise.resolve("first"), "second" }), "first")
  s.sleep(50)
end)

TestCombinators.testEmptyLists = spec.async(function()
  s.assertFulfils(Promise.all({}), {})
  s.assertFulfils(Promise.allSettled({}), {})
  lu.assertEquals(s.reasonOf(Promise.any({})).errors, {})
  local race = Promise.race({})
  s.sleep(10)
  lu.assertEquals(race:status(), "pending")
end)

TestCombinators.testHolesAndNils = spec.async(function()
  s.assertFulfils(Promise.all({ nil, delay(1, 2), nil, n = 3 }), { nil, 2 })
  s.assertFulfils(Promise.all({ delay(1), delay(1, nil), false }), { [3] = false })
  s.assertFulfils(Promise.all({ 1, s.never(), n = 1 }), { 1 })
  s.assertFulfils(Promise.race({ s.never(), n = 2 }), nil)
  s.assertFulfils(Promise.any({ s.never(), n = 2 }), nil)
end)

TestCombinators.testTheSamePromiseTwice = spec.async(function()
  local promise = delay(1, "x")
  s.assertFulfils(Promise.all({ promise, promise }), { "x", "x" })
end)

TestCombinators.testAThenableCountsOnce = spec.async(function()
  local twice = {
    andThen = function(_, resolve)
      resolve(1)
      resolve(2)
    end,
  }
  s.assertFulfils(Promise.all({ twice, delay(5, 3) }), { 1, 3 })
end)

TestCombinators.testTheListIsReadAtTheCall = spec.async(function()
  local list = { delay(1, "a") }
  local all = Promise.all(list)
  list[1], list[2] = "changed", s.never()
  s.assertFulfils(all, { "a" })
end)

TestCombinators.testWhatIsNoListIsRefused = spec.async(function()
  for _, name in ipairs({ "all", "allSettled", "any", "race" }) do
    s.assertBlames(function() Promise[name]() end, name)
    s.assertBlames(function() Promise[name](delay(1), delay(2)) end, name)
  end
end)

for name, decider in pairs({ race = "resolve", any = "resolve", all = "reject" }) do
  TestCombinators["testWhatFollowsTheDeciderIsStillHandled_" .. name] = spec.async(function()
    local calls = 0
    local thenable = {
      andThen = function(_, _, reject)
        calls = calls + 1
        reject("thenable")
      end,
    }
    local list =
      { delay(5), Promise[decider]("first"), Promise.reject(2), rejectAfter(5), thenable }
    lu.assertEquals(select(2, pcall(await, Promise[name](list))), "first")
    s.sleep(10) -- an unhandled rejection would fail the test
    lu.assertEquals(calls, 1)
  end)
end

TestCombinators.testADecidedRaceStillWaitsForWhatIsPending = s.order({ "b", "a" }, function(log)
  local scope = loophost.scope()
  local a, b = scope:run(function() return delay(50), delay(50) end)
  Promise.race({ 1, a })
  b:catch(s.say(log, "b"))
  a:catch(s.say(log, "a"))
  scope:cancel() -- tells the promises that were waited for, the latest first
end)

TestCombinators.testTheResultIsAnOrdinaryListThatKnowsItsLength = spec.async(function()
  local list = await(Promise.all({ "a", delay(1, "b") }))
  lu.assertEquals({ rawget(list, "n") == nil, list.n }, { true, 2 })
  list[3] = "c"
  lu.assertEquals(await(Promise.all(list)), { "a", "b", "c" })

  local holes = await(Promise.all({ 1, delay(1), delay(1) }))
  lu.assertEquals({ holes, holes.n, await(Promise.allSettled(holes)).n }, { { 1 }, 3, 3 })
  lu.assertEquals(await(Promise.all({})).n, 0)
end)

TestResultLists = {}

TestResultLists.testAreOrdinaryListsThatHaveN = spec.async(function()
  local lists = {
    await(Promise.all({ "a", Promise.delay(1, "b") })),
    await(Promise.map({ "a", "b" }, tostring)),
    s.reasonOf(Promise.any({ Promise.reject("a"), Promise.reject("b") })).errors,
  }
  for _, list in ipairs(lists) do
    lu.assertEquals({ list, list.n, rawget(list, "n") }, { { "a", "b" }, 2 })
    table.insert(list, "c")
    lu.assertEquals({ list.n, await(Promise.all(list)) }, { 3, { "a", "b", "c" } })
    table.remove(list, 1)
    lu.assertEquals(list.n, 2)
  end
  lu.assertEquals(await(Promise.allSettled({ 1 })), { { status = "fulfilled", value = 1 } })
  lu.assertNil(next(await(Promise.all({}))))
end)

TestResultLists.testKeepTheirHolesWhenPassedOn = spec.async(function()
  local list = await(Promise.all({ Promise.resolve(), 2, Promise.delay(1) }))
  lu.assertEquals({ list, list.n }, { { nil, 2 }, 3 })
  lu.assertEquals(await(Promise.map(list, tostring)), { "nil", "2", "nil" })
end)

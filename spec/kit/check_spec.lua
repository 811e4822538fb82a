local loophost = require("loophost")
local lu = require("luaunit")
local orders = require("spec.kit.orders")
local shell = require("spec.support.shell")
local spec = require("loophost.spec")

--- The message of a check that fails, its key, and how many departures that has.
local function failure(scenario, options)
  local ok, message = pcall(spec.check, scenario, options)
  lu.assertFalse(ok, "it did not fail")
  local key = assert(message:match('{ replay = "(.-)" }'), message)
  lu.assertFalse(pcall(spec.check, scenario, { replay = key }))
  return message, key, select(2, key:gsub("%-", ""))
end

local function replies(count)
  return function(log)
    for i = 1, count do
      spec.anytime(i):andThen(log)
    end
  end
end

TestAnytime = {}

function TestAnytime:testTheOrdinaryRunHasTheOrderOfTheCalls()
  local function scenario(log)
    setTimeout(log, 5, "timer")
    spec.anytime("a"):andThen(log):andThen(function() return spec.anytime("c") end):andThen(log)
    spec.anytime("b"):andThen(log)
    Promise.resolve("promise"):andThen(log)
    log(spec.choose({ "first", "second" }))
  end
  local expected = { "first", "promise", "a", "b", "c", "timer" }
  for _, profile in ipairs({ "node", "node10", "browser" }) do
    spec.assertOrder(expected, scenario, { profile = profile })
    lu.assertEquals(spec.explore(scenario, { profile = profile })[1].order, expected)
  end
  spec.assertOrder(expected, scenario, { replay = "v1n4" })
end

TestAnytime.testCarriesItsValues = spec.async(function()
  lu.assertEquals(table.pack(await(spec.anytime(1, nil, 3, nil))), table.pack(1, nil, 3, nil))
  lu.assertEquals(select("#", await(spec.anytime())), 0)
end)

function TestAnytime:testEachOrderOfRepliesTakesOneRun()
  lu.assertEquals({ orders(replies(3)) }, { "123 132 213 231 312 321", 6 })
  lu.assertEquals(select(2, orders(replies(6))), 720)
end

function TestAnytime:testAReplyComesBetweenAnyTwoTasks()
  local function among(schedule)
    return function(log)
      schedule(function() log("a") end)
      schedule(function() log("b") end)
      spec.anytime("R"):andThen(log)
    end
  end
  for _, profile in ipairs({ "node", "browser" }) do
    for _, schedule in ipairs({ setTimeout, setImmediate, requestAnimationFrame }) do
      lu.assertEquals(orders(among(schedule), { profile = profile }), "Rab aRb abR")
    end
  end
  lu.assertEquals(orders(among(nextTick)), "abR")
end

-- Against a model: every way to merge chains of replies with a row of timers and immediates.
function TestAnytime:testFindsEveryMergeOfChainsAndTasks()
  for _, case in ipairs({ { 2, 2, 0 }, { 3, 2, 0 }, { 1, 1, 3 }, { 2, 1, 2 }, { 2, 2, 3 } }) do
    for _, ms in ipairs({ 0, 100 }) do
      local found = orders(function(log)
        for chain = 1, 2 do
          async(function()
            for _ = 1, case[chain] do
              log(await(spec.anytime(chain)))
            end
          end)()
        end
        for _ = 1, case[3] do
          await(ms > 0 and Promise.delay(ms) or Promise.new(setImmediate))
          log(3)
        end
      end, { slack = 0, runs = 100000 })
      local expected = {}
      local function merge(text, a, b, c)
        if a + b + c == 0 then expected[#expected + 1] = text end
        if a > 0 then merge(text .. 1, a - 1, b, c) end
        if b > 0 then merge(text .. 2, a, b - 1, c) end
        if c > 0 then merge(text .. 3, a, b, c - 1) end
      end
      merge("", table.unpack(case))
      lu.assertEquals(found, table.concat(expected, " "))
    end
  end
end

function TestAnytime:testBeforeOrAfterATimeOutOrACancel()
  local function timed(log)
    log(pcall(await, spec.anytime():timeout(30000)) and "reply" or "timeout")
  end
  lu.assertEquals({ orders(timed) }, { "reply timeout", 2 })
  local function cancelled(log)
    local scope = loophost.scope()
    scope:run(function() spec.anytime("r"):andThen(log) end)
    spec.anytime():andThen(function() log("c", scope:cancel()) end)
  end
  lu.assertEquals(orders(cancelled), "c rc")
end

function TestAnytime:testAPausedScopeGetsItsReplyAfterTheResume()
  local found = orders(function(log)
    local scope = loophost.scope()
    scope:run(function() spec.anytime("R"):andThen(log) end)
    setTimeout(function() log("p", scope:pause()) end, 10)
    setTimeout(function() log("r", scope:resume()) end, 50)
  end)
  lu.assertEquals(found, "Rpr prR")
end

function TestAnytime:testAReplyMayComeJustBeforeATimer()
  local found = orders(function(log)
    setTimeout(log, 1000, "T")
    log(await(spec.anytime("r")))
    log(await(Promise.delay(100, "d")))
  end)
  lu.assertEquals(found, "Trd rTd rdT")
end

function TestAnytime:testAReplyCanStillRefreshTheNextTimerOfARun()
  spec.check(function()
    local refreshedAt
    setTimeout(type, 50, "first")
    local id = setTimeout(function() assert(loophost.now() >= (refreshedAt or 0) + 50) end, 50)
    await(spec.anytime())
    refreshedAt = loophost.refresh(id) and loophost.now() or nil
  end)
end

function TestAnytime:testTimeMovedByHandMayPassAReply()
  local found = orders(function(log)
    spec.anytime("r"):andThen(log)
    spec.advance(10)
    log("a")
  end)
  lu.assertEquals(found, "ar ra")
end

function TestAnytime:testWhatGoesOnUntilAReplyComesDoesEnd()
  local _, err, status = shell.run([[
    local spec = require("loophost.spec")
    spec.check(function()
      local beat = setInterval(type, 100, "beat")
      await(spec.anytime())
      clearInterval(beat)
    end, { runs = 200 })
    spec.check(function()
      local done = spec.anytime()
      while done:status() == "pending" do await(spec.anytime()) end
    end, { runs = 200 })]])
  lu.assertEquals({ select(2, err:gsub("sampled from seed 1", "")), status }, { 2, 0 })
end

function TestAnytime:testTheCommandExploresAndReplaysThem()
  shell.skip_on("wasm", "it cannot start a process")
  local source = [[
    local spec = require("loophost.spec")
    for i = 1, tonumber(arg[1]) do spec.anytime(i):andThen(io.write) end]]
  local function run(count, ...)
    return (shell.run({ source = source, args = { count }, options = { ... } }))
  end
  lu.assertStrContains(run(3, "--explore"), "6 outputs (4 ms of slack, 6 runs, exhaustive over rep")
  local count = 0
  for key, output in run(9, "--explore", "--runs=5"):gmatch("(%-%-replay=%S+)\n  (%d+)") do
    lu.assertEquals(run(9, key), output)
    count = count + 1
  end
  lu.assertTrue(count > 4)
end

TestChoose = {}

function TestChoose:testEveryCombinationIsTriedOnce()
  local function scenario(log)
    log(spec.choose({ "a", "b", "c" }))
    log(tostring(spec.choose(table.pack(false, nil))):sub(1, 1))
  end
  lu.assertEquals({ orders(scenario) }, { "af an bf bn cf cn", 6 })
  lu.assertEquals(select(2, spec.explore(scenario)).over, { "choices" })
end

function TestChoose:testRefusesWhatIsNoList()
  lu.assertStrMatches(select(2, pcall(spec.choose)), ".*check_spec.lua:%d+: .* list, not nil")
  lu.assertErrorMsgContains("at least one element", spec.choose, {})
end

TestCheck = {}

--- Fifty replies, of which those in `wanted` must not come in that order.
local function fifty(wanted)
  return function()
    local at = 1
    replies(50)(function(number) at = at + (number == wanted[at] and 1 or 0) end)
    await(Promise.delay(1000))
    assert(at <= #wanted, "the rare order")
  end
end

function TestCheck:testARareOrderAmongFiftyIsFoundAndShrunk()
  for seed = 1, 5 do
    lu.assertEquals(select(3, failure(fifty({ 41, 7 }), { seed = seed })), 1)
    lu.assertEquals(select(3, failure(fifty({ 41, 23, 7 }), { seed = seed })), 2)
    lu.assertEquals(select(3, failure(fifty({ 44, 31, 18, 5 }), { seed = seed })), 3)
  end
end

function TestCheck:testANarrowWindowInLongChainsIsFound()
  local function scenario()
    local steps = { 0, 0, 0, 0, 0 }
    for chain = 1, #steps do
      async(function()
        for step = 1, 10 do
          await(spec.anytime())
          steps[chain] = step
          assert(not (chain == 5 and step == 2 and steps[1] == 9 and steps[3] < 2), "the window")
        end
      end)()
    end
  end
  for seed = 1, 5 do
    local message, _, departures = failure(scenario, { seed = seed })
    lu.assertStrContains(message, "the window")
    lu.assertTrue(departures <= 4, message)
  end
end

local STALE = [[
local lu, spec = require("luaunit"), require("loophost.spec")
local cache, stored = nil, "old"
local function fetch() return spec.anytime(stored) end
local function invalidate() cache, stored = nil, "new" end
local get = async(function()
  cache = await(fetch())
end)
TestCache = {}
function TestCache:testOther() spec.check(function() spec.anytime() spec.anytime() end) end
function TestCache:testStale()
  spec.check(function()
    cache, stored = nil, "old"
    for ms = 10, 90, 10 do setTimeout(type, ms, "noise") end
    setTimeout(invalidate, 55)
    get()
    spec.runAll()
    lu.assertNotEquals(cache, "old")
  end)
end
os.exit(lu.LuaUnit.run())
]]

function TestCheck:testTheStoryNamesWhatMattersAndItsCommandOpensAPage()
  local folder = shell.tempdir()
  shell.write(folder .. "/my spec.lua", STALE)
  local function run(line)
    return shell.exec(line:gsub("^loophost", shell.quote(shell.command)), { cwd = folder })
  end
  local out = run("loophost 'my spec.lua'")
  lu.assertStrContains(out, "1 success, 1 failure")
  lu.assertStrContains(
    out,
    'the reply from my spec.lua:3 ("old", for my spec.lua:6) came after `invalidate`, '
      .. "from the timeout set at my spec.lua:14, at 55 ms\n"
  )
  local again, err, status = run((assert(out:match("See it as a page: ([^\n]*)"))))
  lu.assertEquals({ err, status }, { "", 1 })
  lu.assertStrContains(again, "0 successes, 1 failure")
  lu.assertStrContains(shell.read(folder .. "/race.html"), "my spec.lua")
end

function TestCheck:testTheStoryTellsChoicesAndSlips()
  local function chosen() assert(spec.choose({ 1, 2, "bad" }) ~= "bad") end
  lu.assertStrContains(failure(chosen), 'gave element 3, "bad"')
  local message = failure(function()
    local isReady
    setTimeout(function() assert(isReady) end, 12)
    setTimeout(function() isReady = true end, 10)
  end)
  lu.assertStrContains(message, "slipped at 0 ms\n  the timeout set at .* came before the t", true)
end

function TestCheck:testAFailureOfTheOrdinaryRunSaysSo()
  local message, key = failure(function() error("always") end)
  lu.assertStrContains(message, "always\nIt fails in the ordinary run.")
  lu.assertEquals(key, "v2n4")
end

function TestCheck:testAHangIsAFailure()
  local message = failure(function()
    local opened, open = Promise.withResolvers()
    local isWaiting = false
    spec.anytime():andThen(function() isWaiting = true end)
    spec.anytime():andThen(function() return isWaiting and open() end)
    await(opened)
  end)
  lu.assertStrContains(message, "can never finish")
end

function TestCheck:testAFailureThatDoesNotRepeatIsStillOne()
  local runs = 0
  local message = select(
    2,
    pcall(spec.check, function(log)
      runs = runs + 1
      replies(3)(log)
      assert(runs ~= 3, "only once")
    end)
  )
  lu.assertStrContains(message, "only once\nThe same schedule passed when it was run again")
end

function TestCheck:testAScenarioWithNoChoicePointIsToldHowToGetOne()
  for _, name in ipairs({ "check", "explore", "assertDeterministic" }) do
    local _, err, status = shell.run(('require("loophost.spec").%s(await)'):format(name))
    lu.assertStrContains(err, "script.lua:1: nothing here can go two ways: mock a reply with spec.")
    lu.assertEquals(status, 0)
  end
end

function TestCheck:testPutsAHookBack()
  local function hook() end
  debug.sethook(hook, "r")
  pcall(spec.check, fifty({ 2, 1 }))
  local kept, mask = debug.gethook()
  debug.sethook()
  lu.assertEquals({ kept, mask }, { hook, "r" })
end

-- Each of these holds under every schedule, and the schedules really differ.
TestExploreScopes = {}

function TestExploreScopes:testTheFirstFailureOfAGroupCancelsTheRest()
  local found = orders(function(log)
    local _, reason = pcall(
      await,
      loophost.group(function()
        spec.anytime("a"):andThen(log)
        spec.anytime("x"):andThen(function(text) error(text, 0) end)
        spec.anytime("b"):andThen(log)
      end)
    )
    log(reason)
  end)
  lu.assertEquals(found, "abx ax bax bx x")
end

function TestExploreScopes:testMapKeepsItsLimitAndItsOrder()
  local found = orders(function(log)
    local results = await(Promise.map({ 1, 2, 3 }, function(number)
      log(await(spec.anytime(number)))
      return number
    end, 2))
    lu.assertEquals(results, { 1, 2, 3 })
  end)
  lu.assertEquals(found, "123 132 213 231")
end

function TestExploreScopes:testDeferredCleanUpGetsItsReplyAfterATimeOut()
  local found = orders(function(log)
    local work = loophost.group(function()
      local _ <close> = loophost.defer(function() log(await(spec.anytime("d"))) end)
      log(await(spec.anytime("w")))
    end)
    log(pcall(await, work:timeout(100)) and "." or "t")
  end)
  lu.assertEquals(found, "dt wd. wdt")
end

function TestExploreScopes:testAChannelLosesNothingToACancelOrATimeOut()
  local found = orders(function(log)
    local channel, scope = loophost.channel(), loophost.scope()
    scope:run(async(function() log("a" .. await(channel:receive())) end))
    channel
      :receive()
      :timeout(100)
      :andThen(function(value) return value and log("b" .. value) end, type)
    spec.anytime():andThen(function() scope:cancel() end)
    spec
      .anytime()
      :andThen(function() return channel:send(1) end)
      :andThen(function() channel:close() end)
    await(Promise.delay(200))
    for value in channel:values() do
      log("c" .. value)
    end
  end)
  lu.assertEquals(found, "a1 b1 c1")
end

function TestExploreScopes:testASemaphoreLosesNoPermitToACancel()
  local found = orders(function(log)
    local lock, scope = loophost.semaphore(1), loophost.scope()
    local use = async(function(name)
      local _ <close> = await(lock:acquire())
      log(await(spec.anytime(name)))
    end)
    use("a")
    scope:run(use, "b")
    spec.anytime():andThen(function() scope:cancel() end)
    await(use("c"))
  end)
  lu.assertEquals(found, "abc ac")
end

function TestExploreScopes:testAWaitForAnEventEndsEitherWay()
  local found = orders(function(log)
    local door = loophost.events()
    spec.anytime():andThen(function() door:dispatchEvent("knock", "k") end)
    log(await(door:wait("knock"):timeout(100):catch(function() return "t" end)))
  end)
  lu.assertEquals(found, "k t")
end

function TestExploreScopes:testATimerOfAFastScopeRacesByTheLoopsTime()
  local function racing(ms)
    return function(log)
      local scope = loophost.scope()
      scope:setSpeed(10)
      scope:run(setTimeout, log, 1000, "f")
      setTimeout(log, ms, "n")
    end
  end
  lu.assertEquals(orders(racing(98)), "fn nf")
  lu.assertEquals(orders(racing(50)), "nf")
  lu.assertEquals(orders(racing(102)), "fn")
end

function TestExploreScopes:testAFailedRunStillRunsWhatIsDeferred()
  local cleaned = 0
  local test = spec.async(function()
    local _ <close> = loophost.defer(function() cleaned = await(Promise.delay(1000, 1)) end)
    setTimeout(error, 5, "early")
    await(Promise.delay(100))
  end)
  lu.assertErrorMsgContains("early", test)
  lu.assertEquals(cleaned, 1)
  spec.assertOrder({}, function(log)
    async(function()
      local _ <close> = loophost.defer(function() log(await(Promise.delay(5, "too late"))) end)
      await(Promise.new(type))
    end)()
  end)
end

TestRandomRuns = {}

-- Random runs of every style, among timers, immediates, frames, cancels and choices.
function TestRandomRuns:testEachHasAKeyThatRepeatsIt()
  local out, err, status = shell.run([[
    local spec, count = require("loophost.spec"), 0
    for seed = 1, 30 do
      local function scenario(log)
        require("spec.kit.keys.programs")[seed % 2 == 0 and "pause" or "frames"](seed, log)
        for chain = 1, 4 do
          local scope = require("loophost").scope()
          scope:run(async(function()
            for step = 1, 3 do
              log(await(spec.anytime(chain):timeout(5 * step):catch(function() return "t" end)))
              if spec.choose({ false, false, true }) then scope:cancel() end
            end
          end)):catch(type)
        end
      end
      local profile = ({ "node", "node10", "browser" })[1 + seed % 3]
      local options = { runs = 60, seed = seed, profile = profile }
      for _, result in ipairs(spec.explore(scenario, options)) do
        spec.assertOrder(result.order, scenario, { replay = result.key })
        count = count + 1
      end
    end
    print(count > 600)]])
  lu.assertEquals({ out, status }, { "true\n", 0 }, err)
end

-- What tells a host which of its scripts has failed, is slow, or waits.
local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")
local work = require("spec.scope.work")

local function logging(log, name)
  return loophost.scope({ onError = function(err) log(name .. ": " .. tostring(err)) end })
end

TestScopeErrors = {}

for name, start in pairs(work) do
  TestScopeErrors["testOnErrorTakesThatOf" .. name] = s.order({ "mod: boom" }, function(log)
    loophost.on("uncaughtException", log)
    local trigger = logging(log, "mod"):run(loophost.scope):run(start, s.raises("boom")) or s.noop
    trigger()
  end)

  TestScopeErrors["testCurrentScopeIn" .. name] = spec.async(function()
    local scope, seen = loophost.scope(), nil
    local trigger = scope:run(start, function() seen = loophost.currentScope() end) or s.noop
    trigger()
    s.sleep(50)
    lu.assertIs(seen, scope)
  end)
end

TestScopeErrors.testTheNearestGetsEachAndNobodyElses = s.order(
  { "inner: a", "outer: b", "c" },
  function(log)
    loophost.on("uncaughtException", log)
    local outer = logging(log, "outer")
    outer:run(logging, log, "inner"):run(setTimeout, error, 1, "a", 0)
    outer:run(setTimeout, error, 2, "b", 0)
    outer:run(loophost.unscoped, setTimeout, error, 3, "c", 0)
  end
)

TestScopeErrors.testAnErrorOfRunGoesToItsCaller = s.order(
  { "boom" },
  function(log)
    log(select(2, pcall(logging(log, "mod").run, logging(log, "mod"), error, "boom", 0)))
  end
)

TestScopeErrors.testGetsTheValueAndATraceback = spec.async(function()
  local onError, calls = s.spy()
  local reason = {}
  loophost.scope({ onError = onError }):run(setImmediate, function() error(reason) end)
  s.sleep(5)
  lu.assertIs(calls[1][1], reason)
  lu.assertStrContains(calls[1][2], "inspect_spec.lua:")
end)

TestScopeErrors.testItsOwnErrorGoesOutward = s.order(
  { "outer: again", "outer: boom" },
  function(log)
    local inner = logging(log, "outer"):run(loophost.scope, { onError = s.raises("again") })
    inner:run(setImmediate, error, "boom", 0)
  end
)

TestScopeErrors.testMayStartItsScopeAgain = s.order({ "1", "2", "3" }, function(log)
  local function start(attempt)
    local scope
    scope = loophost.scope({
      onError = function(err)
        log(err)
        scope:cancel()
        if attempt < 3 then start(attempt + 1) end
      end,
    })
    scope:run(setInterval, error, 5, tostring(attempt), 0)
  end
  start(1)
end)

TestScopeErrors.testAnAsyncHandlerMayAwait = s.order({ "boom" }, function(log)
  local onError = async(function(err) log(await(Promise.delay(1, err))) end)
  loophost.scope({ onError = onError }):run(Promise.reject, "boom")
end)

for _, change in ipairs({ "cancel", "pause" }) do
  TestScopeErrors["testStillHearsAfter" .. change] = s.order({ "mod: boom" }, function(log)
    local scope = logging(log, "mod")
    scope:run(Promise.reject, "boom")
    scope[change](scope)
  end)
end

TestScopeFacts = {}

TestScopeFacts.testNameAndStatus = spec.async(function()
  local outer = loophost.scope({ name = "a\0b" })
  local inner = outer:run(loophost.scope)
  lu.assertEquals({ outer:name(), inner:name(), inner:status() }, { "a\0b", nil, "active" })
  outer:pause()
  outer:cancel()
  lu.assertEquals({ outer:status(), inner:status() }, { "cancelled", "cancelled" })
end)

TestScopeFacts.testAGroupHasTheNameOfItsScope = spec.async(function()
  local mod = loophost.scope({ name = "mod" })
  local function name() return loophost.currentScope():name() end
  s.assertFulfils(mod:run(loophost.group, loophost.group, name), "mod")
  s.assertFulfils(loophost.group(name), nil)
end)

TestScopeFacts.testNoScopeOutside = spec.async(function()
  lu.assertNil(loophost.currentScope())
  lu.assertNil(loophost.scope():run(loophost.unscoped, loophost.currentScope))
end)

TestScopeFacts.testUsageCountsJobsOfThoseInside = spec.async(function()
  local outer = loophost.scope({ measure = true })
  local inner = outer:run(loophost.scope):run(loophost.scope, { measure = true })
  outer:run(setTimeout, s.noop, 1)
  inner:run(setImmediate, nextTick, s.noop)
  setTimeout(s.noop, 1)
  s.sleep(5)
  lu.assertEquals({ outer:usage().jobs, inner:usage().jobs }, { 3, 2 })
end)

TestScopeFacts.testUsageCountsEachAwait = spec.async(function()
  local scope = loophost.scope({ measure = true })
  await(scope:run(async(function()
    for _ = 1, 100 do
      await(nil)
    end
  end)))
  lu.assertTrue(scope:usage().jobs >= 100)
end)

TestScopeFacts.testUsageCountsRealTime = spec.async(function()
  local busy, idle = loophost.scope({ measure = true }), loophost.scope({ measure = true })
  busy:run(setImmediate, function()
    local start = os.clock()
    while os.clock() - start < 0.005 do
    end
  end)
  s.sleep(5)
  local used = busy:usage().ms
  s.sleep(5)
  lu.assertTrue(used >= 4)
  lu.assertEquals({ busy:usage().ms, idle:usage() }, { used, { jobs = 0, ms = 0 } })
end)

TestScopeFacts.testSlips = spec.async(function()
  s.assertBlames(function() loophost.scope():usage() end, "measure = true")
  s.assertBlames(function() loophost.scope("name") end, "name =")
  s.assertBlames(function() loophost.scope({ onerror = print }) end, "onerror")
  s.assertBlames(function() loophost.scope({ name = 1 }) end, "name")
  s.assertBlames(function() loophost.scope({ onError = 1 }) end, "onError")
end)

TestScopeFacts.testEachEnvironmentHasItsOwnPromise = spec.async(function()
  local first, second = {}, {}
  loophost.install(first)
  loophost.install(second)
  first.Promise.resolve = nil
  s.assertFulfils(
    Promise.all({ second.Promise.resolve(1), Promise.resolve(2) }):andThen(table.unpack),
    1,
    2
  )
end)

TestTasks = {}

local function tasksOf(scope)
  local found = {}
  for _, task in ipairs(loophost.tasks()) do
    if task.scope == scope then found[#found + 1] = task end
  end
  return found
end

TestTasks.testListsThoseThatWaitOldestFirst = spec.async(function()
  local scope, target = loophost.scope(), loophost.events()
  local line = debug.getinfo(1, "l").currentline
  local function waitForKnock() await(target:wait("knock")) end
  scope:run(async(function() waitForKnock() end))
  scope:run(async(function() await(Promise.delay(5)) end))
  scope:run(async(function() loophost.channel():values()() end))
  scope:run(async(s.noop))
  scope:pause()
  local tasks = tasksOf(scope)
  lu.assertEquals(#tasks, 3)
  for i, offset in ipairs({ 1, 3, 4 }) do
    lu.assertStrMatches(tasks[i].where, ".*inspect_spec%.lua:" .. line + offset)
  end
  lu.assertStrContains(tasks[1].traceback, "inspect_spec.lua:" .. line + 2)
  scope:cancel()
  lu.assertEquals(tasksOf(scope), {})
end)

TestTasks.testShowsCleanUpInItsOwnersScope = spec.async(function()
  local scope = loophost.scope()
  scope:run(async(function()
    local _ <close> = loophost.defer(function() s.sleep(5) end)
  end))
  lu.assertEquals(#tasksOf(scope), 2)
  await(scope:cancel())
  lu.assertEquals(tasksOf(scope), {})
end)

TestTasks.testTracebackOfACaughtError = spec.async(function()
  local inner = async(function() error(await(Promise.delay(1, "boom"))) end)
  local outer = async(function() await(inner()) end)
  local promise = outer()
  s.assertBlames(function() loophost.traceback(promise) end, "not been rejected")
  local _, handled = xpcall(await, loophost.traceback, promise)
  for _, text in ipairs({ handled, loophost.traceback(promise) }) do
    lu.assertStrMatches(
      text,
      ".*: boom\nstack traceback:.*inspect_spec.*awaited by.*inspect_spec.*"
    )
  end
end)

TestTasks.testListsThoseThatTakeTurnsInOneCheckpoint = spec.async(function()
  local counts = {}
  local turns = async(function()
    for _ = 1, 3 do
      await(nil)
      counts[#counts + 1] = #loophost.tasks()
    end
  end)
  await(Promise.all({ turns(), turns(), turns() }))
  local others = counts[#counts]
  lu.assertEquals({ counts[1] - others, counts[5] - others, counts[8] - others }, { 2, 2, 1 })
end)

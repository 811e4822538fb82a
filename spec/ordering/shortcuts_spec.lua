-- The loop skips the queue where a job would be the very next one. No script may be able to tell.
local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local shell = require("spec.support.shell")
local spec = require("loophost.spec")

TestShortcuts = {}

--- Starts `fn` in a new scope, which it gets, and resumes that scope a little later.
local function resumedLater(fn)
  return s.order({ "resume", "went on" }, function(log)
    local scope = loophost.scope()
    scope:run(fn, scope, s.say(log, "went on"))
    setTimeout(function()
      log("resume")
      scope:resume()
    end, 10)
  end)
end

for name, value in pairs({ Value = s.noop, Promise = function() return Promise.resolve() end }) do
  TestShortcuts["testPauseHoldsAnAwaitOfASettled" .. name] = resumedLater(function(scope, goOn)
    async(function()
      await(nil)
      scope:pause()
      await(value())
      goOn()
    end)()
  end)
end

TestShortcuts.testPauseHoldsTheNextHandler = resumedLater(function(scope, goOn)
  Promise.resolve():andThen(function() scope:pause() end):andThen(goOn)
end)

TestShortcuts.testPauseHoldsTheCaller = resumedLater(function(scope, goOn)
  async(function()
    await(async(function()
      s.sleep(1)
      scope:pause()
    end)())
    goOn()
  end)()
end)

--- A waiter in `scope`, or in none, on a handler's promise from another scope.
local function staysInItsScope(scope)
  local source = loophost.scope():run(function() return Promise.resolve():andThen(s.noop) end)
  local function wait() return source:andThen(loophost.currentScope) end
  lu.assertIs(await(scope and scope:run(wait) or wait()), scope)
end

TestShortcuts.testWaiterStaysInItsScope = spec.async(
  function() staysInItsScope(loophost.scope()) end
)

TestShortcuts.testWaiterStaysOutsideEveryScope = spec.async(function() staysInItsScope(nil) end)

TestShortcuts.testAwaitGivesAllItsValues = spec.async(function()
  await(nil)
  lu.assertEquals(table.pack(await(1, nil, 3)), table.pack(1, nil, 3))
  lu.assertEquals(table.pack(await(Promise.resolve(1, nil, 3))), table.pack(1, nil, 3))
  lu.assertEquals(select("#", await(Promise.resolve())), 0)
end)

TestShortcuts.testValueThatWasAwaitedDoesNotGoBack = s.order({ "first", "second" }, function(log)
  local channel, scope = loophost.channel(2), loophost.scope()
  channel:send("first")
  channel:send("second")
  scope:run(async(function()
    s.sleep(1)
    log(await(channel:receive()))
    s.sleep(100)
  end))
  s.sleep(10)
  scope:cancel()
  log(await(channel:receive()))
end)

TestShortcuts.testManyArgumentsArrive = spec.async(function()
  local fn, calls = s.spy()
  local arguments = table.pack(("x"):rep(300):byte(1, -1))
  nextTick(s.noop)
  nextTick(fn, table.unpack(arguments))
  s.drain()
  lu.assertEquals(calls, { arguments })
end)

-- A listener's error does not unwind the job, so the loop must look up before the next one.
for name, work in pairs({
  Await = "await(nil) fail() await(nil) print('went on')",
  Handler = "Promise.resolve():andThen(fail):andThen(function() print('went on') end)",
  Tick = "nextTick(fail) nextTick(print, 'went on')",
}) do
  TestShortcuts["testErrorStopsTheNext" .. name] = function()
    local out, err, status = shell.run([[
      local target = require("loophost").events()
      target:addEventListener("event", function() error("oops") end)
      local function fail() target:dispatchEvent("event") end
    ]] .. work)
    lu.assertEquals({ out, status }, { "", 1 })
    lu.assertStrContains(err, "oops")
  end
end

TestShortcuts.testIdIsSpentOnceItsImmediateRuns = s.order({ "false" }, function(log)
  local id
  id = setImmediate(function() log(tostring(loophost.ref(id))) end)
end)

TestShortcuts.testRejectionThatLosesItsHandlerIsReportedOnce = s.order(
  { "a", "c", "b" },
  function(log)
    loophost.on("unhandledRejection", function(reason, promise)
      log(reason)
      promise:catch(s.noop)
    end)
    Promise.reject("a")
    local promise, scope = Promise.reject("b"), loophost.scope()
    Promise.reject("c")
    scope:run(promise.catch, promise, s.noop)
    scope:cancel()
  end
)

TestShortcuts.testLongListOfPendingPromisesKeepsItsPlaces = spec.async(function()
  local promises, resolvers, expected = {}, {}, {}
  for i = 1, (1 << 16) + 2 do
    promises[i], resolvers[i] = Promise.withResolvers()
    expected[i] = i
  end
  local all = Promise.all(promises)
  for i, resolve in ipairs(resolvers) do
    resolve(i)
  end
  lu.assertTrue(table.concat(await(all), " ") == table.concat(expected, " "))
end)

TestShortcuts.testWaitingCoroutineIsSuspended = s.order({ "suspended" }, function(log)
  local thread
  async(function()
    thread = coroutine.running()
    await(nil)
    await(nil)
  end)()
  async(function()
    await(nil)
    log(coroutine.status(thread))
  end)()
end)

function TestShortcuts:testMainScriptRunsTheLoopWhileAnotherFunctionWaits()
  local result = {
    shell.run([[
    async(function() await(nil) await(nil) print("other") end)()
    await(nil)
    require("loophost").run()
    print("main")
  ]]),
  }
  lu.assertEquals(result, { "other\nmain\n", "", 0 })
end

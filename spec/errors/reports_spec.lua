-- What the command prints, and its status, when nothing handles an error.
local lu = require("luaunit")
local s = require("spec.support.scenario")
local shell = require("spec.support.shell")

--- Runs `case.source`, and checks its output, its status (default 1), and that standard error has
--- each part of `case.err`, in order; with none, that it is empty.
local function check(case, profile)
  local options = { "--clock=virtual", "--profile=" .. (profile or "node") }
  local out, err, status = shell.run({ source = case.source, options = options })
  local want = type(case.out) == "table" and case.out[profile] or case.out or ""
  lu.assertEquals({ out, status }, { want, case.status or 1 }, err)
  if not case.err then lu.assertEquals(err, "") end
  local from = 1
  for _, part in ipairs(case.err or {}) do
    local _, last = err:find(part, from, true)
    lu.assertNotNil(last, ("%q is missing or out of place in:\n%s"):format(part, err))
    from = last + 1
  end
end

TestReports = {}

for name, case in pairs({
  ErrorInACallback = {
    source = "setTimeout(function()\n error('boom')\n end)\n setTimeout(print, 5, 'on')",
    out = { node = "", node10 = "", browser = "on\n" },
    err = { "script.lua:2: boom", "traceback", "script.lua:2" },
  },
  TimeOutNamesTheLineThatSetIt = {
    source = "local never = Promise.withResolvers()\n\n never:timeout(5)",
    err = { "ETIMEDOUT", "script.lua:3: timed out here" },
  },
  ErrorInTheMainScript = {
    source = "nextTick(print, 'on')\n error('boom')",
    out = { node = "", node10 = "", browser = "on\n" },
    err = { "script.lua:2: boom", "traceback" },
  },
  ErrorAfterATopLevelAwait = {
    source = "setTimeout(print, 9, 'on')\n await(Promise.delay(1))\n error('boom')",
    out = { node = "", node10 = "", browser = "on\n" },
    err = { "script.lua:3: boom" },
  },
  UnhandledRejection = {
    source = "setTimeout(print, 5, 'on')\n Promise.reject('why')",
    out = { node = "", node10 = "on\n", browser = "on\n" },
    err = { "why", "script.lua:2" },
  },
  HandlersReplaceTheReport = {
    source = [[
      local on = require("loophost").on
      on("uncaughtException", function(err) print(err) end)
      on("unhandledRejection", function(reason) print(reason) end)
      Promise.reject("rejected")
      setTimeout(print, 5, "on")
      setTimeout(error, 1, "raised", 0)]],
    out = "rejected\nraised\non\n",
    status = 0,
  },
}) do
  for _, profile in ipairs(s.profiles) do
    TestReports[("test%s_%s"):format(name, profile)] = function() check(case, profile) end
  end
end

for name, case in pairs({
  TableShowsWhereItWasRaised = {
    source = "setTimeout(function()\n error({ code = 7 })\n end)",
    err = { "a table { code = 7 }", "script.lua:2" },
  },
  NilShowsWhereItWasRaised = {
    source = "Promise.resolve():andThen(function()\n error()\n end):andThen(print)",
    err = { tostring(select(2, pcall(error))), "script.lua:2" },
  },
  TostringIsUsed = {
    source = "error(setmetatable({}, { __tostring = function() return 'custom' end }))",
    err = { "custom", "script.lua:1" },
  },
  BrokenTostringIsSurvived = {
    source = "\n Promise.reject(setmetatable({}, { __tostring = error }))",
    err = { "script.lua:2" },
  },
  ChainOfAwaitingFunctions = {
    source = [[
      local inner = async(function()
        await(Promise.delay(1))
        error({})
      end)
      local middle = async(function()
        await(inner())
      end)
      async(function()
        await(middle())
      end)()]],
    err = { "script.lua:3", "script.lua:6", "script.lua:9" },
  },
  ChainReachesTheMainScript = {
    source = "local f = async(function()\n error({})\n end)\n await(f())",
    err = { "script.lua:2", "script.lua:4" },
  },
  ErrorInAHandler = {
    source = [[
      require("loophost").on("uncaughtException", function() error("second") end)
      setTimeout(error, 1, "first")]],
    err = { "second" },
  },
  StackOverflow = {
    source = "local function f() return 1 + f() end\n setImmediate(async(f))",
    err = { "stack overflow" },
  },
  AwaitThatCanNeverFinish = {
    source = "setTimeout(print, 5, 'on')\n await(Promise.new(function() end))\n print('never')",
    out = "on\n",
    err = { "await", "never", "script.lua:2" },
  },
  StalledAwaitIsReportedAfterACollection = {
    source = "setTimeout(collectgarbage)\n await(Promise.race({}))",
    err = { "script.lua:2" },
  },
  StalledAsyncFunctionIsNoError = { source = "async(await)(Promise.race({}))", status = 0 },
  ExitWithWorkPending = {
    source = [[
      setInterval(print, 5, "interval")
      async(function() print(await(Promise.delay(5, "async"))) end)()
      setTimeout(function()
        nextTick(print, "tick")
        os.exit(3)
      end)]],
    status = 3,
  },
  ExitThatClosesTheStateRunsNoCallback = {
    source = [[
      KEPT = setmetatable({}, { __gc = function() pcall(setTimeout, print, 0, "finalizer") end })
      setInterval(print, 5, "interval")
      setTimeout(async(function()
        await(nil)
        Promise.resolve("handler"):andThen(print)
        os.exit(3, true)
      end))]],
    status = 3,
  },
  ExitCodeAndExitEvents = {
    source = [[
      local loophost = require("loophost")
      local remove
      remove = loophost.on("beforeExit", function(code)
        remove()
        setTimeout(print, 5, "more", code)
      end)
      loophost.on("exit", function(code)
        print("exit", code)
        setTimeout(print, 0, "too late")
      end)
      loophost.exitCode = 7]],
    out = "more\t7\nexit\t7\n",
    status = 7,
  },
  AnyShowsItsFirstReason = {
    source = "Promise.any({ Promise.reject('apple'), Promise.reject('pear') })",
    err = { "apple" },
  },
  CancellationShowsWhereCancelWasCalled = {
    source = [[
      local scope = require("loophost").scope()
      scope:run(Promise.delay, 5):andThen(print)
      scope:cancel()]],
    err = { "ECANCELED", "script.lua:3" },
  },
  ErrorAfterCancellingItsOwnScope = {
    source = [[
      local scope = require("loophost").scope()
      scope:run(async(function()
        scope:cancel()
        error({})
      end))]],
    err = { "script.lua:4" },
  },
  ErrorInCleanUpShowsWhereCancelWasCalled = {
    source = [[
      local scope = require("loophost").scope()
      scope:run(async(function()
        local _ <close> = setmetatable({}, { __close = function() error({}) end })
        await(Promise.delay(10))
      end))
      scope:cancel()]],
    err = { "script.lua:6" },
  },
  ErrorWhoseCleanUpIsCancelled = {
    source = [[
      local scope = require("loophost").scope()
      scope:run(async(function()
        local _ <close> = setmetatable({}, { __close = function() await(Promise.delay(10)) end })
        error("boom")
      end))
      setTimeout(scope.cancel, 1, scope)]],
    err = { "boom" },
  },
  ErrorWhoseCleanUpNeverEnds = {
    source = [[
      async(function()
        local _ <close> = require("loophost").defer(function() await(Promise.race({})) end)
        error("boom")
      end)()]],
    err = { "boom" },
  },
  RejectionWhoseFinallyCancels = {
    source = [[
      local scope = require("loophost").scope()
      scope:run(function() Promise.reject("boom"):finally(function() scope:cancel() end) end)]],
    err = { "boom" },
  },
  WrongExitCode = { source = "require('loophost').exitCode = 'x'", err = { "exitCode" } },
  FatalErrorSkipsBeforeExit = {
    source = [[
      require("loophost").on("beforeExit", function() print("beforeExit") end)
      require("loophost").on("exit", print)
      error("boom")]],
    out = "1\n",
    err = { "boom" },
  },
}) do
  TestReports["test" .. name] = function() check(case) end
end

function TestReports:testAStalledScriptListsTheOthersThatWait()
  local _, err, status = shell.run([[
    local loophost = require("loophost")
    local scope, lock = loophost.scope(), loophost.semaphore(1)
    scope:run(async(function() await(Promise.delay(1)) end))
    scope:pause()
    local function enter() await(lock:acquire()) end
    for _ = 1, 20 do async(enter)() end
    await(loophost.channel():receive())]])
  lu.assertStrContains(err, "script.lua:7: this await can never finish")
  lu.assertStrMatches(err, ".*also waiting:\n[^\n]*:3 %(paused%)\n[^\n]*:5\n.*\n\t%.%.%.\n")
  lu.assertEquals({ select(2, err:gsub(":5\n", "")), status ~= 0 }, { 9, true })
end

function TestReports:testADeferThatACallbackForgets()
  local _, err, status = shell.run('setImmediate(function()\nrequire("loophost").defer(print) end)')
  lu.assertStrContains(err, "script.lua:2: this clean-up never ran")
  lu.assertEquals(status, 1)
end

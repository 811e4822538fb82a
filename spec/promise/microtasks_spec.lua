-- How many microtasks each step takes. The counts are those of the same steps in the real runtimes.
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")

local function ok() return Promise.resolve(1) end
local function no() return Promise.reject(1) end
local function thenable()
  return { andThen = function(_, resolve) resolve(1) end }
end
local function resolvedWith(x)
  return Promise.new(function(resolve) resolve(x) end)
end
local fail = s.raises(1)

-- Counts the rounds of the microtask queue that pass before the handlers of make()'s promise run.
local function rounds(make, profile)
  local count, result = 0, nil
  local function stop() result = count end
  local function tick()
    count = count + 1
    if not result and count < 20 then queueMicrotask(tick) end
  end
  spec.async(function()
    make():andThen(stop, stop)
    queueMicrotask(tick)
    s.drain()
  end, { profile = profile })()
  return result
end

TestMicrotaskCount = {}

for name, case in pairs({
  Resolve = { 0, ok },
  ResolveOfPromise = { 0, function() return Promise.resolve(ok()) end },
  ResolveOfThenable = { 1, function() return Promise.resolve(thenable()) end },
  AdoptFulfilled = { 2, function() return resolvedWith(ok()) end },
  AdoptRejected = { 2, function() return resolvedWith(no()) end },
  Handler = { 1, function() return ok():andThen(s.noop) end },
  MissingHandler = { 1, function() return ok():catch(s.noop) end },
  HandlerGivesPromise = { 3, function() return ok():andThen(ok) end },
  HandlerGivesThenable = { 2, function() return ok():andThen(thenable) end },
  HandlerRaises = { 1, function() return ok():andThen(fail) end },
  Finally = { 3, function() return ok():finally(s.noop) end },
  FinallyOfRejected = { 3, function() return no():finally(s.noop) end },
  FinallyGivesPromise = { 3, function() return ok():finally(ok) end },
  FinallyGivesRejected = { 3, function() return ok():finally(no) end },
  FinallyGivesThenable = { 4, function() return ok():finally(thenable) end },
  FinallyRaises = { 1, function() return ok():finally(fail) end },
  FinallyWithNoHandler = { 1, function() return ok():finally() end },
  AllOfNothing = { 0, function() return Promise.all({}) end },
  AllOfValue = { 1, function() return Promise.all({ 1 }) end },
  AllOfPromises = { 1, function() return Promise.all({ ok(), ok() }) end },
  AllOfThenable = { 2, function() return Promise.all({ thenable() }) end },
  AllOfRejected = { 1, function() return Promise.all({ ok(), no() }) end },
  AllOfAll = { 2, function() return Promise.all({ Promise.all({ 1 }) }) end },
  AllSettledOfNothing = { 0, function() return Promise.allSettled({}) end },
  AllSettled = { 1, function() return Promise.allSettled({ ok(), no() }) end },
  AnyOfNothing = { 0, function() return Promise.any({}) end },
  Any = { 1, function() return Promise.any({ no(), ok() }) end },
  AnyOfRejected = { 1, function() return Promise.any({ no(), no() }) end },
  Race = { 1, function() return Promise.race({ ok() }) end },
  RaceOfThenable = { 2, function() return Promise.race({ thenable() }) end },
  Try = { 0, function() return Promise.try(s.noop) end },
  TryRaises = { 0, function() return Promise.try(fail) end },
  TryGivesPromise = { 2, function() return Promise.try(ok) end, browser = 0 },
  AsyncGivesValue = { 0, async(s.noop) },
  AsyncGivesPromise = { 2, async(ok) },
  AsyncGivesThenable = { 1, async(thenable) },
  AwaitValue = { 1, async(function() await(1) end) },
  AwaitPromise = { 1, async(function() await(ok()) end), node10 = 3 },
  AwaitRejected = { 1, async(function() await(no()) end), node10 = 3 },
  AwaitThenable = { 2, async(function() await(thenable()) end) },
}) do
  TestMicrotaskCount["test" .. name] = function()
    for _, profile in ipairs(s.profiles) do
      lu.assertEquals(rounds(case[2], profile), case[profile] or case[1], profile)
    end
  end
end

local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")

local function andThen(_, resolve) resolve("adopted") end

local function assertPlain(x)
  lu.assertTrue(rawequal(await(x), x))
  lu.assertTrue(rawequal(await(Promise.resolve(x)), x))
  lu.assertTrue(rawequal(await(Promise.all({ x }))[1], x))
end

TestThenable = {}

TestThenable.testFoundThroughIndexTables = spec.async(function()
  local base = { andThen = andThen }
  local derived = setmetatable({}, { __index = base })
  s.assertFulfils(setmetatable({}, { __index = derived }), "adopted")
end)

TestThenable.testMethodMayBeACallableTable = spec.async(function()
  local method = setmetatable({}, { __call = function(_, ...) andThen(...) end })
  s.assertFulfils({ andThen = method }, "adopted")
end)

TestThenable.testFullUserdata = spec.async(function()
  local file = assert(io.tmpfile())
  file:close()
  s.assertFulfils(debug.setmetatable(file, { __index = { andThen = andThen } }), "adopted")
end)

TestThenable.testIndexFunctionIsNeverCalled = spec.async(function()
  local strict = setmetatable({}, { __index = function(_, key) error("no field " .. key) end })
  assertPlain(strict)
  assertPlain(setmetatable({}, { __index = strict }))
end)

TestThenable.testCycleOfIndexTablesIsAValue = spec.async(function()
  local cyclic = {}
  assertPlain(setmetatable(cyclic, { __index = cyclic }))
end)

TestThenable.testProtectedMetatableIsNoObstacle = spec.async(function()
  local meta = { __index = { andThen = andThen }, __metatable = false }
  s.assertFulfils(setmetatable({}, meta), "adopted")
end)

TestThenable.testPassesSeveralValues = spec.async(function()
  s.assertFulfils({ andThen = function(_, resolve) resolve(1, nil, 3) end }, 1, nil, 3)
end)

TestThenable.testMethodRunsInAJobOfItsOwn = s.order({ "script", "andThen", "next" }, function(log)
  Promise.resolve({ andThen = s.say(log, "andThen") })
  queueMicrotask(s.say(log, "next"))
  log("script")
end)

TestLateThenables = {}

TestLateThenables.testTimeOutOfATimeOutThatFollowsOne = spec.async(function()
  local value = {}
  local promise = Promise.resolve(value):timeout(50):timeout(10)
  value.andThen = s.noop
  lu.assertEquals(s.reasonOf(promise).code, "ETIMEDOUT")
end)

-- spec.suite. LuaUnit calls setUp, a test and tearDown one by one. Here the first and the last do
-- nothing when it calls them, and the test calls them itself, inside its scenario.
local loophost = require("loophost")
local scenario = require("loophost.spec.scenario")
local values = require("loophost.spec.values")

-- As LuaUnit looks for them.
local SET_UPS = { "setUp", "Setup", "setup", "SetUp" }
local TEAR_DOWNS = { "tearDown", "TearDown", "teardown", "Teardown" }
local FIXTURES = {}
for i = 1, #SET_UPS do
  FIXTURES[SET_UPS[i]], FIXTURES[TEAR_DOWNS[i]] = true, true
end

local isRunning = false -- a suite's scenario
local isSuiteTest = setmetatable({}, { __mode = "k" })

--- Not if it only inherits a fixture from a suite.
---@param instance any
---@return boolean
local function runsOwnFixtures(instance)
  for _, method in pairs(type(instance) == "table" and instance or {}) do
    if isSuiteTest[method] then return true end
  end
  return false
end

---@param self table
---@param names string[]
local function callFixture(self, names)
  for _, name in ipairs(names) do
    if type(self[name]) == "function" then return self[name](self) end
  end
end

---@param self table
---@param test function
---@param options loophost.SpecOptions
local function runTest(self, test, options)
  local tornDown, lateProblem = nil, nil

  --- Once, also if a callback's error has cut the first call's scenario short.
  ---@param hasFailed boolean
  local function tearDown(hasFailed)
    if tornDown then return loophost.await(tornDown) end
    local done
    tornDown, done = loophost.Promise.withResolvers()
    local _ <close> = setmetatable({}, { __close = function() done() end })
    if not hasFailed then return callFixture(self, TEAR_DOWNS) end
    local ok, problem = pcall(callFixture, self, TEAR_DOWNS)
    if not ok then lateProblem = type(problem) == "string" and problem or values.show(problem) end
  end

  local function main()
    callFixture(self, SET_UPS)
    test(self)
    tearDown(false)
  end
  local function tidy()
    tearDown(true)
    error("tidied") -- or what the failed test has left would run on
  end

  isRunning = true
  local ok, problem = pcall(scenario.run, main, options, options.profile, tidy)
  isRunning = false
  if lateProblem then io.stderr:write("loophost.spec: tearDown failed too: ", lateProblem, "\n") end
  if not ok then error(problem, 0) end
end

---@param class table
---@param options loophost.SpecOptions
---@param madeFrom table<function, table> the tests of spec.async, whose options come first
---@return table
return function(class, options, madeFrom)
  local meta, fixtures = {}, {}
  for name, value in pairs(debug.getmetatable(class) or {}) do
    meta[name] = value
  end
  local parent = setmetatable({}, { __index = meta.__index })

  -- Fixtures are kept out of the class, so that each new one comes through __newindex.
  function meta.__index(_, name)
    local found = fixtures[name] or parent[name]
    if not FIXTURES[name] or type(found) ~= "function" then return found end
    return function(instance, ...)
      if isRunning or not runsOwnFixtures(instance) then return found(instance, ...) end
    end
  end

  function meta.__newindex(self, name, method)
    local isTest = type(name) == "string" and name:sub(1, 4):lower() == "test"
    if type(method) ~= "function" or not (isTest or FIXTURES[name]) or isSuiteTest[method] then
      return rawset(self, name, method)
    end
    local made = madeFrom[method] or { test = method, options = {} }
    made.hasRun = true
    if not isTest then
      fixtures[name] = made.test
      return rawset(self, name, nil)
    end
    local own = setmetatable({}, {
      __index = function(_, option) return made.options[option] or options[option] end,
    })
    local function test(instance, ...)
      if isRunning then return made.test(instance, ...) end -- one test calls another
      runTest(instance or class, made.test, own)
    end
    isSuiteTest[test] = true
    return rawset(self, name, test)
  end

  for name, method in pairs(class) do
    meta.__newindex(class, name, method)
  end
  return debug.setmetatable(class, meta)
end

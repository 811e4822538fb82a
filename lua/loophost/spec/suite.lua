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
  ---@type fun(self: table, name: any, method: any)
  local function define(self, name, method)
    local isMethod = type(name) == "string" and type(method) == "function"
    local made = isMethod and madeFrom[method] or { test = method, options = {} }
    local own = setmetatable({}, {
      __index = function(_, option) return made.options[option] or options[option] end,
    })
    made.hasRun = true
    if isMethod and FIXTURES[name] then
      method = function(...)
        if isRunning then return made.test(...) end
      end
    elseif isMethod and name:sub(1, 4):lower() == "test" then
      method = function(instance, ...)
        if isRunning then return made.test(instance, ...) end -- one test calls another
        runTest(instance or class, made.test, own)
      end
    end
    rawset(self, name, method)
  end

  for name, method in pairs(class) do
    define(class, name, method)
  end
  for name in pairs(FIXTURES) do
    if rawget(class, name) == nil then define(class, name, class[name]) end
  end
  local meta = {}
  for name, value in pairs(debug.getmetatable(class) or {}) do
    meta[name] = value
  end
  meta.__newindex = define
  return debug.setmetatable(class, meta)
end

-- Specs of asynchronous code, for LuaUnit or busted. Each scenario runs on a fresh loop.
local explorer = require("loophost.explorer")
local internal = require("loophost.internal")
local runner = require("loophost.spec.runner")
local scenarios = require("loophost.spec.scenario")
local search = require("loophost.spec.search")
local values = require("loophost.spec.values")

local blame, equals, fail, run = scenarios.blame, values.equal, runner.fail, scenarios.run

local spec = {}

---@alias loophost.Scenario fun(log: fun(entry: any))

---@class loophost.SpecOptions
---@field profile "node"|"node10"|"browser"? default: the profile in force
---@field clock "virtual"|"real"? default "virtual"
---@field timeout number? real milliseconds that it may wait (10,000), and one job may run (2,000)
---@field replay string? a key, whose schedule the scenario repeats

---@class loophost.ExploreOptions
---@field profile "node"|"node10"|"browser"? default: the profile in force
---@field timeout number? as in `loophost.SpecOptions`, for each run
---@field slack integer? milliseconds by which the clock may slip in one run; default 4
---@field resets integer? connections that may be reset or refused in one run; default 0
---@field runs integer? after which the search turns to sampling; default 5,000
---@field seed integer? of the sampling; default 1
---@field replay string? for `spec.check`: a key, whose schedule is the only one to run

--- What a scenario logged, and the job that logged each entry.
---@class loophost.Log
---@field order any[]
---@field n integer
---@field queues string[]
---@field origins string[]
---@field key string?
---@field text string?

local RUN_OPTIONS = { profile = "string", clock = "string", timeout = "number", replay = "string" }
local EXPLORE_OPTIONS = {
  profile = "string",
  timeout = "number",
  slack = "number",
  resets = "number",
  runs = "number",
  seed = "number",
}
local CHECK_OPTIONS = setmetatable({ replay = "string" }, { __index = EXPLORE_OPTIONS })

---@param scenario any
---@param options any
---@param types table<string, string>
---@return table
local function checkCall(scenario, options, types)
  local meta = type(scenario) ~= "function" and debug.getmetatable(scenario)
  if meta ~= false and not (meta and meta.__call) then
    blame("the scenario must be a function, not " .. type(scenario))
  end
  if options == nil then return {} end
  if type(options) ~= "table" then blame("the options must be a table, not " .. type(options)) end
  for name, value in pairs(options) do
    if not types[name] then blame(("unknown option '%s'"):format(name)) end
    if type(value) ~= types[name] then
      blame(("the option '%s' must be a %s, not %s"):format(name, types[name], type(value)))
    end
  end
  return options
end

---@param scenario loophost.Scenario
---@return function main, loophost.Log
local function logging(scenario)
  local log = { order = {}, n = 0, queues = {}, origins = {} }
  return function()
    scenario(function(entry)
      local n, queue, origin = log.n + 1, internal.running()
      if queue == false then return end -- the scenario is over, and this is its clean-up
      log.n, log.order[n], log.queues[n], log.origins[n] = n, entry, queue, origin
    end)
  end,
    log
end

--- The first position at which two logs differ.
---@param a loophost.Log
---@param b loophost.Log
---@return integer?
local function difference(a, b)
  for i = 1, math.max(a.n, b.n) do
    if i > a.n or i > b.n or not equals(a.order[i], b.order[i]) then return i end
  end
end

---@param log loophost.Log
---@return string[]
local function show(log)
  local texts = {}
  for i = 1, log.n do
    texts[i] = values.show(log.order[i])
  end
  return texts
end

--- Two orders side by side, and which jobs of `got` logged the two entries that first differ.
---@param titles string[]
---@param expected loophost.Log
---@param got loophost.Log
---@param at integer
---@return string
local function explain(titles, expected, got, at)
  local left, right = show(expected), show(got)
  local layout = { mark = at, width = 40, context = 12 }
  local lines = { require("loophost.columns").format(titles, { left, right }, layout) }

  ---@param i integer
  local function account(i)
    local queue, origin = got.queues[i], got.origins[i]
    local job = queue and ("from the %s queue, scheduled at %s"):format(queue, origin or "?")
    lines[#lines + 1] = ("%s came at %d, %s"):format(right[i], i, job or "from the scenario itself")
  end
  if at <= got.n then account(at) end
  if at > expected.n then return table.concat(lines, "\n") end
  local later = at + 1
  while later <= got.n and not equals(got.order[later], expected.order[at]) do
    later = later + 1
  end
  if later <= got.n then
    account(later)
  else
    lines[#lines + 1] = ("%s did not come at %d or later"):format(left[at], at)
  end
  return table.concat(lines, "\n")
end

---@param order any
---@param scenario loophost.Scenario
---@param options loophost.SpecOptions
---@param profile string?
local function assertUnder(order, scenario, options, profile)
  if type(order) ~= "table" then blame("the expected order must be a list, not " .. type(order)) end
  local main, got = logging(scenario)
  run(main, options, profile)
  local expected = { order = order, n = order.n or #order }
  local at = difference(expected, got)
  if not at then return end
  fail(
    ("the order differs at entry %d, under %s\n%s"):format(
      at,
      options.replay or profile or internal.profile(),
      explain({ "expected", "got" }, expected, got, at)
    )
  )
end

--- Checks that `scenario` logs exactly `expected`.
---@param expected any[]|table<"node"|"node10"|"browser", any[]> a list, or lists keyed by profile
---@param scenario loophost.Scenario
---@param options loophost.SpecOptions?
function spec.assertOrder(expected, scenario, options)
  options = checkCall(scenario, options, RUN_OPTIONS)
  local keyed = false
  for key in pairs(type(expected) == "table" and expected or {}) do
    if key == "node" or key == "node10" or key == "browser" then
      keyed = true
    elseif key ~= "n" and not math.type(key) then
      blame(("unknown profile '%s'; write node, node10 or browser"):format(key))
    end
  end
  if not keyed then return assertUnder(expected, scenario, options, options.profile) end
  if expected[1] ~= nil then blame("write one list, or lists keyed by profile, not both") end
  local only = options.profile or options.replay and scenarios.readKey(options.replay).profile
  if only and expected[only] == nil then blame("no order is given for the profile " .. only) end
  for _, profile in ipairs(only and { only } or explorer.PROFILES) do
    if expected[profile] ~= nil then assertUnder(expected[profile], scenario, options, profile) end
  end
end

---@param scenario loophost.Scenario
---@param options loophost.ExploreOptions?
---@return loophost.Log[], loophost.Coverage
local function explore(scenario, options)
  options = checkCall(scenario, options, EXPLORE_OPTIONS)
  return search.run(function()
    local main, log = logging(scenario)
    return main, function()
      log.text = table.concat(show(log), "\n")
      return log
    end
  end, options, true)
end

--- Every order that the scenario's races allow, the ordinary one first.
---@param scenario loophost.Scenario
---@param options loophost.ExploreOptions?
---@return { order: any[], key: string }[]
---@return loophost.Coverage
function spec.explore(scenario, options)
  local logs, coverage = explore(scenario, options)
  local results = {}
  for i, log in ipairs(logs) do
    results[i] = { order = log.order, key = log.key }
  end
  return results, coverage
end

--- Fails if the scenario's races allow two orders.
---@param scenario loophost.Scenario
---@param options loophost.ExploreOptions?
function spec.assertDeterministic(scenario, options)
  local logs, coverage = explore(scenario, options)
  local a, b = logs[1], logs[2]
  if not b then return end
  fail(
    ("a race allows %d orders (%s); these are the keys of two\n%s"):format(
      #logs,
      explorer.describe(coverage),
      explain({ a.key, b.key }, a, b, difference(a, b) or 1)
    )
  )
end

local function ignore() end

--- Fails if any schedule makes the scenario fail, with the simplest such schedule and its key.
---@param scenario loophost.Scenario what it logs is ignored
---@param options loophost.ExploreOptions?
---@return loophost.Coverage
function spec.check(scenario, options)
  options = checkCall(scenario, options, CHECK_OPTIONS)
  local function main() scenario(ignore) end
  return (select(2, search.run(function() return main end, options, false)))
end

--- A promise of these values that may settle in any later turn: a mocked reply.
---@type fun(...: any): loophost.Promise
spec.anytime = internal.anytime

spec.choose = search.choose

--- What each test that spec.async has returned was made from.
---@type table<function, { test: function, options: loophost.SpecOptions }>
local madeFrom = setmetatable({}, { __mode = "k" })

--- Makes a test that may `await`. It ends when no work is left.
---@param test fun(self: table)
---@param options loophost.SpecOptions?
---@return fun(self: table?)
function spec.async(test, options)
  options = checkCall(test, options, RUN_OPTIONS)
  local ticket = { where = internal.here() or "?", test = test, options = options }
  local function made(self)
    ticket.hasRun = true
    run(function() test(self) end, options, options.profile)
  end
  madeFrom[made] = ticket
  scenarios.expect(ticket)
  return made
end

--- Has each test of a LuaUnit class run on one fresh loop with its `setUp` and `tearDown`, each of
--- which may `await`. That holds for the methods that it gets later, too.
---@generic T: table
---@param class T
---@param options loophost.SpecOptions?
---@return T
function spec.suite(class, options)
  if type(class) ~= "table" then blame("the class must be a table, not " .. type(class)) end
  options = checkCall(ignore, options, RUN_OPTIONS)
  return require("loophost.spec.suite")(class, options, madeFrom)
end

--- Moves time on by `ms`, and runs all that falls due.
---@type fun(ms: number)
spec.advance = internal.advance

--- Moves time on to the next timer or frame, and runs it. False if there is none.
---@type fun(): boolean
spec.next = internal.next

--- Runs until no work is left.
---@type fun()
spec.runAll = internal.runAll

--- How many timers, tasks and I/O operations keep the loop alive.
---@return integer
function spec.pending() return #require("loophost").pending() end

return spec

-- Searches the outcomes of a program's races by running it again and again. A plan is a list
-- { point, outcome, point, outcome, ... } of where a run departs from the ordinary one: see
-- host/core/races.h. Each run tells which later points it met, and so which plans extend its own.
local explorer = { PROFILES = { "node", "node10", "browser" } }

-- Raise this whenever the same plan would give another order: older keys are then refused.
local VERSION = 1
local LETTERS = { node = "n", node10 = "t", browser = "b" }
local MOST_SLACK, MOST_PICKS, MOST_POINTS = 10000, 64, 16384
local EFFORT_PER_RUN = 100 -- a run that takes more counts as several

---@class loophost.Search
---@field profile string
---@field slack integer milliseconds by which the clock may slip in one run
---@field runs integer after which it samples, a fifth as many
---@field seed integer

---@class loophost.Coverage
---@field exhaustive boolean
---@field runs integer
---@field slack integer
---@field seed integer

---@param profile string
---@param slack integer
---@param plan integer[]
---@return string
local function makeKey(profile, slack, plan)
  return ("v%d%s%d" .. ("-%d.%d"):rep(#plan // 2)):format(
    VERSION,
    LETTERS[profile],
    slack,
    table.unpack(plan)
  )
end

--- Raises if it is no key of this version.
---@param key any
---@return string profile, integer slack, integer[] plan
function explorer.readKey(key)
  local version, letter, slack, picks = tostring(key):match("^v(%d+)(%l)(%d+)(.*)")
  if version and tonumber(version) ~= VERSION then
    error(("the key '%s' is of another version of loophost: explore again"):format(key), 0)
  end
  local plan = {}
  for digits in (picks or ""):gmatch("%d+") do
    plan[#plan + 1] = math.min(tonumber(digits) or 0, MOST_POINTS)
  end
  slack = math.min(tonumber(slack) or 0, MOST_SLACK)
  for profile in pairs(LETTERS) do
    local fits = LETTERS[profile] == letter and #plan <= 2 * MOST_PICKS
    if fits and makeKey(profile, slack, plan) == key then return profile, slack, plan end
  end
  error(("'%s' is not a key: one looks like v%dn4-0.1"):format(tostring(key), VERSION), 0)
end

---@param key string
---@return string
function explorer.misfit(key)
  return ("the key '%s' does not fit: the program has changed, so explore again"):format(key)
end

--- Raises unless the setting is missing, or a whole number in its range.
---@type fun(given: table, name: string, default: integer, least: integer, most: integer): integer
function explorer.setting(given, name, default, least, most)
  local value = given[name] or default
  local whole = math.tointeger(tonumber(value))
  if whole and whole >= least and whole <= most then return whole end
  error(("%s must be a whole number from %d to %d, not '%s'"):format(name, least, most, value), 0)
end

--- Fills in the defaults, and raises for a setting that is out of range.
---@param profile string
---@param given table
---@return loophost.Search
function explorer.settings(profile, given)
  if not LETTERS[profile] then
    error(("unknown profile '%s'; write node, node10 or browser"):format(profile), 0)
  end
  return {
    profile = profile,
    slack = explorer.setting(given, "slack", 4, 0, MOST_SLACK),
    runs = explorer.setting(given, "runs", 5000, 1, 1 << 30),
    seed = explorer.setting(given, "seed", 1, 0, 1 << 32),
  }
end

--- SplitMix64, which leaves math.random to the program.
---@param state integer
---@return fun(count: integer): integer # from 0 to count - 1
local function randomFrom(state)
  return function(count)
    state = state + 0x9E3779B97F4A7C15
    local z = (state ~ state >> 30) * 0xBF58476D1CE4E5B9
    z = (z ~ z >> 27) * 0x94D049BB133111EB
    return ((z ~ z >> 31) >> 1) % count
  end
end

--- Calls `run` with each plan, the shortest first. It returns the text that tells the run's result
--- from the others, the result, and what internal.course says of the run.
---@param search loophost.Search
---@param run fun(plan: integer[], key: string): string, table, string, boolean, boolean, integer
---@return table[] results the distinct ones, each given its `key`
---@return loophost.Coverage
function explorer.search(search, run)
  local slack, bound, seed = search.slack, search.runs, search.seed
  local coverage = { exhaustive = true, runs = 0, slack = slack, seed = seed }
  local results, seen, tried, spent = {}, {}, {}, 0
  ---@type { plan: integer[], first: integer, count: integer, outcomes: string }[]
  local nodes = {}

  ---@param parent integer[]
  ---@param point integer?
  ---@param outcome integer?
  local function try(parent, point, outcome)
    local plan = table.move(parent, 1, #parent, 1, {})
    plan[#parent + 1], plan[#parent + 2] = point, outcome
    local key = makeKey(search.profile, slack, plan)
    spent = spent + 1
    if tried[key] then return end
    tried[key] = true
    local text, result, outcomes, followed, cut, effort = run(plan, key)
    coverage.runs, spent = coverage.runs + 1, spent + effort // EFFORT_PER_RUN
    -- Slow I/O or the program's own chance has changed the points, so this key would not repeat.
    if cut or not followed then coverage.exhaustive = false end
    if not followed then return end
    if not seen[text] then
      seen[text], result.key = true, key
      results[#results + 1] = result
    end
    local first = point and point + 1 or 0
    local node = { plan = plan, first = first, outcomes = outcomes:sub(2 * first + 1) }
    node.count = #node.outcomes // 2
    if node.count > 0 then nodes[#nodes + 1] = node end
  end

  local function tryAll()
    for _, node in ipairs(nodes) do
      for i = 0, node.count - 1 do
        for outcome = 1, string.unpack("I2", node.outcomes, 2 * i + 1) - 1 do
          if spent >= bound then return false end
          try(node.plan, node.first + i, outcome)
        end
      end
    end
    return true
  end

  try({})
  if tryAll() then return results, coverage end
  coverage.exhaustive = false
  local random, limit = randomFrom(seed), spent + bound // 5
  while spent <= limit do
    -- Early nodes have short plans, and most of the slack left.
    local node = nodes[1 + random(1 + random(#nodes))]
    local i = random(node.count)
    try(node.plan, node.first + i, 1 + random(string.unpack("I2", node.outcomes, 2 * i + 1) - 1))
  end
  return results, coverage
end

---@param coverage loophost.Coverage
---@return string
function explorer.describe(coverage)
  local how = coverage.exhaustive and "exhaustive"
    or ("sampled from seed %d, so there may be more"):format(coverage.seed)
  return ("%d ms of slack, %d run%s, %s"):format(
    coverage.slack,
    coverage.runs,
    coverage.runs == 1 and "" or "s",
    how
  )
end

return explorer

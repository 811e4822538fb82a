-- Searches the outcomes of a program's races by running it again and again. A plan says where a run
-- departs from the ordinary one: see host/kit/choices.h. Each run tells which later points it met,
-- and so which plans extend its own. Where those are too many, runs are made at random.
local crossings = require("loophost.explorer.crossings")
local internal = require("loophost.internal")
local keys = require("loophost.explorer.keys")

local explorer = { PROFILES = { "node", "node10", "browser" } }

--- The command's --replay, for the searches of a spec. `fitted` says that one had a place for it.
---@type { key: string, fitted: boolean? }?
explorer.given = nil

local EFFORT_PER_RUN = 100 -- a run that takes more counts as several
local SMALL = 64 -- orders, up to which trying them all is as quick a way to a failure as chance
local SCATTER, PRIORITIES, SHUFFLE, WALK = 1, 2, 3, 4
local STYLES = { WALK, SHUFFLE, PRIORITIES, WALK, SHUFFLE, PRIORITIES, SCATTER }
local MOST_DEPTH = 4
local COURSE, SIZES = "=ddI2I2I2I2I2I2", "=I2I2I2I2I2xx" -- CourseHead in host/kit/explore.c
-- By PointKind, from 1.
local KINDS =
  { "the clock", "I/O", "replies", [5] = "choices", [6] = "the network", [7] = "resets" }
local REPLIES, CHOICES = 1 << 2, 1 << 4
explorer.NETWORK = 1 << 5 -- in a course's `kinds`
explorer.TOO_LONG = 1 << 1 -- in its `cuts`

-- The reasons of `unvaried`. The first five are those of Cut in host/kit/choices.h, by its bits.
local UNVARIED = {
  "real I/O (a file, a child, a worker, fetch or another program's socket) was not made late",
  "a run had more points of choice, replies or departures than one run can vary",
  "a late reply was let in because too many tasks had run ahead of it",
  "a read of more than 256 bytes was split at only some places",
  "a run had too many timers to try each time of arrival at which two would cross",
  "the scenario depends on the exact time, and a reply was tried at only some of its times",
  "a run did not repeat the one that it was planned from: something outside the search varies",
  "a run was killed",
  "the bound on runs ended the search",
}
local COARSE, STRAYED, KILLED, BOUND = 1 << 5, 1 << 6, 1 << 7, 1 << 8

explorer.NO_CHOICE = "nothing here can go two ways: mock a reply with spec.anytime(...), "
  .. "or pick an input with spec.choose(list)"

---@class loophost.Search: loophost.Setting
---@field runs integer the bound
---@field seed integer

---@class loophost.Coverage
---@field exhaustive boolean
---@field over string[] of "the clock", "I/O", "replies", "choices", "the network" and "resets"
---@field unvaried string[] in words, what the search could not vary or cut short
---@field runs integer
---@field slack integer
---@field seed integer

---@class loophost.Course
---@field picks string the departures that it made, for explorer.planOf
---@field followed boolean it made every departure that was planned
---@field cuts integer a bit for each reason of UNVARIED
---@field version integer the oldest of a key that repeats it
---@field cost number in runs
---@field breadth number a guess at the count of orders
---@field kinds integer a bit for each kind of point
---@field tasks integer
---@field worth string for each point, as "I2", the count of outcomes that may give a new order
---@field fineWorth string the same for slips and splits, which `worth` leaves out
---@field outcomes string the same, of all its outcomes
---@field arrivals string as in host/kit/races.h
---@field crossings string likewise
---@field exact integer the exact time of the first so many arrivals matters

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
  if not keys.knowsProfile(profile) then
    error(("unknown profile '%s'; write node, node10 or browser"):format(profile), 0)
  end
  return {
    version = keys.VERSION,
    profile = profile,
    slack = explorer.setting(given, "slack", 4, 0, keys.MOST_SLACK),
    resets = explorer.setting(given, "resets", 0, 0, keys.MOST_RESETS),
    runs = explorer.setting(given, "runs", 5000, 1, 1 << 30),
    seed = explorer.setting(given, "seed", 1, 0, 1 << 32),
  }
end

--- The races of one run.
---@param setting loophost.Setting
---@param plan loophost.Plan
---@param spare userdata? races that are done with
---@return userdata
function explorer.races(setting, plan, spare)
  return internal.races(
    setting.version,
    setting.slack,
    setting.resets,
    plan.style or 0,
    plan,
    spare
  )
end

---@param packed string from internal.course
---@return loophost.Course
function explorer.readCourse(packed)
  local effort, breadth, followed, cuts, version, kinds, replies, tasks, at = COURSE:unpack(packed)
  local picked, points, arrivals, exact, crossed
  picked, points, arrivals, exact, crossed, at = SIZES:unpack(packed, at)
  ---@type fun(size: integer): string
  local function read(size)
    at = at + size
    return packed:sub(at - size, at - 1)
  end
  local course = {
    followed = followed == 1,
    cuts = cuts,
    version = version,
    cost = math.max(1, effort / EFFORT_PER_RUN),
    breadth = breadth,
    kinds = replies > 0 and kinds | REPLIES or kinds,
    tasks = tasks,
    exact = exact,
    picks = read(8 * picked),
    worth = read(2 * points),
    fineWorth = read(2 * points),
    outcomes = read(2 * points),
    arrivals = read(20 * arrivals),
    crossings = read(12 * crossed),
  }
  return course
end

--- The plan that repeats a run.
---@param course loophost.Course
---@return loophost.Plan
function explorer.planOf(course)
  local plan = { ("i4"):rep(#course.picks // 4):unpack(course.picks) }
  plan[#plan] = nil -- where the reading ended
  return plan
end

--- The plans that extend those of the runs that it is given, the shortest first.
---@return fun(plan: loophost.Plan, counts: string) add with a course's `worth` or `outcomes`
---@return fun(): loophost.Plan? take
function explorer.tree()
  ---@type table<integer, { plan: loophost.Plan, first: integer, counts: string }>
  local nodes = {}
  local oldest, newest, point, outcome = 1, 0, 0, 0

  local function add(plan, counts)
    local first = #plan > 0 and plan[#plan - 1] + 1 or 0
    if 2 * first >= #counts then return end
    newest = newest + 1
    nodes[newest] = { plan = plan, first = first, counts = counts:sub(2 * first + 1) }
  end

  local function take()
    while nodes[oldest] do
      local node = nodes[oldest]
      outcome = outcome + 1
      if 2 * point == #node.counts then
        nodes[oldest], oldest, point, outcome = nil, oldest + 1, 0, 0
      elseif outcome < string.unpack("I2", node.counts, 2 * point + 1) then
        local plan = { ties = node.plan.ties, table.unpack(node.plan) }
        plan[#plan + 1], plan[#plan + 2] = node.first + point, outcome
        return plan
      else
        point, outcome = point + 1, 0
      end
    end
  end
  return add, take
end

--- The plan of a search's random run of this number, from 0.
---@param seed integer
---@param number integer
---@param kinds integer of the points that the search has met
---@param longest { tasks: integer, points: integer } of its runs
---@return loophost.Plan
local function randomPlan(seed, number, kinds, longest)
  local style = kinds & (REPLIES | CHOICES) == 0 and SCATTER or STYLES[1 + number % #STYLES]
  local depth = number // #STYLES % MOST_DEPTH + (style == SCATTER and 1 or 0)
  local length = style == SCATTER and longest.points or longest.tasks
  return { seed << 30 | number, depth, length, style = style }
end

---@param bits integer
---@param words table<integer, string> for each bit, from 1
---@return string[]
local function inWords(bits, words)
  local list = {}
  for bit = 0, 15 do
    if bits >> bit & 1 == 1 then list[#list + 1] = words[bit + 1] end
  end
  return list
end

--- The plans of the search in full. Those that reorder, those that slip or split, and those that
--- move an arrival take turns, so that the many of one sort cannot starve another.
---@param slack integer
---@return fun(plan: loophost.Plan, course: loophost.Course): boolean add true if it skips times
---@return fun(): loophost.Plan? take
local function frontier(slack)
  local addCoarse, takeCoarse = explorer.tree()
  local addFine, takeFine = explorer.tree()
  local addCrossings, takeCrossing = crossings.queue(slack)
  local takers, turn = { takeCoarse, takeFine, takeCoarse, takeCrossing }, 0

  local function add(plan, course)
    addCoarse(plan, course.worth)
    addFine(plan, course.fineWorth)
    return addCrossings(plan, course)
  end

  local function take()
    for _ = 1, #takers do
      turn = turn % #takers + 1
      local plan = takers[turn]()
      if plan then return plan end
    end
  end
  return add, take
end

--- Calls `run` with one plan after another. That returns what internal.course says of the run, or
--- nil if it was killed; and its result, if any; or false, to end the search. A result has a `text`
--- that tells it from the others.
---@param search loophost.Search
---@param run fun(plan: loophost.Plan): string?, table|false|nil
---@param hunts boolean? for one run of a rare kind, so random runs start early
---@return table[] results the distinct ones, each given its `key`
---@return loophost.Coverage
function explorer.search(search, run, hunts)
  local results, seen, runs, cuts, isOver = {}, {}, 0, 0, false
  local kinds, longest, breadth = 0, { tasks = 0, points = 0 }, 1
  local add, take = frontier(search.slack)

  ---@param plan loophost.Plan
  ---@return number cost
  local function try(plan)
    local packed, result = run(plan)
    runs, isOver = runs + 1, result == false
    local course = packed and not isOver and explorer.readCourse(packed)
    -- Slow I/O or the program's own chance has changed the points, so this key would not repeat.
    local strayed = course and not course.followed
    cuts = cuts | (course and course.cuts or KILLED) | (strayed and STRAYED or 0)
    if result and not seen[result.text] and not strayed then
      seen[result.text], result.key =
        true,
        keys.make(
          search,
          course and explorer.planOf(course) or plan,
          course and course.version or nil
        )
      results[#results + 1] = result
    end
    if not course then return 1 end
    kinds, breadth = kinds | course.kinds, runs == 1 and course.breadth or breadth
    if not plan.style and not strayed then
      if add(plan, course) then cuts = cuts | COARSE end
      longest.tasks = math.max(longest.tasks, math.min(course.tasks, 2 * longest.tasks + 64))
      longest.points = math.max(longest.points, #course.worth // 2)
    end
    return course.cost
  end

  -- The bound goes to the way that has a chance to use it well, and a fifth as much to the other.
  local spent, drawn, samples = try({}), 0, 0
  local inFull, atRandom = search.runs, search.runs // 5 + 1
  local isVast = breadth > inFull
  if isVast then
    inFull, atRandom = atRandom, inFull
  end
  local plan = take()
  while plan and not isOver and (spent < inFull or drawn < atRandom) do
    local isLarge = breadth > SMALL or spent > SMALL
    local takesTurns = hunts and isLarge and samples < (runs - samples) * (isVast and 5 or 1)
    if drawn < atRandom and (spent >= inFull or takesTurns) then
      drawn, samples = drawn + try(randomPlan(search.seed, samples, kinds, longest)), samples + 1
    else
      spent = spent + try(plan)
      plan = isOver and plan or take()
    end
  end
  cuts = cuts | (plan and BOUND or 0)
  return results,
    {
      exhaustive = cuts == 0,
      over = inWords(kinds, KINDS),
      unvaried = inWords(cuts, UNVARIED),
      runs = runs,
      slack = search.slack,
      seed = search.seed,
    }
end

---@param coverage loophost.Coverage
---@return string
function explorer.describe(coverage)
  local over = table.concat(coverage.over, ", "):gsub(", ([^,]*)$", " and %1")
  local how = over == "" and explorer.NO_CHOICE or "exhaustive over " .. over
  local reasons = table.move(coverage.unvaried, 1, #coverage.unvaried, 1, {})
  if reasons[#reasons] == UNVARIED[#UNVARIED] then
    reasons[#reasons] = nil
    how = ("sampled from seed %d, so there may be more"):format(coverage.seed)
    how = table.concat({ how, table.unpack(reasons) }, "; ")
  elseif reasons[1] then
    how = "not exhaustive: " .. table.concat(reasons, "; ")
  end
  local plural = coverage.runs == 1 and "" or "s"
  return ("%d ms of slack, %d run%s, %s"):format(coverage.slack, coverage.runs, plural, how)
end

return explorer

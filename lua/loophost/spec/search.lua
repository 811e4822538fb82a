-- Runs a scenario under many schedules. The first that fails is shrunk, and raised with its story.
local explorer = require("loophost.explorer")
local internal = require("loophost.internal")
local keys = require("loophost.explorer.keys")
local runner = require("loophost.spec.runner")
local scenario = require("loophost.spec.scenario")

local search = {}

local ENDLESS, ENDLESS_COST = "^the scenario does not end", 1000 -- such a run takes seconds
local DEADLOCK = ENDLESS .. ": it would wait for ever" -- but not this one

---@type userdata? races are large, so one is kept for the next search
local spare = nil
local GIVES_BACK = { __close = function(holder) spare = holder[1] end }

--- One of the elements.
---@generic T
---@param list T[]
---@return T
function search.choose(list)
  if type(list) ~= "table" then scenario.blame("choose takes a list, not " .. type(list)) end
  local count = math.tointeger(list.n) or #list
  if count < 1 then scenario.blame("choose takes a list with at least one element") end
  return list[internal.choose(count)]
end

---@param failure loophost.Failure?
---@return boolean
local function isEndless(failure)
  local problem = failure and failure.problem
  return type(problem) == "string" and problem:find(ENDLESS) ~= nil and not problem:find(DEADLOCK)
end

---@param word string
---@return string
local function forShell(word)
  return word:find("^[%w_./+=:@-]+$") and word or "'" .. word:gsub("'", [['\'']]) .. "'"
end

---@param text string
local function note(text)
  io.stderr:write(("loophost.spec: %s: %s\n"):format(internal.here() or "?", text))
end

--- How to see the run again.
---@param key string
---@param lines string[]
local function addKey(key, lines)
  lines[#lines + 1] = ("Repeat it with { replay = %q }."):format(key)
  -- With no script, as under -e, arg[0] is the interpreter.
  if type(arg) ~= "table" or not (arg[0] and arg[-1]) then return end
  local words = runner.arguments()
  for i, word in ipairs(words) do
    words[i] = forShell(tostring(word))
  end
  local command = "See it as a page: loophost --replay=%s --trace=race.html %s"
  lines[#lines + 1] = command:format(key, table.concat(words, " "))
end

--- Tells the story of a failure.
---@param run fun(plan: loophost.Plan): loophost.Failure?
---@param races userdata which `run` uses
---@param plan loophost.Plan
---@param failure loophost.Failure
---@param shrinks boolean whether to look for a simpler plan first
---@return loophost.Plan, loophost.Failure, string[] lines, loophost.Mark[]?, integer version
local function explain(run, races, plan, failure, shrinks)
  local shrink, story = require("loophost.explorer.shrink"), require("loophost.explorer.story")
  local latest, endless = nil, 0

  ---@type loophost.Attempt
  local function attempt(each)
    latest = run(each)
    local course = explorer.readCourse(internal.course(races))
    if isEndless(latest) then
      endless, course.cost = endless + 1, course.cost + ENDLESS_COST
    end
    return latest ~= nil and not runner.isVerdict(latest.problem), course, races
  end

  if shrinks then plan = shrink.hasten(attempt, shrink.simplest(attempt, plan)) end
  local seen = story.NOTHING_SEEN
  if isEndless(failure) or endless > 0 then
    attempt(plan) -- a hook would put the limit on a job out of action
  else
    seen = story.watch(attempt, plan, races, search.choose)
  end
  local version = explorer.readCourse(internal.course(races)).version
  local lines, marks
  if latest then
    failure = latest
    lines, marks = story.tell(
      function(each) return attempt(endless > 0 and {} or each) end,
      races,
      seen
    )
  else
    lines = {
      "The same schedule passed when it was run again, so the scenario depends on something else:",
      "state that outlives a run, the order of next, an address, or real I/O.",
    }
  end
  return plan, failure, lines, marks, version
end

--- Calls `begin` for each run. That returns the run's main function; and, unless only failures
--- are of interest, a function that gives the result for explorer.search.
---@param begin fun(): function, (fun(): table)?
---@param options loophost.ExploreOptions
---@param wantsAll boolean
---@return table[] results
---@return loophost.Coverage
function search.run(begin, options, wantsAll)
  local setting =
    scenario.blaming(pcall(explorer.settings, options.profile or internal.profile(), options))
  local given, only = not options.replay and explorer.given, nil
  local key = given and given.key or options.replay
  if key then
    setting, only = scenario.readKey(key, not given and options.profile or nil)
  end
  local races, finish, failure, failed = explorer.races(setting, {}, spare), nil, nil, nil
  spare = nil
  local _ <close> = setmetatable({ races }, GIVES_BACK)

  ---@param plan loophost.Plan
  ---@param isHasty boolean?
  ---@return loophost.Failure?
  local function run(plan, isHasty)
    local main
    main, finish = begin()
    explorer.races(setting, plan, races)
    return scenario.isolate(main, options, setting.profile, races, nil, isHasty)
  end

  local results, coverage
  if only then
    failure = run(only)
    local followed = explorer.readCourse(internal.course(races)).followed
    if given and followed then given.fitted = true end
    if failure then
      local lines, marks = {}, nil
      local trace = package.loaded["loophost.trace"]
      if trace and not runner.isVerdict(failure.problem) then -- a page tells the story too
        lines, marks = select(3, trace.aside(explain, run, races, only, failure, false))
      end
      local where = ("in the run of { replay = %q }"):format(key)
      scenario.raise(failure, { where, table.unpack(lines or {}) }, marks)
    end
    if not followed and not given then scenario.blame(keys.misfit(key)) end
    if followed then note(("the run of { replay = %q } passes"):format(key)) end
    results = { finish and finish() }
    if finish then results[1].key = key end
    return results,
      {
        exhaustive = false,
        over = {},
        unvaried = { "only the run of the key was made" },
        runs = 1,
        slack = setting.slack,
        seed = 0,
      }
  end

  results, coverage = explorer.search(setting, function(plan)
    failure = run(plan, not wantsAll)
    local course = internal.course(races)
    if not failure then return course, finish and finish() end
    failed = course
    return course, false
  end, not wantsAll)
  if failure and runner.isVerdict(failure.problem) then scenario.raise(failure, {}) end
  if failure then
    local found = explorer.planOf(explorer.readCourse(failed))
    local plan, simplest, lines, _, version = explain(run, races, found, failure, true)
    lines[#lines + 1] = ("The search came to it in run %d."):format(coverage.runs)
    addKey(keys.make(setting, plan, version), lines)
    scenario.raise(simplest, lines)
  end

  if not coverage.exhaustive then
    note(explorer.describe(coverage))
  elseif #coverage.over == 0 or not wantsAll and coverage.runs == 1 then
    -- The clock alone is something to explore, but a check of one run has checked no race.
    local hasReplies = table.concat(coverage.over):find("replies")
    note(hasReplies and "no reply here has anything to race with" or explorer.NO_CHOICE)
  end
  return results, coverage
end

return search

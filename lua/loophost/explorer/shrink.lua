-- Turns a run that fails into one that fails with as few departures as can be found. Taking one
-- departure out of a plan renumbers the later points, so most of the work is done on guides, which
-- know a reply by its name: see host/kit/choices.h.
local explorer = require("loophost.explorer")
local internal = require("loophost.internal")

local shrink = {}

local BOUND = 3000 -- runs, counted as a search counts them
local FAR = 20 -- tasks, after so many of which a late reply may be later than it need be
local GUIDE, MOST_GUIDED = 5, 1024

--- Makes a run, and says whether it failed. Its races last until the next call.
---@alias loophost.Attempt fun(plan: loophost.Plan): boolean, loophost.Course, userdata

---@class loophost.Step
---@field kind "task"|"ask"|"hold"|"reply"|"pull"|"depart"|"note"
---@field name integer
---@field value integer
---@field detail string
---@field origin string?
---@field time integer
---@field traffic loophost.Traffic? of the network
---@field isTold boolean? by the story

---@class loophost.Traffic
---@field kind "connect"|"accept"|"read"|"end"|"reset"|"write"|"failure"
---@field isServer boolean
---@field connection integer
---@field size integer
---@field start string the first of those bytes

---@param kind string?
---@return loophost.Traffic?
local function traffic(kind, isServer, connection, size, start)
  return kind
    and { kind = kind, isServer = isServer, connection = connection, size = size, start = start }
end

---@param races userdata
---@return loophost.Step[]
function shrink.steps(races)
  local steps = {}
  for i = 1, internal.step(races) do
    local kind, name, value, detail, origin, time = internal.step(races, i)
    steps[i] =
      { kind = kind, name = name, value = value, detail = detail, origin = origin, time = time }
    steps[i].traffic = traffic(select(7, internal.step(races, i)))
  end
  return steps
end

--- The tasks, replies and departures of a run in their order, and then the replies that were still
--- to come. As a guide, they repeat the run.
---@param steps loophost.Step[]
---@return loophost.Step[]
function shrink.sequence(steps)
  local sequence, came, rivals = {}, {}, 0
  for _, step in ipairs(steps) do
    if step.kind ~= "ask" and step.kind ~= "hold" and step.kind ~= "note" then
      sequence[#sequence + 1], came[step.name] = step, true
      if step.kind == "task" then rivals = step.value + 1 end
    end
  end
  for _, step in ipairs(steps) do
    if step.kind == "ask" and not came[step.name] then
      sequence[#sequence + 1] = { kind = "ask", name = step.name, value = rivals }
    end
  end
  return sequence
end

---@param sequence loophost.Step[]
---@param pulls boolean? whether its replies come before the others, or after them
---@return loophost.Plan
function shrink.guide(sequence, pulls)
  local plan = { pulls and 1 or 0, style = GUIDE }
  for _, step in ipairs(sequence) do
    if step.kind ~= "task" and #plan < 2 * MOST_GUIDED then
      plan[#plan + 1], plan[#plan + 2] = step.name, step.value
    end
  end
  return plan
end

--- Takes ever smaller pieces out of a list, for as long as what is left still fails.
---@param list any[]
---@param unit integer elements that go together
---@param fails fun(list: any[]): boolean
local function reduce(list, unit, fails)
  local size = #list // unit
  while size > 0 do
    local at, before = 1, #list
    while at <= #list do
      local rest = table.move(list, 1, at - 1, 1, {})
      table.move(list, at + size * unit, #list, at, rest)
      if fails(rest) then
        list = rest
      else
        at = at + size * unit
      end
    end
    size = size > 1 and (size + 1) // 2 or #list < before and 1 or 0
  end
end

---@param attempt loophost.Attempt
---@param best loophost.Plan which has failed
---@return loophost.Plan
function shrink.simplest(attempt, best)
  local spent = 0

  ---@param plan loophost.Plan
  ---@return boolean, loophost.Course?, userdata?
  local function fails(plan)
    if #best <= 2 or spent >= BOUND then return false end
    local failed, course, races = attempt(plan)
    spent = spent + course.cost
    local taken = failed and explorer.planOf(course) or best
    -- Of a chain of messages, a guide keeps the last, whose lateness makes the plainest story.
    local isPlainer = plan.style and course.kinds & explorer.NETWORK ~= 0
    if #taken < #best or isPlainer and #taken == #best then best = taken end
    return failed, course, races
  end

  local failed, _, races = fails(best)
  if not failed or not races then return best end
  local sequence = {}
  for _, step in ipairs(shrink.sequence(shrink.steps(races))) do
    if step.kind ~= "task" then sequence[#sequence + 1] = step end
  end
  for _, pulls in ipairs({ false, true }) do
    reduce(sequence, 1, function(rest) return (fails(shrink.guide(rest, pulls))) end)
  end
  reduce(best, 2, fails)

  -- What is left of the bound goes to the proof that no shorter plan fails.
  local add, take = explorer.tree()
  ---@type loophost.Plan?
  local plan = {}
  while plan and #plan < #best do
    local _, course = fails(plan)
    if not course then break end
    if #plan + 2 < #best and course.followed then add(plan, course.outcomes) end
    plan = take()
  end
  return best
end

--- The least number above `low` and up to `high` that `holds` is true of, as it is of `high`.
---@type fun(low: integer, high: integer, holds: fun(number: integer): boolean): integer
local function bisect(low, high, holds)
  while high - low > 1 do
    local middle = (low + high) // 2
    if holds(middle) then
      high = middle
    else
      low = middle
    end
  end
  return high
end
shrink.bisect = bisect

--- A reply that is held back comes when nothing else can happen, which beside a heartbeat may be
--- minutes after it has done its harm. This has each reply come as early as still fails.
---@param attempt loophost.Attempt
---@param best loophost.Plan which has failed
---@return loophost.Plan
function shrink.hasten(attempt, best)
  local failed, _, races = attempt(best)
  local steps, departures, heldAt = failed and shrink.steps(races) or {}, {}, {}
  for i, step in ipairs(steps) do
    if step.kind == "hold" then heldAt[step.name] = heldAt[step.name] or step.value end
    local isLate = step.kind == "reply" and heldAt[step.name]
    if isLate or step.kind == "pull" or step.kind == "depart" then
      departures[#departures + 1] = step
    end
    -- The outcome of an arrival is 1 more than its delay.
    if step.detail == "arrival" and steps[i + 1] then
      step.value = 1 + steps[i + 1].time - step.time
    end
  end
  for _, step in ipairs(departures) do
    local least = step.detail == "arrival" and 1
      or step.kind == "reply" and step.value - heldAt[step.name] > FAR and heldAt[step.name]
    step.value = bisect(least or step.value, step.value, function(value)
      step.value = value
      local fails, course = attempt(shrink.guide(departures))
      local plan = explorer.planOf(course)
      if not fails or #plan > 4 * #departures then return false end
      best = plan
      return true
    end)
  end
  return best
end

return shrink

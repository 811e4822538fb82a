-- Plans that move the arrival of a reply, so that a timer which follows it crosses another: see
-- host/kit/arrivals.h. Each moves one arrival later by the least that makes one crossing, and drops
-- the departures after it, which the search then finds anew. Any order of the timers has earliest
-- times of arrival that give it, and such steps lead up to those and never past them.
--
-- An arrival that was moved is *tied* to the one whose timer it was moved past. To move that one
-- past it in turn would only give the first order again, a millisecond later, and so on for ever.
local crossings = {}

local ARRIVAL, ARRIVAL_SIZE = "=i4i4i4i4i4", 20
local CROSSING, CROSSING_SIZE = "=i4i4i4", 12
local LAST_MOMENT = 1 -- the outcome that comes 1 ms before the end of the room
local MOST_EXACT, COARSE_STEPS = 128, 16 -- a longer room is tried in so many steps, not at each ms

--- The departures of a plan before a point, and then that point with a delay.
---@param plan loophost.Plan
---@param point integer
---@param outcome integer
---@return loophost.Plan
local function branch(plan, point, outcome)
  local new = {}
  while plan[#new + 1] and plan[#new + 1] < point do
    table.move(plan, #new + 1, #new + 2, #new + 1, new)
  end
  new[#new + 1], new[#new + 2] = point, outcome
  return new
end

--- Calls `found` with each plan that a run's crossings call for.
---@param plan loophost.Plan
---@param course loophost.Course
---@param slack integer
---@param found fun(plan: loophost.Plan, tie: integer)
local function derive(plan, course, slack, found)
  local ties, made = plan.ties or {}, {}

  ---@type fun(number: integer): integer, integer, integer, integer, integer
  local function arrival(number)
    return ARRIVAL:unpack(course.arrivals, (number - 1) * ARRIVAL_SIZE + 1)
  end

  ---@type fun(number: integer, point: integer, outcome: integer, tie: integer)
  local function move(number, point, outcome, tie)
    local name = ("%d %d %d"):format(number, outcome, tie)
    if point < 0 or made[name] then return end
    local new = branch(plan, point, outcome)
    new.ties = table.move(ties, 1, number - 1, 1, { [number] = tie })
    made[name] = true
    found(new, tie)
  end

  -- What does not fit before the next timer is asked of the arrival which that timer follows.
  for at = 1, #course.crossings, CROSSING_SIZE do
    local mover, other, ms = CROSSING:unpack(course.crossings, at)
    while mover > 0 do
      while other > mover do
        other = ties[other] or select(4, arrival(other))
      end
      if other == mover then break end
      local point, delay, room, _, before = arrival(mover)
      -- Slips of the clock may make up for the last few milliseconds.
      if delay < room and delay + ms <= room + slack then
        move(mover, point, 1 + math.min(delay + ms, room), other)
      end
      mover, ms = delay + ms > room and before or 0, delay + ms - room
    end
  end

  for number = 1, course.exact do
    local point, delay, room = arrival(number)
    local step = room > MOST_EXACT and room // COARSE_STEPS or 1
    if delay == 0 and room > 2 then move(number, point, LAST_MOMENT, 0) end
    if delay < room then move(number, point, 1 + math.min(delay + step, room), 0) end
  end
end

--- Whether the exact time of an arrival matters that has too many times to try them all.
---@param course loophost.Course
---@return boolean
local function isCoarse(course)
  for number = 1, course.exact do
    local _, _, room = ARRIVAL:unpack(course.arrivals, (number - 1) * ARRIVAL_SIZE + 1)
    if room > MOST_EXACT then return true end
  end
  return false
end

--- The plans that the runs which it is given call for, each once, the oldest first.
---@param slack integer
---@return fun(plan: loophost.Plan, course: loophost.Course): boolean add true if it skips times
---@return fun(): loophost.Plan? take
function crossings.queue(slack)
  local runs, oldest, newest = {}, 1, 0
  local plans, taken, seen = {}, 0, {}

  local function found(plan, tie)
    local name = table.concat(plan, " ") .. ":" .. tie
    if not seen[name] then plans[#plans + 1] = plan end
    seen[name] = true
  end

  local function add(plan, course)
    if course.crossings == "" and course.exact == 0 then return false end
    newest = newest + 1
    runs[newest] = { plan = plan, course = course }
    return isCoarse(course)
  end

  local function take()
    while taken == #plans and runs[oldest] do
      plans, taken = {}, 0
      derive(runs[oldest].plan, runs[oldest].course, slack, found)
      runs[oldest], oldest = nil, oldest + 1
    end
    if taken == #plans then return nil end
    taken = taken + 1
    return plans[taken]
  end
  return add, take
end

return crossings

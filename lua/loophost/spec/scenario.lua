-- Runs a function on a fresh loop, where os.time and os.date follow the virtual clock.
local explorer = require("loophost.explorer")
local internal = require("loophost.internal")
local keys = require("loophost.explorer.keys")
local repeatable = require("loophost.spec.repeatable")
local runner = require("loophost.spec.runner")

local now = require("loophost").now

local scenario = {}

local TIMEOUT, BUSY_TIMEOUT = 10000, 2000

---@class loophost.Failure
---@field problem any
---@field traceback string

--- Raises at the line of the spec that called the kit.
---@param message string
function scenario.blame(message) error(("%s: %s"):format(internal.here() or "?", message), 0) end

--- For the results of a pcall.
---@param ok boolean
---@return any ...
function scenario.blaming(ok, ...)
  if not ok then scenario.blame(...) end
  return ...
end

local realTime, realDate = os.time, os.date
---@type integer? when the running scenario began, in the seconds of os.time
local startedAt = nil

-- A module that is loaded in a scenario may keep these two for good.
local function time(date)
  if date ~= nil or not startedAt then return realTime(date) end
  return startedAt + math.floor(now() / 1000)
end

local function date(format, at) return realDate(format, at == nil and time() or at) end

---@type loophost.Ticket[]? those that the running scenario has made
local tickets = nil

--- As runner.expect, which cannot see the test from inside a scenario.
---@param ticket loophost.Ticket
function scenario.expect(ticket)
  if not tickets then return runner.expect(ticket) end
  tickets[#tickets + 1] = ticket
end

--- Runs `main` until no work is left.
---@param main function
---@param options loophost.SpecOptions
---@param profile string?
---@param races userdata?
---@param tidy function? runs on the same loop after a failure, until it raises
---@param isHasty boolean? keeps no origins, for a run that would be made again to be explained
---@return loophost.Failure?
function scenario.isolate(main, options, profile, races, tidy, isHasty)
  local outerTime, outerDate, outerStart, outerTickets = os.time, os.date, startedAt, tickets
  local follows = options.clock ~= "real" or outerStart
  if follows then
    if not outerStart and outerTime ~= time then realTime = outerTime end
    if not outerStart and outerDate ~= date then realDate = outerDate end
    startedAt = outerTime()
    os.time, os.date = time, date -- luacheck: ignore 122
  end
  local _ <close> = races and repeatable() or nil
  local made, loop = {}, { profile = profile, clock = options.clock }
  local waiting, busy = options.timeout or TIMEOUT, options.timeout or BUSY_TIMEOUT
  tickets = made
  local called, ok, problem, traceback =
    pcall(internal.isolate, main, loop, waiting, races, busy, tidy, isHasty)
  startedAt, tickets = outerStart, outerTickets
  if follows then
    os.time, os.date = outerTime, outerDate -- luacheck: ignore 122
  end
  scenario.blaming(called, ok)
  if not ok then return { problem = problem, traceback = traceback } end
  for _, ticket in ipairs(made) do
    if not ticket.hasRun then scenario.expect(ticket) end
  end
end

--- Ends each stack of a traceback where the kit begins, and leaves LuaUnit's assertions out.
---@param traceback string
---@return string
local function withoutKit(traceback)
  local text, inKit =
    traceback:gsub("\t%[C%]: in function 'pcall'\n(\tloophost%.spec[:.])", "%1"), false
  text = text:gsub("\n[^\n]*", function(line)
    inKit = line:find("^\n\t") and (inKit or line:find("^\n\tloophost%.spec[:.]")) and true or false
    return inKit and "" or line
  end)
  text = text:gsub("\n\t%[C%]: in function 'error'(\n[^\n]*luaunit%.lua:)", "%1")
  text = text:gsub("\n\t[^\n]*luaunit%.lua:%d+:[^\n]*", "")
  return (text:gsub("^stack traceback:\n([^\t])", "%1"):gsub("^stack traceback:$", ""))
end

---@param failure loophost.Failure
---@param lines string[] that say in which run it was
---@param marks loophost.Mark[]? for a trace
function scenario.raise(failure, lines, marks)
  local isNews, traceback = #lines > 0, withoutKit(failure.traceback)
  lines[#lines + 1] = traceback ~= "" and traceback or nil
  local trace = package.loaded["loophost.trace"]
  if trace and not runner.isVerdict(failure.problem) then
    trace.scenarioFailed(failure, table.concat(lines, "\n"), marks)
  end
  runner.raise(failure.problem, #lines > 0 and "\n" .. table.concat(lines, "\n") or "", isNews)
end

--- Reads a key, which must agree with the other options.
---@param key string
---@param profile string?
---@param clock string?
---@return loophost.Setting, loophost.Plan
function scenario.readKey(key, profile, clock)
  local setting, plan = scenario.blaming(pcall(keys.read, key))
  if (profile or setting.profile) ~= setting.profile or (clock or "virtual") ~= "virtual" then
    local text = "the key '%s' is for the profile %s on the virtual clock"
    scenario.blame(text:format(key, setting.profile))
  end
  return setting, plan
end

--- Runs `main` once, as the options say, and raises its first error.
---@param main function
---@param options loophost.SpecOptions
---@param profile string?
---@param tidy function? as for isolate
function scenario.run(main, options, profile, tidy)
  local key, races = options.replay, nil
  if key then
    local setting, plan = scenario.readKey(key, profile, options.clock)
    profile, races = setting.profile, explorer.races(setting, plan)
  end
  local failure = scenario.isolate(main, options, profile, races, tidy)
  if failure then
    local where = key and ("in the run of { replay = %q }"):format(key)
    scenario.raise(failure, { where or profile and "under " .. profile })
  elseif races and not explorer.readCourse(internal.course(races)).followed then
    scenario.blame(keys.misfit(key --[[@as string]]))
  end
end

return scenario

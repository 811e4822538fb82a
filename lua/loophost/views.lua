-- The command's --trace, --compare, --explore and --replay. The last three need a script to start
-- afresh many times, so the command starts a child for each run, which runs it as usual.
local explorer = require("loophost.explorer")
local internal = require("loophost.internal")
local keys = require("loophost.explorer.keys")

local views = {}

--- The options as they were written; one with no value is "".
---@class loophost.CommandLine
---@field rerun fun(order: string, ms: integer): string?, integer?, string? nothing in a child that
---  goes on from here; else the child's output, status and reply
---@field order string? in a child that has started from the beginning
---@field reply fun(text: string) for a child
---@field isTerminal fun(descriptor: integer): boolean
---@field script string?
---@field code string[]
---@field profile string?
---@field clock string?
---@field trace string?
---@field compare string?
---@field explore string?
---@field replay string?
---@field slack string?
---@field runs string?
---@field seed string?
---@field timeout string?

--- What the command calls when the script has ended.
---@class loophost.View
---@field finish fun(signal: string?, status: integer) any signal that ends the process

local WRONG_CALL, LEAST_WIDTH, MOST_SHOWN = 2, 12, 200

local function ignore() end

---@param call loophost.CommandLine
---@return integer
local function timeoutOf(call) return explorer.setting(call, "timeout", 10000, 1, 1 << 30) end

---@param call loophost.CommandLine
---@param descriptor integer
---@return boolean
local function hasColour(call, descriptor)
  local wanted = (os.getenv("NO_COLOR") or "") == "" and os.getenv("TERM") ~= "dumb"
  return wanted and call.isTerminal(descriptor)
end

---@param profile string
---@param races userdata?
local function prepare(profile, races)
  internal.disturb(profile, races)
  math.randomseed(0) -- so that runs differ only in their order
end

--- Gets a child ready for its run.
---@param call loophost.CommandLine
---@param order string a profile for --compare, and a key for --explore
---@return loophost.View
local function obey(call, order)
  if call.compare then
    prepare(order)
    return { finish = ignore }
  end
  local setting, plan = keys.read(order, true)
  local races = explorer.races(setting, plan)
  prepare(setting.profile, races)
  return { finish = function() call.reply(internal.course(races)) end }
end

--- Runs the script in a child, which leaves this coroutine for good.
---@param call loophost.CommandLine
---@param order string
---@return string[] lines what it wrote, and a last one for an exit status other than 0
---@return string? reply nil if it was killed
local function runOnce(call, order)
  local output, status, reply = call.rerun(order, timeoutOf(call))
  if not output then coroutine.yield(obey(call, order)) end
  local lines = {}
  for line in assert(output):gsub("[^\n]$", "%0\n"):gmatch("(.-)\n") do
    lines[#lines + 1] = line
  end
  if status ~= 0 then lines[#lines + 1] = ("(exit status %d)"):format(status) end
  return lines, reply
end

---@param call loophost.CommandLine
local function compare(call)
  local columns, lists = require("loophost.columns"), {}
  for i, profile in ipairs(explorer.PROFILES) do
    lists[i] = runOnce(call, profile)
  end
  local mark, width = columns.firstDifference(lists), math.tointeger(tonumber(os.getenv("COLUMNS")))
  width = math.max(LEAST_WIDTH, ((width or 120) - 12) // 3)
  local layout = { mark = mark, width = width, colour = hasColour(call, 1) }
  print(columns.format(explorer.PROFILES, lists, layout))
  print(mark and ("\nThe first difference is in line %d."):format(mark) or "\nAll three agree.")
end

---@param call loophost.CommandLine
---@param search loophost.Search
local function explore(call, search)
  local results, coverage = explorer.search(search, function(plan)
    local lines, course = runOnce(call, keys.make(search, plan))
    local text = #lines == 0 and "" or "  " .. table.concat(lines, "\n  ") .. "\n"
    return course, { text = text }
  end)
  local title = hasColour(call, 1) and "\27[1m--replay=%s\27[0m\n" or "--replay=%s\n"
  for i = 1, math.min(#results, MOST_SHOWN) do
    print(title:format(results[i].key) .. results[i].text)
  end
  local count = #results == 1 and "1 output" or #results .. " outputs"
  if #results > MOST_SHOWN then count = ("%s, of which %d are shown"):format(count, MOST_SHOWN) end
  print(("%s (%s)"):format(count, explorer.describe(coverage)))
end

---@param call loophost.CommandLine
local function checkCombination(call)
  ---@type fun(name: string, others: string[])
  local function excludes(name, others)
    for _, other in ipairs(call[name] and others or {}) do
      if call[other] then error(("--%s cannot be used with --%s"):format(name, other), 0) end
    end
  end
  excludes("compare", { "explore", "replay", "trace", "profile" })
  excludes("explore", { "replay", "trace" })
  for _, name in ipairs({ "slack", "runs", "seed" }) do
    if call[name] and not call.explore then error(("--%s needs --explore"):format(name), 0) end
  end
  if call.timeout and not (call.compare or call.explore) then
    error("--timeout needs --compare or --explore", 0)
  end
  if call.clock == "real" and (call.explore or call.replay) then
    error("races are explored and replayed on the virtual clock only", 0)
  end
end

--- For one run in this process.
---@param call loophost.CommandLine
---@return loophost.View
local function watch(call)
  local profile, races = call.profile or "node", nil
  if call.replay then
    local setting, plan = keys.read(call.replay)
    local own = setting.profile
    if (call.profile or own) ~= own then error("that key is for --profile=" .. own, 0) end
    profile, races = own, explorer.races(setting, plan)
    prepare(profile, races)
    if setting.version > 1 then explorer.given = { key = call.replay } end
  end
  local trace = call.trace and require("loophost.trace").start(call, profile, hasColour(call, 2))
  return {
    finish = function(signal, status)
      if trace then trace.finish(signal, status) end
      if not races or signal or explorer.given and explorer.given.fitted then return end
      if not explorer.readCourse(internal.course(races)).followed then
        error(keys.misfit(call.replay), 0)
      end
    end,
  }
end

--- Returns a view if this process must run the script, else the exit status.
---@param call loophost.CommandLine
---@return loophost.View|integer
function views.start(call)
  if call.order then return obey(call, call.order) end
  local ok, result = pcall(function()
    checkCombination(call)
    timeoutOf(call)
    if call.explore then return explorer.settings(call.profile or "node", call) end
    return call.compare or watch(call)
  end)
  if not ok then
    io.stderr:write("loophost: ", result, "\n")
    return WRONG_CALL
  end
  if not (call.compare or call.explore) then
    return result --[[@as loophost.View]]
  end
  collectgarbage("incremental") -- gives up the collector's room: a small process forks faster
  local thread = coroutine.create(call.compare and compare or explore)
  ok, result = coroutine.resume(thread, call, result)
  if not ok then error(result, 0) end
  return result or 0
end

--- For a script that does not compile: a trace's file gets the error, in place of an earlier run.
---@param call loophost.CommandLine
---@param message string
---@return loophost.View|integer
function views.refuse(call, message)
  if (call.trace or "") == "" or call.compare or call.explore then return WRONG_CALL end
  local ok, trace = pcall(require("loophost.trace").start, call, call.profile or "node")
  if not ok then return WRONG_CALL end -- the script's error is the one to report
  trace.follow({ kind = "error", errorKind = "syntax", message = message, time = 0 })
  return trace
end

return views

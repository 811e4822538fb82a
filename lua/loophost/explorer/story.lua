-- Tells how a run departs from the ordinary one, and what ran in it, by the lines of the source.
local explorer = require("loophost.explorer")
local internal = require("loophost.internal")
local shrink = require("loophost.explorer.shrink")
local sources = require("loophost.trace.sources")
local values = require("loophost.spec.values")

local story = { NOTHING_SEEN = { called = {}, asked = {}, lists = {} } }

local MOST_TOLD, MOST_LISTED, LAST_LISTED, MOST_VALUE = 8, 12, 3, 40
local HEARTBEAT = 4 -- runs, from which a timer is one
local TASKS = { timeout = "set", interval = "set", immediate = "set", frame = "asked for" }
local ROUTINE = { pending = true, close = true, connect = true, accept = true }
local RUNNERS = { "luaunit%.lua$", "luassert[/\\]", "busted[/\\]" }

--- What a call hook saw during the steps of these numbers.
---@class loophost.Sightings
---@field called table<integer, string> the first function with a name
---@field asked table<integer, string> the values of a reply, and who wanted it
---@field lists table<integer, table> what spec.choose was given

---@param info debuginfo
---@return boolean
local function isUsers(info) return info.what ~= "C" and not info.source:find("^=loophost%.") end

--- In a hook: whether the function is part of an assertion, which explains nothing.
---@return boolean
local function isAsserting()
  for level = 3, math.maxinteger do
    local info = debug.getinfo(level, "S")
    if not info or info.source:find("^=loophost%.") then break end
    for _, pattern in ipairs(RUNNERS) do
      if info.source:find(pattern) then return true end
    end
  end
  return false
end

--- Lua knows no name for a function that C calls, so its first line is asked before it.
---@param info debuginfo
---@param lineAt fun(place: string?): { name: string? }
---@return string?
local function nameOf(info, lineAt)
  local file = info.source:match("^@(.*)")
  local name = file and lineAt(file .. ":" .. info.linedefined).name
  name = name and name:match("[%w_]+$") or info.namewhat ~= "" and info.name or nil
  return name and info.namewhat ~= "metamethod" and not name:find("^__") and name or nil
end

---@param value any
---@return string
local function brief(value)
  local isShown, text = pcall(values.show, value)
  if not isShown then return type(value) end
  return #text <= MOST_VALUE and text
    or text:sub(1, utf8.offset(text, 0, MOST_VALUE + 1) - 1) .. "..."
end

---@param traffic loophost.Traffic
---@return string
local function showBytes(traffic)
  local text = values.show(traffic.start)
  return traffic.size == #traffic.start and text or ("%s... (%d bytes)"):format(text, traffic.size)
end

--- The call that a step of the network is for, as "the client's read at a.lua:3, on connection 1".
---@param step loophost.Step
---@param call string
---@return string
local function nameCall(step, call)
  local traffic = assert(step.traffic)
  local side, at = traffic.isServer and "server" or "client", step.origin and " at " .. step.origin
  return ("the %s's %s%s (connection %d)"):format(side, call, at or "", traffic.connection)
end

--- What comes over the network in a reply.
---@param step loophost.Step
---@return string
local function nameTraffic(step)
  local traffic = assert(step.traffic)
  local kind = traffic.kind
  if kind == "connect" or kind == "accept" then return nameCall(step, kind) end
  if kind == "failure" then
    return ("%s failed to send %s"):format(nameCall(step, "write"), showBytes(traffic))
  end
  if kind == "write" then return "room for " .. nameCall(step, "write") end
  local what = kind == "read" and showBytes(traffic) or kind == "end" and "the end" or "the reset"
  return what .. " for " .. nameCall(step, "read")
end

--- In a hook, as spec.anytime is called: its first value, and the line that called the mock.
---@return string
local function describeAsk()
  local parts, hasValue, value = {}, debug.getlocal(3, 1)
  if hasValue and debug.getinfo(3, "r").ntransfer > 0 then parts[1] = brief(value) end
  local mock = nil
  for level = 4, math.maxinteger do
    local info = debug.getinfo(level, "Sl")
    if not info then break end
    if isUsers(info) and mock then
      parts[#parts + 1] = ("for %s:%d"):format(info.short_src, info.currentline)
      break
    end
    mock = mock or isUsers(info)
  end
  return table.concat(parts, ", ")
end

--- Makes a run under a call hook. A hook of C's could not be put back, so that is left alone.
---@param attempt fun(plan: loophost.Plan): boolean, loophost.Course, userdata
---@param plan loophost.Plan
---@param races userdata which the attempt will use
---@param choose function spec.choose
---@return loophost.Sightings
function story.watch(attempt, plan, races, choose)
  local seen, lineAt = { called = {}, asked = {}, lists = {} }, sources.lineReader()
  local function hook()
    local info, step = debug.getinfo(2, "fnS"), internal.step(races)
    if info.func == internal.anytime then
      seen.asked[step + 1] = describeAsk()
    elseif info.func == choose then
      seen.lists[step + 1] = select(2, debug.getlocal(2, 1))
    elseif not seen.called[step] and isUsers(info) and not isAsserting() then
      seen.called[step] = nameOf(info, lineAt)
    end
  end
  local before = table.pack(debug.gethook())
  local _ <close> = type(before[1]) ~= "string"
    and setmetatable({}, { __close = function() debug.sethook(table.unpack(before, 1, 3)) end })
  if _ then debug.sethook(hook, "c") end
  attempt(plan)
  return seen
end

--- Gives each task and reply a `label`, and the first function that it `called`.
---@param steps table[]
---@param seen loophost.Sightings
---@return table<integer, string> the labels of the replies, by name
local function label(steps, seen)
  local labels, counts, running = {}, {}, nil
  ---@type fun(number: integer): string
  local function detail(number)
    return (seen.asked[number] or "") ~= "" and (" (%s)"):format(seen.asked[number]) or ""
  end
  for number, step in ipairs(steps) do
    if step.kind == "ask" and not step.traffic then
      local text = ("from %s%s"):format(step.origin or "?", detail(number))
      counts[text] = (counts[text] or 0) + 1
      step.text, step.count = text, counts[text]
    end
  end
  for number, step in ipairs(steps) do
    if step.kind == "ask" and step.traffic then
      labels[step.name] = nameTraffic(step)
    elseif step.kind == "ask" then
      local which = counts[step.text] > 1 and "reply " .. step.count or "the reply"
      labels[step.name] = which .. " " .. step.text
    elseif step.kind == "task" then
      local how = TASKS[step.detail]
      step.label = how and ("the %s %s at %s"):format(step.detail, how, step.origin or "?")
        or "the result of I/O" .. (step.origin and " at " .. step.origin or "")
      running = step
    elseif step.kind == "reply" or step.kind == "pull" then
      step.label, running = step.traffic and nameTraffic(step) or labels[step.name], step
    elseif step.kind == "note" then
      step.label = nameTraffic(step)
    elseif running and (step.detail == "split" or step.detail == "client") and step.traffic then
      step.whole, running.label = running.traffic, nameTraffic(step)
    end
    if running and not running.called then running.called = seen.called[number] end
  end
  -- A function that much calls, such as one that sends, says nothing about any one task.
  local callers = {}
  for _, step in ipairs(steps) do
    local name = step.label and step.called
    if name then
      callers[name] = (callers[name] or step.label) == step.label and step.label or ""
    end
  end
  for _, step in ipairs(steps) do
    if callers[step.called] == "" then step.called = nil end
  end
  return labels
end

--- Slides the reply at `from` in the sequence toward `to`, and returns the first task or reply
--- that it cannot pass without the failure going away.
---@param fails loophost.Attempt
---@param sequence loophost.Step[]
---@param from integer
---@param to integer
---@return loophost.Step?
---@return boolean? passesAll if there is none, so that this is only its neighbour
local function obstacle(fails, sequence, from, to)
  local passed = {}
  for at = from, to, to < from and -1 or 1 do
    local step = sequence[at]
    local isRoutine = step.kind == "task" and ROUTINE[step.detail] and sequence[from].traffic
    if at ~= from and step.kind ~= "depart" and not isRoutine then passed[#passed + 1] = at end
  end
  ---@type fun(count: integer): boolean
  local function failsPast(count)
    local at, moved = passed[count], table.move(sequence, 1, #sequence, 1, {})
    local rivals = sequence[at].value + (at > from and sequence[at].kind == "task" and 1 or 0)
    table.insert(moved, at, { name = table.remove(moved, from).name, value = rivals })
    local failed, course = fails(shrink.guide(moved))
    return failed and course.cuts & explorer.TOO_LONG == 0 -- or the reply could not be moved
  end
  if #passed == 0 or failsPast(#passed) then return sequence[passed[1]], true end
  local first = shrink.bisect(0, #passed, function(count) return not failsPast(count) end)
  return sequence[passed[first]]
end

--- A departure of the network.
---@param step table
---@return string
local function tellTraffic(step)
  local traffic = step.traffic
  if step.detail == "client" then return nameTraffic(step) .. " came ahead of its turn" end
  if step.detail == "split" then
    local isPart = step.whole and step.whole.size > traffic.size
    local how = isPart and "only %s of " .. showBytes(step.whole):gsub("%%", "%%%%") or "%s at once"
    return nameCall(step, "read") .. " got " .. how:format(showBytes(traffic))
  end
  if traffic.kind == "connect" then return nameCall(step, "connect") .. " was refused" end
  if traffic.kind == "write" then
    local part = traffic.size > 0 and ", after " .. showBytes(traffic) or ""
    return "a reset broke off " .. nameCall(step, "write") .. part
  end
  local loss = traffic.size > 0 and ", and " .. showBytes(traffic) .. " was lost" or ""
  return ("a reset came while %s waited%s"):format(nameCall(step, "read"), loss)
end

---@param step table
---@param list table? that was chosen from
---@param following table? the next step
---@return string
local function tellPoint(step, list, following)
  if step.traffic then
    return tellTraffic(step)
  elseif step.detail == "choice" then
    local value = list and ", " .. brief(list[step.value + 1]) or ""
    return ("spec.choose at %s gave element %d%s"):format(step.origin, step.value + 1, value)
  elseif step.detail == "arrival" and following then
    return ("%s came at %d ms"):format(following.label, following.time)
  end
  local what = step.detail == "slip" and "the clock slipped" or "I/O came in another order"
  return ("%s at %d ms"):format(what, step.time)
end

--- The first task that runs where the ordinary run has another.
---@param steps table[]
---@param ordinary table[]
---@return string?
local function tellSwap(steps, ordinary)
  for i, step in ipairs(steps) do
    local other = ordinary[i]
    if other and other.name ~= step.name then
      return ("%s came before %s"):format(step.label, other.label)
    end
  end
end

---@param steps table[]
---@return table[] those that are tasks or replies
local function whatRan(steps)
  local ran = {}
  for _, step in ipairs(steps) do
    ran[#ran + 1] = step.label and step or nil
  end
  return ran
end

--- Lists the tasks that may bear on the failure: not a heartbeat, nor the opening of a connection
--- or a write that was taken at once. If they are still many, only those of the story and the last.
---@param ran table[]
---@param lines string[]
local function list(ran, lines)
  local runs, bearing = {}, {}
  for _, step in ipairs(ran) do
    runs[step.label] = (runs[step.label] or 0) + 1
  end
  for i, step in ipairs(ran) do
    local isTask, kind = step.kind == "task", step.traffic and step.traffic.kind or step.detail
    local isRoutine = ROUTINE[kind] or isTask and TASKS[kind] and runs[step.label] >= HEARTBEAT
    if not isRoutine or step.isTold or i == #ran then bearing[#bearing + 1] = step end
  end
  local skipped = 0
  for i, step in ipairs(bearing) do
    if #bearing <= MOST_LISTED or i > #bearing - LAST_LISTED or step.isTold then
      if skipped > 0 then lines[#lines + 1] = ("  (%d more)"):format(skipped) end
      local called = step.called and (", which called `%s`"):format(step.called) or ""
      lines[#lines + 1], skipped = ("  at %d ms, %s%s"):format(step.time, step.label, called), 0
    else
      skipped = skipped + 1
    end
  end
end

--- A sentence for each of a run's first departures.
---@param attempt loophost.Attempt
---@param steps table[]
---@param seen loophost.Sightings
---@return string[] sentences, integer departures, boolean isByClockOrIo, loophost.Mark[]
local function tellDepartures(attempt, steps, seen)
  local labels, sequence, places, lastRan = label(steps, seen), shrink.sequence(steps), {}, 0
  for at, step in ipairs(sequence) do
    places[step.name], lastRan = at, step.kind == "ask" and lastRan or at
  end

  ---@type fun(word: string, from: integer, to: integer, mustMatter: boolean?): string?
  local function relate(word, from, to, mustMatter)
    ---@type table?, boolean?
    local other, passesAll = obstacle(attempt, sequence, from, to)
    if not other or passesAll and mustMatter then return nil end
    other.isTold = true
    local text = other.label or labels[other.name]
    if other.kind == "task" then text = ("%s, at %d ms"):format(text, other.time) end
    return other.called and ("%s `%s`, from %s"):format(word, other.called, text)
      or word .. " " .. text
  end

  local told, count, place, isHeld, isByClockOrIo = {}, 0, 0, {}, false
  local asks, asksFrom, marks = {}, {}, {}
  for number, step in ipairs(steps) do
    local kind, own, subject = step.kind, places[step.name], labels[step.name]
    if kind == "ask" and step.origin then
      asksFrom[step.origin] = (asksFrom[step.origin] or 0) + 1
      asks[step.name] = { origin = step.origin, count = asksFrom[step.origin] }
    end
    if kind ~= "ask" and kind ~= "hold" and kind ~= "note" then place = place + 1 end
    if kind == "hold" or kind == "pull" or kind == "depart" then count = count + 1 end
    if count > #told and #told < MOST_TOLD then
      local toldBefore = #told
      sequence[own].isTold = true
      if kind == "hold" then
        local verb = own > lastRan and "was still to come" or "came"
        local after = relate("after", own, math.min(own, place + 1)) or "late"
        told[count], isHeld[step.name] = ("%s %s %s"):format(subject, verb, after), true
      elseif kind == "pull" then
        -- What a message has overtaken is mostly what it has itself caused.
        local before = not (step.traffic and isHeld[step.name])
          and relate("before", own, #sequence, isHeld[step.name])
        if not isHeld[step.name] then
          told[count] = ("%s came %s"):format(subject, before or ("at %d ms"):format(step.time))
        elseif before then
          told[count] = ("but %s came %s"):format(subject, before)
        else
          count = count - 1 -- one sentence tells how late it came
        end
      else
        told[count] = tellPoint(step, seen.lists[number], steps[number + 1])
        isByClockOrIo = isByClockOrIo or step.detail == "slip" or step.detail == "poll"
      end
      local ask = asks[step.name]
      marks[#marks + 1] = ask
          and #told > toldBefore
          and { origin = ask.origin, count = ask.count, text = told[count] }
        or nil
    end
  end
  return told, count, isByClockOrIo, marks
end

--- The story of the run that has just been made.
---@param attempt loophost.Attempt
---@param races userdata of that run
---@param seen loophost.Sightings
---@return string[] lines
---@return loophost.Mark[]? the replies that they tell of, for a trace
function story.tell(attempt, races, seen)
  local steps = shrink.steps(races)
  local told, count, isByClockOrIo, marks = tellDepartures(attempt, steps, seen)
  if count == 0 then return { "It fails in the ordinary run." } end

  local ran = whatRan(steps)
  if count > #told then told[#told + 1] = ("and %d more"):format(count - #told) end
  if isByClockOrIo then
    local ordinary = shrink.steps((select(3, attempt({}))))
    label(ordinary, story.NOTHING_SEEN)
    told[#told + 1] = tellSwap(ran, whatRan(ordinary))
  end
  local plural = count == 1 and "" or "s"
  local lines = { ("It fails after %d departure%s from the ordinary run:"):format(count, plural) }
  for _, sentence in ipairs(told) do
    lines[#lines + 1] = "  " .. sentence
  end
  if #ran > 0 then lines[#lines + 1] = "What ran:" end
  list(ran, lines)
  return lines, marks
end

return story

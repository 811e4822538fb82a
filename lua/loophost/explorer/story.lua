-- Tells how a run departs from the ordinary one, and what ran in it, by the lines of the source.
local internal = require("loophost.internal")
local shrink = require("loophost.explorer.shrink")
local values = require("loophost.spec.values")

local story = { NOTHING_SEEN = { called = {}, asked = {}, lists = {} } }

local MOST_TOLD, MOST_LISTED, MOST_VALUE = 8, 12, 40
local TASKS = { timeout = "set", interval = "set", immediate = "set", frame = "asked for" }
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
---@param sources table<string, string[]> the files that have been read
---@return string?
local function nameOf(info, sources)
  if not sources[info.source] then
    sources[info.source] = {}
    local file <close> = info.source:find("^@") and io.open(info.source:sub(2)) or nil
    for line in (file and file:read("a") or ""):gmatch("([^\n]*)\n?") do
      table.insert(sources[info.source], line)
    end
  end
  local line = sources[info.source][info.linedefined] or ""
  local name = line:match("^%s*local%s+function%s+([%w_]+)")
    or line:match("^%s*function%s+([%w_.:]+)")
    or line:match("([%a_][%w_.]*)%s*=%s*function%s*%(")
    or line:match("([%a_][%w_.]*)%s*=%s*[%w_.]*async%s*%(%s*function%s*%(")
  name = name and name:match("[%w_]+$") or info.namewhat ~= "" and info.name or nil
  return name and info.namewhat ~= "metamethod" and not name:find("^__") and name or nil
end

---@param value any
---@return string
local function brief(value)
  local isShown, text = pcall(values.show, value)
  if not isShown then return type(value) end
  return #text <= MOST_VALUE and text or text:sub(1, MOST_VALUE):gsub("[\128-\255]*$", "") .. "..."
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
  local seen, sources = { called = {}, asked = {}, lists = {} }, {}
  local function hook()
    local info, step = debug.getinfo(2, "fnS"), internal.step(races)
    if info.func == internal.anytime then
      seen.asked[step + 1] = describeAsk()
    elseif info.func == choose then
      seen.lists[step + 1] = select(2, debug.getlocal(2, 1))
    elseif not seen.called[step] and isUsers(info) and not isAsserting() then
      seen.called[step] = nameOf(info, sources)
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
    if step.kind == "ask" then
      local text = ("from %s%s"):format(step.origin or "?", detail(number))
      counts[text] = (counts[text] or 0) + 1
      step.text, step.count = text, counts[text]
    end
  end
  for number, step in ipairs(steps) do
    if step.kind == "ask" then
      local which = counts[step.text] > 1 and "reply " .. step.count or "the reply"
      labels[step.name] = which .. " " .. step.text
    elseif step.kind == "task" then
      local how = TASKS[step.detail]
      step.label = how and ("the %s %s at %s"):format(step.detail, how, step.origin or "?")
        or ("the result of %s"):format(step.origin or "I/O")
      running = step
    elseif step.kind == "reply" or step.kind == "pull" then
      step.label, running = labels[step.name], step
    end
    if running and not running.called then running.called = seen.called[number] end
  end
  return labels
end

--- Slides the reply at `from` in the sequence toward `to`, and returns the first task or reply
--- that it cannot pass without the failure going away.
---@param fails fun(plan: loophost.Plan): boolean
---@param sequence loophost.Step[]
---@param from integer
---@param to integer
---@return loophost.Step?
local function obstacle(fails, sequence, from, to)
  local passed = {}
  for at = from, to, to < from and -1 or 1 do
    if at ~= from and sequence[at].kind ~= "depart" then passed[#passed + 1] = at end
  end
  ---@type fun(count: integer): boolean
  local function failsPast(count)
    local at, moved = passed[count], table.move(sequence, 1, #sequence, 1, {})
    local rivals = sequence[at].value + (at > from and sequence[at].kind == "task" and 1 or 0)
    table.insert(moved, at, { name = table.remove(moved, from).name, value = rivals })
    return fails(shrink.guide(moved))
  end
  local low, high = 0, #passed
  if high == 0 or failsPast(high) then return sequence[passed[1]] end
  while high - low > 1 do
    local middle = (low + high) // 2
    if failsPast(middle) then
      low = middle
    else
      high = middle
    end
  end
  return sequence[passed[high]]
end

---@param step table
---@param list table? that was chosen from
---@param following table? the next step
---@return string
local function tellPoint(step, list, following)
  if step.detail == "choice" then
    local value = list and ", " .. brief(list[step.value + 1]) or ""
    return ("spec.choose at %s gave element %d%s"):format(step.origin, step.value + 1, value)
  elseif step.detail == "arrival" then
    return ("%s came just before the next timer"):format(following and following.label)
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

--- Lists all the tasks; or if they are many, those of the story and the last.
---@param ran table[]
---@param lines string[]
local function list(ran, lines)
  local skipped = 0
  for i, step in ipairs(ran) do
    if #ran <= MOST_LISTED or i == #ran or step.isTold then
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

  ---@type fun(word: string, from: integer, to: integer): string?
  local function relate(word, from, to)
    local other = obstacle(attempt, sequence, from, to) --[[@as table?]]
    if not other then return nil end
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
    if kind ~= "ask" and kind ~= "hold" then place = place + 1 end
    if kind == "hold" or kind == "pull" or kind == "depart" then count = count + 1 end
    if count > #told and #told < MOST_TOLD then
      sequence[own].isTold = true
      if kind == "hold" then
        local verb = own > lastRan and "was still to come" or "came"
        local after = relate("after", own, math.min(own, place + 1)) or "late"
        told[count], isHeld[step.name] = ("%s %s %s"):format(subject, verb, after), true
      elseif kind == "pull" then
        local before = relate("before", own, #sequence) or ("at %d ms"):format(step.time)
        told[count] = ("%s%s came %s"):format(isHeld[step.name] and "but " or "", subject, before)
      else
        told[count] = tellPoint(step, seen.lists[number], steps[number + 1])
        isByClockOrIo = isByClockOrIo or step.detail == "slip" or step.detail == "poll"
      end
      local ask = asks[step.name]
      marks[#marks + 1] = ask and { origin = ask.origin, count = ask.count, text = told[count] }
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

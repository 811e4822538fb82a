-- Chrome's trace-event format, for Perfetto and DevTools. It keeps nothing of an event once that is
-- written. No float is formatted, as a locale may give those a comma.
local quote = require("loophost.trace.quote")
local sources = require("loophost.trace.sources")

local ARGUMENTS = '"turn":%d,"time":%d.%03d,"scheduled from":%s,"does":"%s","runs":%s'

local TRACKS = "blink.user_timing" -- the one category whose tracks DevTools shows too
local ROLES = { main = "main script", scenario = "scenario", body = "group" }

---@param fields table<string, string?>
---@return string
local function encodeArguments(fields)
  local members = {}
  for key, value in pairs(fields) do
    members[#members + 1] = ('"%s":%s'):format(key, quote(value))
  end
  table.sort(members)
  return table.concat(members, ",")
end

---@param write fun(...: string)
---@param options loophost.TraceOptions
---@return loophost.TraceWriter
return function(write, options)
  local last, inMain = 0, options.call.code ~= nil
  ---@type string[]
  local slices = {} -- the category and name of each that is open

  ---@type table<integer, string[]>
  local tracks = {} -- by the number of a function or a hold: the names of its open spans
  local lineAt, lastStop = sources.lineReader(options.call.code), ""

  --- Events are a microsecond apart at least, or the virtual clock's jobs would have no width.
  ---@param type string
  ---@param time integer
  ---@param fields string
  local function event(type, time, fields)
    last = math.max(last + 1, time)
    write((',\n{"ph":"%s","ts":%d,"pid":1,"tid":1,%s}'):format(type, last, fields))
  end

  ---@param time integer
  ---@param category string
  ---@param name string
  ---@param arguments string?
  local function open(time, category, name, arguments)
    local label = ('"cat":"%s","name":"%s"'):format(category, name)
    event("B", time, ('%s,"args":{%s}'):format(label, arguments or ""))
    slices[#slices + 1] = label
  end

  ---@param time integer
  local function close(time) event("E", time, table.remove(slices)) end

  ---@param type "s"|"f"
  ---@param time integer
  ---@param job loophost.Job
  local function flow(type, time, job)
    local binding = type == "f" and ',"bp":"e"' or ""
    event(type, time, ('"cat":"flow","name":"scheduled","id":%d%s'):format(job.number, binding))
  end

  --- An arrow needs a slice at each end, which work from outside and a drop do not have.
  ---@param type "s"|"f"
  ---@param verb string
  ---@param time integer
  ---@param job loophost.Job
  local function flowInSlice(type, verb, time, job)
    open(time, "loop", verb .. " " .. job.queue)
    flow(type, time, job)
    close(time)
  end

  ---@param time integer
  ---@param category string
  ---@param name string?
  ---@param arguments table<string, string?>
  local function instant(time, category, name, arguments)
    local fields = '"s":"t","cat":"%s","name":%s,"args":{%s}'
    event("i", time, fields:format(category, quote(name), encodeArguments(arguments)))
  end

  local SPAN = '"cat":"' .. TRACKS .. '","id":%d,"name":%s,"args":{%s}'

  --- Opens a span in a track, inside those that are open there.
  ---@param time integer
  ---@param track integer
  ---@param name string
  ---@param arguments table<string, string?>
  local function openSpan(time, track, name, arguments)
    tracks[track] = tracks[track] or {}
    table.insert(tracks[track], name)
    event("b", time, SPAN:format(track, quote(name), encodeArguments(arguments)))
  end

  --- Closes the spans of a track but for the outermost `kept`.
  ---@param time integer
  ---@param track integer
  ---@param kept integer
  local function closeSpans(time, track, kept)
    local names = tracks[track] or {}
    while #names > kept do
      event("e", time, SPAN:format(track, quote(table.remove(names)), ""))
    end
    if kept == 0 then tracks[track] = nil end
  end

  ---@param subject table a function or a job
  ---@return string
  local function nameOf(subject)
    if subject.queue then return subject.name or subject.queue end
    if subject.role == "cleanup" then
      return subject.owner and "clean-up of " .. nameOf(subject.owner) or "clean-up"
    end
    local place = subject.callback or subject.origin
    return subject.name
      or lineAt(subject.callback).name
      or ROLES[subject.role]
      or (place and "function at " .. place or "function")
  end

  ---@param note loophost.Note
  ---@param fn loophost.Function
  local function endTrack(note, fn) closeSpans(note.time, fn.number, 0) end

  ---@param time integer
  local function endMain(time)
    if inMain then close(time) end
    inMain = false
  end

  local METADATA =
    '{"ph":"M","ts":0,"pid":1,"tid":1,"cat":"__metadata","name":"%s","args":{"name":%s}}'
  local script = options.call.script or options.call.code and "-e" or "scripts"
  local title = ("loophost %s (%s)"):format(script, options.profile)
  write('{"traceEvents":[\n', METADATA:format("process_name", quote(title)))
  write(",\n", METADATA:format("thread_name", '"loop"'))
  if inMain then open(0, "main", "main script") end
  return {
    schedule = function(note, job)
      if job.queue == "hold" then
        return openSpan(note.time, job.number, nameOf(job), { from = job.origin })
      end
      if #slices > 0 then return flow("s", note.time, job) end
      flowInSlice("s", "queue", note.time, job)
    end,
    run = function(note, job)
      endMain(0)
      if job.fn then closeSpans(note.time, job.fn.number, 1) end
      local arguments = ARGUMENTS:format(
        note.turn,
        note.time // 1000,
        note.time % 1000,
        quote(job.origin),
        job.does,
        quote(job.callback or job.name)
      )
      open(note.time, note.phase, job.queue, arguments)
      if job.queue ~= "agenda" then flow("f", note.time, job) end -- nothing schedules that
    end,
    finish = function(note) close(note.time) end,
    drop = function(note, job)
      if job.queue == "hold" then return closeSpans(note.time, job.number, 0) end
      flowInSlice("f", "clear", note.time, job)
    end,
    call = function(note, fn)
      local scope = fn.scope or {}
      openSpan(note.time, fn.number, nameOf(fn), {
        ["called from"] = fn.origin,
        ["function"] = fn.callback,
        scope = scope.name or scope.origin and "group at " .. scope.origin,
      })
    end,
    suspend = function(note, fn)
      local what = lineAt(note.origin).awaited or fn.awaited and nameOf(fn.awaited)
      closeSpans(note.time, fn.number, 1)
      openSpan(note.time, fn.number, "awaits " .. (what or "a promise"), { at = note.origin })
      if fn.role == "main" then endMain(note.time) end
    end,
    unwind = function(note, fn) closeSpans(note.time, fn.number, 1) end,
    leave = function(note, fn)
      endTrack(note, fn)
      if fn.role == "main" then endMain(note.time) end
    end,
    forget = endTrack,
    stop = function(note, stop)
      lastStop = note.message and note.change .. ": " .. note.message or note.change
      local name = note.name or note.isGroup and "group" or "scope"
      local arguments = { from = note.origin, group = stop.origin, error = note.message }
      instant(note.time, "scope", note.change .. " " .. name, arguments)
    end,
    stopped = function(note, fn)
      local name = quote("stopped by " .. lastStop)
      event("n", note.time, SPAN:format(fn.number, name, ""))
    end,
    scope = function(note)
      instant(
        note.time,
        "scope",
        note.change .. " " .. (note.name or "scope"),
        { from = note.origin }
      )
    end,
    error = function(note)
      local arguments = { traceback = note.trace }
      instant(note.time, "error", note.message, arguments)
    end,
    output = function(note)
      instant(note.time, "output", (note.text:gsub("\n$", "")), { from = note.origin })
    end,
    close = function(note)
      while #slices > 0 do
        close(note.time)
      end
      for track in pairs(tracks) do
        closeSpans(note.time, track, 0)
      end
      if note.signal or (note.status or 0) ~= 0 then
        instant(note.time, "exit", note.signal or ("exit status " .. note.status), {})
      end
      write("\n]}\n")
    end,
  }
end

-- Chrome's trace-event format, for Perfetto and DevTools. It keeps nothing of an event once that is
-- written. No float is formatted, as a locale may give those a comma.
local quote = require("loophost.trace.quote")

local ARGUMENTS = '"turn":%d,"time":%d.%03d,"scheduled from":%s,"does":"%s","runs":%s'

---@param write fun(...: string)
---@param options loophost.TraceOptions
---@return loophost.TraceWriter
return function(write, options)
  local last, inMain = 0, options.call.code ~= nil
  ---@type string[]
  local slices = {} -- the category and name of each that is open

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
  ---@param key string
  ---@param value string?
  local function instant(time, category, name, key, value)
    local fields = '"s":"t","cat":"%s","name":%s,"args":{"%s":%s}'
    event("i", time, fields:format(category, quote(name), key, quote(value)))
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
      if #slices > 0 then return flow("s", note.time, job) end
      flowInSlice("s", "queue", note.time, job)
    end,
    run = function(note, job)
      if inMain then close(0) end
      inMain = false
      local arguments = ARGUMENTS:format(
        note.turn,
        note.time // 1000,
        note.time % 1000,
        quote(job.origin),
        job.does,
        quote(job.callback or job.name)
      )
      open(note.time, note.phase, job.queue, arguments)
      flow("f", note.time, job)
    end,
    finish = function(note) close(note.time) end,
    drop = function(note, job) flowInSlice("f", "clear", note.time, job) end,
    scope = function(note)
      instant(note.time, "scope", note.change .. " " .. (note.name or "scope"), "from", note.origin)
    end,
    error = function(note) instant(note.time, "error", note.message, "traceback", note.trace) end,
    output = function(text, place) instant(0, "output", (text:gsub("\n$", "")), "from", place) end,
    close = function()
      while #slices > 0 do
        close(0)
      end
      write("\n]}\n")
    end,
  }
end

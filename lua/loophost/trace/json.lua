-- Chrome's trace-event format, for Perfetto. It keeps nothing of an event once that is written.
local quote = require("loophost.trace.quote")

---@param write fun(...: string)
---@param options { call: loophost.CommandLine, profile: string }
---@return loophost.TraceWriter
return function(write, options)
  local last, depth, inMain = 0, 1, true

  --- Events are a microsecond apart at least, or the virtual clock's jobs would have no width.
  ---@param type string
  ---@param time number
  ---@param fields string
  local function event(type, time, fields)
    last = math.max(last + 1, math.floor(time * 1000 + 0.5))
    write((',\n{"ph":"%s","ts":%.0f,"pid":1,"tid":1%s}'):format(type, last, fields))
  end

  ---@param type "s"|"f"
  ---@param time number
  ---@param id integer
  local function flow(type, time, id)
    local binding = type == "f" and ',"bp":"e"' or ""
    event(
      type,
      time,
      (',"cat":"flow","name":"scheduled","id":%d%s'):format(id % (1 << 48), binding)
    )
  end

  --- An arrow needs a slice at each end, which work from outside and a drop do not have.
  ---@param type "s"|"f"
  ---@param name string
  ---@param time number
  ---@param id integer
  local function flowInSlice(type, name, time, id)
    event("B", time, ',"cat":"loop","name":' .. quote(name))
    flow(type, time, id)
    event("E", time, "")
  end

  local title = quote(("loophost %s (%s)"):format(options.call.script or "-e", options.profile))
  write('{"traceEvents":[\n{"ph":"M","pid":1,"name":"process_name","args":{"name":', title, "}}")
  event("B", 0, ',"cat":"main","name":"main script"')
  return {
    schedule = function(time, id, queue)
      if depth > 0 then return flow("s", time, id) end
      flowInSlice("s", "queue " .. queue, time, id)
    end,
    run = function(time, id, queue, origin, turn, phase)
      if inMain then event("E", 0, "") end
      depth, inMain = inMain and 1 or depth + 1, false
      local fields = ',"cat":"%s","name":"%s","args":{"turn":%d,"time":%.3f,"scheduled from":%s}'
      event("B", time, fields:format(phase, queue, turn, time, quote(origin)))
      flow("f", time, id)
    end,
    finish = function(time)
      depth = depth - 1
      event("E", time, "")
    end,
    drop = function(time, id, queue) flowInSlice("f", "clear " .. queue, time, id) end,
    output = function(text)
      event("i", 0, ',"s":"t","cat":"output","name":' .. quote((text:gsub("\n$", ""))))
    end,
    close = function()
      for _ = 1, depth do
        event("E", 0, "")
      end
      write("\n]}\n")
    end,
  }
end

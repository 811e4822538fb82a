-- A page that steps through the trace. The steps and the sources are JSON, for page.lua to show.
local page = require("loophost.trace.page")
local quote = require("loophost.trace.quote")

local MOST_JOBS, MOST_STEPS, MOST_OUTPUT = 5000, 50000, 1 << 20

---@param name string
---@param call loophost.CommandLine
---@return string?
local function readSource(name, call)
  if name == "(command line)" then return #call.code == 1 and call.code[1] or nil end
  if name == "stdin" then return io.stdin:seek("set") and io.stdin:read("a") end
  local file <close> = io.open(name, "rb")
  return file and file:seek("set") and file:read("a") -- a pipe has been read already
end

---@param write fun(...: string)
---@param options { call: loophost.CommandLine, profile: string }
---@return loophost.TraceWriter
return function(write, options)
  local call, jobs, steps, printed = options.call, 0, 0, 0
  local main = call.script or "(command line)"
  local sources, known = { main }, { [main] = true }
  ---@type string?
  local cut

  ---@param origin string?
  ---@param format string
  local function step(origin, format, ...)
    steps = steps + 1
    cut = steps > MOST_STEPS and MOST_STEPS .. " steps" or cut
    if cut then return end
    local name = origin and origin:match("^(.*):")
    if name and not known[name] then
      known[name], sources[#sources + 1] = true, name
    end
    write(",\n[", quote(origin), ",", format:format(...), "]")
  end

  ---@param kind string
  ---@return loophost.TraceNote
  local function noting(kind)
    return function(time, id, queue, origin, turn, phase, due)
      if cut then return end
      jobs = jobs + (kind == "run" and 1 or 0)
      cut = jobs > MOST_JOBS and MOST_JOBS .. " jobs" or nil
      local format = '"%s",%.3f,%d,%s,%d,"%s",%s'
      step(origin, format, kind, time, id, quote(queue), turn, phase, due or "null")
    end
  end

  write(page.head, '{"steps":[[null,"start"]')
  return {
    schedule = noting("schedule"),
    run = noting("run"),
    finish = noting("finish"),
    drop = noting("drop"),
    output = function(text, origin, isError)
      printed = printed + #text
      cut = cut or printed > MOST_OUTPUT and "1 MB of output" or nil
      if not cut then step(origin, '"%s",%s', isError and "error" or "output", quote(text)) end
    end,
    close = function()
      for i, name in ipairs(sources) do
        sources[i] = ("[%s,%s]"):format(quote(name), quote(readSource(name, call)))
      end
      write('],\n"sources":[', table.concat(sources, ",\n"), '],\n"cut":', quote(cut))
      write(',"profile":', quote(options.profile), "}", page.tail)
    end,
  }
end

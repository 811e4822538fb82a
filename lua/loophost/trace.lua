-- Feeds the tracer's notes, and the script's output, to one of the writers in trace/.
local internal = require("loophost.internal")

local trace = {}

--- Each function is optional. An id is the same from a job's scheduling to its run or its drop.
---@class loophost.TraceWriter
---@field schedule loophost.TraceNote?
---@field run loophost.TraceNote?
---@field finish loophost.TraceNote? of the innermost job that runs; it has only the time
---@field drop loophost.TraceNote?
---@field output fun(text: string, origin: string?, isError: boolean)?
---@field close fun()?

---@alias loophost.TraceNote fun(time: number, id: integer, queue: string, origin: string?,
---  turn: integer, phase: string, due: number?)

--- Calls `note` before anything is written to standard output or error.
---@param note fun(text: string, isError: boolean)
local function captureOutput(note)
  local stdout, stderr, output, print = io.stdout, io.stderr, io.output, print
  local methods = getmetatable(stdout).__index
  local write, pack, concat, tostring = methods.write, table.pack, table.concat, tostring

  ---@diagnostic disable-next-line: duplicate-set-field
  function _G.print(...)
    local values = pack(...)
    for i = 1, values.n do
      values[i] = tostring(values[i])
    end
    local line = concat(values, "\t")
    note(line .. "\n", false)
    print(line)
  end

  ---@param file file*
  local function writeTo(file, ...)
    if file == stdout or file == stderr then
      local ok, text = pcall(concat, { ... }, "", 1, select("#", ...))
      if ok then note(text, file == stderr) end
    end
    local results = pack(pcall(write, file, ...))
    if results[1] then return table.unpack(results, 2, results.n) end
    -- Lua counts the file as an argument, and knows no name, when pcall is the caller.
    error(
      results[2]:gsub("#(%d+) to '%?'", function(n) return "#" .. n - 1 .. " to 'write'" end),
      2
    )
  end
  methods.write = writeTo
  ---@diagnostic disable-next-line: duplicate-set-field
  io.write = function(...) return writeTo(output(), ...) end -- luacheck: ignore 122
end

---@param call { trace: string? } the command line, of which the writers read more
---@param profile string
---@param colour boolean
---@return loophost.View
function trace.start(call, profile, colour)
  local path = assert(call.trace)
  local format = path == "" and "text" or path:lower():match("%.(%a+)$")
  if path ~= "" and format ~= "json" and format ~= "html" then
    error(("a trace's file must end in .json or .html, not '%s'"):format(path), 0)
  end
  ---@type file*?, string?
  local file, problem = io.stderr, nil
  if path ~= "" then
    file, problem = io.open(path, "wb")
  end
  if not file then error("cannot write the trace: " .. problem, 0) end

  local rawWrite, stdout = file.write, io.stdout
  ---@param ... string
  local function write(...)
    if path == "" then stdout:flush() end -- keeps the order when both streams go to one place
    problem = problem or select(2, rawWrite(file, ...))
  end
  ---@type loophost.TraceWriter
  local writer = require("loophost.trace." .. format)(write, {
    call = call,
    profile = profile,
    colour = colour,
  })

  ---@param text string
  ---@param isError boolean
  local function note(text, isError)
    local origin = internal.here()
    if writer.output then writer.output(text, origin, isError) end
  end
  captureOutput(note)
  internal.listen(function(kind, ...)
    if writer[kind] then writer[kind](...) end
  end)

  return {
    noteError = function(text) note(text, true) end,
    finish = function()
      internal.listen(nil)
      local close = writer.close
      writer = {} -- a finalizer may still print
      if not close then return end
      close()
      problem = problem or select(2, file:close())
      if problem then error(("cannot write the trace: %s: %s"):format(path, problem), 0) end
    end,
  }
end

return trace

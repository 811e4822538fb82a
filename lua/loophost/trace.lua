-- A trace: the tracer's notes and the scripts' output, fed to one of the writers in trace/.
local captureOutput = require("loophost.trace.output")
local followJobs = require("loophost.trace.jobs")
local internal = require("loophost.internal")

local trace = {}

--- Each function is optional. jobs.lua describes what they get.
---@class loophost.TraceWriter
---@field schedule fun(note: loophost.Note, job: loophost.Job)?
---@field run fun(note: loophost.Note, job: loophost.Job)?
---@field finish fun(note: loophost.Note, job: loophost.Job)?
---@field drop fun(note: loophost.Note, job: loophost.Job)?
---@field move fun(note: loophost.Note, job: loophost.Job)? a pause, resume or speed has changed it
---@field park fun(note: loophost.Note, job: loophost.Job)? its turn came during a pause
---@field scope fun(note: loophost.Note)? followed by the moves or drops that it causes
---@field fail fun(note: loophost.Note, failure: loophost.Failure)?
---@field error fun(note: loophost.Note, cause: loophost.Failure)?
---@field output fun(text: string, origin: string?, isError: boolean)?
---@field close fun(signal: string?)?

---@class loophost.TraceOptions
---@field call { trace: string?, script: string?, code: string[]? } a host gives only `trace`
---@field profile string
---@field colour boolean?

--- Starts a trace to `call.trace`: a file, or "" for text on standard error.
---@param call { trace: string?, script: string?, code: string[]? }
---@param profile string
---@param colour boolean?
---@return { finish: fun(signal: string?) }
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
  local writer =
    require("loophost.trace." .. format)(write, { call = call, profile = profile, colour = colour })
  problem = problem or select(2, file:flush()) -- so that even a killed run leaves a page

  internal.listen(followJobs(writer))
  local stopCapture = captureOutput(function(text, isError)
    local origin = internal.here()
    if writer.output then writer.output(text, origin, isError) end
  end)

  return {
    finish = function(signal)
      stopCapture()
      internal.listen(nil)
      if not writer.close then return end
      writer.close(signal)
      problem = problem or select(2, file:close())
      if problem then error(("cannot write the trace: %s: %s"):format(path, problem), 0) end
    end,
  }
end

--- For lh_trace. Returns the function that ends the trace, as closing the state also does.
---@param path string
---@param profile string
---@return fun()
function trace.startForHost(path, profile)
  ---@type { finish: fun()? }
  local present = setmetatable(trace.start({ trace = path }, profile), {
    __gc = function(self)
      if self.finish then self.finish() end
    end,
  })
  return function()
    local finish = assert(present.finish)
    present.finish = nil
    finish()
  end
end

return trace

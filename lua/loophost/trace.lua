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
---@field call fun(note: loophost.Note, fn: loophost.Function)?
---@field suspend fun(note: loophost.Note, fn: loophost.Function)?
---@field leave fun(note: loophost.Note, fn: loophost.Function)? it has ended
---@field forget fun(note: loophost.Note, fn: loophost.Function)? it was collected as it waited
---@field stop fun(note: loophost.Note, stop: { origin: string?, cause: loophost.Failure? })?
---@field stopped fun(note: loophost.Note, fn: loophost.Function)? the latest stop will end it
---@field unwind fun(note: loophost.Note, fn: loophost.Function)? a stop has come to it
---@field fail fun(note: loophost.Note, failure: loophost.Failure)?
---@field error fun(note: loophost.Note, cause: loophost.Failure)?
---@field output fun(note: loophost.Output)?
---@field close fun(note: { time: integer, loop: integer, signal: string?, status: integer? })?
---@field isPage boolean?

---@class loophost.Output
---@field kind "stdout"|"stderr"
---@field text string
---@field origin string?
---@field time integer
---@field loop integer

--- A reply that a race's story tells of: the `count`-th that `origin` has asked for.
---@alias loophost.Mark { origin: string, count: integer, text: string }

---@class loophost.TraceOptions
---@field call { trace: string?, script: string?, code: string[]? } a host gives only `trace`
---@field profile string
---@field colour boolean?

--- The trace that is being written, if it is a page.
---@type { follow: fun(note: table), isAside: boolean }?
local page = nil

--- Starts a trace to `call.trace`: a file, or "" for text on standard error.
---@param call { trace: string?, script: string?, code: string[]? }
---@param profile string
---@param colour boolean?
---@return { finish: fun(signal: string?, status: integer?), follow: fun(note: table) }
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

  local follow = followJobs(writer)
  internal.listen(follow)
  page = writer.isPage and { follow = follow, isAside = false } or nil
  local stopCapture = captureOutput(function(text, isError)
    if page and page.isAside then return true end
    local note = { kind = isError and "stderr" or "stdout", text = text, origin = internal.here() }
    note.time, note.loop = internal.clock()
    if writer.output then writer.output(note) end
  end)

  return {
    follow = follow,
    finish = function(signal, status)
      stopCapture()
      page = nil
      internal.listen(nil)
      if not writer.close then return end
      local time, loop = internal.clock()
      writer.close({ kind = "end", time = time, loop = loop, signal = signal, status = status })
      problem = problem or select(2, file:close())
      if problem then error(("cannot write the trace: %s: %s"):format(path, problem), 0) end
    end,
  }
end

--- For the further runs from which a race's story is made. If a page is being written, calls `fn`
--- with the trace and the script's output switched off, and returns its values.
---@param fn function
---@return any ...
function trace.aside(fn, ...)
  local present = page
  if not present or present.isAside then return end
  internal.listen(nil)
  present.isAside = true
  local _ <close> = setmetatable({}, {
    __close = function()
      present.isAside = false
      if page == present then internal.listen(present.follow) end
    end,
  })
  return fn(...)
end

--- Puts a scenario's failure on the page, since a test runner will catch it.
---@param failure { problem: any, traceback: string }
---@param account string the story and the traceback, as the user gets them
---@param marks loophost.Mark[]?
function trace.scenarioFailed(failure, account, marks)
  if not page or page.isAside then return end
  internal.here() -- delivers the notes that wait
  local isShown, message = pcall(tostring, failure.problem)
  page.follow({
    kind = "error",
    errorKind = "scenario",
    message = isShown and message or type(failure.problem),
    trace = failure.traceback,
    account = account,
    marks = marks,
  })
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

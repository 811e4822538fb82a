-- Follows a failure back to the job in which it began. Many failures have the same text, so this
-- goes by the promise that a job reacts to, and by the address of the traceback.

--- A promise was rejected, or a job raised.
---@class loophost.Failure
---@field job loophost.Job?
---@field fn loophost.Function? that raised it
---@field trace string
---@field cause loophost.Failure? the first, if this one only passes it on

local PASSES_ON = { pass = true, follow = true, combine = true, review = true, cleanup = true }
local LONGEST_CHAIN = 4096 -- bytes of a traceback, after which an await adds nothing to it
local GENERATION = 30000 -- failures; a page ends before two of these have gone by

--- An await adds its own lines to the traceback that it passes on; a promise adds none.
---@param before loophost.Failure?
---@param trace string
---@param onlyPassesOn boolean? whether the job runs no script, so that equal text is enough
---@return loophost.Failure? the first of the chain
local function ifPassedOn(before, trace, onlyPassesOn)
  if not before or trace:sub(1, #before.trace) ~= before.trace then return nil end
  local isAwaited = #before.trace >= LONGEST_CHAIN
    or trace:find("^\nawaited by:", #before.trace + 1)
  return (isAwaited or onlyPassesOn and trace == before.trace) and (before.cause or before) or nil
end

---@return loophost.Failures
return function()
  -- By the address of a promise, by that of a traceback, and by its text. Only the recent are kept.
  ---@type table<integer|string, loophost.Failure>, table<integer|string, loophost.Failure>
  local newer, older = {}, {}
  local count = 0

  ---@class loophost.Failures
  local failures = {}

  ---@param key integer|string|nil
  ---@return loophost.Failure?
  function failures.find(key) return key and (newer[key] or older[key]) end

  --- What a traceback goes back to, if `job` only passes it on.
  ---@param job loophost.Job?
  ---@param trace string
  ---@param note loophost.Note
  ---@return loophost.Failure?
  local function causeOf(job, trace, note)
    local onlyPassesOn = note.isGroup or job and (PASSES_ON[job.does] or job.queue == "agenda")
    return ifPassedOn(job and job.after, trace, onlyPassesOn)
      or ifPassedOn(failures.find(note.identity), trace, onlyPassesOn)
      -- What a function awaits is not known if it is older than the trace.
      or ifPassedOn(failures.find(trace:match("^(.*)\nawaited by:")), trace)
  end

  ---@param note loophost.Note
  ---@param job loophost.Job? that is running
  ---@return loophost.Failure
  function failures.add(note, job)
    local trace = note.trace or ""
    local failure = { job = job, trace = trace, cause = causeOf(job, trace, note) }
    count = count + 1
    if count % GENERATION == 0 then
      newer, older = {}, newer
    end
    newer[trace], newer[note.promise or trace], newer[note.identity or trace] =
      failure, failure, failure
    return failure
  end

  --- The first failure behind an error that is reported, or that stops a scope.
  ---@param note loophost.Note
  ---@param job loophost.Job? that is running
  ---@return loophost.Failure?
  function failures.behind(note, job)
    local trace = (note.trace or ""):gsub("^stack traceback:", "")
    return ifPassedOn(job and job.after, trace, job and job.does == "check")
      or ifPassedOn(failures.find(note.identity), trace, true)
      or ifPassedOn(trace ~= "" and failures.find(trace) or nil, trace, true)
  end

  return failures
end

-- Follows each job from note to note, and each failure back to the job in which it began. It keeps
-- nothing of a job that has run, but for the latest failure.

--- What the tracer tells. Times are whole microseconds, and a place is "file:line".
---@class loophost.Note
---@field kind string "await", or the name of a function of loophost.TraceWriter
---@field time integer
---@field turn integer
---@field phase string
---@field profile string
---@field loop integer 0, or how deep in scenarios
---@field id integer? of a job; "park" changes it to `newId`
---@field newId integer?
---@field queue string?
---@field does string? what kind of job it is; page/words.js has them all
---@field origin string? the place that asked for the job, or changed the scope
---@field callback string? the first line of the function that the job runs, if a script has it
---@field lastLine integer? of that function
---@field address string? of any other function
---@field awaiter integer? names the async function that awaits, or is resumed
---@field due integer?
---@field paused boolean?
---@field left integer? of a timer whose scope's clock stands still
---@field change string? of a scope: "pause", "resume", "speed" or "cancel"
---@field name string? of that scope, or of a mocked reply
---@field isGroup boolean?
---@field speed integer? in millionths
---@field trace string? of a failure or an error
---@field message string? of an error
---@field errorKind string?

---@class loophost.Job
---@field number integer counts up
---@field queue string
---@field does string
---@field origin string?
---@field callback string?
---@field lastLine integer?
---@field name string? of a function that has no source, such as "print"
---@field parent loophost.Job? the job that scheduled it, without its own parent
---@field awaiter integer?
---@field caller loophost.Job? of a resume: the job in which its function was called, likewise
---@field after loophost.Failure? the latest failure as it was scheduled

--- A promise was rejected, or a job raised.
---@class loophost.Failure
---@field job loophost.Job?
---@field trace string
---@field cause loophost.Failure? the first, if this one only passes it on

local PASSES_ON = { pass = true, combine = true, review = true, cleanup = true }

--- Returns a function that finds the name of a library's function from its address.
---@return fun(address: string?): string?
local function libraryNames()
  ---@type table<string, string>
  local names = {}
  for _, library in ipairs({ "io", "os", "table", "coroutine", "loophost", "_G" }) do
    ---@type table<any, any>
    local functions = package.loaded[library] or {}
    for name, value in next, functions do
      if type(value) == "function" and type(name) == "string" then
        names[("%p"):format(value)] = library == "_G" and name or library .. "." .. name
      end
    end
  end
  return function(address) return names[address] end
end

--- An await adds its own lines to the trace that it passes on; a promise adds none.
---@param job loophost.Job?
---@param trace string
---@return loophost.Failure?
local function causeOf(job, trace)
  local before = job and job.after
  if not (job and before) or trace:sub(1, #before.trace) ~= before.trace then return nil end
  if PASSES_ON[job.does] or trace:find("^\nawaited by:", #before.trace + 1) then
    return before.cause or before
  end
end

---@param writer loophost.TraceWriter
---@return fun(note: loophost.Note)
return function(writer)
  ---@type table<integer, loophost.Job>, loophost.Job[], loophost.Job[]
  local waiting, running, asParent = {}, {}, {}
  ---@type table<integer, loophost.Job?>
  local callers = {} -- of the async functions that await
  local count = 0
  -- The latest failure; the same, until another job runs; and the one that is being checked.
  ---@type loophost.Failure?, loophost.Failure?, loophost.Failure?
  local latest, fresh, checked
  ---@type (fun(address: string?): string?)?
  local nameOf

  ---@param note loophost.Note
  ---@return loophost.Job
  local function newJob(note)
    nameOf = nameOf or libraryNames() -- not before print has been wrapped
    count = count + 1
    return {
      number = count,
      queue = note.queue,
      does = note.does or "call",
      origin = note.origin,
      callback = note.callback,
      lastLine = note.lastLine,
      name = note.name or nameOf(note.address),
    }
  end

  --- A job may be older than the trace.
  ---@param note loophost.Note
  ---@return loophost.Job
  local function take(note)
    local job = waiting[note.id] or newJob(note)
    waiting[note.id] = nil
    return job
  end

  ---@type table<string, fun(note: loophost.Note): table?>
  local follow = {}

  function follow.schedule(note)
    local job, parent = newJob(note), running[#running]
    job.parent = asParent[#running]
    job.after = parent and parent.does == "check" and job.does == "check" and parent.after or latest
    if note.awaiter then
      job.awaiter, job.caller = note.awaiter, callers[note.awaiter]
      callers[note.awaiter] = nil
    end
    waiting[note.id] = job
    return job
  end

  function follow.run(note)
    local job, copy = take(note), {}
    for key, value in pairs(job) do
      copy[key] = value
    end
    copy.parent, copy.caller, copy.after = nil, nil, nil -- or a chain of jobs would all be kept
    running[#running + 1], asParent[#running + 1], fresh = job, copy, nil
    checked = job.does == "check" and job.after or nil
    return job
  end

  function follow.finish()
    asParent[#running] = nil
    ---@type loophost.Job?
    local job = table.remove(running)
    if job then job.after = nil end
    return job
  end

  function follow.await(note)
    local job = running[#running]
    callers[note.awaiter] = asParent[#running]
    if job and job.awaiter == note.awaiter then callers[note.awaiter] = job.caller end
  end

  follow.drop = take

  function follow.move(note) return waiting[note.id] end

  function follow.park(note)
    local job = take(note)
    waiting[note.newId], job.queue = job, note.queue -- one that a frame woke waits for another
    return job
  end

  function follow.scope(note) return note end

  function follow.fail(note)
    local job, trace = running[#running], note.trace or ""
    latest = { job = job, trace = trace, cause = causeOf(job, trace) }
    fresh = latest
    return latest
  end

  function follow.error(note)
    local trace = assert(note.trace):sub(#"stack traceback:" + 1)
    local isRejection = note.errorKind == "rejection" or note.errorKind == "contained"
    local failure = isRejection and checked
      or fresh and trace == fresh.trace and fresh
      or causeOf(running[#running], trace)
    return failure and (failure.cause or failure) or { job = running[#running], trace = trace }
  end

  return function(note)
    local subject = follow[note.kind](note)
    ---@type function?
    local write = writer[note.kind]
    if subject and write then write(note, subject) end
  end
end

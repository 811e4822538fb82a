-- Follows each job and each async function from note to note, and keeps nothing of those that have
-- ended. A hold, which stands for I/O in flight, is a job that is scheduled and dropped.
local followFailures = require("loophost.trace.failures")

--- What the tracer tells. Times are whole microseconds, and a place is "file:line". An address
--- names a thing only for as long as that lives.
---@class loophost.Note
---@field kind string a function of loophost.TraceWriter, or "clean"
---@field time integer
---@field turn integer
---@field phase string
---@field profile string
---@field loop integer 0, or how deep in scenarios
---@field id integer? of a job; "park" changes it to `newId`
---@field newId integer?
---@field hold integer? the id of the I/O whose result the job is
---@field queue string?
---@field does string? what kind of job it is; page/words.js has them all
---@field origin string? the place that asked for the job, called, awaits, or changed the scope
---@field callback string? the first line of the function that runs, if a script has it
---@field lastLine integer? of that function
---@field address integer? of any other function
---@field promise integer? the address of an async function's, or of the one that a job is about
---@field source integer? that of the promise which is awaited, or reacted to
---@field due integer?
---@field paused boolean?
---@field left integer? of a timer whose scope's clock stands still
---@field scope integer? its address
---@field change string? of a scope: "pause", "resume" or "speed"; or why it is stopped
---@field name string? of that scope, a hold or a mocked reply
---@field isGroup boolean? of that scope, or of a promise that fails
---@field isMain boolean?
---@field isBody boolean? whether the function is the one that its group was made for
---@field speed integer? in millionths
---@field trace string? of a failure or an error
---@field identity integer? the address of that traceback
---@field message string?
---@field errorKind string?

---@class loophost.Job
---@field number integer counts up
---@field queue string
---@field does string
---@field origin string?
---@field callback string?
---@field lastLine integer?
---@field name string? of a function that has no source, such as "print"; or of I/O
---@field parent loophost.Job? the job that scheduled it, without its own links
---@field promise integer?
---@field source integer?
---@field fn loophost.Function? that it resumes
---@field after loophost.Failure? while it runs: the failure that it reacts to

--- One call of an async function.
---@class loophost.Function
---@field number integer counts up, together with those of jobs
---@field role "main"|"scenario"|"body"|"cleanup"|nil
---@field origin string?
---@field callback string?
---@field lastLine integer?
---@field name string? as for a job
---@field caller loophost.Job? in which it was called, without its links
---@field owner loophost.Function? whose clean-up it is
---@field scope { name: string?, isGroup: boolean?, origin: string? }?
---@field source integer? the promise that it awaited last
---@field awaited loophost.Function|loophost.Job|nil while it is suspended: what will settle that
---@field failure loophost.Failure? the last that an await has raised in it

local SETTLES = { settle = true, reply = true, expire = true }

--- Returns a function that finds the name of a library's function from its address.
---@return fun(address: integer?): string?
local function libraryNames()
  ---@type table<integer, string>
  local names = {}
  for _, library in ipairs({ "io", "os", "table", "coroutine", "loophost", "_G" }) do
    ---@type table<any, any>
    local functions = package.loaded[library] or {}
    for name, value in next, functions do
      if type(value) == "function" and type(name) == "string" then
        local address = tonumber(("%p"):format(value):match("%x+$"), 16)
        names[address] = library == "_G" and name or library .. "." .. name
      end
    end
  end
  return function(address) return names[address] end
end

--- A job without its links to others, or a chain of jobs would all be kept.
---@param job loophost.Job
---@return loophost.Job
local function unlinked(job)
  local copy = {}
  for key, value in pairs(job) do
    copy[key] = type(value) ~= "table" and value or nil
  end
  return copy
end

---@param note loophost.Note
---@return string?
local function roleOf(note)
  if note.isMain then return note.loop > 0 and "scenario" or "main" end
  return note.isBody and "body" or nil
end

---@param writer loophost.TraceWriter
---@return fun(note: loophost.Note)
return function(writer)
  ---@type table<integer, loophost.Job>, loophost.Job[], loophost.Job[]
  local waiting, running, asParent = {}, {}, {}
  -- By the address of a promise: the function that has it, and the job that will settle it.
  ---@type table<integer, loophost.Function>, table<integer, loophost.Job>
  local functions, settlers = {}, {}
  ---@type table<integer, string?>
  local groupOrigins = {}
  ---@type { owner: loophost.Function? }?
  local nextCleanUp
  ---@type loophost.Job?
  local lastHold -- a result that is known at once is queued right after it
  ---@type integer?, loophost.Function?
  local endedPromise, endedFunction -- of the function that ended last
  local isTidying = false -- the latest stop only clears away a group or a scenario that has ended
  local count, failures = 0, followFailures()
  ---@type (fun(address: integer?): string?)?
  local nameOf

  --- What a job and a function have in common.
  ---@param note loophost.Note
  ---@return table
  local function numbered(note)
    nameOf = nameOf or libraryNames() -- not before print has been wrapped
    count = count + 1
    return {
      number = count,
      origin = note.origin,
      callback = note.callback,
      lastLine = note.lastLine,
      name = nameOf(note.address),
    }
  end

  ---@param note loophost.Note
  ---@return loophost.Job
  local function newJob(note)
    ---@type loophost.Job
    local job = numbered(note)
    job.queue, job.does, job.name = note.queue, note.does or "call", note.name or job.name
    job.promise, job.source = note.promise, note.source
    if job.does == "resume" or job.does == "main" then job.fn = functions[note.promise] end
    return job
  end

  --- A job may be older than the trace.
  ---@param note loophost.Note
  ---@return loophost.Job
  local function take(note)
    local job = waiting[note.id] or newJob(note)
    waiting[note.id] = nil
    if settlers[job.promise] == job then settlers[job.promise] = nil end
    return job
  end

  ---@type table<string, fun(note: loophost.Note): table?>
  local follow = {}

  function follow.schedule(note)
    local job = newJob(note)
    job.parent, waiting[note.id] = asParent[#running], job
    local sibling = lastHold and lastHold.parent == job.parent and lastHold or nil
    if job.queue == "hold" then
      -- With no line of its own, it has that of the I/O whose result made it, or of the I/O before.
      local maker = job.parent and job.parent.does == "native" and job.parent or sibling
      job.origin, lastHold = job.origin or maker and maker.origin, job
    elseif job.does == "native" then
      local isAtOnce = sibling
        and (job.queue == "pending" or job.origin and job.origin == sibling.origin)
      local hold = waiting[note.hold] or isAtOnce and sibling or job
      job.name, job.origin = hold.name, hold.origin
    end
    if job.promise and (SETTLES[job.does] or job.queue == "hold") then
      settlers[job.promise] = job
    end
    return job
  end

  function follow.run(note)
    local job = take(note)
    endedPromise, endedFunction = nil, nil
    running[#running + 1], asParent[#running + 1] = job, unlinked(job)
    local fn = job.fn
    job.after = failures.find(fn and fn.source or job.does == "check" and job.promise or job.source)
    if fn then -- an error may still be unwinding, while the function awaits its clean-up
      job.after = job.after or fn.failure
      fn.failure, fn.awaited = job.after, nil
    end
    return job
  end

  function follow.finish()
    asParent[#running] = nil
    ---@type loophost.Job?
    local job = table.remove(running)
    if job then job.after = nil end
    return job
  end

  function follow.drop(note)
    if note.queue == "hold" and not waiting[note.id] then return nil end -- older than the trace
    return take(note)
  end

  function follow.move(note)
    local job = waiting[note.id]
    return job and job.queue ~= "hold" and job or nil -- I/O goes on in a pause
  end

  function follow.park(note)
    local job = take(note)
    waiting[note.newId], job.queue = job, note.queue -- one that a frame woke waits for another
    return job
  end

  function follow.clean(note) nextCleanUp = { owner = functions[note.promise] } end

  function follow.call(note)
    -- A function that nothing could resume is collected, and its address is used again.
    if functions[note.promise] and writer.forget then
      writer.forget(note, functions[note.promise])
    end
    ---@type loophost.Function
    local fn = numbered(note)
    fn.role, fn.owner = nextCleanUp and "cleanup" or roleOf(note), nextCleanUp and nextCleanUp.owner
    if note.scope and fn.role == "body" then groupOrigins[note.scope] = note.origin end
    if note.scope then
      local origin = note.isGroup and groupOrigins[note.scope] or nil
      fn.scope = { name = note.name, isGroup = note.isGroup, origin = origin }
    end
    functions[note.promise], fn.caller, nextCleanUp = fn, asParent[#running], nil
    return fn
  end

  function follow.suspend(note)
    local fn = functions[note.promise]
    if fn then
      fn.source, fn.awaited = note.source, functions[note.source] or settlers[note.source]
    end
    return fn
  end

  function follow.stopped(note) return not isTidying and functions[note.promise] or nil end

  function follow.unwind(note) return functions[note.promise] end

  function follow.leave(note)
    local fn = functions[note.promise]
    functions[note.promise], endedPromise, endedFunction = nil, note.promise, fn
    if fn then
      fn.awaited, fn.failure = nil, nil
    end
    return fn
  end

  function follow.scope(note) return note end

  function follow.stop(note)
    isTidying = note.change == "end" or not note.scope and note.change ~= "shutdown"
    if isTidying then return nil end
    local origin = note.isGroup and groupOrigins[note.scope] or nil
    return { origin = origin, cause = note.trace and failures.behind(note, running[#running]) }
  end

  function follow.fail(note)
    if not writer.fail then return nil end
    local failure = failures.add(note, running[#running])
    failure.fn = note.promise == endedPromise and endedFunction or nil
    endedPromise, endedFunction = nil, nil
    return failure
  end

  function follow.error(note)
    return failures.behind(note, running[#running]) or { job = running[#running] }
  end

  ---@param note loophost.Note
  local function pass(note)
    local subject = follow[note.kind](note)
    ---@type function?
    local write = writer[note.kind]
    if subject and write then write(note, subject) end
  end

  -- The loop looks at its agenda more often than there is anything on it. So such a job is told of
  -- only when something happens in it, and the first thing tells what it is for.
  ---@type loophost.Note?
  local agendaRuns
  return function(note)
    if note.queue == "agenda" then
      if note.kind == "run" then agendaRuns = note end
      return
    end
    local before = agendaRuns
    agendaRuns = nil
    if before and note.kind == "finish" then return end
    if before then
      local isStop = note.kind == "unwind" or note.kind == "stop" and note.change ~= "end"
      before.does = isStop and "stop" or "handOver"
      pass(before)
    end
    pass(note)
  end
end

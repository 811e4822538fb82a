-- A page that steps through the trace. The viewer in page/ comes first, and then a line of JSON for
-- each event, so a file that stops at any byte after the viewer still works.
local quote = require("loophost.trace.quote")
local sources = require("loophost.trace.sources")

local MOST_JOBS, MOST_STEPS, MOST_OUTPUT = 5000, 50000, 1 << 20
local MOST_LATE_ERRORS, MOST_MESSAGE, MOST_REASON = 100, 1 << 16, 300
-- Each stands after those that it imports.
local SCRIPTS = { "model", "words", "pane", "search", "strip", "view" }
local CLOCK = { "time", "turn", "phase", "profile", "loop" }

--- Returns the page's text before and after its data.
---@return string, string
local function viewer()
  ---@type fun(name: string): string
  local function file(name) return (require("loophost.trace.page." .. name)) end
  local code = {}
  for i, name in ipairs(SCRIPTS) do
    code[i] = file(name .. ".js"):gsub('import {[^}]*} from "[^"]*";', "") -- they share one module
  end
  local inlined = {
    ['<link rel="stylesheet" href="page.css">'] = "<style>\n" .. file("page.css") .. "</style>",
    ['<script type="module" src="view.js">'] = '<script type="module">\n' .. table.concat(code),
  }
  return file("index.html"):gsub("<[^>]*>", inlined):match('^(.*id="data"[^>]*>)(.*)$')
end

---@param fields table<string, any>
---@return string
local function encode(fields)
  ---@type string[]
  local pairsOfText = {}
  for key, value in pairs(fields) do
    local text = type(value) == "string" and quote(value) or tostring(value)
    pairsOfText[#pairsOfText + 1] = ('"%s":%s'):format(key, text)
  end
  table.sort(pairsOfText)
  return "\n{" .. table.concat(pairsOfText, ",") .. "}"
end

---@param write fun(...: string)
---@param options loophost.TraceOptions
---@return loophost.TraceWriter
return function(write, options)
  local call, jobs, steps, printed, failures, lateErrors = options.call, 0, 0, 0, 0, 0
  local isCut, lastKnown, lineAt = false, 0, sources.lineReader(call.code)
  ---@type string?
  local scenarioMessage -- of the last that failed; raising that is no second error
  ---@type string[], table<string, boolean>, table<string, string|integer>
  local names, isRead, clock = {}, {}, {}
  ---@type table<loophost.Failure, integer>
  local failureNumbers = setmetatable({}, { __mode = "k" })
  ---@type fun()?
  local writeLastError
  ---@type integer[], { job: loophost.Job?, took: integer }
  local starts, longest = {}, { took = 0 } -- of the jobs that run, and of those after the cut

  --- Writes the source `name` once, and says whether there is one.
  ---@param name string
  ---@return boolean
  local function include(name)
    if isRead[name] == nil then
      local text = sources.read(name, call.code)
      names[#names + 1], isRead[name] = name, text ~= nil
      write(encode({ kind = "source", name = name, text = text }))
    end
    return isRead[name]
  end

  ---@param place string?
  ---@return string?
  local function included(place)
    if place then include(place:match("^(.*):")) end
    return place
  end

  --- Includes the files of a trace's lines, and returns the first line that has a source and is not
  --- inside an assertion.
  ---@param trace string
  ---@return string?
  local function placeIn(trace)
    ---@type string?
    local first
    for name, line in trace:gmatch("\n\t([^\n]-):(%d+):") do
      local path = not name:find("^loophost%.[%w.]+$") and sources.complete(name, names)
      local isAssertion = name:find("luaunit%.lua$") or name:find("luassert[/\\]")
      if path and not isAssertion and include(path) then first = first or path .. ":" .. line end
    end
    return first
  end

  ---@param limit string
  local function cut(limit)
    if not isCut then write(encode({ kind = "cut", limit = limit })) end
    isCut = true
  end

  --- Counts a step, and says whether the page still takes it.
  ---@return boolean
  local function hasRoom()
    steps = steps + 1
    if steps > MOST_STEPS then cut(MOST_STEPS .. " steps") end
    return not isCut
  end

  --- Writes `fields`, with what has changed of the note's clock.
  ---@param note table<string, any>
  ---@param fields table<string, any>
  local function event(note, fields)
    for _, key in ipairs(CLOCK) do
      if note[key] and note[key] ~= clock[key] then
        clock[key], fields[key] = note[key], note[key]
      end
    end
    fields.kind = note.kind
    write(encode(fields))
  end

  --- Describes a job or a function, if the page does not know it, and returns its number.
  ---@param job table?
  ---@return integer?
  local function known(job)
    if job and job.number > lastKnown then
      local scope = job.scope or {}
      write(encode({
        kind = job.queue and "job" or "function",
        parent = known(job.parent),
        caller = known(job.caller),
        fn = known(job.fn),
        owner = known(job.owner),
        job = job.number,
        role = job.role,
        isScoped = job.scope and true,
        scopeName = scope.name,
        isGroup = scope.isGroup,
        groupOrigin = included(scope.origin),
        queue = job.queue,
        does = job.does,
        origin = included(job.origin),
        callback = included(job.callback),
        lastLine = job.lastLine,
        name = job.name or not job.queue and lineAt(job.callback).name or nil,
      }))
      lastKnown = isCut and lastKnown or job.number
    end
    return job and job.number
  end

  ---@param note loophost.Note
  ---@param job loophost.Job
  local function jobStep(note, job)
    if not hasRoom() then return end
    event(note, { job = known(job), due = note.due, left = note.left, paused = note.paused })
  end

  ---@param note loophost.Note
  ---@param fn loophost.Function
  local function functionStep(note, fn)
    if hasRoom() then event(note, { fn = known(fn) }) end
  end

  ---@param note loophost.Note|{ account: string?, marks: loophost.Mark[]? }
  ---@param cause loophost.Failure
  local function writeError(note, cause)
    local message, trace =
      assert(note.message):sub(1, MOST_MESSAGE), note.account or note.trace or ""
    for _, mark in ipairs(note.marks or {}) do
      write(encode({ kind = "mark", origin = mark.origin, count = mark.count, text = mark.text }))
    end
    -- The message of a syntax error names a file that is in no traceback.
    local inMessage = message:match("^error loading module [^\n]*(\n\t[^\n]*)")
    if note.errorKind == "syntax" then inMessage = "\n\t" .. message end
    local first = placeIn((inMessage or "") .. trace)
    event(note, {
      errorKind = note.errorKind,
      message = message,
      trace = trace,
      origin = first,
      job = known(cause.job),
      failure = failureNumbers[cause],
    })
  end

  local head, tail = viewer()
  local main = call.script or call.code and "(command line)"
  write(head, encode({ kind = "start", main = main, profile = options.profile }))
  if main then include(main) end
  return {
    isPage = true,
    schedule = jobStep,
    finish = function(note, job)
      jobStep(note, job)
      local took = note.time - table.remove(starts)
      if isCut and took > longest.took then longest = { job = job, took = took } end
    end,
    drop = jobStep,
    move = jobStep,
    park = function(note, job)
      if hasRoom() then event(note, { job = known(job), queue = job.queue }) end
    end,
    run = function(note, job)
      jobs, starts[#starts + 1] = jobs + 1, note.time
      if jobs > MOST_JOBS then cut(MOST_JOBS .. " jobs") end
      jobStep(note, job)
    end,
    scope = function(note)
      if not hasRoom() then return end
      event(note, {
        change = note.change,
        name = note.name,
        isGroup = note.isGroup,
        speed = note.speed,
        origin = included(note.origin),
      })
    end,
    call = functionStep,
    stopped = functionStep,
    unwind = functionStep,
    leave = functionStep,
    suspend = function(note, fn)
      if not hasRoom() then return end
      event(note, {
        fn = known(fn),
        origin = included(note.origin),
        awaited = known(fn.awaited),
        text = lineAt(note.origin).awaited,
      })
    end,
    stop = function(note, stop)
      if not hasRoom() then return end
      event(note, {
        change = note.change,
        name = note.name,
        isGroup = note.isGroup,
        groupOrigin = included(stop.origin),
        origin = note.trace and placeIn(note.trace) or included(note.origin),
        message = note.message and note.message:sub(1, MOST_REASON),
        failure = failureNumbers[stop.cause],
      })
    end,
    fail = function(note, failure)
      if not hasRoom() then return end
      failures = failures + 1
      failureNumbers[failure] = failures
      local origin = not failure.cause and placeIn(failure.trace) or nil
      event(note, {
        failure = failures,
        fn = known(failure.fn),
        isGroup = note.isGroup,
        cause = failureNumbers[failure.cause],
        origin = origin,
        message = origin and note.message and note.message:sub(1, MOST_REASON),
      })
    end,
    -- A cut page still takes the first errors, and the last, which may have ended the run.
    error = function(note, cause)
      local message = assert(note.message)
      if scenarioMessage and message:sub(1, #scenarioMessage) == scenarioMessage then
        scenarioMessage = nil
        if note.errorKind == "uncaught" then return end
      end
      if note.errorKind == "scenario" then scenarioMessage = message end
      lateErrors = lateErrors + (hasRoom() and 0 or 1)
      if lateErrors <= MOST_LATE_ERRORS then return writeError(note, cause) end
      writeLastError = function() writeError(note, cause) end
    end,
    output = function(note)
      printed = printed + #note.text
      if printed > MOST_OUTPUT then cut("1 MB of output") end
      if hasRoom() then event(note, { text = note.text, origin = included(note.origin) }) end
    end,
    close = function(note)
      if writeLastError then writeLastError() end
      if longest.job then
        write(encode({ kind = "longest", job = known(longest.job), took = longest.took }))
      end
      local unshown = math.max(0, lateErrors - MOST_LATE_ERRORS - 1)
      event(note, { signal = note.signal, status = note.status, unshownErrors = unshown })
      write("\n", tail)
    end,
  }
end

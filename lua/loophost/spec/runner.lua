-- All that the kit knows of LuaUnit and busted. It requires neither.
local internal = require("loophost.internal")

local runner = {}

local LUAUNIT_FAILURE = "LuaUnit test FAILURE: "
local LUAUNIT_VERDICTS = { "LuaUnit test SKIP: ", "LuaUnit test SUCCESS: " }

---@return table? busted, while it is running
local function busted()
  local module = package.loaded.busted
  return type(module) == "table" and module.fail and module or nil
end

---@param problem any
---@return string? "failure" or "pending", for one of busted's
local function bustedType(problem)
  return type(problem) == "table" and busted() and (debug.getmetatable(problem) or {}).__type or nil
end

--- Raises what the runner counts as a failure, and not as an error.
---@param message string
---@param where string? default: the line of the spec that called the kit
function runner.fail(message, where)
  where = (where or internal.here() or "?") .. ": "
  local module = busted()
  if module then module.fail(where .. message, 0) end
  error(where .. LUAUNIT_FAILURE .. message, 0)
end

--- Whether an error only ends a test early, as skipped, pending or passed.
---@param problem any
---@return boolean
function runner.isVerdict(problem)
  for _, verdict in ipairs(type(problem) == "string" and LUAUNIT_VERDICTS or {}) do
    if problem:find(verdict, 1, true) then return true end
  end
  return bustedType(problem) == "pending"
end

--- busted gives a pending test the place from which that is raised, so this stands at its line.
---@param problem any
---@param account string
local function raiseVerdict(problem, account)
  local file, line = account:match("\n\t([^\n]-):(%d+):[^\n]*$")
  local code = ("\n"):rep(tonumber(line or 1) - 1) .. "(...)(select(2, ...), 0)"
  return assert(load(code, "=" .. (file or "?")))(error, problem)
end

--- Raises a scenario's error with an account of it. An object stays as it is, so its account goes
--- to standard error, unless it is busted's way of saying a message.
---@param problem any
---@param account string lines, each after a newline
---@param isNews boolean whether the account says more than where the error was raised
function runner.raise(problem, account, isNews)
  local kind = type(problem)
  if runner.isVerdict(problem) then return raiseVerdict(problem, account) end
  if kind == "string" or kind == "number" or kind == "boolean" or kind == "nil" then
    error(tostring(problem) .. account, 0)
  elseif bustedType(problem) ~= "failure" then
    local text = require("loophost.spec.values").show(problem)
    io.stderr:write("loophost.spec: ", text, account, "\n")
  elseif isNews and type(problem.message) == "string" then
    error(setmetatable({ message = problem.message .. account }, debug.getmetatable(problem)))
  end
  error(problem, 0)
end

--- The test that is running on this coroutine: LuaUnit's runner and its name there, or busted.
---@return table?, string?
local function findTest()
  for level = 2, math.maxinteger do
    local info = debug.getinfo(level, "n")
    if not info then return nil end
    local _, first = debug.getlocal(level, 1)
    if info.name == "protectedCall" and type(first) == "table" and first.endTest then
      return first, tostring(select(2, debug.getlocal(level, 4)))
    elseif info.name == "safe" and first == "it" then
      return busted()
    end
  end
end

--- What picks the running test on LuaUnit's command line, or nil.
---@return string?
function runner.testName() return (select(2, findTest())) end

--- A test that spec.async has made.
---@class loophost.Ticket
---@field where string
---@field hasRun boolean?

---@param tickets loophost.Ticket[]
local function failIfUnrun(tickets)
  for _, ticket in ipairs(tickets) do
    if not ticket.hasRun then
      runner.fail(
        "this spec.async was never run: it only makes a test, so write "
          .. "TestX.testY = spec.async(...) or it(name, spec.async(...)), or call it",
        ticket.where
      )
    end
  end
end

---@type loophost.Ticket[]? those that the running test has made
local owed = nil

--- Has the running test, if there is one, fail as it ends unless this one has run by then. What is
--- made outside a test is for the runner to call, or for its filter to leave out.
---@param ticket loophost.Ticket
function runner.expect(ticket)
  local owner, name = findTest()
  if not owner or name and name:find("%.setUp$") then return end
  if owed then return table.insert(owed, ticket) end
  local tickets = { ticket }
  owed = tickets
  if name then
    local own = rawget(owner, "endTest")
    function owner.endTest()
      owner.endTest, owed = own, nil
      owner:updateStatus(owner:protectedCall(nil, function() failIfUnrun(tickets) end))
      return owner:endTest()
    end
  else
    local subscriber
    subscriber = owner.subscribe({ "test", "end" }, function()
      owed = nil
      owner.unsubscribe(subscriber.id, { "test", "end" })
      return failIfUnrun(tickets), true
    end)
  end
end

return runner

-- All that the kit knows of LuaUnit and busted. It requires neither.
local internal = require("loophost.internal")
local values = require("loophost.spec.values")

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

--- Whether it is one of the errors that loophost makes, whose text is made from their `message`.
---@param problem any
---@return boolean
local function isOurs(problem)
  local meta = type(problem) == "table" and debug.getmetatable(problem)
  local show = meta and meta.__concat and meta.__tostring
  return type(show) == "function"
    and debug.getinfo(show, "S").what == "C"
    and type(rawget(problem, "message")) == "string"
end

--- Raises a scenario's error with an account of it. That goes into the message of a copy, for an
--- error of ours or of busted's. Any other object stays as it is, and the account goes to standard
--- error.
---@param problem any
---@param account string lines, each after a newline
---@param isNews boolean whether the account says more than where the error was raised
function runner.raise(problem, account, isNews)
  local kind = type(problem)
  if runner.isVerdict(problem) then return raiseVerdict(problem, account) end
  if kind == "string" or kind == "number" or kind == "boolean" or kind == "nil" then
    local text = tostring(problem) .. account
    error(isNews and values.printable(text) or text, 0)
  end
  local isBusteds = bustedType(problem) == "failure"
  if isNews and (isOurs(problem) or isBusteds and type(problem.message) == "string") then
    local copy = {}
    for name, value in next, problem do
      copy[name] = value
    end
    copy.message = values.printable(problem.message .. account)
    error(setmetatable(copy, debug.getmetatable(problem)))
  end
  if not isBusteds then io.stderr:write("loophost.spec: ", values.show(problem), account, "\n") end
  error(problem, 0)
end

--- The test that is running on this coroutine: LuaUnit's runner and its name there, or busted,
--- nil and its name there.
---@return table?, string?, string?
local function findTest()
  for level = 2, math.maxinteger do
    local info = debug.getinfo(level, "n")
    if not info then return nil end
    local _, first = debug.getlocal(level, 1)
    if info.name == "protectedCall" and type(first) == "table" and first.endTest then
      return first, tostring(select(2, debug.getlocal(level, 4)))
    elseif info.name == "safe" and first == "it" then
      return busted(), nil, select(2, debug.getlocal(level, 3)).name
    end
  end
end

--- The arguments of the command that run the present test again, as nearly alone as can be.
---@return string[]
function runner.arguments()
  local _, luaUnitName, bustedName = findTest()
  if luaUnitName then return { arg[0], luaUnitName } end
  local words = { table.unpack(arg, 0) }
  if bustedName then words[#words + 1] = "--filter=" .. bustedName:gsub("%p", "%%%0") .. "$" end
  return words
end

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

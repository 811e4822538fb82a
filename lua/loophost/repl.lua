-- What the command's REPL does with an entry. host/cli/repl.c reads the lines and runs the loop.
local inspect = require("loophost.inspect")
local loophost = require("loophost")

-- An entry may change any global.
local assert, load, select = assert, load, select

local repl = {}

---@type loophost.Scope the last entry's, which owns all that the entry has started
local scope

---@param message string? a syntax error
---@return boolean
local function endsTooSoon(message) return message ~= nil and message:sub(-5) == "<eof>" end

--- Compiles an expression or a statement.
---@param source string
---@return function|string|nil # the entry, or a syntax error, or nil if more lines could mend it
function repl.compile(source)
  local expression, notAnExpression = load("return " .. source, "=stdin", "t")
  if expression then return expression end
  local statement, notAStatement = load(source, "=stdin", "t")
  if statement then return statement end
  if endsTooSoon(notAnExpression) or endsTooSoon(notAStatement) then return nil end
  return assert(notAnExpression):match(".*near 'then'$") or notAStatement
end

---@param ... any
---@return string?
local function describe(...)
  if select("#", ...) == 0 then return nil end
  _ENV._ = ...
  return inspect.values(...)
end

-- It gives text, so that a promise among the values is shown rather than awaited. The entry has no
-- name here, so a traceback calls it the main chunk.
local evaluate = loophost.async(function(...) return describe((...)()) end)

---@param entry function
---@return loophost.Promise # of the entry's values as text, or of nil if it has none
function repl.run(entry)
  scope = loophost.scope()
  return scope:run(evaluate, entry)
end

--- Ends the last entry, with all that it has started.
function repl.cancel() return scope:cancel() end

--- The failure of an entry as two texts, without the calls of this file.
---@param reason any
---@param traceback string?
---@return string message
---@return string traceback
function repl.explain(reason, traceback)
  return inspect.reason(reason), ((traceback or ""):gsub("\n\tloophost%.repl:[^\n]*", ""))
end

return repl

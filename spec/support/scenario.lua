-- What the specs of the Lua API share, on top of loophost.spec.
local loophost = require("loophost")
local lu = require("luaunit")
local spec = require("loophost.spec")

local M = {}

M.profiles = { "node", "node10", "browser" }

function M.noop() end

--- A test that `scenario` logs `expected`: a list that holds under every profile, or lists keyed
--- by profile.
function M.order(expected, scenario)
  if expected[1] then expected = { node = expected, node10 = expected, browser = expected } end
  return function() spec.assertOrder(expected, scenario) end
end

--- A callback that logs `entry`.
function M.say(log, entry)
  return function() log(entry) end
end

--- Waits until all ticks and microtasks have run.
function M.drain() await(Promise.new(setImmediate)) end

function M.sleep(ms) await(Promise.delay(ms)) end

function M.never() return Promise.new(M.noop) end

function M.rejectAfter(ms, reason)
  return Promise.new(function(_, reject) setTimeout(reject, ms, reason) end)
end

--- A function that raises `value` as it is.
function M.raises(value)
  return function() error(value, 0) end
end

--- A value that calls `fn` when it leaves its block.
function M.closer(fn)
  return setmetatable({}, { __close = function(_, err) fn(err) end })
end

--- A function that records its calls, and the list of their packed arguments.
function M.spy()
  local calls = {}
  return function(...) calls[#calls + 1] = table.pack(...) end, calls
end

--- The list of calls of an "uncaughtException" handler. Hold it in a <close> variable, so that the
--- handler is gone before a failed assertion could reach it.
function M.uncaught()
  local handler, calls = M.spy()
  return setmetatable(calls, { __close = loophost.on("uncaughtException", handler) })
end

--- Closes a channel, and lists what it still has.
function M.drained(channel)
  local list = {}
  channel:close()
  for value in channel:values() do
    list[#list + 1] = value
  end
  return list
end

function M.assertFulfils(p, ...) lu.assertEquals(table.pack(await(p)), table.pack(...)) end

function M.reasonOf(promise)
  local ok, reason = pcall(await, promise)
  lu.assertFalse(ok, "the promise was fulfilled")
  return reason
end

function M.assertRejects(promise, reason) lu.assertIs(M.reasonOf(promise), reason) end

--- Checks that `fn` raises a message with each of the given parts, which blames a line of a spec.
function M.assertBlames(fn, ...)
  local ok, message = pcall(fn)
  lu.assertFalse(ok, "no error was raised")
  message = tostring(message)
  lu.assertStrContains(message, "^[^:]*_spec%.lua:%d+:", true)
  for _, part in ipairs({ ... }) do
    lu.assertStrContains(message, part)
  end
end

--- A function that says whether `value` has been collected.
function M.watch(value)
  local weak = setmetatable({ value }, { __mode = "v" })
  return function()
    collectgarbage()
    collectgarbage()
    return weak[1] == nil
  end
end

return M

---@meta loophost.worker

---@class loophost.Port
local port = {}

---Copies nil, booleans, numbers, strings and tables to the other end's `"message"` listeners.
---@param ... any
function port:postMessage(...) end

---@param type "message"|"error"
---@param fn loophost.Callback Gets the values that were posted, or the worker's error.
---@param options? { once: boolean? }
function port:addEventListener(type, fn, options) end

---@param type "message"|"error"
---@param fn loophost.Callback
function port:removeEventListener(type, fn) end

---It is terminated on `<close>`, and with its scope.
---@class loophost.Worker: loophost.Port
local thread = {}

---@return loophost.Promise # Of its exit status. Rejects with an error that no listener took.
function thread:wait() end

---Stops it, even in the middle of a callback.
---@return loophost.Promise # The same as `wait` gives.
function thread:terminate() end

---@class loophost.Parent: loophost.Port
local parent = {}

---Sends and takes no more messages, so that listeners no longer keep the worker alive.
function parent:close() end

---@class loophost.worker
---@field parent? loophost.Parent Set only inside a worker.
local worker = {}

---Runs a script on a new thread, with its own Lua state and loop.
---@param path string
---@param ... any Copied, as the script's arguments.
---@return loophost.Worker
function worker.new(path, ...) end

return worker

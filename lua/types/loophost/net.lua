---@meta loophost.net

---It closes on `<close>`, and with its scope.
---@class loophost.Server
local server = {}

---@return string host Or the path of a Unix socket.
---@return integer? port
function server:address() end

---Takes no more connections. Those that it has stay open.
---@return loophost.Promise
function server:close() end

---@class loophost.net
local net = {}

---@param host string A name or an address; with no port, the path of a Unix socket.
---@param port? integer
---@return loophost.Promise # Of a `loophost.Stream`.
function net.connect(host, port) end

---Calls `onConnection` as an async function for each peer. If it fails, that peer is closed, the
---failure is reported, and the server goes on.
---@param host string
---@param port integer With 0, the system picks one.
---@param onConnection fun(peer: loophost.Stream): ...
---@return loophost.Promise # Of a `loophost.Server`.
---@overload fun(path: string, onConnection: fun(peer: loophost.Stream)): loophost.Promise
function net.listen(host, port, onConnection) end

---@param host string A name, or an address.
---@return loophost.Promise # Of the list of its addresses, in the order that `connect` tries them.
function net.lookup(host) end

---A descriptor's number, or another library's object with `:getfd()` or `:pollfd()`.
---@alias loophost.Descriptor integer|table|userdata

---@param descriptor loophost.Descriptor
---@return loophost.Promise # Fulfilled when it can be read; `"EBADF"` if it is closed first.
function net.readable(descriptor) end

---@param descriptor loophost.Descriptor
---@return loophost.Promise # Fulfilled when it can be written; `"EBADF"` if it is closed first.
function net.writable(descriptor) end

return net

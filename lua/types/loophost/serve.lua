---@meta _

---Sizes are in bytes and times in milliseconds; `math.huge` lifts a limit.
---@class loophost.ServeOptions
---@field maxHeadSize? number Default 16 KiB.
---@field maxTextSize? number For `text`, `readAll` and lines. Default 1 MiB.
---@field headTimeout? number Default 30 s.
---@field bodyTimeout? number For each 64 KiB, in either direction. Default 60 s.
---@field idleTimeout? number Between requests. Default 75 s.

---@class loophost.Request
---@field method string
---@field target string As sent.
---@field path string Decoded.
---@field query table<string, string> Decoded, with the first value of a repeated name.
---@field headers table<string, string> The keys are in lower case, but any case finds one.
---@field body loophost.Stream It has only the methods that read, and `close`.
local request = {}

---@return loophost.Promise # Of all that is left of the body, up to `maxTextSize`.
function request:text() end

---@return string? host Or the path of a Unix socket.
---@return integer? port
function request:remoteAddress() end

---@class loophost.Answer
---@field status? integer Default 200.
---@field headers? table<string, string|number|(string|number)[]>
---@field body? string|loophost.Stream|loophost.Channel A stream or channel is closed at the end.

---@alias loophost.Handler fun(request: loophost.Request): string|loophost.Answer|loophost.Promise

---It closes on `<close>`, and with its scope.
---@class loophost.HttpServer
local server = {}

---@return string host Or the path of a Unix socket.
---@return integer? port
function server:address() end

---Takes no more connections, and ends those that are idle.
---@return loophost.Promise # Fulfilled when the requests under way have been answered.
function server:close() end

---@class loophost.http
local http = {}

---Calls `handler` as an async function for each request.
---@param host string
---@param port integer With 0, the system picks one.
---@param handler loophost.Handler
---@param options? loophost.ServeOptions
---@return loophost.Promise # Of a `loophost.HttpServer`.
---@overload fun(path: string, handler: loophost.Handler, options?: table): loophost.Promise
function http.serve(host, port, handler, options) end

---@meta _

---A socket, a pipe, a file or standard input. It closes on `<close>`, and with its scope.
---@class loophost.Stream
local stream = {}

---@param count? integer Exactly so many bytes, or fewer at the end. Default: the next chunk.
---@return loophost.Promise # Of a string, or of nil at the end.
function stream:read(count) end

---@param limit? integer A longer line rejects with `"EMSGSIZE"`. Default 16 MiB.
---@return loophost.Promise # Of a line without its `\n` or `\r\n`, or of nil at the end.
function stream:readLine(limit) end

---For a `for` loop in an async function. It awaits when no line is at hand.
---@param limit? integer As for `readLine`.
---@return fun(): string?
function stream:lines(limit) end

---@return loophost.Promise # Of all that is left, which may be `""`.
function stream:readAll() end

---@param text string
---@return loophost.Promise # Fulfilled when the system has taken all of it.
function stream:write(text) end

---@return integer # The bytes that were written, and that the system has yet to take.
function stream:unsent() end

---Of a file: as Lua's `file:seek`, in order with the reads and writes. If it fails, so do the
---writes that wait behind it.
---@param whence? "set"|"cur"|"end" Default `"cur"`.
---@param offset? integer Default 0.
---@return loophost.Promise # Of the new position.
function stream:seek(whence, offset) end

---Of a file.
---@return loophost.Promise # Fulfilled when the writes before it are on the disk.
function stream:sync() end

---Of a file, after the writes before it.
---@return loophost.Promise # Of a `loophost.Stat`.
function stream:stat() end

---Sends what was written, and then the end. A socket can still be read.
---@return loophost.Promise
function stream:shutdown() end

---Sends what was written, and closes. A time-out on the promise drops what is still unsent.
---It rejects if a write has failed.
---@return loophost.Promise
function stream:close() end

---Closes at once, as a cancel of its scope would, and a TCP peer always gets `"ECONNRESET"`.
function stream:abort() end

---The other end of a connected socket.
---@return string? host Or the path of a Unix socket.
---@return integer? port
function stream:remoteAddress() end

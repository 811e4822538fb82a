---@meta loophost.http

---@class loophost.FetchOptions
---@field method? string Default `"GET"`, or `"POST"` with a body.
---@field headers? table<string, string|number>
---@field body? string|loophost.Stream A stream is read to its end, and closed.
---@field redirect? "follow"|"manual" Default `"follow"`.
---@field ca? string A file of the only authorities to trust, in place of the system's.

---@class loophost.Response
---@field status integer
---@field ok boolean Whether the status is from 200 to 299.
---@field url string After any redirects.
---@field headers table<string, string> Keyed in lower case, and found in any.
---@field body loophost.Stream Unpacked.
local response = {}

---A time-out on it ends the transfer.
---@return loophost.Promise # Of all that is left of the body, up to 256 MiB.
function response:text() end

---@class loophost.http
local http = {}

---@param url string
---@param options? loophost.FetchOptions
---@return loophost.Promise # Of a `loophost.Response`, as soon as its headers are in.
function http.fetch(url, options) end

return http

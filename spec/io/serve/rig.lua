-- A server of `serve` on loopback, and a client that speaks to it byte by byte.
local http = require("loophost.http")
local loophost = require("loophost")
local net = require("loophost.net")

local rig = {}

--- Returns the server, the list of the errors that it reports, and its scope.
function rig.start(handler, options)
  local errors, scope = {}, loophost.scope()
  scope:run(loophost.on, "uncaughtException", function(err) errors[#errors + 1] = err end)
  return await(scope:run(http.serve, "127.0.0.1", 0, handler, options)), errors, scope
end

function rig.url(server) return ("http://%s:%d"):format(server:address()) end

--- A request of HTTP/1.1, as in rig.request("GET /", "Accept: */*"), up to its body.
function rig.request(start, ...)
  return table.concat({ start .. " HTTP/1.1", "Host: h", ... }, "\r\n") .. "\r\n\r\n"
end

function rig.post(path, body, ...)
  return rig.request("POST " .. path, "Content-Length: " .. #body, ...) .. body
end

rig.chunked = rig.request("POST /", "Transfer-Encoding: chunked")

function rig.connect(server, text)
  local client = await(net.connect(server:address()))
  if text then await(client:write(text)) end
  return client
end

--- Returns the status and headers of the next response, or nil at the end of the connection.
function rig.head(client)
  local line = await(client:readLine())
  if not line then return nil end
  local status, headers = assert(line:match("^HTTP/1%.1 (%d%d%d) "), line), {}
  for field in client:lines() do
    if field == "" then return tonumber(status), headers end
    local name, value = field:lower():match("^(.-): "), field:match(": (.*)")
    headers[name] = headers[name] and headers[name] .. "\n" .. value or value
  end
  error("the head was cut short")
end

--- Returns the next chunk of a body, "" for the last, or nil if it was cut short.
function rig.chunk(client)
  local size = tonumber(await(client:readLine()) or "", 16)
  local text = size and await(client:read(size + 2))
  return text and #text == size + 2 and text:sub(1, size) or nil
end

--- Returns the status, the body (nil if it was cut short) and the headers of the next response.
function rig.response(client)
  local status, headers = rig.head(client)
  if not status then return nil end
  local length = tonumber(headers["content-length"])
  if length then
    local body = length == 0 and "" or await(client:read(length)) or ""
    return status, #body == length and body or nil, headers
  end
  if not headers["transfer-encoding"] then return status, await(client:readAll()), headers end
  local chunks = {}
  repeat
    local chunk = rig.chunk(client)
    if not chunk then return status, nil, headers end
    chunks[#chunks + 1] = chunk
  until chunk == ""
  return status, table.concat(chunks), headers
end

--- The response to a request on a connection of its own.
function rig.ask(server, text)
  local client <close> = rig.connect(server, text)
  return rig.response(client)
end

--- A handler that tells the method, the path and the body.
function rig.echo(request)
  return request.method .. " " .. request.path .. " " .. await(request:text())
end

--- A channel that holds these messages, and then ends.
function rig.channel(...)
  local channel = loophost.channel(select("#", ...))
  for _, message in ipairs({ ... }) do
    channel:send(message)
  end
  channel:close()
  return channel
end

return rig

-- The function `serve` of loophost.http: HTTP/1.1 after RFC 9112, on net.listen. The parser is our
-- own because Debian 12 has no maintained one that leaves the sockets to its caller.
local loophost, net = require("loophost"), require("loophost.net")
local Promise, async, await, group =
  loophost.Promise, loophost.async, loophost.await, loophost.group
local byte, find, match, sub = string.byte, string.find, string.match, string.sub

local DEFAULTS = { maxHeadSize = 16 << 10, maxTextSize = 1 << 20 }
DEFAULTS.headTimeout, DEFAULTS.bodyTimeout, DEFAULTS.idleTimeout = 30000, 60000, 75000
local PIECE = 64 << 10 -- so much of a body must pass in each bodyTimeout
local MOST_FIELDS, HALF_CLOSED_MS, LINGER_MS, NO_LIMIT = 100, 250, 2000, 1 << 53

local TOKEN, TEXT = "[a-zA-Z%-0-9!#$%%&'*+.^_`|~]+", "[ -~\t\128-\255]*"
local FIELD = "^(" .. TOKEN .. "):[ \t]*(" .. TEXT .. ")" -- to add "\r$" would make it backtrack
local HOST = "^[0-9a-z.:A-Z%-_~%[%]]*$"
local FRAMING = { connection = true, ["content-length"] = true, ["transfer-encoding"] = true }
FRAMING["proxy-connection"] = true -- some parsers take it for "connection"
local NO_FIELDS, RESPONSE_KEYS = {}, { status = true, headers = true, body = true }
local REASONS = [[200 OK 201 Created 202 Accepted 204 No Content 206 Partial Content 302 Found
  301 Moved Permanently 303 See Other 304 Not Modified 307 Temporary Redirect 400 Bad Request
  401 Unauthorized 403 Forbidden 404 Not Found 405 Method Not Allowed 408 Request Timeout
  409 Conflict 413 Content Too Large 429 Too Many Requests 500 Internal Server Error 502 Bad Gateway
  503 Service Unavailable 504 Gateway Timeout]] -- HTTP lets the others be empty

--- Returns a table of `compute(key)`, since most lines of HTTP come again and again. The results
--- are tables, so that the collector empties it.
local function memoize(compute)
  local function miss(known, key) return rawget(rawset(known, key, compute(key)), key) end
  return setmetatable({}, { __mode = "v", __index = miss })
end

-- ---- A client's input ----

--- The metatable of errors that end a connection. Only those with the status 500 are reported.
local Fault = { __nonfatal = true, __tostring = function(fault) return fault.message end }
function Fault.__concat(left, right) return tostring(left) .. tostring(right) end

---@param status integer What the client is told, if nothing catches the error.
local function newFault(status, code, message)
  return setmetatable({ status = status, code = code, message = code .. ": " .. message }, Fault)
end

--- Raises a fault after which nothing more of this client's input can be trusted.
---@return any
local function refuse(client, status, code, message)
  client.fault = newFault(status or 400, code or "EPROTO", message or "the request is malformed")
  client.persists = false
  error(client.fault)
end

local function startRead(client) return client.peer:read():andThen(client.store, client.store) end

--- The promise of more input or its end. All who wait share one read, so that is in no scope.
local function arrival(client)
  client.arrival = client.arrival or loophost.unscoped(startRead, client)
  return client.arrival
end

--- Waits for more input, and takes the wait from `patience`, the milliseconds that are left.
local function fill(client)
  if client.hasEnded then refuse(client, 400, "ECONNRESET", "the request was cut short") end
  -- A look at the clock would give spec.check much more to search.
  if client.patience == NO_LIMIT then return await(arrival(client)) end
  local clock = loophost.currentScope() or loophost
  local start = clock:now()
  local isInTime = client.patience > 0 and pcall(await, arrival(client):timeout(client.patience))
  client.patience = client.patience - (clock:now() - start)
  if not isInTime then refuse(client, 408, "ETIMEDOUT", "the client is too slow") end
end

--- Consumes a line, from the `room` that is left, and returns it with its CR but not its LF.
local function takeLine(client)
  local input, at = client.input, client.at
  local last = find(input, "\n", at, true)
  if (last or #input) - at >= client.room then refuse(client, 431, "EMSGSIZE", "too long") end
  if not last then return fill(client) or takeLine(client) end
  client.at, client.room = last + 1, client.room - (last + 1 - at)
  return sub(input, at, last - 1)
end

--- By a header's line: its name in lower case and its value, or nil if it is malformed.
local fieldOf = memoize(function(line)
  local _, last, name, value = find(line, FIELD)
  if not last or sub(line, last + 1) ~= "\r" then return nil end
  name = name:lower()
  if FRAMING[name] and find(value, "\t") then return nil end -- other parsers disagree on those
  value = match(value, "^.*[^ \t]") or ""
  return (name ~= "host" or find(value, HOST)) and { name, value } or nil
end)

--- Consumes headers or trailers, and the empty line after them.
local function takeFields(client)
  local fields = {}
  for _ = 0, MOST_FIELDS do
    local line = takeLine(client)
    if line == "\r" then return fields end
    local field = fieldOf[line] or refuse(client)
    local name, value, earlier = field[1], field[2], fields[field[1]]
    if earlier and name == "host" then refuse(client) end
    fields[name] = earlier and earlier .. (name == "cookie" and "; " or ", ") .. value or value
  end
  return refuse(client, 431, "EMSGSIZE", "too many fields")
end

-- ---- The request's head ----

local function fromHex(digits) return string.char(tonumber(digits, 16)) end
local function unescape(text) return (text:gsub("%%(%x%x)", fromHex)) end
local function saysClose(field) return field and find(field:lower(), "close", 1, true) end

local function parseQuery(target)
  local query, text = {}, match(target, "%?(.*)") or ""
  for escaped, value in text:gsub("%+", " "):gmatch("%f[^&\0]([^&=]*)=?([^&]*)") do
    local name = unescape(escaped)
    query[name] = query[name] or unescape(value)
  end
  return query
end

local Headers = {} -- finds a name in any letter case
function Headers:__index(name) return rawget(self, tostring(name):lower()) end

--- By a request's first line: its parts, or nil if it is malformed.
local startOf = memoize(function(line)
  local method, target, minor = match(line, '^([A-Z_%-]+) ([$-~!"]+) HTTP/1%.([01])\r$')
  if not method or method == "CONNECT" then return nil end
  local host, rest = match(target, "^[Hh][Tt][Tt][Pp][Ss]?://([^/?]+)/?(.*)")
  local path = match(host and "/" .. rest or target, "^[^?]*")
  if byte(path) ~= 47 and not (target == "*" and method == "OPTIONS") then return nil end
  if find(path:gsub("%%%x%x", ""), "%", 1, true) or not find(host or "", HOST) then return nil end
  path = unescape(path)
  -- A proxy or a file system would take such a path for another.
  if find(path, "\0", 1, true) or find(path .. "/", "[/\\]%.%.?[/\\]") then return nil end
  return { method = method, target = target, path = path, host = host, isOld = minor == "0" }
end)

--- Consumes a request's head, and notes how its body ends and whether another request may follow.
local function takeHead(client)
  local line = takeLine(client)
  local start = startOf[line == "\r" and takeLine(client) or line] or refuse(client)
  client.isHead, client.isOld = start.method == "HEAD", start.isOld
  local headers, isOld = takeFields(client), start.isOld
  local length, coding = headers["content-length"], headers["transfer-encoding"]
  if length and (coding or #length > 15 or not find(length, "^%d+$")) then refuse(client) end
  if coding and (isOld or coding:lower() ~= "chunked") then refuse(client) end
  if not (headers.host or isOld) then refuse(client) end
  client.left, client.chunks = length and tonumber(length) or 0, coding and "size"
  local expect, wish = not isOld and headers.expect, headers.connection
  if expect and expect:lower() ~= "100-continue" then refuse(client, 417) end
  client.expects, headers.host = expect and (client.left > 0 or coding), start.host or headers.host
  local isLast = saysClose(wish) or saysClose(headers["proxy-connection"]) or headers.upgrade
  client.persists = not isLast and (not isOld or (wish or ""):lower() == "keep-alive")
  setmetatable(headers, Headers)
  return { method = start.method, target = start.target, path = start.path, headers = headers }
end

-- ---- The request's body ----

--- Writes in pieces, so that a client who takes nothing holds little, and not for long.
local function send(client, text)
  for first = 1, #text, PIECE do
    local written = client.peer:write(#text > PIECE and sub(text, first, first + PIECE - 1) or text)
    if client.peer:unsent() > 0 then written = written:timeout(client.options.bodyTimeout) end
    if not pcall(await, written) then
      client.peer:abort()
      refuse(client, 400, "ECONNRESET", "the client has left, or takes nothing")
    end
  end
end

local function invite(client)
  client.expects = false
  send(client, "HTTP/1.1 100 Continue\r\n\r\n")
end

--- Consumes the part of a chunked body's framing that `chunks` names, and moves on to the next.
local function takeFraming(client)
  client.room = client.options.maxHeadSize
  if client.chunks == "trailers" then
    for name in pairs(takeFields(client)) do
      if FRAMING[name] then refuse(client) end
    end
    client.chunks = nil
  elseif client.chunks == "end" then
    client.chunks = takeLine(client) == "\r" and "size" or refuse(client)
  else
    local line = takeLine(client)
    local digits, at = match(line, "^(%x+)()")
    if not digits or #match(digits, "^0*(.*)") > 12 then refuse(client) end
    while sub(line, at, at + 1) ~= "\r" do -- extensions, which mean nothing to us
      at = match(line, "^;" .. TOKEN .. "()", at) or refuse(client)
      at = match(line, '^="[ !#-[^-~]*"()', at) or match(line, "^=" .. TOKEN .. "()", at) or at
    end
    client.left = tonumber(digits, 16)
    client.chunks = client.left > 0 and "end" or "trailers"
  end
end

--- Consumes up to `most` bytes of the body, or returns nil at its end. All the state is in
--- `client`, so that a caller who is cancelled at any await has lost nothing.
local function takePiece(client, most, endsAtLine)
  if client.expects then invite(client) end
  while client.fault or client.left == 0 or client.at > #client.input do
    if client.fault then error(client.fault) end
    if client.left == 0 and not client.chunks then return nil end
    (client.left > 0 and fill or takeFraming)(client)
  end
  local input, at = client.input, client.at
  local lineEnd = endsAtLine and find(input, "\n", at, true) or #input
  local size = math.min(most, client.left, lineEnd + 1 - at)
  client.at, client.left, client.earned = at + size, client.left - size, client.earned + size
  if client.earned >= PIECE then
    client.earned, client.patience = 0, client.options.bodyTimeout
  end
  return sub(input, at, at + size - 1)
end

--- Gathers input in `held` until that answers a call. Returns the answer, and a function that
--- consumes it unless another call has come between, and says whether it did.
---@param mode "chunk"|"count"|"line"|"all"
local function gather(body, mode, size)
  size = math.tointeger(size or mode == "chunk" and PIECE or body.limit) or -1
  if size < 0 then error("expected a number of bytes; there are also readLine and readAll", 0) end
  local _ <close> = await(body.turn:acquire())
  if body.isClosed then error(newFault(500, "EBADF", "the body is closed, or was answered")) end
  local client, held, isLine = body.client, body.held, mode == "line"
  local most = (isLine or mode == "all") and math.min(size, NO_LIMIT) + 2 or size
  local isTooLong = mode == "all" and client.left > size
  local hasLine = isLine and find(table.concat(held), "\n", 1, true)
  while body.size < (mode == "chunk" and 1 or most) and not (hasLine or isTooLong) do
    local piece = takePiece(client, most - body.size, isLine)
    if not piece then break end
    local slot = #held + (#held[#held] < 256 and 0 or 1) -- a slot for each byte would take 16
    held[slot], body.size = (held[slot] or "") .. piece, body.size + #piece
    hasLine = isLine and byte(piece, -1) == 10
  end
  local text = table.concat(held)
  local used = hasLine and find(text, "\n", 1, true) or math.min(most, #text)
  local ending = hasLine and (sub(text, used - 1, used) == "\r\n" and 2 or 1) or 0
  isTooLong = isTooLong or used - ending > size
  if isTooLong then error(newFault(413, "EMSGSIZE", "more than " .. size .. " bytes")) end
  local answer = (used > 0 or mode == "all" or size == 0) and sub(text, 1, used - ending) or nil
  return answer,
    function()
      if body.held ~= held or body.size ~= #text then return false end
      body.held, body.size = { sub(text, used + 1) }, #text - used
      return true
    end
end

--- Answers a call through a channel, so that one which has lost a race takes nothing.
local function ask(body, mode, size)
  local ready = loophost.channel(1)
  local isWanted = ready:receive() -- made first, so that it is older than the next call
  local answer, consume = gather(body, mode, size)
  ready:send()
  return isWanted:andThen(function()
    if consume() then return answer end
    return group(ask, body, mode, size)
  end)
end

--- A stream's methods for reading. Each call is a group, so that a time-out stops it.
local Body = { __name = "loophost.body" }
function Body:read(count) return group(ask, self, count and "count" or "chunk", count) end
function Body:readLine(limit) return group(ask, self, "line", limit) end
function Body:readAll() return group(ask, self, "all") end
function Body:lines(limit)
  return function() return await(self:readLine(limit)) end
end
function Body:close()
  self.isClosed = true
  return Promise.resolve()
end
Body.__index, Body.__close = Body, Body.close

--- A small body that has come whole needs none of the above.
local function readText(client, request)
  local isUntouched = client.request == request
    and not (client.body or client.chunks or client.expects)
  local atHand = math.min(#client.input + 1 - client.at, client.options.maxTextSize)
  if not isUntouched or client.left > atHand then return request.body:readAll() end
  return Promise.resolve(takePiece(client, client.left) or "")
end

--- The fields of a request that are made only when they are asked for, since most never are.
local function lateField(client, request, key)
  if key == "query" then return rawset(request, key, parseQuery(request.target)).query end
  if key == "remoteAddress" then return client.remoteAddress end
  if key == "text" then
    return function() return readText(client, request) end
  end
  if key ~= "body" then return nil end
  local body = { client = client, held = { "" }, size = 0, turn = loophost.semaphore(1) }
  body.limit, body.isClosed = client.options.maxTextSize, client.request ~= request
  request.body, client.body = setmetatable(body, Body), body.isClosed and client.body or body
  return body
end

-- ---- The response ----

---@return any
local function wrong(format, ...)
  error(newFault(500, "EHANDLER", "a response's " .. format:format(...)))
end

local statusLineOf = memoize(function(status)
  if math.type(status) ~= "integer" or status < 200 or status > 599 then return nil end
  return { ("HTTP/1.1 %d %s\r\n"):format(status, match(REASONS, status .. " ([%a ]*%a)") or "") }
end)

local dateLineOf = memoize(function(time)
  local date = os.date("!*t", time) -- "%a" and "%b" would follow the locale
  local day = sub("SunMonTueWedThuFriSat", 3 * date.wday - 2, 3 * date.wday)
  local month = sub("JanFebMarAprMayJunJulAugSepOctNovDec", 3 * date.month - 2, 3 * date.month)
  return { os.date("!date: " .. day .. ", %d " .. month .. " %Y %H:%M:%S GMT\r\n", time) }
end)

--- Returns the lines of the handler's headers but for FRAMING, and all values by lower-case name.
local function formatFields(headers)
  local text, given = "", {}
  if type(headers) ~= "table" then wrong("headers are no table") end
  for name, values in pairs(headers) do
    local key = (type(name) == "string" and fieldOf[name .. ":\r"] or NO_FIELDS)[1]
    if not key or #key ~= #name then wrong("header cannot have the name %q", name) end
    for _, value in ipairs(type(values) == "table" and values or { values }) do
      value = type(value) == "number" and tostring(math.tointeger(value) or value) or value
      local line = type(value) == "string" and name .. ": " .. value .. "\r" or ""
      if not fieldOf[line] then wrong("header '%s' must be text with no line break", name) end
      given[key], text = value, FRAMING[key] and text or text .. line .. "\n"
    end
  end
  return text, given
end

--- Closes a body that has nothing to send once its client has left. A client that has only ended
--- its own side looks the same, so a body is spared while it keeps sending.
local watchClient = async(function(client, source)
  repeat
    local awaited = client.hasEnded and client.nextChunk
    local canRead = not client.hasEnded and #client.input - client.at < PIECE
    await(canRead and arrival(client) or Promise.delay(HALF_CLOSED_MS))
  until awaited and awaited == client.nextChunk
  client.hasLeft = true
  local _ <close> = source
end)

--- Sends `pending`, the head, and then a stream or channel. What would complete a body of a stated
--- length is held back until its source has ended, so that one which is too long never looks whole.
local function sendChunks(client, pending, source, left)
  local watch <close> = loophost.scope()
  watch:run(watchClient, client, source)
  client.endsByClose = client.isOld and not left
  repeat
    send(client, left == 0 and "" or pending)
    client.nextChunk = (source.receive or source.read)(source)
    local chunk = await(client.nextChunk)
    client.nextChunk = nil
    if client.hasLeft then refuse(client, 400, "ECONNRESET", "the client has left") end
    if chunk ~= nil and type(chunk) ~= "string" then wrong("chunk cannot be a %s", type(chunk)) end
    local text, isFramed = chunk or "", chunk ~= "" and not (left or client.isOld)
    if isFramed then text = ("%x\r\n"):format(#text) .. text .. "\r\n" end
    pending, left = left == 0 and pending or text, left and left - #text
    if left and (left < 0 or left > 0 and not chunk) then wrong("content-length is wrong") end
  until not chunk
  if source.read then await(source:read()) end -- this fails if that nil came from a close
  send(client, pending)
  client.endsByClose = false
end

--- Returns the lines that say where the body ends, and whether the connection goes on after it.
local function formatFraming(client, length, isEmpty)
  local framing = length and "content-length: " .. length .. "\r\n"
    or "transfer-encoding: chunked\r\n"
  if isEmpty or (client.isOld and not length) then framing = "" end
  local canSkipRest = not (client.expects or client.chunks or client.left > PIECE)
  if client.server.isClosing or not canSkipRest then client.persists = false end
  if not client.persists then return framing .. "connection: close\r\n" end
  return client.isOld and framing .. "connection: keep-alive\r\n" or framing
end

local function respond(client, response)
  if type(response) == "string" then response = { body = response } end
  if type(response) ~= "table" then wrong("type is %s, not text or a table", type(response)) end
  local status, body = response.status or 200, response.body or ""
  local isObject = type(body) == "userdata" or getmetatable(body) == Body
  local source <close> = isObject and (body.readAll or body.receive) and body or nil
  if not source and type(body) ~= "string" then wrong("body is no text, stream or channel") end
  for key in pairs(response) do
    if not RESPONSE_KEYS[key] then wrong("keys are status, headers and body, not '%s'", key) end
  end
  local statusLine = (statusLineOf[status] or wrong("status must be from 200 to 599"))[1]
  local fields, given = "", NO_FIELDS
  if response.headers then
    fields, given = formatFields(response.headers)
  end
  local isEmpty, stated = status == 204 or status == 304, given["content-length"]
  local isBare = isEmpty or client.isHead
  local length = not source and #body
  if stated then
    local count = math.tointeger(match(stated, "^%d+$") or false)
    length = (source or isBare or count == length) and count or wrong("content-length is wrong")
  end
  if not (isEmpty or length == 0 or given["content-type"]) then
    fields = fields .. "content-type: text/plain; charset=utf-8\r\n"
  end
  if source and client.expects then invite(client) end -- the source may yet read the request's body
  if saysClose(given.connection) or (client.isOld and not length) then client.persists = false end
  local date = given.date and "" or dateLineOf[os.time()][1]
  local head = statusLine .. date .. fields .. formatFraming(client, length, isEmpty) .. "\r\n"
  client.isAnswered = true
  if isBare then return send(client, head) end
  if source then return sendChunks(client, head, source, length) end
  if #body <= PIECE then return send(client, head .. body) end
  send(client, head)
  send(client, body)
end

-- ---- Connections ----

local function ignore() end
local function hangUp(client) client.peer:close():catch(ignore) end

--- Returns whether another request has begun. Some clients follow a body with an empty line.
local function awaitRequest(client, ms)
  local input, at = client.input, client.at
  if at <= #input and sub(input, at, at + 2) ~= "\r\n" then return true end
  client.input, client.at, client.isIdle = "", 1, true
  if client.hasEnded then return false end
  local timer = loophost.setTimeout(hangUp, ms, client) -- much cheaper than a time-out on the read
  local _, chunk = pcall(await, client.arrival or client.peer:read())
  loophost.clearTimeout(timer)
  if type(chunk) == "string" then client.input = chunk end -- an arrival stores it by itself
  return client.input ~= ""
end

--- Answers a client's requests, one after the other, until there can be no more.
local converse = async(function(client, handler)
  local options, idleTime = client.options, client.options.headTimeout
  local class = { __index = function(request, key) return lateField(client, request, key) end }
  repeat
    if not awaitRequest(client, idleTime) then return end
    client.isIdle, client.isHead, client.isAnswered = false, false, false
    client.room, client.patience = options.maxHeadSize, options.headTimeout
    client.request = setmetatable(takeHead(client), class)
    client.earned, client.patience = 0, options.bodyTimeout
    local response = handler(client.request)
    respond(client, type(response) == "string" and response or await(response))
    client.request, idleTime = nil, options.idleTimeout
    if client.body then -- the reads that have begun may end, and later ones fail
      local _ <close> = await(client.body.turn:acquire())
      client.body.isClosed, client.body = true, nil
    end
    while client.persists and client.left > 0 do
      takePiece(client, PIECE)
    end
  until not client.persists or client.server.isClosing
end)

--- Drops input until its end or a time-out. A close while the client still sends would reset the
--- connection, which may destroy the answer.
local function linger(client)
  client.peer:shutdown():catch(ignore)
  client.patience = LINGER_MS
  repeat
    client.input, client.at = "", 1
  until not pcall(fill, client)
end

--- The client no longer counts for `close`. Only a reset can tell it that `endsByClose` was cut.
local function dismiss(client)
  if client.endsByClose then client.peer:abort() end
  client.server.clients[client] = nil
  if client.server.isClosing and not next(client.server.clients) then client.server.finish() end
end
local Client = { __close = dismiss }

local function accept(server, peer)
  local client <close> = setmetatable({ server = server, peer = peer, input = "", at = 1 }, Client)
  local host, port = peer:remoteAddress() -- the system forgets them when the client leaves
  function client.remoteAddress() return host, port end
  function client.store(chunk) -- or nil, or an error
    client.arrival, client.hasEnded = nil, type(chunk) ~= "string"
    client.input, client.at = sub(client.input, client.at) .. (client.hasEnded and "" or chunk), 1
  end
  server.clients[client], client.options, client.left = true, server.options, 0
  local conversation = converse(client, server.handler)
  local ok, err = pcall(await, conversation)
  if getmetatable(err) == Fault and client.request then -- its traceback has no line of the handler
    err.message = ("%s, for %s %.80s"):format(err, client.request.method, client.request.target)
  end
  client.persists, client.request, client.fault = false, nil, getmetatable(err) == Fault and err
  local status = client.fault and err.status or 500
  if not (ok or client.isAnswered) then pcall(respond, client, { status = status }) end
  if not ok and status == 500 then return conversation end -- net.listen reports it, and closes
  local _ <close> = peer
  dismiss(client)
  local hasUnread = client.left > 0 or client.chunks or client.at <= #client.input
  if hasUnread or not ok then linger(client) end
end

--- The object that `serve` gives.
local function publish(server, listener)
  local function close()
    local _ <close> = listener
    server.isClosing = true
    for client in pairs(server.clients) do
      if client.isIdle then hangUp(client) end
    end
    if not next(server.clients) then server.finish() end
    return server.finished
  end
  local methods = { address = function() return listener:address() end, close = close }
  return setmetatable(methods, { __close = close, __name = "loophost.server" })
end

return function(...)
  local arguments, server = table.pack(...), { clients = {} }
  local at = tonumber(arguments[2]) and 3 or 2
  local handler, options = arguments[at], arguments[at + 1] or {}
  local isCallable = type(handler) == "function" or (getmetatable(handler) or {}).__call
  if not isCallable or type(options) ~= "table" then
    error("expected serve(host, port, handler, [options]) or serve(path, handler, [options])", 3)
  end
  server.handler, server.options = handler, setmetatable({}, { __index = DEFAULTS })
  for name, value in pairs(options) do
    if not DEFAULTS[name] then error(("unknown option '%s'"):format(name), 3) end
    local isValid = type(value) == "number" and value >= 1
    server.options[name] = isValid and math.floor(math.min(value, NO_LIMIT))
      or error(name .. " must be 1 or more", 3)
  end
  server.finished, server.finish = loophost.unscoped(Promise.withResolvers)
  arguments[at] = function(peer) return accept(server, peer) end
  local ok, listening = pcall(net.listen, table.unpack(arguments, 1, at))
  if not ok then error(tostring(listening):gsub("to '.-'", "to 'serve'", 1), 3) end
  return listening:andThen(function(listener) return publish(server, listener) end)
end

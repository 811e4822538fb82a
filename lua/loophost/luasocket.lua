-- loophost.luasocket: makes the calls of LuaSocket and LuaSec wait on the loop. A call is tried
-- with a time-out of 0, and again when its socket is ready. Where `await` is refused, it blocks.
local loophost, net = require("loophost"), require("loophost.net")
local Promise, await = loophost.Promise, loophost.await

--- From host/io/scripts.c. `hold(owner)` calls `owner()` when the current scope closes its streams,
--- without keeping it from the collector, and returns an id for `release`.
---@type fun(owner: table): integer, fun(id: integer)
local hold, release = ...

local CALLS_FOR_A_TURN = 256 -- so that a peer who is always ready cannot keep timers waiting
local NOT_FOUND = "host or service not provided, or not known" -- in LuaSocket's words

-- ---- Scopes ----

local function closeSocket(holder) return holder.sock and holder.sock:close() end
local Guard = { __close = closeSocket }
local Owner = { __mode = "v", __call = closeSocket, __gc = function(self) release(self.id) end }
local ownerOf = setmetatable({}, { __mode = "k" })

--- Gives a new socket to the current scope, and returns the results of the call that made it.
local function own(sock, ...)
  if sock then
    local owner = setmetatable({ sock = sock, id = 0 }, Owner)
    owner.id, ownerOf[sock] = hold(owner), owner
  end
  return sock, ...
end

--- As `pcall(await, promise)`, which is false with no promise where nothing can wait. A stop
--- meanwhile closes `sock`, so that no later caller gets the reply that was meant for this one.
local function suspend(sock, promise)
  local guard <close> = setmetatable({ sock = sock }, Guard)
  local ok, result = pcall(await, promise)
  guard.sock = nil
  return ok, result
end

-- ---- Waiting ----

local function seconds() return (loophost.currentScope() or loophost):now() / 1000 end

--- LuaSocket's time-outs are nil or negative for none.
local function toLimit(time) return (tonumber(time) or -1) < 0 and math.huge or tonumber(time) end

local calls = 0

--- Whether a call on this socket may and should wait.
local function waits(sock, guarded)
  local block, total = sock:gettimeout()
  if block == 0 or total == 0 or not suspend(guarded) then return false end
  calls = (calls + 1) % CALLS_FOR_A_TURN
  if calls == 0 then suspend(guarded, Promise.new(function(go) loophost.setImmediate(go) end)) end
  return true
end

--- Calls `attempt` until it would not block or the socket's time is up, and returns its results.
--- `ready` is the wait that "timeout" asks for; LuaSec's messages name theirs.
local function persist(sock, guarded, ready, attempt)
  local block, total = sock:gettimeout()
  local deadline = seconds() + toLimit(total < 0 and block or total)
  local waitFor = { timeout = ready, wantread = net.readable, wantwrite = net.writable }
  while true do
    sock:settimeout(0)
    local results = table.pack(pcall(attempt))
    sock:settimeout(block)
    if not results[1] then error(results[2], 0) end
    local wait = not results[2] and waitFor[results[3]]
    local left = math.min(deadline - seconds(), toLimit(block))
    if not wait or left <= 0 then return table.unpack(results, 2, results.n) end
    local ok, err = suspend(guarded, wait(sock):timeout(1000 * left))
    if not ok and err.code == "ETIMEDOUT" then return table.unpack(results, 2, results.n) end
    if not ok and err.code ~= "EBADF" then error(err) end -- the next attempt says "closed"
  end
end

-- ---- Names ----

--- Returns the addresses of a name; or nil and a message; or nothing, if LuaSocket is to see to it.
local function lookUp(host, guarded)
  local isName = type(host) == "string" and host:find("[^%d.*]") and not host:find("[:\0]")
  if not (isName and suspend(guarded)) then return end
  local ok, result = suspend(guarded, net.lookup(host))
  if ok then return result end
  return nil, result.code == "ENOTFOUND" and NOT_FOUND or result.message
end

--- Whether LuaSocket has yet to choose between IPv4 and IPv6 for it.
local function isUndecided(sock) return sock:getfd() < 0 and sock.class ~= "tcp{client}" end

--- Calls `method` with each address of `host` that suits the socket, until one call succeeds.
local function eachAddress(method, sock, host, ...)
  local addresses, problem = lookUp(host, sock)
  if not (addresses or problem) then return method(sock, host, ...) end
  local isAny, isSix, ok = isUndecided(sock), sock:getfamily() == "inet6", nil
  for _, address in ipairs(addresses or {}) do
    if isAny or isSix == (address:find(":") ~= nil) then
      ok, problem = method(sock, address, ...)
    end
    if ok or (problem == "timeout" and sock:gettimeout() == 0) then return ok, problem end
  end
  return nil, problem or NOT_FOUND
end

-- ---- Methods: each takes the original first ----

local function retrying(ready, isHarmlessToStop)
  return function(original, sock, ...)
    local guarded, arguments = not isHarmlessToStop and sock, table.pack(...)
    if not waits(sock, guarded) then return original(sock, ...) end
    local function attempt() return original(sock, table.unpack(arguments, 1, arguments.n)) end
    return persist(sock, guarded, ready, attempt)
  end
end

local tryAccept = retrying(net.readable, true)
local function accept(original, sock) return own(tryAccept(original, sock)) end

local function send(original, sock, text, first, last)
  if not waits(sock, sock) then return original(sock, text, first, last) end
  return persist(sock, sock, net.writable, function()
    local sent, problem, partial = original(sock, text, first, last)
    first = partial and partial + 1
    return sent, problem, partial
  end)
end

--- Joins the parts once, where passing them on as the prefix would copy them at each attempt.
local function receive(original, sock, pattern, prefix)
  if not waits(sock, sock) then return original(sock, pattern, prefix) end
  local parts, count = { tostring(prefix or "") }, tonumber(pattern)
  local _, problem = persist(sock, sock, net.readable, function()
    if count and count >= 0 then count = math.max(count - #parts[#parts], 0) end
    local text, why, partial = original(sock, count or pattern)
    parts[#parts + 1] = text or partial
    return text, why
  end)
  local text = table.concat(parts)
  local hasAll = problem == "closed" and tostring(pattern):find("^%*a") and #text > #parts[1]
  if hasAll or not problem then return text, nil, nil end
  return nil, problem, text
end

local function connectTo(original, sock, address, port)
  if not waits(sock, sock) then return original(sock, address, port) end
  local hasBegun = false
  return persist(sock, sock, net.writable, function()
    if hasBegun and sock:getfd() < 0 then return nil, "closed" end
    local ok, problem = original(sock, address, port)
    if ok or (hasBegun and problem == "already connected") then return 1 end
    hasBegun, problem = true, hasBegun and sock:getoption("error") or problem
    return nil, problem
  end)
end

--- A connect that does not block ties a socket to one family of addresses, even if it fails. So
--- another socket tries each address of a name, and hands its descriptor over.
local function connect(original, sock, host, port)
  return eachAddress(function(_, address)
    if address == host or sock:gettimeout() == 0 or not isUndecided(sock) then
      return connectTo(original, sock, address, port)
    end
    local trial, block, total = require("socket").tcp(), sock:gettimeout()
    trial:settimeout(block)
    trial:settimeout(total, "t")
    local _ <close> = setmetatable({ sock = trial }, Guard)
    local ok, problem = connectTo(original, trial, address, port)
    if not ok then return nil, problem end
    sock:bind((trial:getsockname()), 0) -- sets its family
    sock:close()
    sock:setfd(trial:getfd())
    trial:setfd(-1)
    original(sock, address, port) -- makes it a client
    return 1
  end, sock, host)
end

local reading, writing = retrying(net.readable), retrying(net.writable)
local TCP = { accept = accept, send = send, receive = receive, connect = connect }
TCP.setpeername, TCP.bind, TCP.setsockname = connect, eachAddress, eachAddress
local UDP = { receive = reading, receivefrom = reading, send = writing, sendto = writing }
UDP.setpeername, UDP.setsockname = eachAddress, eachAddress
local TLS = { dohandshake = reading, send = send, receive = receive }

-- ---- Installing ----

--- Replaces functions of a table with ones that are given the original first.
local function wrap(functions, wrappers)
  for name, wrapper in pairs(wrappers) do
    local original = functions[name]
    functions[name] = original and function(...) return wrapper(original, ...) end
  end
end

local function make(original, ...) return own(original(...)) end
local SOCKET = { tcp = make, tcp4 = make, tcp6 = make, udp = make, udp4 = make, udp6 = make }

function SOCKET.connect(original, host, port, ownHost, ownPort, family)
  if not suspend() then return own(original(host, port, ownHost, ownPort, family)) end
  local sock, problem = require("socket")[({ inet = "tcp4", inet6 = "tcp6" })[family] or "tcp"]()
  local guard <close> = setmetatable({ sock = sock }, Guard)
  if sock and ownHost then problem = select(2, sock:bind(ownHost, ownPort or 0)) end
  problem = problem or select(2, sock:connect(host, port))
  if problem then return nil, problem end
  guard.sock = nil
  return sock
end

function SOCKET.sleep(original, time)
  if not (tonumber(time) and suspend()) then return original(time) end
  await(Promise.delay(1000 * time))
end

function SOCKET.select(original, readers, writers, time)
  if toLimit(time) == 0 or not suspend() then return original(readers, writers, time) end
  local deadline = seconds() + toLimit(time)
  while true do
    local readable, writable, problem = original(readers, writers, 0)
    if not problem then return readable, writable end
    if seconds() >= deadline then return readable, writable, problem end
    local scope <close>, list = loophost.scope(), {}
    for ready, socks in pairs({ [net.readable] = readers, [net.writable] = writers }) do
      for _, sock in ipairs(socks) do
        if sock.getfd and (sock:getfd() or -1) >= 0 then
          list[#list + 1] = scope:run(ready, sock)
        end
      end
    end
    suspend(nil, Promise.race(list):timeout(1000 * (deadline - seconds())))
  end
end

--- LuaSocket's own calls the finalizer from C, where it could not wait.
function SOCKET.newtry(original, finalizer)
  local try = original()
  return function(...)
    if finalizer and not ... then finalizer() end
    return try(...)
  end
end

local DNS = {}

function DNS.getaddrinfo(original, host)
  local addresses, problem = lookUp(host)
  if problem then return nil, problem end
  for i, address in ipairs(addresses or {}) do
    addresses[i] = { family = address:find(":") and "inet6" or "inet", addr = address }
  end
  if addresses then return addresses end
  return original(host)
end

function DNS.toip(original, host)
  local addresses, problem = lookUp(host)
  if not (addresses or problem) then return original(host) end
  local ip = {}
  for _, address in ipairs(addresses or {}) do
    if not address:find(":") then ip[#ip + 1] = address end
  end
  return ip[1], ip[1] and { name = host, alias = {}, ip = ip } or "host not found"
end

--- LuaSec's sockets cannot tell their time-outs, so those are noted as they are set.
local function installTls(ssl, methods)
  local limits = setmetatable({}, { __mode = "k" })
  function methods.gettimeout(sock) return table.unpack(limits[sock] or { -1, -1 }) end
  function TLS.settimeout(original, sock, time, mode)
    limits[sock] = { sock:gettimeout() }
    limits[sock][(mode or "b"):find("^b") and 1 or 2] = tonumber(time) or -1
    return original(sock, time, mode)
  end
  wrap(methods, TLS)
  local secure = ssl.wrap
  function ssl.wrap(plain, options) -- it takes the plain socket's place in that one's scope
    local sock, problem = secure(plain, options)
    if not (sock and ownerOf[plain]) then return own(sock, problem) end
    ownerOf[sock], ownerOf[plain].sock = ownerOf[plain], sock
    return sock
  end
end

local luasocket, isInstalled = {}, false

--- From now on, LuaSocket's and LuaSec's calls wait on the loop inside an async function.
function luasocket.install()
  if isInstalled then return end
  local socket, classes = require("socket"), debug.getregistry()
  isInstalled = true
  wrap(socket, SOCKET)
  wrap(socket.dns, DNS)
  for _, class in ipairs({ "tcp{master}", "tcp{client}", "tcp{server}" }) do
    wrap(classes[class].__index, TCP)
  end
  wrap(classes["udp{unconnected}"].__index, UDP)
  wrap(classes["udp{connected}"].__index, UDP)
  local hasTls, ssl = pcall(require, "ssl")
  if hasTls then installTls(ssl, classes["SSL:Connection"].__index) end
end

return luasocket

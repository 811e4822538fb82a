-- TLS, by LuaSec: a server and its client, which trusts only the server's own certificate.
--
--   openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem
--   loophost with_luasec.lua cert.pem key.pem
local net = require("loophost.net")
local socket = require("socket")
local ssl = require("ssl")

-- Calls a method until it no longer asks to wait. LuaSec says which way; LuaSocket does not.
local function finish(connection, method, what)
  local progress -- what receive has got, or the last byte that send has sent
  while true do
    local from = method == "send" and (progress or 0) + 1 or progress
    local result, problem, partial = connection[method](connection, what, from)
    if result then return result end
    assert(problem == "wantread" or problem == "wantwrite" or problem == "timeout", problem)
    await((problem == "wantwrite" and net.writable or net.readable)(connection))
    progress = partial
  end
end

local function secure(plain, options)
  options.protocol = "any"
  local connection = assert(ssl.wrap(plain, options))
  connection:settimeout(0)
  finish(connection, "dohandshake")
  return connection
end

local listener = assert(socket.bind("127.0.0.1", 0))
listener:settimeout(0)

local serve = async(function()
  local options = { mode = "server", certificate = arg[1], key = arg[2] }
  local peer = secure(finish(listener, "accept"), options)
  finish(peer, "send", finish(peer, "receive", "*l"):rep(1000000) .. "\n")
  peer:close()
end)

local ask = async(function()
  local plain = assert(socket.tcp())
  plain:settimeout(0)
  local host, port = listener:getsockname()
  plain:connect(host, port)
  await(net.writable(plain))
  -- A client of other servers must also compare the certificate's names with the host's.
  local server = secure(plain, { mode = "client", cafile = arg[1], verify = "peer" })
  finish(server, "send", "hello\n")
  print(#finish(server, "receive", "*l") .. " bytes came back")
  server:close()
end)

await(Promise.all({ serve(), ask() }))

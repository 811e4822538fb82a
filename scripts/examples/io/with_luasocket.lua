-- UDP, by LuaSocket: an echo server and its client. Their sockets never block; the loop waits.
--
--   loophost with_luasocket.lua WORD ...
local net = require("loophost.net")
local socket = require("socket")

local receive = async(function(udp)
  while true do
    local text, host, port = udp:receivefrom()
    if text then return text, host, port end
    assert(host == "timeout", host)
    await(net.readable(udp))
  end
end)

local function open()
  local udp = assert(socket.udp())
  udp:settimeout(0)
  assert(udp:setsockname("127.0.0.1", 0))
  return udp
end

local server, client = open(), open()
local scope <close> = require("loophost").scope()
scope:run(async(function()
  while true do
    local text, host, port = await(receive(server))
    assert(server:sendto(text:upper(), host, port))
  end
end))

for _, word in ipairs(arg) do
  assert(client:sendto(word, server:getsockname()))
  print((await(scope:run(receive, client):timeout(5000))))
end

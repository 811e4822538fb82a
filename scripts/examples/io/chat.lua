-- A chat server. Run it with a port, and join with: nc 127.0.0.1 7000
local loophost = require("loophost")
local net = require("loophost.net")

local members = {} -- from each stream to its name

local function broadcast(from, text)
  for peer in pairs(members) do
    if peer ~= from then
      -- Nobody waits for a slow member, and one that takes nothing for ten seconds is dropped.
      peer:write(text .. "\n"):timeout(10000):catch(function()
        members[peer] = nil
        peer:close():timeout(0):catch(function() end)
      end)
    end
  end
end

local function chat(peer)
  await(peer:write("What is your name?\n"))
  local name = await(peer:readLine(100))
  if not name then return end
  members[peer] = name
  broadcast(nil, "* " .. name .. " has joined")
  for line in peer:lines(4096) do
    broadcast(peer, name .. ": " .. line)
  end
end

local function serve(peer)
  return async(chat)(peer):finally(function()
    local name = members[peer]
    members[peer] = nil
    peer:close()
    if name then broadcast(nil, "* " .. name .. " has left") end
  end)
end

-- The server and all its connections belong to this scope, so one call ends them.
local room = loophost.scope()
local server = await(room:run(net.listen, "127.0.0.1", tonumber(arg[1] or 7000), serve))
loophost.on("SIGTERM", function() room:cancel() end)
print(("listening on %s port %d"):format(server:address()))

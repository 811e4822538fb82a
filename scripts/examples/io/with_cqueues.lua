-- Runs a controller of cqueues, and so any library that is built on it, inside our loop.
--
--   loophost with_cqueues.lua
local cqueues = require("cqueues")
local net = require("loophost.net")

-- The controller has one descriptor for all its sockets, and says when its next timer is due.
local function drive(controller)
  while assert(controller:step(0)) and not controller:empty() do
    local seconds, ready = controller:timeout(), net.readable(controller)
    local ok, err = pcall(await, seconds and ready:timeout(seconds * 1000) or ready)
    if not ok and err.code ~= "ETIMEDOUT" then error(err) end
  end
end

local server <close> = await(net.listen("127.0.0.1", 0, function(peer)
  local line = await(peer:readLine())
  await(Promise.delay(20))
  peer:write(line .. " from loophost\n")
  peer:close()
end))

local controller = cqueues.new()
controller:wrap(function()
  cqueues.sleep(0.02)
  local connection = require("cqueues.socket").connect(server:address())
  connection:write("hello\n")
  print(connection:read("*l"))
end)
drive(controller)

-- A client connects again after a time-out, and keeps the half line of the old connection.
local net = require("loophost.net")

---@param isMended boolean
return function(isMended)
  local server <close> = await(net.listen("127.0.0.1", 0, function(peer)
    peer:write("ready\n"):catch(function() end)
    peer:close():catch(function() end)
  end))
  local buffer = ""
  local function readLine(link)
    while not buffer:find("\n") do
      buffer = buffer .. await(link:read():timeout(1000))
    end
    return buffer:match("(.-)\n")
  end
  for _ = 1, 2 do
    local link <close> = await(net.connect(server:address()))
    if isMended then buffer = "" end
    local ok, line = pcall(readLine, link)
    assert(not ok or line == "ready", "the greeting is garbled")
    if ok then break end
  end
end

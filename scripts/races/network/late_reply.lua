-- A call times out and its connection is used again, so its reply goes to the next caller.
local net = require("loophost.net")

---@param isMended boolean
return function(isMended)
  local server <close> = await(net.listen("127.0.0.1", 0, function(peer)
    local _ <close> = peer
    pcall(function()
      for key in peer:lines() do
        await(peer:write("value of " .. key .. "\n"))
      end
    end)
  end))
  local link
  local function get(key)
    link = link or await(net.connect(server:address()))
    link:write(key .. "\n")
    local ok, value = pcall(await, link:readLine():timeout(1000))
    if ok then return value end
    if isMended then
      link:close()
      link = nil
    end
  end
  for _, key in ipairs({ "a", "b" }) do
    local value = get(key)
    assert(value == nil or value == "value of " .. key, "it got another caller's value")
  end
  if link then link:close() end
end

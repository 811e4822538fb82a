-- A sender takes a record off its queue and then writes it, so a write that fails loses it.
local net = require("loophost.net")

---@param isMended boolean
return function(isMended)
  local queue, stored = { "one", "two" }, {}
  local server <close> = await(net.listen("127.0.0.1", 0, function(peer)
    pcall(function()
      for line in peer:lines() do
        stored[line] = true
        await(peer:write("ok\n"))
      end
    end)
    peer:close():catch(function() end)
  end))
  local function drain(link)
    while queue[1] do
      local record = table.remove(queue, 1)
      local isWritten = pcall(await, link:write(record .. "\n"))
      local isStored = isWritten and select(2, pcall(await, link:readLine())) == "ok"
      if not isStored and (isWritten or isMended) then table.insert(queue, 1, record) end
      if not isStored then return end
    end
  end
  while queue[1] do
    local isOpen, link = pcall(await, net.connect(server:address()))
    if isOpen then
      drain(link)
      link:close():catch(function() end)
    end
  end
  assert(stored.one and stored.two, "a record was lost")
end, { resets = 1 }

-- A client takes each read for one whole frame, but a frame may come in pieces.
local net = require("loophost.net")

---@param isMended boolean
return function(isMended)
  local server <close> = await(net.listen("127.0.0.1", 0, function(peer)
    peer:write(string.pack(">s2", "hello world"))
    peer:close()
  end))
  local link <close> = await(net.connect(server:address()))
  local frame = await(isMended and link:read(2) or link:read())
  if isMended then frame = frame .. await(link:read((string.unpack(">I2", frame)))) end
  assert(frame:sub(3) == "hello world", "the frame is cut short")
end

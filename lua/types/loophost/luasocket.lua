---@meta loophost.luasocket

---@class loophost.luasocket
local luasocket = {}

---From now on, the calls of LuaSocket and LuaSec wait on the loop inside an async function, and
---block as ever outside one. New sockets close with their scope.
function luasocket.install() end

return luasocket

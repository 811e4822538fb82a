-- The worker of memory_scenarios.lua.
local parent = require("loophost.worker").parent
parent:postMessage(...)
parent:addEventListener("message", function(message)
  parent:postMessage(message)
  parent:close()
end)

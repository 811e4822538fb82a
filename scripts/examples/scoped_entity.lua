-- expect node: guard walks north | guard hears a noise | paused | resumed | guard walks south | guard drops the torch | cancelled: true
-- expect node10: guard walks north | guard hears a noise | paused | resumed | guard walks south | guard drops the torch | cancelled: true
-- expect browser: guard walks north | guard hears a noise | paused | resumed | guard walks south | guard drops the torch | cancelled: true
--
-- A game entity whose timers, listeners and async functions all belong to one scope, so that one
-- call pauses them and another removes them.

local loophost = require("loophost")
local world = loophost.events()

local patrol = async(function(name)
  local _ <close> = setmetatable({}, { __close = function() print(name .. " drops the torch") end })
  world:addEventListener("noise", function() print(name .. " hears a noise") end)
  while true do
    for _, direction in ipairs({ "north", "south" }) do
      print(name .. " walks " .. direction)
      await(Promise.delay(100))
    end
  end
end)

local guard = loophost.scope()
local life = guard:run(patrol, "guard")

await(Promise.delay(50))
world:dispatchEvent("noise")
guard:pause()
print("paused")
await(Promise.delay(300))
print("resumed")
guard:resume() -- the step under way still has 50 ms to go

await(Promise.delay(100))
guard:cancel()
world:dispatchEvent("noise") -- nobody is left to hear it

local _, reason = pcall(await, life)
print("cancelled: " .. tostring(loophost.isCancelled(reason)))

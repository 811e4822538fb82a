-- A player sees that a level is not ready, and starts to listen only after one more call.
local loophost = require("loophost")
local anytime = require("loophost.spec").anytime

---@param isMended boolean
return function(isMended)
  local level, isReady = loophost.events(), false
  local load = async(function()
    for _ = 1, 3 do
      await(anytime())
    end
    isReady = true
    level:dispatchEvent("ready")
  end)
  local join = async(function()
    await(anytime())
    if isReady then return end
    local ready = isMended and level:wait("ready")
    await(anytime("showing a spinner"))
    await(ready or level:wait("ready"))
  end)
  await(Promise.all({ load(), join() }))
end

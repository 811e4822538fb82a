-- A log is closed when the last of its jobs is done, which the others may not be.
local loophost = require("loophost")
local anytime = require("loophost.spec").anytime

---@param isMended boolean
return function(isMended)
  local isOpen = true
  local job = async(function()
    await(anytime())
    await(anytime())
    assert(isOpen, "it wrote to a closed log")
  end)
  local function runJobs()
    local last
    for _ = 1, 4 do
      last = job()
    end
    return last
  end
  await(isMended and loophost.group(runJobs) or runJobs())
  isOpen = false
end

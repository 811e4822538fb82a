-- A limiter frees a slot and wakes a waiter, and a newcomer takes the slot before the waiter does.
local loophost = require("loophost")
local anytime = require("loophost.spec").anytime

---@param isMended boolean
return function(isMended)
  local slots, running = loophost.semaphore(2), 0
  if not isMended then
    local taken, waiters = 0, {}
    local permit = setmetatable({}, {
      __close = function()
        taken = taken - 1
        if #waiters > 0 then anytime():andThen(table.remove(waiters, 1)) end
      end,
    })
    slots = {}
    slots.acquire = async(function()
      if taken == 2 then await(Promise.new(function(wake) waiters[#waiters + 1] = wake end)) end
      taken = taken + 1
      return permit
    end)
  end
  local download = async(function(steps)
    for _ = 1, steps do
      await(anytime())
    end
    local _ <close> = await(slots:acquire())
    running = running + 1
    assert(running <= 2, "three ran at once")
    await(anytime())
    running = running - 1
  end)
  await(Promise.all({ download(0), download(0), download(0), download(4), download(5) }))
end

-- Two transfers lock the same two accounts in opposite orders, and wait for each other.
local loophost = require("loophost")
local anytime = require("loophost.spec").anytime

---@param isMended boolean
return function(isMended)
  local locks = { loophost.semaphore(1), loophost.semaphore(1) }
  local transfer = async(function(from, to, steps)
    for _ = 1, steps do
      await(anytime())
    end
    if isMended and from > to then
      from, to = to, from
    end
    local _ <close> = await(locks[from]:acquire())
    await(anytime())
    local _ <close> = await(locks[to]:acquire())
    await(anytime())
  end)
  await(Promise.all({ transfer(1, 2, 1), transfer(2, 1, 3) }))
end

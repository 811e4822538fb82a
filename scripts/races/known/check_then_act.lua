-- A seat is seen to be free, and is sold once the payment is through: by then it may be gone.
local anytime = require("loophost.spec").anytime

---@param isMended boolean
return function(isMended)
  local free, sold = 2, 0
  local book = async(function(pages)
    for _ = 1, pages do
      await(anytime())
    end
    if free == 0 then return end
    if isMended then free = free - 1 end
    await(anytime("paid"))
    if not isMended then free = free - 1 end
    sold = sold + 1
  end)
  await(Promise.all({ book(0), book(1), book(3) }))
  assert(sold == 2, "a seat was sold twice")
end

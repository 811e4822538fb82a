-- A payment times out and is tried again, and then the first try succeeds after all.
local anytime = require("loophost.spec").anytime

---@param isMended boolean
return function(isMended)
  local charged, isSeen, tries = 0, {}, {}
  local charge = async(function(id)
    await(anytime())
    if not (isMended and isSeen[id]) then charged = charged + 1 end
    isSeen[id] = true
  end)
  for try = 1, 3 do
    tries[try] = charge("order 7")
    if pcall(await, tries[try]:timeout(5000)) then break end
  end
  await(Promise.all(tries))
  assert(charged == 1, "it was charged twice")
end

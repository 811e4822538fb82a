-- A cache is invalidated while it fetches, and then keeps what that fetch brings.
local anytime = require("loophost.spec").anytime

---@param isMended boolean
return function(isMended)
  local stored, cached, version = "old", nil, 0
  local get = async(function()
    if cached then return cached end
    local asked = version
    local value = await(anytime(stored))
    if not isMended or asked == version then cached = value end
    return value
  end)
  local function invalidate()
    cached, version = nil, version + 1
  end
  local update = async(function()
    await(anytime())
    stored = "new"
    await(anytime())
    invalidate()
  end)
  await(Promise.all({ get(), update() }))
  assert(await(get()) == "new", "the cache is stale")
end

-- A connection is made at its first use, and a second user comes while it is being made.
local anytime = require("loophost.spec").anytime

---@param isMended boolean
return function(isMended)
  local connection, connecting, made = nil, nil, 0
  local function connect()
    made = made + 1
    return anytime({})
  end
  local use = async(function(steps)
    for _ = 1, steps do
      await(anytime())
    end
    if not connection then
      connecting = isMended and connecting or connect()
      connection = await(connecting)
    end
  end)
  await(Promise.all({ use(1), use(3) }))
  assert(made == 1, "it connected twice")
end

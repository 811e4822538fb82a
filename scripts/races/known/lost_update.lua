-- Two deposits read a balance and write it back, and one overwrites the other.
local loophost = require("loophost")
local anytime = require("loophost.spec").anytime

---@param isMended boolean
return function(isMended)
  local balance, lock = 100, loophost.semaphore(1)
  local function deposit(amount)
    local _ <close> = isMended and await(lock:acquire()) or nil
    local read = await(anytime(balance))
    await(anytime())
    balance = read + amount
  end
  local logInAndDeposit = async(function()
    for _ = 1, 3 do
      await(anytime())
    end
    deposit(20)
  end)
  await(Promise.all({ async(deposit)(10), logInAndDeposit() }))
  assert(balance == 130, "a deposit was lost")
end

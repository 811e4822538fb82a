-- Two of fifty requests are refused and renew the token. A late refusal renews it once more, which
-- spoils the token of a retry that is under way.
local anytime = require("loophost.spec").anytime

---@param isMended boolean
return function(isMended)
  local valid, token, renewal = 1, 1, nil
  local renew = async(function()
    await(anytime())
    valid = valid + 1
    token, renewal = valid, nil
  end)
  local request = async(function(number)
    local used = token
    await(anytime())
    if number ~= 12 and number ~= 37 then return end
    if not isMended or used == token then
      renewal = renewal or renew()
      await(renewal)
    end
    used = token
    await(anytime())
    assert(used == valid, "a retry was refused")
  end)
  local requests = {}
  for number = 1, 50 do
    requests[number] = request(number)
  end
  await(Promise.all(requests))
end

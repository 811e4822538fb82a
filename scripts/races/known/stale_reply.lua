-- A search box shows whichever answer came last, and not the answer to the last query.
local anytime = require("loophost.spec").anytime

---@param isMended boolean
return function(isMended)
  local shown, latest = nil, nil
  local search = async(function(query)
    latest = query
    local answer = await(anytime("results for " .. query))
    if not isMended or query == latest then shown = answer end
  end)
  await(Promise.all({ search("l"), search("lu"), search("lua") }))
  assert(shown == "results for lua", "an old answer is shown")
end

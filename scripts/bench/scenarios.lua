-- Times 10,000 calls of spec.assertOrder, each with a callback in every queue of a turn.
local spec = require("loophost.spec")

local COUNT = 10000
local EXPECTED = { "script", "tick", "promise", "await", "timer", "immediate", "later" }

---@param log fun(entry: string)
local function scenario(log)
  setTimeout(function() log("later") end, 1000)
  setTimeout(function() log("timer") end)
  setImmediate(function() log("immediate") end)
  Promise.resolve():andThen(function() log("promise") end)
  nextTick(function() log("tick") end)
  log("script")
  await(nil)
  log("await")
end

local start = os.clock()
for _ = 1, COUNT do
  spec.assertOrder(EXPECTED, scenario)
end
print(("%d scenarios in %.0f ms of CPU"):format(COUNT, (os.clock() - start) * 1000))

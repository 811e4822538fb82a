-- Ordering specs for LuaUnit. Each scenario runs on a fresh loop with the virtual clock.
local internal = require("loophost.internal")

local spec = { advance = internal.advance, next = internal.next, runAll = internal.runAll }

---@param scenario function
---@param options table?
local function run(scenario, options)
  local ok, problem, traceback = internal.isolate(scenario, options)
  if ok then return end
  error(type(problem) == "string" and problem .. "\n" .. traceback or problem, 0)
end

---@param expected table a list, or lists keyed by profile
---@param scenario fun(log: fun(entry: any))
---@param options table?
function spec.assertOrder(expected, scenario, options)
  local byProfile = (expected.node or expected.node10 or expected.browser) and expected
    or { [options and options.profile or internal.profile()] = expected }
  for profile, order in pairs(byProfile) do
    local got = {}
    run(function()
      scenario(function(entry) got[#got + 1] = entry end)
    end, { profile = profile, clock = options and options.clock })
    require("luaunit").assertEquals(got, order, "under " .. profile)
  end
end

---@param test function
---@param options table?
---@return function
function spec.async(test, options)
  return function(self)
    run(function() test(self) end, options)
  end
end

return spec

-- Takes chance out of a run that a key must repeat, also in another process: math.random starts
-- from one seed, and pairs has one order.
local internal = require("loophost.internal")

local random, randomseed, realPairs = math.random, math.randomseed, pairs
local depth = 0 -- of the runs that are under way

--- Numbers in their order, then strings in theirs, then the other keys as they come.
---@param object table
---@return any[]? keys nil where Lua's own order stands
local function sortedKeys(object)
  local numbers, strings, others, isSorted = {}, {}, {}, true
  for key in next, object do
    local kind = type(key)
    local list = kind == "number" and numbers or kind == "string" and strings or others
    isSorted = isSorted and (list ~= numbers or #list == 0 or list[#list] < key)
    list[#list + 1] = key
  end
  -- Lua's order for numbers is the same in every process, so older keys count on it.
  if #strings + #others == 0 and (isSorted or not internal.usesVersion(3)) then return nil end
  table.sort(numbers)
  table.sort(strings)
  table.move(strings, 1, #strings, #numbers + 1, numbers)
  return table.move(others, 1, #others, #numbers + 1, numbers)
end

-- A module that is loaded in a scenario may keep this for good.
local function orderedPairs(...)
  local object = ...
  local isPlain = type(object) == "table" and not (debug.getmetatable(object) or {}).__pairs
  local keys = depth > 0 and isPlain and sortedKeys(object)
  if not keys then return realPairs(...) end
  local places = {}
  for place, key in ipairs(keys) do
    places[key] = place
  end
  -- As with `next`, a key that has been removed meanwhile is left out.
  local function following(_, before)
    for place = (places[before] or 0) + 1, #keys do
      local value = rawget(object, keys[place])
      if value ~= nil then return keys[place], value end
    end
  end
  return following, object, nil
end

local PUTS_BACK = {
  __close = function(outer)
    depth, pairs = depth - 1, outer.pairs -- luacheck: ignore 121
    internal.randomState(random, outer.state)
  end,
}

--- Begins such a run.
---@return table to close when it has ended
return function()
  local outer = setmetatable({ pairs = pairs, state = internal.randomState(random) }, PUTS_BACK)
  if pairs ~= orderedPairs then realPairs = pairs end
  depth, pairs = depth + 1, orderedPairs -- luacheck: ignore 121
  randomseed(0)
  return outer
end

-- Usage: loophost measure.lua NAME SEED REPEATS
-- Prints the runs up to the first failure of a program of known/, and their milliseconds of CPU:
-- the first time, and as the mean of REPEATS searches after as many more. Then the milliseconds of
-- the first whole call of spec.check, and the runs and milliseconds that the mended twin takes.
local explorer = require("loophost.explorer")
local spec = require("loophost.spec")

local program = require("known." .. arg[1])
local seed, repeats = math.tointeger(arg[2]) or 1, math.tointeger(arg[3]) or 1

local search, foundAt, runs, goesOn = explorer.search, 0, 0, true
---@diagnostic disable-next-line: duplicate-set-field
function explorer.search(...)
  local results, coverage = search(...)
  foundAt, runs = os.clock(), coverage.runs
  assert(goesOn, "stopped before the shrinking")
  return results, coverage
end

---@param count integer
---@return number toFailure, number whole
local function time(count)
  local toFailure, whole = 0, 0
  for _ = 1, count do
    local start = os.clock()
    local passed = pcall(spec.check, function() program(false) end, { seed = seed })
    toFailure, whole = toFailure + foundAt - start, whole + os.clock() - start
    assert(not passed, "the race was not found")
  end
  return toFailure * 1000 / count, whole * 1000 / count
end

local first, whole = time(1)
goesOn = false
time(repeats)
local warm, found = time(repeats), runs
goesOn = true
local start = os.clock()
local twin = spec.check(function() program(true) end, { seed = seed })
print(found, first, warm, whole, twin.runs, (os.clock() - start) * 1000, twin.exhaustive)

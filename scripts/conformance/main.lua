-- Compares loophost with the real runtimes on random programs, or records the runtimes' orders.
-- usage: build/loophost scripts/conformance/main.lua compare|record
-- README.md lists the variables that it reads.
local grammar = require("scripts.conformance.grammar")
local play = require("scripts.conformance.play")
local program = require("scripts.conformance.program")
local runtimes = require("scripts.conformance.runtimes")
local shrink = require("scripts.conformance.shrink")

local BATCH = 1000
local RECORDED = 300

local function integer(name, default)
  local value = math.tointeger(tonumber(os.getenv(name) or default))
  return value and value >= 0 and value or error(name .. " must be a whole number", 0)
end

local function words(name, default) return (os.getenv(name) or default):gmatch("[^%s,]+") end

--- Calls `visit` with the first `count` race-free programs from `seed` on.
---@param profile conformance.Profile
---@param visit fun(seed: integer, tree: conformance.Node, order: string)
---@return table<string, integer> races how many programs of each kind were discarded on the way
local function eachRaceFree(profile, seed, count, without, visit)
  local races = {}
  while count > 0 do
    local trees = {}
    for i = 1, math.min(BATCH, count + count // 3 + 10) do
      trees[i] = program.generate(profile, seed + i - 1, without)
    end
    local function nameOf(index) return "seed " .. seed + index - 1 end
    for i, real in ipairs(runtimes.run(profile, trees, nameOf)) do
      if count == 0 then break end
      if real.order then
        visit(seed, trees[i], real.order)
        count = count - 1
      else
        races[real.race] = (races[real.race] or 0) + 1
      end
      seed = seed + 1
    end
  end
  return races
end

local function explain(profile, seed, tree)
  local function nameOf() return "a part of seed " .. seed end
  local smallest = shrink(tree, function(trees)
    local disagrees = {}
    for i, real in ipairs(runtimes.run(profile, trees, nameOf)) do
      disagrees[i] = real.order ~= nil and real.order ~= play(profile, trees[i])
    end
    return disagrees
  end)
  print(("\n%s disagrees on seed %d, which shrinks to:\n"):format(profile, seed))
  print(program.lua(smallest))
  print("  real:     " .. tostring(runtimes.run(profile, { smallest }, nameOf)[1].order))
  print("  loophost: " .. play(profile, smallest) .. "\n")
end

local function featuresLeftOut()
  local known, without = {}, {}
  for _, feature in ipairs(grammar.features) do
    known[feature[1]] = true
  end
  for name in words("WITHOUT", "") do
    without[name] = known[name] or error("no feature is named " .. name, 0)
  end
  return without
end

local commands = {}

function commands.compare(profile, version)
  local count, toShrink, without = integer("COUNT", 10000), integer("SHRINK", 3), featuresLeftOut()
  local disagreements, entries = {}, 0
  local races = eachRaceFree(
    profile,
    integer("SEED", 1),
    count,
    without,
    function(seed, tree, order)
      entries = entries + select(2, order:gsub("%S+", ""))
      if play(profile, tree) == order then return end
      table.insert(disagreements, { seed = seed, tree = tree, size = #program.lua(tree) })
    end
  )
  local disagreed = #disagreements
  local summary = "%s (%s): %d agreed, %d disagreed, on %d log entries"
  print(summary:format(profile, version, count - disagreed, disagreed, entries))
  for race, discarded in pairs(races) do
    print(("  discarded (%s): %d"):format(race, discarded))
  end
  table.sort(disagreements, function(a, b) return a.size < b.size end)
  for i = 1, math.min(toShrink, disagreed) do
    explain(profile, disagreements[i].seed, disagreements[i].tree)
  end
  return disagreed == 0
end

function commands.record(profile, version)
  local lines =
    { ("# Seeds and their orders in version %s: make conformance-record"):format(version) }
  eachRaceFree(
    profile,
    1,
    RECORDED,
    grammar.unrecorded,
    function(seed, _, order) lines[#lines + 1] = seed .. ":" .. order end
  )
  local file <close> = assert(io.open("spec/conformance/recorded/" .. profile .. ".txt", "w"))
  return assert(file:write(table.concat(lines, "\n"), "\n"))
end

local function main()
  local command = commands[arg[1]] or error("usage: main.lua compare|record", 0)
  local profiles, passed = {}, true
  for profile in words("PROFILES", "node node10 browser") do
    profiles[#profiles + 1] = { profile, runtimes.version(profile) }
  end
  for _, profile in ipairs(profiles) do
    passed = command(table.unpack(profile)) and passed
  end
  return passed
end

io.stdout:setvbuf("line")
local ran, result = pcall(main)
if not ran then io.stderr:write("conformance: ", result, "\n") end
os.exit(ran and (result and 0 or 1) or 2)

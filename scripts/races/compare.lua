-- Usage: loophost compare.lua LOOPHOST NODE [SEEDS]
-- Times spec.check and fast-check to the first failure of each program of known/, in a fresh
-- process for each seed, and prints the tables of README.md. Fails if our first search takes more
-- than half of its time.
local loophost, node, seeds = arg[1], arg[2], math.tointeger(arg[3]) or 20
local folder = arg[0]:match("(.*)/") or "."
local REPEATS = 50

---@param line string
---@return string[]
local function words(line)
  local pipe, list = assert(io.popen(line)), {}
  for word in pipe:read("a"):gmatch("%S+") do
    list[#list + 1] = word
  end
  assert(pipe:close(), line .. " failed")
  return list
end

--- The mean of each figure over the seeds, and its greatest value.
---@param command string
---@param name string
---@return number[] means, number[] greatest
local function measure(command, name)
  local means, greatest = {}, {}
  for seed = 1, seeds do
    local line = ("%s %s %d %d 2>/dev/null"):format(command, name, seed, REPEATS)
    for i, word in ipairs(words(line)) do
      local figure = tonumber(word) or word == "true" and 1 or 0
      means[i], greatest[i] = (means[i] or 0) + figure / seeds, math.max(greatest[i] or 0, figure)
    end
  end
  return means, greatest
end

local ROW = "| `%s` | %.1f | %.1f | %.2f | %.2f | %.3f | %.3f |"
local names, first, warm, twins = words(("ls %q"):format(folder .. "/known")), 0, 0, {}
print("| program | runs | fast-check | first, ms | fast-check | warm, ms | fast-check |")
print("| --- | --: | --: | --: | --: | --: | --: |")
for _, file in ipairs(names) do
  local name = file:gsub("%.lua$", "")
  local ours, most = measure(("%q %q"):format(loophost, folder .. "/measure.lua"), name)
  local theirs = measure(("%q %q"):format(node, folder .. "/measure.js"), name)
  print(ROW:format(name, ours[1], theirs[1], ours[2], theirs[2], ours[3], theirs[3]))
  first, warm = first + math.log(ours[2] / theirs[2]), warm + math.log(ours[3] / theirs[3])
  local how = ours[7] > 0.999 and "exhaustive" or "sampled"
  twins[#twins + 1] = ("| `%s` | %.0f | %d, %s | %.0f |"):format(
    name,
    most[4],
    most[5],
    how,
    most[6]
  )
end
first, warm = math.exp(first / #names), math.exp(warm / #names)
print(
  ("\nOur time over fast-check's, as a geometric mean: %.2f first, %.2f warm.\n"):format(
    first,
    warm
  )
)
print("| program | whole `check`, ms | runs of its twin | ms |\n| --- | --: | --- | --: |")
print(table.concat(twins, "\n"))
os.exit(first <= 0.5)

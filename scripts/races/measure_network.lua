-- Usage: loophost measure_network.lua
-- Prints the table of README.md for the programs of network/: the worst of 20 seeds for a whole
-- call of spec.check, and what the mended twin takes. Fails if a bug is missed or is slow.
local now, spec = require("loophost").now, require("loophost.spec")

local NAMES = { "split_frame", "late_reply", "stale_buffer", "failed_write", "stale_term" }
local SEEDS, MOST_MS = 20, 2000
local folder, slowest = arg[0]:match("(.*)/") or ".", 0

print("| program | found in run | whole `check`, ms | runs of its twin | runs a second |")
print("| --- | --: | --: | --- | --: |")
for _, name in ipairs(NAMES) do
  local program, options = dofile(("%s/network/%s.lua"):format(folder, name))
  local runs, ms = 0, 0
  options = options or {}
  for seed = 1, SEEDS do
    options.seed = seed
    local start = now()
    local passed, story = pcall(spec.check, function() program(false) end, options)
    ms = math.max(ms, now() - start)
    assert(not passed, name .. " was not found")
    runs = math.max(runs, tonumber(tostring(story):match("in run (%d+)")) or 0)
  end
  local start = now()
  local twin = spec.check(function() program(true) end, options)
  local speed, how =
    twin.runs * 1000 / (now() - start), twin.exhaustive and "exhaustive" or "sampled"
  print(("| `%s` | %d | %.0f | %d, %s | %.0f |"):format(name, runs, ms, twin.runs, how, speed))
  slowest = math.max(slowest, ms)
end
os.exit(slowest < MOST_MS)

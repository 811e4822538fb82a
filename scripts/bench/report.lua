-- What `make bench-report` runs: prints the section "Figures" of README.md.
local runtimes = require("runtimes")
local tables = require("tables")

local SIZE = math.tointeger(tonumber(runtimes.setting("SIZES", "1e6")[1]))
local RUNS = math.tointeger(tonumber(runtimes.setting("RUNS", "2")[1]))
local ours, allPeers, versions = runtimes.find()
local best = ours[1]

local function rowsOf(group)
  local rows = {}
  for _, row in ipairs(runtimes.rows) do
    if row.group == group then rows[#rows + 1] = row end
  end
  return rows
end

local function suite(group, columns)
  local rows = rowsOf(group)
  local peers = runtimes.having(allPeers, rows)
  local options = { size = SIZE, profile = "node", runs = RUNS }
  tables.means(tables.speed(group, rows, columns, peers, options), columns, peers)
end

-- Prints one sentence about a group's rows, at 30% of the size: `describe` gives a row's part.
local function list(lead, group, names, describe)
  local parts = {}
  for _, row in ipairs(rowsOf(group)) do
    local part =
      describe((runtimes.measure(names, row, math.max(10, SIZE // 10) * 3, "node", RUNS)))
    parts[#parts + 1] = part and ("`%s` %s"):format(row.name, part) or nil
  end
  print(("\n%s: %s."):format(lead, table.concat(parts, ", ")))
end

print(("## Figures\n\nThe best of %d runs, with %s."):format(RUNS, versions))
suite("headline", ours)
suite("programs", ours)
suite("more", ours)
list("Other rows that `" .. best .. "` loses to Node", "others", { best, "node" }, function(times)
  local speed = times.node and times[best] and times.node / times[best]
  return speed and speed < 1 and ("%.2fx"):format(speed)
end)
list(
  "Scopes and tasks in `" .. best .. "`, in ns",
  "scopes",
  { best },
  function(times) return ("%.0f"):format(times[best]) end
)
if SIZE < 1e6 then return end
tables.costs()
local game = assert(runtimes.output({ (arg[1] or "build") .. "/bench/entities", "30" }))
local frames = {}
for form, ms, watched in game:match("x by watchdog\n(.-\n)\n"):gmatch("(.-)  +([%d.]+)(.-)\n") do
  local factor = watched:match("[%d.]+$")
  frames[#frames + 1] = ("%s %s%s"):format(form, ms, factor and " (" .. factor .. "x)" or "")
end
local lead = "Milliseconds for a frame of 10,000 entities, and the factor under a watchdog"
print(("\n%s: %s."):format(lead, table.concat(frames, "; ")))

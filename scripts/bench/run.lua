-- What `make bench` runs: build/loophost scripts/bench/run.lua BUILD_FOLDER
-- README.md has the variables of the environment that it reads.
local runtimes = require("runtimes")
local tables = require("tables")

local PEER_LIMIT = 1000000 -- ten times this outgrows Node's heap
local setting = runtimes.setting

local function isWanted(row, group)
  for _, pattern in ipairs(setting("ROWS", ".*")) do
    if pattern == group or row:find("^" .. pattern .. "$") then return true end
  end
end

local function count(name, word)
  return math.tointeger(tonumber(word)) or error(("%s: '%s' is no count"):format(name, word), 0)
end

local ours, allPeers, versions = runtimes.find()
local runs = count("RUNS", setting("RUNS", "1")[1])
print(versions)

for _, group in ipairs({ "headline", "programs", "more", "scopes", "others" }) do
  local rows = {}
  for _, row in ipairs(runtimes.rows) do
    if row.group == group and isWanted(row.name, group) then rows[#rows + 1] = row end
  end
  for _, profile in ipairs(rows[1] and setting("PROFILES", "node") or {}) do
    for _, word in ipairs(setting("SIZES", "1e6")) do
      local size = count("SIZES", word)
      local peers = profile == "node" and size <= PEER_LIMIT and runtimes.having(allPeers, rows)
        or {}
      local title = ("%s, %s, %d"):format(group, profile, size)
      local options = { size = size, profile = profile, runs = runs }
      tables.means(tables.speed(title, rows, ours, peers, options), ours, peers)
    end
  end
end
if isWanted("costs") then tables.costs() end

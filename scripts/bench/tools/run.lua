-- Times four everyday tools on loophost, Node and Bun:
--
--   build/loophost scripts/bench/tools/run.lua [RUNS [SIZE]]
--
-- A figure is the median CPU time of the tool, all threads, start-up and children apart.
local process = require("loophost.process")

local HERE = arg[0]:match("^(.*/)") or "./"
local peers = dofile(HERE .. "../peers.lua")
local runs, size = math.tointeger(arg[1] or 3), math.tointeger(arg[2] or 100000)
local runtimes = peers.find(HERE .. "workloads")

local rows = {
  { "add up the sizes in a tree", "file", "walk", size },
  { "run children, 200 at a time", "child", "children", size // 100 },
  { "50 clients exchange lines with their server", "call", "calls", size },
  { "copy one line in four of a log", "line", "filter", size * 10 },
}

peers.printHead("Node", "Bun")
for _, row in ipairs(rows) do
  peers.printRow(row[1], row[2], runtimes, function(runtime)
    return peers.median(runs, function()
      local result = await(process.run({ runtime[1], runtime[2], row[3], size }))
      assert(result.status == 0, result.stderr)
      return tonumber(result.stdout:match("%S+%s*$")) * 1e6 / row[4]
    end)
  end)
end

-- Prints a table of CPU times on loophost and its peers, a row at a time.
local process = require("loophost.process")

local peers = {}

function peers.isInstalled(program) return (pcall(await, process.run({ program, "--version" }))) end

--- The commands that run `stem`.lua on this loophost, and `stem`.js on Node and on Bun. One that is
--- not installed is false.
function peers.find(stem)
  local node, bun = os.getenv("NODE") or "node", os.getenv("BUN") or "bun"
  return {
    { arg[-1], stem .. ".lua" },
    peers.isInstalled(node) and { node, stem .. ".js" },
    peers.isInstalled(bun) and { bun, stem .. ".js" },
  }
end

local function printRow(cells) print("| " .. table.concat(cells, " | ") .. " |") end

local function cell(format, value) return value and format:format(value) or "" end

--- The median of `runs` results of `sample`, or nil if it has none.
function peers.median(runs, sample)
  local samples = {}
  for i = 1, runs do
    samples[i] = sample()
    if not samples[i] then return nil end
  end
  table.sort(samples)
  return samples[(runs + 1) // 2]
end

function peers.printHead(first, second)
  local against = "against %s | against %s"
  printRow({
    "workload | CPU µs for each | loophost",
    first,
    second,
    against:format(first, second),
  })
  print(("| --- "):rep(7) .. "|")
end

--- `runtimes` are loophost and the two peers, with false for one that is not installed.
function peers.printRow(name, unit, runtimes, measure)
  local cells, times = { name, unit }, {}
  for i, runtime in ipairs(runtimes) do
    times[i] = runtime and measure(runtime)
    cells[#cells + 1] = cell("%.4g", times[i])
  end
  for i = 2, #runtimes do
    cells[#cells + 1] = cell("%.2fx", times[i] and times[i] / times[1])
  end
  printRow(cells)
end

return peers

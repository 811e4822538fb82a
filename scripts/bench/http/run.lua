-- Times fetch on loophost, Node and Bun, against a server of Node's on loopback:
--
--   build/loophost scripts/bench/http/run.lua [RUNS]
--
-- A figure is the median CPU time of the client, all threads, start-up and warm-up apart.
local process = require("loophost.process")

local HERE = arg[0]:match("^(.*/)") or "./"
local runs = math.tointeger(arg[1] or 3)

local function isInstalled(program) return (pcall(await, process.run({ program, "--version" }))) end

if not (pcall(require, "loophost.http") and isInstalled("node")) then
  return print("The benchmark of fetch needs libcurl and Node.")
end

local runtimes = {
  { arg[-1], HERE .. "workloads.lua" },
  { "node", HERE .. "workloads.js" },
  isInstalled("bun") and { "bun", HERE .. "workloads.js" },
}

local rows = {
  { "fetch, small, 1 connection", "request", "small", 10000, 1 },
  { "fetch, small, 50 connections", "request", "small", 20000, 50 },
  { "fetch, 1,000 MB download", "MB", "large", 1000, 1 },
}

local server <close> = await(process.spawn({ "node", HERE .. "server.js" }, { stdout = "pipe" }))
local url = ("http://127.0.0.1:%d/"):format(await(server.stdout:readLine()):match("%d+"))

-- Microseconds for each operation.
local function measure(runtime, row)
  local samples = {}
  for i = 1, runs do
    local result = await(process.run({ runtime[1], runtime[2], row[3], url, row[4], row[5] }))
    assert(result.status == 0, result.stderr)
    samples[i] = tonumber(result.stdout) * 1e6 / row[4]
  end
  table.sort(samples)
  return samples[(runs + 1) // 2]
end

local function cell(format, value) return value and format:format(value) or "" end

print("| workload | CPU µs for each | loophost | Node | Bun | against Node | against Bun |")
print("| --- | --- | --- | --- | --- | --- | --- |")
for _, row in ipairs(rows) do
  local cells, times = { row[1], row[2] }, {}
  for i, runtime in ipairs(runtimes) do
    times[i] = runtime and measure(runtime, row)
    cells[#cells + 1] = cell("%.4g", times[i])
  end
  for i = 2, #runtimes do
    cells[#cells + 1] = cell("%.2fx", times[i] and times[i] / times[1])
  end
  print("| " .. table.concat(cells, " | ") .. " |")
end

-- Times fetch on loophost, Node and Bun, against a server of Node's on loopback:
--
--   build/loophost scripts/bench/http/run.lua [RUNS]
--
-- A figure is the median CPU time of the client, all threads, start-up and warm-up apart.
local process = require("loophost.process")

local HERE = arg[0]:match("^(.*/)") or "./"
local peers = dofile(HERE .. "../peers.lua")
local runs = math.tointeger(arg[1] or 3)
local runtimes = peers.find(HERE .. "workloads")

local _, complaint = pcall(require("loophost.http").fetch)
if tostring(complaint):find("needs libcurl") or not runtimes[2] then
  return print("The benchmark of fetch needs libcurl and Node.")
end

local rows = {
  { "fetch, small, 1 connection", "request", "small", 10000, 1 },
  { "fetch, small, 50 connections", "request", "small", 20000, 50 },
  { "fetch, 1,000 MB download", "MB", "large", 1000, 1 },
}

local server <close> =
  await(process.spawn({ runtimes[2][1], HERE .. "server.js" }, { stdout = "pipe" }))
local url = ("http://127.0.0.1:%d/"):format(await(server.stdout:readLine()):match("%d+"))

peers.printHead("Node", "Bun")
for _, row in ipairs(rows) do
  peers.printRow(row[1], row[2], runtimes, function(runtime)
    return peers.median(runs, function()
      local result = await(process.run({ runtime[1], runtime[2], row[3], url, row[4], row[5] }))
      assert(result.status == 0, result.stderr)
      return tonumber(result.stdout) * 1e6 / row[4]
    end)
  end)
end

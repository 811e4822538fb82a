-- Times `serve` beside Node's http and Bun.serve, under wrk with 50 connections on loopback:
--
--   build/loophost scripts/bench/serve/run.lua [RUNS]
--
-- A figure is the median CPU time of the server, all threads, start-up and warm-up apart.
local process = require("loophost.process")

local HERE = arg[0]:match("^(.*/)") or "./"
local peers = dofile(HERE .. "../peers.lua")
local runs = math.tointeger(arg[1] or 3)

if not peers.isInstalled("wrk") then return print("The benchmark of serve needs wrk.") end

local runtimes = peers.find(HERE .. "server")

local rows = {
  { "serve, text", "/", {} },
  { "serve, a query and 9 headers", "/greet?name=Ada", { "-s", HERE .. "wrk_browser.lua" } },
  { "serve, a POST of 1 KB", "/count", { "-s", HERE .. "wrk_post.lua" } },
}

--- Returns how many requests were answered.
local function press(url, seconds, more)
  local argv = { "wrk", "-t1", "-c50", "-d" .. seconds, url, table.unpack(more) }
  local report = await(process.run(argv)).stdout
  assert(
    not report:find("Non%-2xx") and not report:find("Socket errors: connect 0, read [^0]"),
    report
  )
  return tonumber(report:match("(%d+) requests in"))
end

peers.printHead("Node", "Bun")
for _, row in ipairs(rows) do
  peers.printRow(row[1], "request", runtimes, function(runtime)
    local server <close> = await(process.spawn(runtime, { stdin = "pipe", stdout = "pipe" }))
    local url = "http://127.0.0.1:" .. await(server.stdout:readLine()) .. row[2]
    local function cpuSeconds()
      server.stdin:write("\n")
      return tonumber(await(server.stdout:readLine()))
    end
    press(url, 2, row[3])
    return peers.median(runs, function()
      local before = cpuSeconds()
      local count = press(url, 2, row[3])
      return (cpuSeconds() - before) * 1e6 / count
    end)
  end)
end

-- Times I/O on loophost, Node and luv, whichever are installed:
--
--   build/loophost scripts/bench/io/run.lua [PATTERN [RUNS]]
--
-- A figure is the median CPU time of the measured process, all threads, start-up apart. Servers
-- are measured alone: their load comes from this process, or from wrk.
local fs = require("loophost.fs")
local net = require("loophost.net")
local process = require("loophost.process")

local HERE = arg[0]:match("^(.*/)") or "./"
local peers = dofile(HERE .. "../peers.lua")
local pattern, runs = arg[1] or "", math.tointeger(arg[2] or 3)
local MB = 1 << 20

local function output(argv)
  local ok, result = pcall(await, process.run(argv))
  return ok and result.stdout or ""
end

local runtimes = {
  { "/proc/" .. process.pid .. "/exe", HERE .. "workloads.lua" },
  output({ "node", "-v" }) ~= "" and { "node", HERE .. "workloads.js" },
  output({ "lua5.4", "-lluv", "-eprint()" }) ~= "" and { "lua5.4", HERE .. "workloads_luv.lua" },
}

local function pingPong(connections, rounds)
  local talk = async(function(stream)
    for _ = 1, rounds do
      stream:write(("x"):rep(64))
      assert(#await(stream:read()) == 64)
    end
    stream:close()
  end)
  return function(port)
    local streams = {}
    for i = 1, connections do
      streams[i] = await(net.connect("127.0.0.1", port))
    end
    for i, stream in ipairs(streams) do
      streams[i] = talk(stream)
    end
    await(Promise.all(streams))
    return connections * rounds
  end
end

local function bulk(port)
  local stream <close> = await(net.connect("127.0.0.1", port))
  async(function()
    local chunk = ("x"):rep(MB)
    for _ = 1, 500 do
      await(stream:write(chunk))
    end
  end)()
  local left = 500 * MB
  while left > 0 do
    left = left - #await(stream:read())
  end
  return 500
end

-- It makes one connection more than it is told, to try the address.
local function wrk(port)
  local report = output({ "wrk", "-t1", "-c50", "-d1s", "http://127.0.0.1:" .. port })
  assert(not report:find("errors") and not report:find("Non%-2xx"), report)
  return tonumber(report:match("(%d+) requests in"))
end

local function smallFiles(path)
  await(fs.mkdir(path))
  for i = 1, 10000 do
    await(fs.writeFile(path .. "/" .. i, ("x"):rep(1000)))
  end
end

local function repeated(part, times)
  return function(path)
    local file = await(fs.open(path, "w"))
    for _ = 1, times do
      await(file:write(part))
    end
    await(file:close())
  end
end

local lines = {}
for i = 1, 10000 do
  lines[i] = ("%d %s\n"):format(i, ("word "):rep(i % 20))
end
local text = repeated(table.concat(lines), 200)

local rows = {
  { "TCP echo, 1 connection", "message", "echo", 1, load = pingPong(1, 30000) },
  { "TCP echo, 1,000 connections", "message", "echo", 1000, load = pingPong(1000, 100) },
  { "TCP echo, 500 MB stream", "MB", "echo", 1, load = bulk },
  { "HTTP under wrk", "request", "http", 51, load = wrk, needs = "wrk" },
  { "10,000 small file reads", "file", "files", 10000, make = smallFiles },
  {
    "500 MB file stream",
    "MB",
    "chunks",
    500 * MB,
    per = 500,
    make = repeated(("x"):rep(MB), 500),
  },
  { "lines, in a loop or callback", "line", "lines", 2000000, make = text },
  { "lines, a promise for each", "line", "awaitedLines", 2000000, make = text },
  { "lines written to a file", "line", "writes", 1000000 },
  { "lines echoed, 20 at a time", "line", "bursts", 100000 },
  { "stat, 1 at a time", "call", "stats", 20000 },
  { "worker, 1 message at a time", "round trip", "ping", 20000 },
  { "worker, 1,000 at a time", "round trip", "messages", 200000 },
}

-- Microseconds for each operation, or nil if the runtime has no such workload.
local function measure(runtime, row, path)
  local argv = { runtime[1], runtime[2], row[3], row[4], path }
  return peers.median(runs, function()
    local child = await(process.spawn(argv, { stdout = "pipe" }))
    local operations = row.load and row.load(await(child.stdout:readLine())) or row.per or row[4]
    local seconds = tonumber(await(child.stdout:readAll()))
    assert(await(child:wait()).status == 0, runtime[2] .. " failed")
    return seconds and seconds * 1e6 / operations
  end)
end

peers.printHead("Node", "luv")
for _, row in ipairs(rows) do
  if row[1]:find(pattern) and (not row.needs or output({ row.needs, "-v" }) ~= "") then
    local folder = output({ "mktemp", "-d" }):match("[^\n]+")
    local _ <close> = setmetatable({}, {
      __close = function() await(fs.remove(folder, { recursive = true })) end,
    })
    if row.make then row.make(folder .. "/data") end
    peers.printRow(
      row[1],
      row[2],
      runtimes,
      function(runtime) return measure(runtime, row, folder .. "/data") end
    )
  end
end

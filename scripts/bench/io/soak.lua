-- Shows what connections cost in memory, and that they leave nothing behind. It needs
-- `ulimit -n` above 10,000, and is worth a run in a build with SANITIZE=address.
--
--   build/loophost scripts/bench/io/soak.lua [CYCLES]
local fs = require("loophost.fs")
local loophost = require("loophost")
local net = require("loophost.net")
local process = require("loophost.process")

local HOST, HELD = "127.0.0.1", 10000

if arg[1] == "--clients" then
  local clients = {}
  for i = 1, HELD do
    clients[i] = await(net.connect(HOST, math.tointeger(arg[2])))
    clients[i]:write("hello\n")
  end
  await(clients[1]:read())
  return
end

local function report(label)
  collectgarbage()
  local resident = await(fs.readFile("/proc/self/status")):match("VmRSS:%s*(%d+)") / 1024
  local descriptors = #await(fs.readdir("/proc/self/fd"))
  local format = "%-32s %6.1f MB resident %8.0f KB in Lua %6d descriptors"
  print(format:format(label, resident, collectgarbage("count"), descriptors))
end

-- `client` runs `count` times against `handler`.
local function cycle(label, count, handler, client)
  local server <close> = await(net.listen(HOST, 0, handler))
  for i = 1, count do
    do
      local stream <close> = await(net.connect(server:address()))
      client(stream)
    end
    if i % (count // 4) == 0 then report(("%d %s"):format(i, label)) end
  end
end

local function hold()
  local scope <close> = loophost.scope()
  local all, full = Promise.withResolvers()
  local count = 0
  local server = await(scope:run(net.listen, HOST, 0, function(peer)
    await(peer:readLine())
    count = count + 1
    if count == HELD then full() end
    await(peer:readLine())
  end))
  local port = select(2, server:address())
  local clients = await(process.spawn({ "/proc/self/exe", arg[0], "--clients", port }))
  await(all)
  report(HELD .. " connections held")
  scope:cancel()
  await(clients:wait())
end

report("at the start")
hold()
local cycles = math.tointeger(arg[1] or 100000)
cycle(
  "connects and closes",
  cycles,
  function(peer) peer:close() end,
  function(s) await(s:read()) end
)

local LARGE = ("x"):rep(8 << 20)
loophost.on(
  "uncaughtException",
  function(err) assert(err.code == "ECONNRESET" or err.code == "EPIPE") end
)
cycle("clients gone mid-write", cycles // 100, function(peer)
  while true do
    await(peer:write(LARGE))
  end
end, function(stream) await(stream:read()) end)

report("at the end")

-- loophost workloads.lua NAME COUNT [PATH]
--
-- Prints the CPU seconds that it took. A server prints its port first, and ends once COUNT
-- connections have.
local fs = require("loophost.fs")
local net = require("loophost.net")
local worker = require("loophost.worker")

if worker.parent then
  worker.parent:addEventListener("message", function(m) worker.parent:postMessage(m) end)
  return
end

local name, count, path = arg[1], math.tointeger(arg[2]), arg[3]
local RESPONSE = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhello\n"
local LINE, BURST = "a line of a log, or of a protocol\n", 20

local function serve(talk)
  local done, finish = Promise.withResolvers()
  local server <close> = await(net.listen("127.0.0.1", 0, function(peer)
    pcall(talk, peer) -- wrk ends with resets
    peer:close()
    count = count - 1
    if count == 0 then finish() end
  end))
  print((select(2, server:address())))
  await(done)
end

local workloads = {}

function workloads.echo()
  serve(function(peer)
    while true do
      local chunk = await(peer:read())
      if not chunk then return end
      await(peer:write(chunk))
    end
  end)
end

function workloads.http()
  serve(function(peer)
    for line in peer:lines() do
      if line == "" then await(peer:write(RESPONSE)) end
    end
  end)
end

function workloads.files()
  for i = 1, count do
    assert(#await(fs.readFile(path .. "/" .. i)) == 1000)
  end
end

function workloads.chunks()
  local file <close> = await(fs.open(path))
  while count > 0 do
    count = count - #await(file:read())
  end
end

function workloads.lines()
  local file <close> = await(fs.open(path))
  for _ in file:lines() do
    count = count - 1
  end
  assert(count == 0)
end

function workloads.awaitedLines()
  local file <close> = await(fs.open(path))
  while await(file:readLine()) do
    count = count - 1
  end
  assert(count == 0)
end

function workloads.writes()
  local file = await(fs.open(path, "w"))
  for i = 1, count do
    local written = file:write(LINE)
    if i % 1000 == 0 then await(written) end
  end
  await(file:close())
end

function workloads.bursts()
  local server <close> = await(net.listen("127.0.0.1", 0, function(peer)
    for line in peer:lines() do
      peer:write(line .. "\n")
    end
  end))
  local link <close> = await(net.connect(server:address()))
  for _ = 1, count // BURST do
    for _ = 1, BURST do
      link:write(LINE)
    end
    for _ = 1, BURST do
      await(link:readLine())
    end
  end
end

function workloads.stats()
  for _ = 1, count do
    await(fs.stat(arg[0]))
  end
end

-- Round trips, with up to `window` of them under way.
local function messages(window)
  local echo <close> = worker.new(arg[0])
  local done, finish = Promise.withResolvers()
  local function send(id) echo:postMessage({ id = id, kind = "move", to = { 1.5, 2.5 } }) end
  echo:addEventListener("message", function(message)
    if message.id + window <= count then send(message.id + window) end
    if message.id == count then finish() end
  end)
  for id = 1, window do
    send(id)
  end
  await(done)
end

function workloads.ping() messages(1) end
function workloads.messages() messages(1000) end

local start = os.clock()
workloads[name]()
print(os.clock() - start)

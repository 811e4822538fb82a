-- loophost chaos.lua SEED STEPS LOOPHOST, in an empty folder. Makes random calls in random scopes,
-- from callbacks and finalizers too, and cancels at any point. Then it prints how many descriptors
-- and pending entries are left over.
local fs = require("loophost.fs")
local loophost = require("loophost")
local net = require("loophost.net")
local process = require("loophost.process")
local worker = require("loophost.worker")

if worker.parent then
  worker.parent:addEventListener("message", function(...) worker.parent:postMessage(...) end)
  return
end

math.randomseed(math.tointeger(arg[1]))
collectgarbage("incremental", 50, 400)
local function pick(list) return list[math.random(math.max(#list, 1))] end
local function ignore() end

local scopes, streams, servers, children, workers = {}, {}, {}, {}, {}
local texts = { "", "a\n", "b", ("line\n"):rep(100), ("x"):rep(300000) }
local isWindows = package.config:sub(1, 1) == "\\"
local cat = isWindows and { arg[3], "-e", "for l in io.lines(nil, 'L') do io.write(l) end" }
  or { "cat" }
local step

local function into(list)
  return function(value) list[math.random(math.min(#list + 1, 8))] = value end
end
local keep = into(streams)

local actions = {
  function() return net.listen("127.0.0.1", 0, keep):andThen(into(servers)) end,
  function() return net.connect(pick(servers):address()):andThen(keep) end,
  function() return net.connect(pick(servers):address()):andThen(keep) end,
  function() return fs.open("file", pick({ "r", "w" })):andThen(keep) end,
  function() return fs.readFile("file") end,
  function() return fs.writeFile("file", pick(texts)) end,
  function() return pick(streams):read() end,
  function() return pick(streams):readLine(math.random(0, 9)) end,
  function() return pick(streams):readAll() end,
  function() return pick(streams):read(math.random(0, 9)) end,
  function() return async(pick(streams):lines())() end,
  function() return pick(streams):write(pick(texts)) end,
  function() return pick(streams):write(pick(texts)) end,
  function() return pick(streams):shutdown() end,
  function() return pick(streams):close() end,
  function() return pick(workers):postMessage({ pick(texts) }) end,
  function()
    setmetatable({}, { __gc = function() step() end })
  end,
  function() into(scopes)(loophost.scope()) end,
  function() pick(scopes):resume() end,
}

local rare = {
  function() pick(scopes):cancel() end,
  function() pick(scopes):pause() end,
  function() Promise.delay(1e6):finally(step) end,
  function() return pick(children):kill() end,
  function() local _ <close> = pick(children) end,
  function() return process.run(cat, { input = pick(texts) }) end,
  function() return process.run(cat, { stdout = pick(streams) }) end,
  function() return net.writable(math.random(0, 30)) end,
  function() return pick(workers):terminate() end,
  function()
    return pick(workers):addEventListener("message", function() step() end)
  end,
  function() into(workers)(worker.new(arg[0])) end,
  function()
    return process.spawn(cat, { stdin = "pipe", stdout = "pipe" }):andThen(function(child)
      into(children)(child)
      keep(child.stdin)
      keep(child.stdout)
    end)
  end,
}

local function descriptors() return isWindows and 0 or #await(fs.readdir("/dev/fd")) end
await(process.run(cat))
local before = descriptors()
local all = loophost.scope()
local running = true

function step()
  if not running then return end
  local action = pick(math.random(8) == 1 and rare or actions)
  local scope = math.random(4) > 1 and pick(scopes) or all
  local ok, result = pcall(scope.run, scope, action)
  if not (ok and type(result) == "userdata") then return end
  if math.random(4) == 1 then result = result:timeout(math.random(0, 2)) end
  result:andThen(math.random(3) == 1 and step or nil, ignore)
end

loophost.on("unhandledRejection", ignore)
for i = 1, math.tointeger(arg[2]) do
  step()
  if i % 3 == 0 then await(Promise.new(function(resolve) setImmediate(resolve) end)) end
end
running = false
all:cancel()
-- Files close as the thread pool is done with them.
for _ = 1, 5000 do
  if descriptors() == before and #loophost.pending() == 0 then break end
  await(Promise.delay(1))
end
print(descriptors() - before, #loophost.pending())

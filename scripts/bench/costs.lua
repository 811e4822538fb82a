-- Figures other than speed: RUNTIME costs.lua NAME N. Those of memory need host.c, which counts it.
local loophost = require("loophost")
local name, N = arg[1], assert(math.tointeger(arg[2]))

local function nothing() end

local function bytes()
  collectgarbage()
  collectgarbage()
  return require("host").bytes()
end

-- Prints the bytes that each of N things takes, as long as it is pending.
local function weigh(make)
  local kept = {}
  for i = 1, N do
    kept[i] = false
  end
  local before = bytes()
  for i = 1, N do
    kept[i] = make(i)
  end
  print((bytes() - before) / #kept)
  os.exit(true, true)
end

local costs = {}

function costs.timer()
  weigh(function(i) return setTimeout(nothing, 1000 + i % 50) end)
end

function costs.distinct_timer()
  weigh(function(i) return setTimeout(nothing, 1000 + i) end)
end

function costs.promise()
  local last = Promise.withResolvers()
  weigh(function()
    last = last:andThen(nothing)
    return last
  end)
end

function costs.async()
  local gate = Promise.withResolvers()
  weigh(async(function() await(gate) end))
end

-- Prints the KB that stay after N of each kind of work were pending at once.
function costs.burst()
  local before = bytes()
  local gate, open = Promise.withResolvers()
  for i = 1, N do
    nextTick(nothing)
    setImmediate(nothing)
    setTimeout(nothing, i % 50)
    gate:andThen(nothing)
  end
  open()
  await(Promise.delay(50))
  await(Promise.delay(1))
  assert(#loophost.pending() == 0)
  print((bytes() - before) / 1024)
end

-- Prints how many milliseconds late each of N timers is.
function costs.lateness()
  for i = 1, N do
    local delay, set = 1 + i % 10, loophost.now()
    await(Promise.delay(delay))
    print(loophost.now() - set - delay)
  end
end

-- Prints the CPU milliseconds that a wait of N takes.
function costs.idle()
  local before = os.clock()
  await(Promise.delay(N))
  print((os.clock() - before) * 1000)
end

costs[name]()

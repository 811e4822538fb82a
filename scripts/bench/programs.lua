-- Whole programs, as users write them. programs.js does the same work, and so does floors.lua.
-- Each says what it counts as one of its N operations; see harness.lua.
local harness = dofile((arg[0]:gsub("[^/]*$", "harness.lua")))
local N, done = harness.N, harness.done

-- How many rounds of `size` operations make N.
local function rounds(size) return math.max(1, N // size) end

-- Stands for a call whose reply comes in a later turn.
local function soon(value)
  return Promise.new(function(resolve) setImmediate(resolve, value) end)
end

-- Makes `width` calls at once, `count` times over, and adds up what they return.
local function serve(count, width, handle)
  local total = 0
  for _ = 1, count do
    local list = {}
    for i = 1, width do
      list[i] = handle(i)
    end
    for _, value in ipairs(await(Promise.all(list))) do
      total = total + value
    end
  end
  return total
end

local workloads = {}

-- 1,000 requests at a time, each with seven dependent calls inside an error guard. Counts calls.
function workloads.transactions()
  local handle = async(function(id)
    local ok, sum = pcall(function()
      local sum = 0
      for step = 1, 7 do
        sum = sum + await(soon({ id = id, step = step })).step
      end
      return sum
    end)
    return ok and sum or 0
  end)
  done(serve(rounds(7000), 1000, handle), 28000 * rounds(7000))
end

-- 200 requests at a time, which each fan out to 25 calls. Counts those.
function workloads.fan_out()
  local handle = async(function()
    local list = {}
    for i = 1, 25 do
      list[i] = soon(i)
    end
    return #await(Promise.all(list))
  end)
  done(serve(rounds(5000), 200, handle), 5000 * rounds(5000))
end

-- A binary tree of async calls, 1,023 at a time. Counts those.
function workloads.tree()
  local walk
  walk = async(function(depth)
    if depth == 0 then return 1 end
    local both = await(Promise.all({ walk(depth - 1), walk(depth - 1) }))
    return both[1] + both[2] + 1
  end)
  local total = 0
  for _ = 1, rounds(1000) do
    total = total + await(walk(9))
  end
  done(total, 1023 * rounds(1000))
end

-- Two functions hand a value back and forth through promises. Counts hand-overs.
function workloads.ping_pong()
  local function box()
    local promise, resolve = Promise.withResolvers()
    return { promise = promise, resolve = resolve }
  end
  local ping, pong = box(), box()
  async(function()
    for _ = 1, N // 2 do
      local value = await(ping.promise)
      ping = box()
      pong.resolve(value + 1)
    end
  end)()
  local value = 0
  for _ = 1, N // 2 do
    ping.resolve(value + 1)
    value = await(pong.promise)
    pong = box()
  end
  done(value, N)
end

harness.run(workloads)

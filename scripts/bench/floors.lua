-- The programs of programs.lua with no loophost: pooled coroutines and a plain queue.
-- There are no promises, tracebacks or cancels: this is what the work itself costs in Lua. With a
-- fourth argument "luv", an idle handle of luv runs the queue once a turn.
local harness = dofile((arg[0]:gsub("[^/]*$", "harness.lua")))
local N, done, yield = harness.N, harness.done, coroutine.yield

local function rounds(size) return math.max(1, N // size) end

-- ---- The scheduler ----

local queue, spare, length = {}, {}, 0

local function later(fn, value)
  length = length + 2
  queue[length - 1], queue[length] = fn, value
end

local function turn()
  local batch, count = queue, length
  queue, spare, length = spare, queue, 0
  for i = 1, count, 2 do
    batch[i](batch[i + 1])
  end
end

local pool = {}

-- Runs fn(resume, value) in a coroutine, which `resume` resumes, and gives `finish` its result.
local function spawn(fn, value, finish)
  local resume = pool[#pool]
  if resume then
    pool[#pool] = nil
  else
    resume = coroutine.wrap(function(body, argument, tell)
      while true do
        tell(body(resume, argument))
        pool[#pool + 1] = resume
        body, argument, tell = yield()
      end
    end)
  end
  resume(fn, value, finish)
end

-- Returns a function that collects `count` values, and then has `resume` called with their list.
local function gather(resume, count)
  local values = {}
  return function(value)
    values[#values + 1] = value
    if #values == count then later(resume, values) end
  end
end

-- ---- The programs ----

local function serve(resume, count, width, handle)
  local total = 0
  for _ = 1, count do
    local collect = gather(resume, width)
    for i = 1, width do
      spawn(handle, i, collect)
    end
    for _, value in ipairs(yield()) do
      total = total + value
    end
  end
  return total
end

local workloads = {}

function workloads.transactions(main)
  local function handle(resume, id)
    local ok, sum = pcall(function()
      local sum = 0
      for step = 1, 7 do
        later(resume, { id = id, step = step })
        sum = sum + yield().step
      end
      return sum
    end)
    return ok and sum or 0
  end
  done(serve(main, rounds(7000), 1000, handle), 28000 * rounds(7000))
end

function workloads.fan_out(main)
  local function handle(resume)
    local collect = gather(resume, 25)
    for i = 1, 25 do
      later(collect, i)
    end
    return #yield()
  end
  done(serve(main, rounds(5000), 200, handle), 5000 * rounds(5000))
end

function workloads.tree(main)
  local function walk(resume, depth)
    if depth == 0 then return 1 end
    local collect = gather(resume, 2)
    spawn(walk, depth - 1, collect)
    spawn(walk, depth - 1, collect)
    local both = yield()
    return both[1] + both[2] + 1
  end
  local total = 0
  for _ = 1, rounds(1000) do
    total = total + walk(main, 9)
  end
  done(total, 1023 * rounds(1000))
end

function workloads.ping_pong(main)
  local other = coroutine.wrap(function(value)
    while true do
      later(main, value + 1)
      value = yield()
    end
  end)
  local value = 0
  for _ = 1, N // 2 do
    later(other, value + 1)
    value = yield()
  end
  done(value, N)
end

if not workloads[arg[1]] then return end
spawn(workloads[arg[1]], nil, function() end)
if arg[4] == "luv" then
  local uv = require("luv")
  local idle = uv.new_idle()
  idle:start(function()
    turn()
    if length == 0 then idle:close() end
  end)
  uv.run()
end
while length > 0 do
  turn()
end

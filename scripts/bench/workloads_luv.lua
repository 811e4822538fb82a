-- The timer workloads of workloads.lua on luv, which has no ticks, immediates or promises. Handles
-- are used again where they can be, as a careful user would.
local harness = dofile((arg[0]:gsub("[^/]*$", "harness.lua")))
local uv = require("luv")
local name, N, done = arg[1], harness.N, harness.done
local WIDTH = math.min(N, 10000)

local function never() error("a cleared timer ran") end

local function counter(want)
  local sum, left = 0, N
  return function(value)
    sum, left = sum + value, left - 1
    if left == 0 then done(sum, want) end
  end
end

local function closeAll(timers)
  for _, timer in ipairs(timers) do
    timer:close()
  end
  done(0, 0)
end

local workloads = {}

function workloads.immediate_chain()
  local idle, n = uv.new_idle(), 0
  idle:start(function()
    n = n + 1
    if n < N then return end
    idle:close()
    done(n, N)
  end)
end

function workloads.timer_burst()
  local count = counter(N * (N + 1) // 2)
  for i = 1, N do
    local timer = uv.new_timer()
    timer:start(1 + i * 7919 % 50, 0, function()
      timer:close()
      count(i)
    end)
  end
end

workloads.timer_arguments = workloads.timer_burst -- a closure is the only way to pass them

function workloads.timer_churn()
  local timers = {}
  for i = 0, N - 1 do
    local slot = i % WIDTH + 1
    if timers[slot] then
      timers[slot]:stop()
    else
      timers[slot] = uv.new_timer()
    end
    timers[slot]:start(1000 + i * 7919 % 60000, 0, never)
  end
  closeAll(timers)
end

function workloads.sleepers()
  local count = counter(N)
  for id = 1, WIDTH do
    local timer, resume = uv.new_timer(), nil
    resume = coroutine.wrap(function()
      for i = 1, N // WIDTH do
        timer:start(1 + (id + i) % 5, 0, resume)
        coroutine.yield()
        count(1)
      end
      timer:close()
    end)
    resume()
  end
end

function workloads.distinct_delays()
  local timers, idle = {}, uv.new_idle()
  for i = 1, N do
    timers[i] = uv.new_timer()
    timers[i]:start(1000000 + i * 7919 % N, 0, never)
  end
  idle:start(function()
    idle:close()
    closeAll(timers)
  end)
end

function workloads.intervals()
  local count = counter(N)
  for i = 1, WIDTH do
    local left, timer = N // WIDTH, uv.new_timer()
    timer:start(1 + i % 5, 1 + i % 5, function()
      left = left - 1
      if left == 0 then timer:close() end
      count(1)
    end)
  end
end

function workloads.refresh()
  local timers, fired = {}, 0
  for i = 1, WIDTH do
    timers[i] = uv.new_timer()
    timers[i]:start(1 + i % 5, 1 + i % 5, function()
      timers[i]:close()
      fired = fired + 1
      if fired == WIDTH then done(0, 0) end
    end)
  end
  for i = 1, N do
    if not timers[i * 7919 % WIDTH + 1]:again() then never() end
  end
end

if workloads[name] then workloads[name]() end
uv.run()

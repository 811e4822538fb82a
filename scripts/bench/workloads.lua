-- The scheduler's workloads; workloads.js and workloads_luv.lua do the same work on the peers.
-- See harness.lua for how to run one.
local harness = dofile((arg[0]:gsub("[^/]*$", "harness.lua")))
local loophost = require("loophost")
local N, done = harness.N, harness.done
local BATCH, WIDTH = math.min(N, 1000), math.min(N, 10000)

local function never() error("a cleared timer ran") end
local function inc(v) return v + 1 end

-- Returns a function that must be called N times, with values that add up to `want`.
local function counter(want)
  local sum, left = 0, N
  return function(value)
    sum, left = sum + value, left - 1
    if left == 0 then done(sum, want) end
  end
end

local function chain(schedule)
  local n = 0
  local function step()
    n = n + 1
    if n < N then return schedule(step) end
    done(n, N)
  end
  schedule(step)
end

local function burst(schedule)
  local sum, left = 0, N
  for i = 1, N do
    schedule(function()
      sum, left = sum + i, left - 1
      if left == 0 then done(sum, N * (N + 1) // 2) end
    end, i)
  end
end

-- Calls `round` for each BATCH operations, one after another. It returns a promise of their count.
local function rounds(round)
  local sum, left = 0, N // BATCH
  local function step(count)
    sum, left = sum + count, left - 1
    if left < 0 then return done(sum, N) end
    round():andThen(step)
  end
  step(0)
end

-- Chains of promises, in which each `handler` adds 1 to the value.
local function links(handler)
  rounds(function()
    local p = Promise.resolve(0)
    for _ = 1, BATCH do
      p = p:andThen(handler)
    end
    return p
  end)
end

local function combine(combinator, element, count)
  rounds(function()
    local list = {}
    for i = 1, BATCH do
      list[i] = element(i)
    end
    return combinator(list):andThen(count)
  end)
end

-- An async function calls `step` N times; each adds 1 to the sum.
local function steps(step)
  async(function()
    local sum = 0
    for _ = 1, N do
      sum = step(sum)
    end
    done(sum, N)
  end)()
end

local workloads = {}

-- ---- The headline ----

function workloads.tick_chain() chain(nextTick) end
function workloads.microtask_chain() chain(queueMicrotask) end
function workloads.immediate_chain() chain(setImmediate) end

function workloads.tick_burst()
  burst(function(f) nextTick(f) end)
end

function workloads.immediate_burst()
  burst(function(f) setImmediate(f) end)
end

function workloads.timer_burst()
  burst(function(f, i) setTimeout(f, 1 + i * 7919 % 50) end)
end

function workloads.timer_churn()
  local ids = {}
  for i = 0, N - 1 do
    local slot = i % WIDTH + 1
    if ids[slot] then clearTimeout(ids[slot]) end
    ids[slot] = setTimeout(never, 1000 + i * 7919 % 60000)
  end
  for _, id in ipairs(ids) do
    clearTimeout(id)
  end
  done(#loophost.pending(), 0)
end

function workloads.then_chain() links(inc) end

function workloads.promise_all()
  rounds(function()
    local list = {}
    for i = 1, BATCH do
      list[i] = Promise.new(function(resolve) resolve(i) end)
    end
    return Promise.all(list):andThen(rawlen)
  end)
end

function workloads.await_loop()
  async(function()
    local one, sum = Promise.resolve(1), 0
    for _ = 1, N do
      sum = sum + await(one)
    end
    done(sum, N)
  end)()
end

function workloads.async_calls()
  local add = async(function(v) return await(v) + 1 end)
  async(function()
    local sum = 0
    for _ = 1, N do
      sum = await(add(sum))
    end
    done(sum, N)
  end)()
end

function workloads.sleepers()
  local count, actors = 0, {}
  local actor = async(function(id)
    for i = 1, N // WIDTH do
      await(Promise.delay(1 + (id + i) % 5))
      count = count + 1
    end
  end)
  for id = 1, WIDTH do
    actors[id] = actor(id)
  end
  Promise.all(actors):andThen(function() done(count, N) end)
end

-- ---- Timers ----

function workloads.timer_arguments()
  local count = counter(3 * N)
  local function fire(a, b) count(a + b) end
  for i = 1, N do
    setTimeout(fire, 1 + i * 7919 % 50, 1, 2)
  end
end

-- The loop takes a turn before they are cleared, so that it has to put them in order.
function workloads.distinct_delays()
  local ids = {}
  for i = 1, N do
    ids[i] = setTimeout(never, 1000000 + i * 7919 % N)
  end
  setImmediate(function()
    for i = 1, N do
      clearTimeout(ids[i])
    end
    done(#loophost.pending(), 0)
  end)
end

function workloads.intervals()
  local count = counter(N)
  for i = 1, WIDTH do
    local left, id = N // WIDTH, nil
    id = setInterval(function()
      left = left - 1
      if left == 0 then clearInterval(id) end
      count(1)
    end, 1 + i % 5)
  end
end

function workloads.refresh()
  local ids, refresh, fired = {}, loophost.refresh, 0
  local function fire()
    fired = fired + 1
    if fired == WIDTH then done(#loophost.pending(), 0) end
  end
  for i = 1, WIDTH do
    ids[i] = setTimeout(fire, 1 + i % 5)
  end
  for i = 1, N do
    if not refresh(ids[i * 7919 % WIDTH + 1]) then never() end
  end
end

function workloads.promise_timeout()
  steps(function(v) return await(Promise.resolve(v + 1):timeout(60000)) end)
end

-- ---- Promises ----

function workloads.tick_arguments()
  local function step(n, a, b)
    if n < N then return nextTick(step, n + 1, b, a) end
    done(n + a + b, N + 3)
  end
  nextTick(step, 1, 1, 2)
end

function workloads.several_values()
  links(function(v, a, b) return v + (a or 1), b or 1, a or 1 end)
end

function workloads.reject_catch()
  steps(function(v) return await(Promise.reject(v):catch(inc)) end)
end

function workloads.await_rejected()
  steps(function(v) return select(2, pcall(await, Promise.reject(v))) + 1 end)
end

function workloads.handler_errors()
  local function fail(v) error({ value = v }) end
  local function recover(err) return err.value + 1 end
  steps(function(v) return await(Promise.resolve(v):andThen(fail):catch(recover)) end)
end

function workloads.uncaught_errors()
  local count = counter(N)
  local function fail() error({ value = 1 }) end
  local left = N
  loophost.on("uncaughtException", function(err)
    left = left - 1
    if left > 0 then setImmediate(fail) end
    count(err.value)
  end)
  setImmediate(fail)
end

function workloads.finally()
  local calls
  local function note() calls = calls + 1 end
  rounds(function()
    local p = Promise.resolve()
    calls = 0
    for _ = 1, BATCH do
      p = p:finally(note)
    end
    return p:andThen(function() return calls end)
  end)
end

function workloads.race()
  combine(Promise.race, Promise.resolve, function(first) return first * BATCH end)
end

function workloads.any()
  local function element(i) return (i < BATCH and Promise.reject or Promise.resolve)(i) end
  combine(Promise.any, element, tonumber)
end

function workloads.all_settled()
  local function element(i) return (i % 2 == 1 and Promise.reject or Promise.resolve)(i) end
  combine(Promise.allSettled, element, function(results) return results[BATCH].value end)
end

function workloads.many_handlers()
  local p, resolve = Promise.withResolvers()
  local count = counter(N)
  for _ = 1, N do
    p:andThen(count)
  end
  resolve(1)
end

function workloads.race_long_lived()
  local stop = Promise.withResolvers()
  steps(function(v) return await(Promise.race({ stop, Promise.resolve(v + 1) })) end)
end

function workloads.thenables()
  local one = { andThen = function(_, resolve) resolve(1) end }
  steps(function(v) return v + await(one) end)
end

-- ---- Scopes, events and traces ----

function workloads.scope_cancel()
  for _ = 1, N do
    local scope = loophost.scope()
    scope:run(setTimeout, never, 60000)
    scope:cancel()
  end
  done(#loophost.pending(), 0)
end

function workloads.scoped_then_chain() loophost.scope():run(workloads.then_chain) end
function workloads.scoped_async_calls() loophost.scope():run(workloads.async_calls) end

function workloads.events()
  local target, count = loophost.events(), counter(N)
  target:addEventListener("hit", function(event) count(event.detail) end)
  for _ = 1, N do
    target:dispatchEvent({ type = "hit", detail = 1 })
  end
end

function workloads.listener_churn()
  local target, count = loophost.events(), counter(N)
  local function hit() count(1) end
  for _ = 1, N do
    target:addEventListener("hit", hit)
    target:dispatchEvent("hit")
    target:removeEventListener("hit", hit)
  end
end

function workloads.observers()
  local seen
  local proxy = loophost.observe({}, function(changes) seen = #changes end)
  rounds(function()
    for i = 1, BATCH do
      proxy.x = i
    end
    return Promise.resolve():andThen(function() return seen end)
  end)
end

-- What --trace=FILE.json does, but to /dev/null.
function workloads.traced_ticks()
  local path = os.tmpname()
  assert(os.execute(("ln -s /dev/null '%s.json'"):format(path)))
  require("loophost.trace").start({ trace = path .. ".json" }, harness.profile or "node")
  os.remove(path .. ".json")
  os.remove(path)
  chain(nextTick)
end

-- ---- Work from C: see host.c ----

local hosted, host = pcall(require, "host")
for shape, begin in pairs(hosted and host.workloads or {}) do
  workloads[shape] = function()
    begin(N, function(count) done(count, N) end)
  end
end

function workloads.c_promises()
  if hosted then steps(function(v) return v + await(host.one()) end) end
end

harness.run(workloads)

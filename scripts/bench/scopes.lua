-- A row for each name of scopes and tasks, and the rows to hold them against; see harness.lua.
local harness = dofile((arg[0]:gsub("[^/]*$", "harness.lua")))
local loophost = require("loophost")
local N, done = harness.N, harness.done
local BATCH = math.min(N, 1000)

local function never() error("a cancelled timer ran") end
local function inc(value) return value + 1 end

-- Calls `step` N times; each adds 1 to the sum.
local function steps(step)
  local sum = 0
  for _ = 1, N do
    sum = step(sum)
  end
  done(sum, N)
end

-- N microtasks, one after another, in the current scope.
local function jobs()
  local left = N
  local function step()
    left = left - 1
    if left > 0 then return queueMicrotask(step) end
    done(left, 0)
  end
  queueMicrotask(step)
end

local function atDepth(depth)
  local scope = loophost.scope()
  for _ = 2, depth do
    scope = scope:run(loophost.scope)
  end
  harness.restart()
  scope:run(jobs)
end

-- N messages from one async function to another.
local function messages(capacity, receiveAll)
  local channel = loophost.channel(capacity)
  async(function()
    for _ = 1, N do
      await(channel:send(1))
    end
    channel:close()
  end)()
  receiveAll(channel)
end

local function receiveEach(channel)
  steps(function(sum) return sum + await(channel:receive()) end)
end

local workloads = {}

-- ---- Awaits that suspend, and channels ----

-- On a promise that a microtask fulfils.
function workloads.await_pending()
  steps(function(sum)
    local promise, resolve = Promise.withResolvers()
    queueMicrotask(resolve)
    await(promise)
    return sum + 1
  end)
end

-- The cheapest: on a fulfilled promise, while another function wants its turn.
function workloads.await_in_turns()
  local one, sum = Promise.resolve(1), 0
  local half = async(function()
    for _ = 1, N // 2 do
      local value = await(one)
      sum = sum + value
    end
  end)
  await(Promise.all({ half(), half() }))
  done(sum, N)
end

function workloads.channel() messages(0, receiveEach) end
function workloads.channel_buffered() messages(100, receiveEach) end

function workloads.channel_values()
  messages(0, function(channel)
    local sum = 0
    for value in channel:values() do
      sum = sum + value
    end
    done(sum, N)
  end)
end

-- Each message comes by a race with a channel that stays silent.
function workloads.channel_race()
  local silent = loophost.channel()
  messages(0, function(channel)
    local function either() return Promise.race({ silent:receive(), channel:receive() }) end
    steps(function(sum) return sum + await(either()) end)
  end)
end

-- Ten functions share two permits.
function workloads.semaphore()
  local semaphore, count, users = loophost.semaphore(2), 0, {}
  for i = 1, 10 do
    users[i] = async(function()
      for _ = 1, N // 10 do
        local _ <close> = await(semaphore:acquire())
        count = count + 1
      end
    end)()
  end
  await(Promise.all(users))
  done(count, N)
end

function workloads.target_wait()
  local target = loophost.events()
  steps(function(sum)
    local event = target:wait("hit")
    target:dispatchEvent("hit", 1)
    return sum + await(event)
  end)
end

-- ---- Lifetimes ----

function workloads.group()
  steps(function(sum) return await(loophost.group(inc, sum)) end)
end

function workloads.promise_map()
  local list, sum = {}, 0
  for i = 1, BATCH do
    list[i] = i
  end
  for _ = 1, N // BATCH do
    sum = sum + await(Promise.map(list, await, 16))[BATCH]
  end
  done(sum, N)
end

function workloads.defer()
  local count = 0
  local function cleanUp() count = count + 1 end
  for _ = 1, N do
    local _ <close> = loophost.defer(cleanUp)
  end
  done(count, N)
end

-- A cancel, and the wait for its deferred clean-up.
function workloads.cancel_and_wait()
  local count, gate = 0, Promise.withResolvers()
  local function cleanUp() count = await(count + 1) end
  local work = async(function()
    local _ <close> = loophost.defer(cleanUp)
    await(gate)
  end)
  for _ = 1, N do
    local scope = loophost.scope()
    scope:run(work)
    await(scope:cancel())
  end
  done(count, N)
end

function workloads.on_cancel()
  local count = 0
  local function undo() count = count + 1 end
  local function executor(_, _, onCancel) onCancel(undo) end
  for _ = 1, N do
    local scope = loophost.scope()
    scope:run(Promise.new, executor)
    scope:cancel()
  end
  done(count, N)
end

-- ---- Scopes ----

function workloads.job_at_depth_1() atDepth(1) end
function workloads.job_at_depth_999() atDepth(999) end

-- A job in a scope that measures, and so reads the clock.
function workloads.scope_usage()
  local scope = loophost.scope({ measure = true })
  local function report() done(scope:usage().jobs, N) end
  local left = N
  local function step()
    left = left - 1
    if left > 0 then return queueMicrotask(step) end
    loophost.unscoped(setImmediate, report)
  end
  scope:run(queueMicrotask, step)
end

function workloads.scope_name_status()
  local options = { name = "x" }
  steps(function(sum)
    local scope = loophost.scope(options)
    return scope:status() == "active" and sum + #scope:name()
  end)
end

function workloads.scope_on_error()
  local count = 0
  local function fail() error({}) end
  local scope
  scope = loophost.scope({
    onError = function()
      count = count + 1
      if count == N then return done(count, N) end
      scope:run(setImmediate, fail)
    end,
  })
  scope:run(setImmediate, fail)
end

function workloads.current_scope()
  local scope = loophost.scope()
  scope:run(steps, function(sum) return loophost.currentScope() == scope and sum + 1 end)
end

function workloads.scope_now()
  local scope = loophost.scope()
  scope:setSpeed(0.5)
  steps(function(sum) return scope:now() >= 0 and sum + 1 end)
end

-- With 1,000 timers in the scope.
function workloads.scope_speed()
  local scope = loophost.scope()
  for i = 1, BATCH do
    scope:run(setTimeout, never, 1000000 + i)
  end
  for i = 1, N do
    scope:setSpeed(1 + i % 2)
  end
  scope:cancel()
  done(#loophost.pending(), 0)
end

-- For each function that is listed.
function workloads.tasks()
  local gate, open = Promise.withResolvers()
  local wait, sum = async(function() await(gate) end), 0
  local before = #loophost.tasks()
  for _ = 1, BATCH do
    wait()
  end
  for _ = 1, N // BATCH do
    sum = sum + #loophost.tasks() - before
  end
  open()
  done(sum, N)
end

-- A frame callback that gets its `dt`, in a scope at half speed.
function workloads.frame_dt()
  local scope, width, count = loophost.scope(), math.min(N, 100000), 0
  local function draw(_, dt)
    count = count + (dt >= 0 and 1 or 0)
    if count <= N - width then requestAnimationFrame(draw) end
    if count == N then done(count, N) end
  end
  scope:setSpeed(0.5)
  for _ = 1, width do
    scope:run(requestAnimationFrame, draw)
  end
end

harness.run(workloads)

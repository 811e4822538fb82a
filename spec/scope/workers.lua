-- A random tree of workers, written as users write them, and what must hold of it: each job that
-- was sent is received once, one worker holds the lock at a time, and every clean-up runs before
-- that of its caller and before the stop is over.
local loophost = require("loophost")

local function same(...) return ... end
local function closer(fn) return setmetatable({}, { __close = fn }) end

--- `random(n)` chooses from 1 to n, and `pause()` gives a promise of a short wait. Returns `work`,
--- an async function for one tree of `levels` levels, and `audit`, for when all have been stopped.
return function(random, pause, levels)
  local jobs, lock = loophost.channel(random(3) - 1), loophost.semaphore(1)
  local sent, has_gone_on, received, problems, holders, open = {}, {}, {}, {}, 0, 0
  local function check(holds, problem) problems[#problems + 1] = not holds and problem or nil end
  local function count(job) received[job] = (received[job] or 0) + 1 end

  local function receive() return jobs:receive() end
  local wrappers = {
    receive,
    function() return receive():andThen(same):finally(same) end,
    async(receive),
    -- These two go on after a time-out or a race, so they are used only in groups.
    async(function() return await(receive()) end),
    function()
      return loophost.group(function() return await(receive()) end)
    end,
  }

  local function locked()
    local _ <close> = await(lock:acquire())
    holders = holders + 1
    check(holders == 1, "two hold the lock")
    local _ <close> = closer(function() holders = holders - 1 end)
    await(pause())
  end

  local function take(promise)
    local ok, job = pcall(await, promise)
    if ok and job then count(job) end
  end

  local steps = {
    function() await(pause()) end,
    function() error({}) end,
    locked,
    function() pcall(await, async(locked)():timeout(random(20))) end,
    function() take(wrappers[random(3)]():timeout(random(20))) end,
    function() take(loophost.group(wrappers[random(#wrappers)]):timeout(random(20))) end,
    function() take(Promise.race({ wrappers[random(3)](), pause() })) end,
    function() take(Promise.first({ wrappers[random(#wrappers)], pause })) end,
    function()
      local ok, pair = pcall(await, Promise.all({ receive(), receive() }):timeout(random(20)))
      for _, job in ipairs(ok and pair or {}) do
        count(job)
      end
    end,
    function()
      local job = #sent + 1
      sent[job] = jobs:send(job)
      has_gone_on[job] = pcall(await, sent[job]:timeout(random(20)))
    end,
  }
  local leaves = #steps

  -- These start more workers by calling `child`.
  table.move({
    function(child) await(child()) end,
    function(child) pcall(await, loophost.group(child):timeout(random(60))) end,
    function(child) pcall(await, Promise.first({ child, child })) end,
    function(child) await(Promise.map({ 1, 2, 3 }, child, 2)) end,
    function(child)
      local function three() return child() and child() and child() and nil end
      pcall(await, loophost.group(three):timeout(random(80)))
    end,
  }, 1, 5, leaves + 1, steps)

  local work
  work = async(function(level, callers)
    local mine = {}
    local _ <close> = loophost.defer(function() mine.is_closed = true end)
    open = open + 1
    local function cleanUp()
      steps[random(3) == 1 and 3 or 1]()
      check(not callers.is_closed, "a caller's resource was closed before the clean-up had ended")
      open = open - 1
      if random(8) == 8 then error({}) end
    end
    local _ <close> = random(3) > 1 and loophost.defer(cleanUp)
      or closer(function() open = open - 1 end)
    local function child() return work(level + 1, mine) end
    for _ = 1, random(4) do
      steps[random(level < levels and #steps or leaves)](child)
    end
  end)

  -- A host that cancels between two microtasks can stop a sender whose send is fulfilled.
  local function audit(is_host_cancelling)
    assert(open == 0, "a clean-up had not run when the stop was over")
    assert(pcall(await, lock:acquire():timeout(1)), "the lock is still held")
    jobs:close()
    for job in jobs:values() do
      count(job)
    end
    for job, send in ipairs(sent) do
      local times, was_sent = received[job] or 0, send:status() == "fulfilled"
      check(is_host_cancelling or was_sent == (has_gone_on[job] or false), "a sender did not go on")
      check(times == (was_sent and 1 or 0), ("job %d came %d times"):format(job, times))
    end
    assert(not problems[1], problems[1])
  end

  return function() return work(1, {}) end, audit
end

local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local seeded = require("spec.scope.seeded")(require("loophost.spec"))
local spec = require("loophost.spec")

local function at(speed)
  local scope = loophost.scope()
  scope:setSpeed(speed)
  return scope
end

--- A test of when things happen. `stamp(name)` logs the loop's time.
local function times(expected, scenario)
  return s.order(expected, function(log)
    scenario(function(name) log((name and name .. " " or "") .. loophost.now()) end)
  end)
end

TestScopeClock = {}

TestScopeClock.testStartsAtZeroAndStopsInAPause = spec.async(function()
  s.sleep(70)
  local outer = loophost.scope()
  s.sleep(5)
  local inner = outer:run(loophost.scope)
  s.sleep(10)
  outer:pause()
  s.sleep(100)
  lu.assertEquals({ outer:now(), inner:now(), inner:status() }, { 15, 10, "paused" })
  outer:resume()
  s.sleep(1)
  lu.assertEquals({ outer:now(), inner:now(), inner:status() }, { 16, 11, "active" })
end)

TestScopeClock.testTimersDelaysAndTimeOutsFollowIt = times(
  { "timeout 20", "delay 40", "expired 60" },
  function(stamp)
    at(0.5):run(function()
      setTimeout(stamp, 10, "timeout")
      Promise.delay(20, "delay"):andThen(stamp)
      s.never():timeout(30):catch(function() stamp("expired") end)
    end)
  end
)

TestScopeClock.testSpeedsMultiply = spec.async(function()
  local outer = at(4)
  local plain = outer:run(loophost.scope)
  local inner = plain:run(at, 0.125)
  await(inner:run(Promise.delay, 50))
  lu.assertEquals({ loophost.now(), outer:now(), plain:now(), inner:now() }, { 100, 400, 400, 50 })
end)

TestScopeClock.testAChangeReachesTimersThatAreSet = times({ "inner 55", "own 85" }, function(stamp)
  local scope = loophost.scope()
  scope:run(setTimeout, stamp, 100, "own")
  scope:run(loophost.scope):run(setTimeout, stamp, 40, "inner")
  setTimeout(scope.setSpeed, 20, scope, 0.5)
  setTimeout(scope.setSpeed, 50, scope, 1)
  setTimeout(scope.setSpeed, 55, scope, 2)
end)

TestScopeClock.testAtZeroOnlyTimeStands = times({ "event 0", "timer 110" }, function(stamp)
  local scope, target = at(0), loophost.events()
  scope:run(function()
    setTimeout(stamp, 10, "timer")
    target:addEventListener("hit", stamp)
  end)
  target:dispatchEvent("hit", "event")
  setTimeout(scope.setSpeed, 100, scope, 1)
end)

TestScopeClock.testAFastIntervalMissesNoBeat = spec.async(function()
  for _, speed in ipairs({ 3, 7.5, 1000 }) do
    local scope <close> = at(speed)
    local beats = 0
    scope:run(setInterval, function()
      beats = beats + 1
      lu.assertEquals(scope:now(), 10 * beats)
    end, 10)
    await(scope:run(Promise.delay, 3005))
    lu.assertEquals(beats, 300)
  end
end)

TestScopeClock.testTheFastestAndTheSlowest = spec.async(function()
  await(at(1e6):run(Promise.delay, 1e9))
  lu.assertEquals(loophost.now(), 1000)
  await(at(1e-6):run(Promise.delay, 1))
  lu.assertAlmostEquals(loophost.now(), 1e6 + 1000, 500) -- a scope's time has microseconds
end)

TestScopeClock.testPausesAtEachLevel = spec.async(function()
  for level = 1, 3 do
    local outer = loophost.scope()
    local middle = outer:run(at, 0.5)
    local inner = middle:run(loophost.scope)
    local paused, start = ({ outer, middle, inner })[level], loophost.now()
    setTimeout(paused.pause, 10, paused)
    setTimeout(paused.resume, 110, paused)
    await(inner:run(Promise.delay, 20))
    lu.assertEquals({ loophost.now() - start, inner:now() }, { 140, 20 })
  end
end)

TestScopeClock.testSpeedSetInAPause = times({ "105" }, function(stamp)
  local scope = loophost.scope()
  scope:run(setTimeout, stamp, 20)
  setTimeout(function()
    scope:pause()
    scope:setSpeed(2)
  end, 10)
  setTimeout(scope.resume, 100, scope)
end)

TestScopeClock.testRefreshAndClear = times({ "refreshed 50" }, function(stamp)
  local scope = at(0.25)
  setTimeout(loophost.refresh, 10, scope:run(setTimeout, stamp, 10, "refreshed"))
  setTimeout(clearTimeout, 10, scope:run(setTimeout, stamp, 5, "cleared"))
end)

TestScopeClock.testUnref = times({ "early 10", "kept 20" }, function(stamp)
  at(0.5):run(function()
    at(1):run(function() loophost.unref(setTimeout(stamp, 5, "early")) end)
    loophost.unref(setTimeout(stamp, 100, "late"))
    local id = setTimeout(stamp, 10, "kept")
    loophost.unref(id)
    loophost.ref(id)
  end)
end)

TestScopeClock.testPendingShowsTheLoopsTime = spec.async(function()
  local scope <close> = at(0.5)
  local id = scope:run(at, 0.5):run(setTimeout, s.noop, 10)
  local entries = loophost.pending()
  lu.assertEquals({ #entries, entries[1].id, entries[1].due }, { 1, id, 40 })
  scope:pause()
  lu.assertEquals(loophost.pending(), {})
end)

TestScopeClock.testSpeedOneKeepsTheOrderOfItsTimers = spec.async(function()
  local function orderOf(change)
    local scope, order = loophost.scope(), {}
    for i = 1, 600 do
      scope:run(setTimeout, table.insert, 10 + i * 7 % 13, order, i)
    end
    change(scope)
    s.sleep(30)
    return order
  end
  local plain = orderOf(s.noop)
  lu.assertEquals(#plain, 600)
  lu.assertEquals(orderOf(function(scope) scope:setSpeed(1) end), plain)
  lu.assertEquals(orderOf(function(scope) scope:resume(scope:pause()) end), plain)
end)

TestScopeClock.testDt = spec.async(function()
  local gaps = {}
  local function watch(name)
    requestAnimationFrame(function(_, dt) gaps[name .. " callback"] = dt end)
    async(function() gaps[name] = select(2, await(loophost.nextFrame())) end)()
  end
  await(loophost.nextFrame())
  watch("plain")
  at(0):run(watch, "still")
  at(0.5):run(at, 0.5):run(watch, "slow")
  s.sleep(20)
  for name, speed in pairs({ plain = 1, still = 0, slow = 0.25 }) do
    lu.assertAlmostEquals(gaps[name], speed * 1000 / 60, 0.01)
    lu.assertEquals(gaps[name .. " callback"], gaps[name])
  end
end)

TestScopeClock.testDtLeavesOutAPause = spec.async(function()
  local scope <close> = loophost.scope()
  local longest, frames = 0, 0
  scope:run(async(function()
    while true do
      local time, dt = await(loophost.nextFrame())
      lu.assertAlmostEquals(time, loophost.now(), 1)
      longest, frames = math.max(longest, dt), frames + 1
    end
  end))
  s.sleep(40)
  scope:pause()
  s.sleep(1000)
  scope:resume()
  s.sleep(40)
  lu.assertEquals(frames, 4)
  lu.assertAlmostEquals(longest, 1000 / 60, 0.01)
end)

TestScopeClock.testDtOfAFrameIsFixedWhenItBegins = spec.async(function()
  local scope, gaps = loophost.scope(), {}
  await(loophost.nextFrame())
  for _, speed in ipairs({ 0, 2, 1 }) do
    requestAnimationFrame(function() scope:setSpeed(speed) end)
    scope:run(requestAnimationFrame, function(_, dt) gaps[#gaps + 1] = math.floor(dt) end)
    await(loophost.nextFrame())
  end
  lu.assertEquals(gaps, { 16, 0, 33 })
end)

TestScopeClock.testDtFollowsTheClockThroughChanges = seeded(30, function()
  local outer <close> = loophost.scope()
  local display <close> = loophost.scope()
  local inner, before, spans, dts = outer:run(loophost.scope), nil, {}, {}
  local function watch(time)
    spans[time], before = before and inner:now() - before, inner:now()
    requestAnimationFrame(watch)
  end
  display:run(requestAnimationFrame, watch)
  local wait = math.random(2) == 1 and loophost.nextFrame
    or function() return Promise.new(requestAnimationFrame) end
  inner:run(async(function()
    while true do
      local time, dt = await(wait())
      dts[time] = dt
    end
  end))
  s.sleep(40)
  for _ = 1, 20 do
    local scope, choice = math.random(2) == 1 and outer or inner, math.random(6)
    if choice == 1 then scope:pause() end
    if choice == 2 or choice == 3 then scope:resume() end
    if choice > 3 then scope:setSpeed(math.random(0, 4) / 2) end
    s.sleep(math.random(30))
  end
  lu.assertNotNil(next(dts))
  for time, dt in pairs(dts) do
    -- The clock shows whole milliseconds of the loop, and a frame falls between two.
    if spans[time] then lu.assertAlmostEquals(dt, spans[time], 4) end
  end
end)

TestScopeClock.testBadSpeeds = spec.async(function()
  local scope = loophost.scope()
  for _, speed in ipairs({ -1, 0 / 0, math.huge, "2" }) do
    s.assertBlames(function() scope:setSpeed(speed) end, "setSpeed")
  end
  s.assertBlames(function() scope.setSpeed(2) end, "scope:setSpeed(")
end)

-- Timers in a random tree of scopes, against a model that moves every clock by a millisecond at a
-- time. The speeds are powers of two, so the model is exact.
local function checkRandomTree()
  local nodes, timers = {}, {}
  local function rate(node)
    return node and (node.paused and 0 or node.speed * rate(node.parent)) or 1
  end
  local function addTimer(node)
    local ms = math.random(12)
    local timer = { node = node, due = node.time + ms, ms = ms }
    timer.id = node.scope:run(setTimeout, function() timers[timer] = nil end, ms)
    timers[timer] = true
  end
  for i = 1, 6 do
    local parent = nodes[math.random(i)]
    local scope = parent and parent.scope:run(loophost.scope) or loophost.scope()
    nodes[i] = { scope = scope, parent = parent, speed = 1, time = 0 }
  end
  local changes = {
    addTimer,
    addTimer,
    function(node)
      node.speed = ({ 0, 0.5, 1, 2, 4 })[math.random(5)]
      if node.parent and node.parent.parent then node.speed = math.ceil(node.speed) end
      node.scope:setSpeed(node.speed)
    end,
    function(node)
      node.paused = math.random(3) == 1
      node.scope[node.paused and "pause" or "resume"](node.scope)
    end,
    function()
      local oldest
      for timer in pairs(timers) do
        if not oldest or timer.id < oldest.id then oldest = timer end
      end
      if not oldest then return end
      oldest.due = oldest.node.time + oldest.ms
      loophost.refresh(oldest.id)
    end,
  }
  local expected = {}
  for _ = 1, 150 do
    changes[math.random(#changes)](nodes[math.random(#nodes)])
    for timer in pairs(timers) do
      expected[timer] = true
    end
    local before = loophost.now()
    s.sleep(1)
    s.drain()
    for _, node in ipairs(nodes) do
      node.time = node.time + rate(node) * (loophost.now() - before)
      lu.assertEquals(node.scope:now(), node.time)
    end
    for timer in pairs(expected) do
      lu.assertEquals(timers[timer] == nil, timer.due <= timer.node.time)
      expected[timer] = nil
    end
  end
  for _, node in ipairs(nodes) do
    node.scope:cancel()
  end
end

TestScopeClock.testRandomTrees = seeded(120, checkRandomTree)

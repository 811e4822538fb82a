local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")

-- Each way to schedule one call, and to take it back.
local kinds = {
  Timeout = { set = function(fn, ...) return setTimeout(fn, 5, ...) end, clear = clearTimeout },
  Interval = { set = function(fn, ...) return setInterval(fn, 20, ...) end, clear = clearInterval },
  Immediate = { set = setImmediate, clear = clearImmediate },
  Frame = { set = requestAnimationFrame, clear = cancelAnimationFrame },
}

TestTimers = {}

for name, kind in pairs(kinds) do
  local function add(what, test) TestTimers["test" .. name .. what] = spec.async(test) end

  if name ~= "Frame" then
    add("PassesArgumentsAndNils", function()
      local fn, calls = s.spy()
      local id = kind.set(fn, nil, 2, nil)
      s.sleep(30)
      kind.clear(id)
      lu.assertEquals(calls, { { nil, 2, n = 3 } })
    end)
  end

  add("TakesACallableTable", function()
    local fn, calls = s.spy()
    local callable = setmetatable({}, { __call = fn })
    local id = kind.set(callable)
    s.sleep(30)
    kind.clear(id)
    lu.assertIs(calls[1][1], callable)
  end)

  add("RefusesWhatCannotBeCalled", function()
    s.assertBlames(function() kind.set({}) end, "function")
    s.assertBlames(function() kind.set("print(1)") end, "function")
    lu.assertEquals(loophost.pending(), {})
  end)

  add("IsClearedByAnyClearFunction", function()
    for _, other in pairs(kinds) do
      other.clear(kind.set(error))
      lu.assertEquals(loophost.pending(), {})
    end
    s.sleep(30)
  end)

  add("ClearedHoldsNeitherCallbackNorArguments", function()
    local callback, argument = setmetatable({}, { __call = error }), {}
    local callbackIsGone, argumentIsGone = s.watch(callback), s.watch(argument)
    local id = kind.set(callback, argument)
    callback, argument = nil, nil -- luacheck: no unused
    lu.assertFalse(callbackIsGone())
    kind.clear(id)
    lu.assertEquals({ callbackIsGone(), argumentIsGone() }, { true, true })
  end)

  add("OutlivesTheCoroutineThatSetIt", function()
    local fn, calls = s.spy()
    local thread = coroutine.create(kind.set)
    local threadIsGone = s.watch(thread)
    local _, id = coroutine.resume(thread, fn)
    thread = nil -- luacheck: no unused
    lu.assertTrue(threadIsGone())
    s.sleep(30)
    kind.clear(id)
    lu.assertEquals(#calls, 1)
  end)

  TestTimers["test" .. name .. "ClearsItself"] = s.order({ "first", "second" }, function(log)
    for _, entry in ipairs({ "first", "second" }) do
      local id
      id = kind.set(function()
        kind.clear(id)
        collectgarbage()
        log(entry)
      end)
    end
  end)

  TestTimers["test" .. name .. "IsClearedByItsMicrotask"] = s.order({ "ran" }, function(log)
    local id
    id = kind.set(function()
      log("ran")
      queueMicrotask(function()
        kind.clear(id)
        collectgarbage()
      end)
    end)
  end)

  TestTimers["test" .. name .. "IsClearedByItsBatch"] = s.order({ "1", "3" }, function(log)
    local ids = {}
    for i = 1, 3 do
      ids[i] = kind.set(function()
        log(tostring(i))
        kind.clear(ids[i])
        kind.clear(ids[2])
        collectgarbage()
      end)
    end
  end)
end

TestTimers.testTicksAndMicrotasksTakeCallables = spec.async(function()
  local fn, calls = s.spy()
  nextTick(fn, nil, 2, nil)
  queueMicrotask(setmetatable({}, { __call = function(_, ...) fn(...) end }))
  s.drain()
  lu.assertEquals(calls, { { nil, 2, n = 3 }, { n = 0 } })
  s.assertBlames(function() nextTick(1) end, "function")
  s.assertBlames(function() queueMicrotask() end, "function")
end)

function TestTimers.testIdsAreUniqueAcrossKindsAndLoops()
  local seen = {}
  for _ = 1, 3 do
    spec.async(function()
      for _, kind in pairs(kinds) do
        local id = kind.set(error)
        kind.clear(id)
        lu.assertEquals(math.type(id), "integer")
        lu.assertNil(seen[id])
        seen[id] = true
      end
    end)()
  end
end

TestTimers.testNilAndSpentIdsDoNothing = spec.async(function()
  local fired, cleared = setTimeout(s.noop), setTimeout(error)
  clearTimeout(cleared)
  s.sleep(5)
  local fn, calls = s.spy()
  for _ = 1, 70000 do
    clearTimeout(setTimeout(error))
  end
  for _ = 1, 100 do
    setTimeout(fn)
  end
  for _, kind in pairs(kinds) do
    kind.clear()
    for _, id in ipairs({ fired, cleared, 0, -1, math.maxinteger }) do
      kind.clear(id)
    end
  end
  s.sleep(5)
  lu.assertEquals(#calls, 100)
end)

TestTimers.testIntervalRepeatsWithItsArguments = s.order({ "x10", "x20", "x30" }, function(log)
  local id
  id = setInterval(function(prefix)
    log(("%s%d"):format(prefix, loophost.now()))
    if loophost.now() >= 30 then clearInterval(id) end
  end, 10, "x")
end)

TestDelays = {}

local function logTime(log) log(("%g"):format(loophost.now())) end

for name, delay in pairs({ Nil = {}, Negative = { -5 }, NaN = { 0 / 0 }, Zero = { 0 } }) do
  local expected = { node = { "1" }, node10 = { "1" }, browser = { "0" } }
  TestDelays["test" .. name] = s.order(
    expected,
    function(log) setTimeout(logTime, delay[1], log) end
  )
end

TestDelays.testFractionIsCut = s.order({ node = { "2.9", "2" } }, function(log)
  setTimeout(log, 2.9, "2.9")
  setTimeout(log, 2, "2")
end)

TestDelays.testLongDelayIsHonoured = spec.async(function()
  s.sleep(2 ^ 31 + 5)
  lu.assertEquals(loophost.now(), 2 ^ 31 + 5)
end)

TestDelays.testEndlessDelayNeverFiresButIsPending = spec.async(function()
  for _, delay in ipairs({ math.huge, math.maxinteger, 2 ^ 48 }) do
    local id = setTimeout(error, delay)
    s.sleep(2 ^ 40)
    lu.assertEquals(loophost.pending()[1].id, id)
    clearTimeout(id)
  end
end)

TestDelays.testWhatIsNoNumberIsRefused = spec.async(function()
  s.assertBlames(function() setTimeout(print, "soon") end, "number")
  s.assertBlames(function() setInterval(print, {}) end, "number")
end)

TestDelays.testRealTimerWaitsFromItsCallDespiteBlockingWork = spec.async(function()
  for _, delay in ipairs({ 1, 2, 5 }) do
    loophost.block(3.5)
    local start = loophost.now()
    s.sleep(delay)
    lu.assertTrue(loophost.now() - start >= delay)
  end
end, { clock = "real" })

TestRef = {}

TestRef.testUnrefTimerRunsOnlyWhileOtherWorkLasts = s.order({ "early", "held" }, function(log)
  loophost.unref(setTimeout(log, 10, "early"))
  setTimeout(log, 20, "held")
  loophost.unref(setInterval(log, 30, "late"))
end)

TestRef.testRefUndoesAnyNumberOfUnrefs = s.order({ "ran" }, function(log)
  local id = setTimeout(log, 10, "ran")
  lu.assertTrue(loophost.unref(id))
  lu.assertTrue(loophost.unref(id))
  lu.assertTrue(loophost.ref(id))
end)

TestRef.testRefreshStartsTheDelayAgain = s.order({ "16" }, function(log)
  local id = setTimeout(logTime, 10, log)
  setTimeout(function() lu.assertTrue(loophost.refresh(id)) end, 6)
end)

TestRef.testRefreshFromItsOwnCallbackRunsItAgain = s.order({ "10", "20" }, function(log)
  local id
  id = setTimeout(function()
    logTime(log)
    if loophost.now() < 20 then loophost.refresh(id) end
  end, 10)
end)

TestRef.testSpentIdsGiveFalse = spec.async(function()
  local fn, calls = s.spy()
  local fired, cleared = setTimeout(fn), setInterval(fn)
  clearInterval(cleared)
  s.sleep(5)
  for _, name in ipairs({ "ref", "unref", "refresh" }) do
    lu.assertEquals({ loophost[name](fired), loophost[name](cleared) }, { false, false })
  end
  s.sleep(5)
  lu.assertEquals(#calls, 1)
end)

TestRef.testPendingListsWhatKeepsTheLoopAlive = spec.async(function()
  local expected, listed = {}, {}
  for name, kind in pairs(kinds) do
    expected[kind.set(error)] = name:lower()
  end
  loophost.unref(setTimeout(error, 1000))
  for _, entry in ipairs(loophost.pending()) do
    listed[entry.id] = entry.kind
    if entry.kind == "timeout" then lu.assertEquals(entry.due, 5) end
    clearTimeout(entry.id)
  end
  lu.assertEquals(listed, expected)
end)

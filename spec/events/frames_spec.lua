local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")

local function frame() return await(Promise.new(requestAnimationFrame)) end

TestFrames = {}

TestFrames.testCheckpointFollowsEachCallback = s.order({ "a", "a!", "b", "b!" }, function(log)
  for _, entry in ipairs({ "a", "b" }) do
    requestAnimationFrame(function()
      log(entry)
      nextTick(log, entry .. "!")
    end)
  end
end)

TestFrames.testRequestFromAFrameWaitsForTheNext = s.order({ "a", "b", "task", "c" }, function(log)
  requestAnimationFrame(function()
    log("a")
    requestAnimationFrame(s.say(log, "c"))
    setImmediate(log, "task")
  end)
  requestAnimationFrame(s.say(log, "b"))
end)

TestFrames.testComesLastInANodeTurn = s.order(
  { node = { "timer", "immediate", "frame" } },
  function(log)
    requestAnimationFrame(s.say(log, "frame"))
    setImmediate(log, "immediate")
    setTimeout(log, 0, "timer")
    loophost.block(20)
  end
)

TestFrames.testCallbacksShareTheTimeOfTheFrame = spec.async(function()
  local first
  requestAnimationFrame(function(time)
    first = time
    lu.assertAlmostEquals(time, loophost.now(), 1)
    loophost.block(5)
  end)
  local second = frame()
  lu.assertEquals(second, first)
end)

for _, profile in ipairs(s.profiles) do
  TestFrames["testSixtyASecond_" .. profile] = spec.async(function()
    local start = frame()
    for _ = 1, 599 do
      frame()
    end
    lu.assertAlmostEquals(frame() - start, 10000, 1)
  end, { profile = profile })
end

TestFrames.testNextFrameIsSharedAndBelongsToNoScope = spec.async(function()
  local scope = loophost.scope()
  local first = scope:run(loophost.nextFrame)
  lu.assertIs(loophost.nextFrame(), first)
  scope:run(first.andThen, first, error)
  scope:cancel()
  local start = await(first)
  lu.assertAlmostEquals(await(loophost.nextFrame()) - start, 1000 / 60, 1)
end)

TestFrames.testMissedFramesAreNotMadeUp = spec.async(function()
  frame()
  loophost.block(500)
  local start = frame()
  frame()
  lu.assertTrue(frame() - start >= 16)
end)

TestFrames.testACrowdWakesInOneFrameButNotInOneJob = spec.async(function()
  local promises, distinct, count = {}, {}, 0
  for i = 1, 300 do
    promises[i] = loophost.nextFrame()
    count = count + (distinct[promises[i]] and 0 or 1)
    distinct[promises[i]] = true
  end
  lu.assertEquals(count, 3)
  local times = await(Promise.all(promises))
  lu.assertEquals({ times[1], times[300] }, { 16, 16 })
end)

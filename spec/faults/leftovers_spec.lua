-- Great stops and many lost races leave nothing: no function, no timer and no memory. Each script
-- does its work twice, and the second round must end with what the first ended with.
local lu = require("luaunit")
local shell = require("spec.support.shell")

local FRAME = [[
  local loophost, count = require("loophost"), 0
  local jobs, lock = loophost.channel(), loophost.semaphore(1)
  local function round(size) %s end
  local function kilobytesAfter(size)
    count = 0
    round(size)
    await(Promise.delay(1))
    assert(count == size, count)
    assert(#loophost.tasks() == 0 and #loophost.pending() == 0)
    for _ = 1, 4 do collectgarbage() end
    return collectgarbage("count")
  end
  local first, second = %d, %d
  local before = kilobytesAfter(first)
  local growth = kilobytesAfter(second) - before
  assert(growth < 200, growth)
  jobs:send("kept")
  print(await(jobs:receive()), await(lock:acquire()) and "free")
]]

local function leavesNothing(first, second, source)
  return function()
    local script = FRAME:format(source, first, second)
    local result = { shell.run({ source = script, options = { "--clock=virtual" } }) }
    lu.assertEquals(result, { "kept\tfree\n", "", 0 })
  end
end

TestLeftovers = {}

-- The loop's tables keep the size that they have grown to, so both rounds are of the same size.
TestLeftovers.testAStopOfAHundredThousandFunctions = leavesNothing(
  100000,
  100000,
  [[
  local function save() local _ <close> = await(lock:acquire()) count = count + 1 end
  local work = async(function(i)
    local _ <close> = i % 4 == 0 and loophost.defer(save)
      or setmetatable({}, { __close = function() count = count + 1 end })
    await(i % 2 == 0 and jobs:receive() or Promise.delay(1000))
  end)
  pcall(await, loophost.group(function()
    for i = 1, size do work(i) end
  end):timeout(10))]]
)

TestLeftovers.testAMillionLostRaces = leavesNothing(
  20000,
  1000000,
  [[
  local _ <close> = await(lock:acquire())
  local won = Promise.resolve(1)
  for i = 1, size do
    local request = i % 2 == 0 and jobs:receive() or lock:acquire()
    count = count + await(Promise.race({ won, i % 8 < 2 and request:andThen(error) or request }))
  end]]
)

TestLeftovers.testLostRacesInALongLivedGroup = leavesNothing(
  5000,
  50000,
  [[
  await(loophost.group(function()
    local before
    for i = 1, size do
      count = count + await(Promise.race({ jobs:receive():andThen(error), Promise.delay(1, 1) }))
      if i == 5000 or i == size then
        for _ = 1, 4 do collectgarbage() end
        before = before or collectgarbage("count")
        assert(collectgarbage("count") - before < 200)
      end
    end
  end))]]
)

TestLeftovers.testLosersOfFirst = leavesNothing(
  2000,
  20000,
  [[
  local arms = { function() await(jobs:receive()) end, function() return Promise.delay(1, 1) end }
  for _ = 1, size do count = count + await(Promise.first(arms)) end]]
)

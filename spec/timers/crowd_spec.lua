-- With thousands pending, the loop reads ahead of what it runs, while callbacks change that work.
local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")

local CROWD = 6000

-- Each arranges that `fire` is called in `ms`, and may return a function that prevents it.
local forms = {
  function(ms, fire)
    local id = setTimeout(fire, ms)
    return function() clearTimeout(id) end
  end,
  function(ms, fire) setTimeout(pcall, ms, fire) end,
  function(ms, fire) setTimeout(setmetatable({}, { __call = fire }), ms) end,
  function(ms, fire) Promise.delay(ms):andThen(fire) end,
  function(ms, fire) Promise.delay(ms, 1, 2):andThen(fire) end,
  function(ms, fire) s.never():timeout(ms):catch(fire) end,
  function(ms, fire)
    local shared = Promise.delay(ms)
    shared:andThen(s.noop)
    shared:andThen(fire)
  end,
  function(ms, fire)
    local scope = loophost.scope()
    scope:run(async(function() fire(await(Promise.delay(ms))) end))
    return function() scope:cancel() end
  end,
  function(ms, fire)
    local thread
    async(function()
      thread = coroutine.running()
      fire(await(Promise.delay(ms)))
    end)():catch(s.noop)
    return function() coroutine.close(thread) end
  end,
}

local function crowd(log)
  local stops, due = {}, {}
  math.randomseed(6)
  for i = 1, CROWD do
    local ms = 10 * math.random(3)
    due[i] = ms
    stops[i] = forms[math.random(#forms)](ms, function()
      if due[i] ~= math.floor(loophost.now()) then log("wrong time or stopped: " .. i) end
      due[i] = nil
      local other = i + math.random(60)
      if stops[other] and due[other] and due[other] > ms then
        due[other] = nil
        stops[other]()
      end
      if i % 1000 == 0 then collectgarbage() end
    end)
  end
  setTimeout(function() log(next(due) and "some were lost" or "all ran or were stopped") end, 40)
end

TestCrowd = {}

TestCrowd.testEachKindOfTimerRunsOnTime = s.order({ "all ran or were stopped" }, crowd)

TestCrowd.testManyWaitersWakeInOrder = spec.async(function()
  local signal, woken, wanted = Promise.delay(1), {}, {}
  for i = 1, 100 do
    local function wake() woken[#woken + 1] = i end
    local scope = loophost.scope()
    if i % 3 == 0 then
      scope:run(signal.andThen, signal, wake)
    else
      scope:run(async(function() wake(await(signal)) end))
    end
    if i % 7 == 0 then
      scope:cancel()
    else
      wanted[#wanted + 1] = i
    end
  end
  s.sleep(2)
  lu.assertEquals(woken, wanted)
end)

function TestCrowd:testDelaysThatShareTheirLowBitsStayApart()
  local expected = {}
  for i = 1, 200 do
    expected[i] = i
  end
  spec.assertOrder(expected, function(log)
    for i = 200, 1, -1 do
      setTimeout(log, i << 24, i)
      clearTimeout(setTimeout(log, (i << 24) + 1, "cleared"))
    end
  end)
end

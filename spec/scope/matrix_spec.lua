-- Every source, through every wrapper, given up in every way: the first value is never lost.
local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")

local function channelOf(capacity)
  return function()
    local channel = loophost.channel(capacity)
    local function feed() return channel:send(1), channel:send(2) end
    return function() return channel:receive() end, feed
  end
end

-- Each returns a function that asks, and one that makes the values ready.
local sources = {
  Channel = channelOf(9),
  Rendezvous = channelOf(0),
  Permit = function()
    local lock = loophost.semaphore(1)
    local held = await(lock:acquire())
    return function() return lock:acquire() end, function() local _ <close> = held end
  end,
}

local function same(...) return ... end

local promises = {
  bare = function(ask) return ask() end,
  andThen = function(ask) return ask():andThen(same) end,
  catch = function(ask) return ask():catch(error) end,
  finally = function(ask) return ask():finally(same) end,
  timed = function(ask) return ask():timeout(60000) end,
  raced = function(ask) return Promise.race({ ask(), s.never() }) end,
  any = function(ask) return Promise.any({ ask(), s.never() }) end,
  all = function(ask) return Promise.all({ ask() }):andThen(table.unpack) end,
  adopted = function(ask)
    return Promise.new(function(resolve) resolve(ask()) end)
  end,
  returned = async(function(ask) return ask() end),
  first = function(ask) return Promise.first({ ask, s.never }) end,
}

local helper = async(function(ask) return await(ask()) end)
local functions = {
  helper = helper,
  guarded = async(function(ask) return select(2, pcall(await, ask())) end),
  nested = async(function(ask) return await(helper(ask):andThen(same)) end),
  group = function(ask) return loophost.group(helper, ask) end,
}

-- One that is given `feed` calls it, and returns true and what its waiter got.
local endings = {
  TimeOut = function(start) s.reasonOf(start():timeout(2)) end,
  Race = function(start) s.assertFulfils(Promise.race({ start(), Promise.delay(2, 0) }), 0) end,
  GroupTimeOut = function(start) s.reasonOf(loophost.group(start):timeout(2)) end,
  First = function(start)
    s.assertFulfils(Promise.first({ start, function() s.sleep(2) end }))
  end,
  SiblingFails = function(start)
    s.reasonOf(loophost.group(function() return async(await)(start()), s.rejectAfter(2, {}) end))
  end,
}

for microtasks = 0, 5 do
  for _, pauses in ipairs({ false, true }) do
    endings[(pauses and "Pause" or "Cancel") .. microtasks] = function(start, feed)
      local scope, got = loophost.scope(), nil
      scope:run(async(function() got = await(start()) end))
      s.sleep(1)
      feed()
      for _ = 1, microtasks do
        await(nil)
      end
      if pauses then
        scope:pause()
        s.sleep(1)
      end
      await(scope:cancel())
      return true, got
    end
  end
end

local function isKept(source, wrap, ending)
  local ask, feed = source()
  local hasFed, got = ending(function() return wrap(ask) end, feed)
  if not hasFed then feed() end
  got = got or await(ask():timeout(100))
  return got ~= 2
end

TestGivingUp = {}

for sourceName, source in pairs(sources) do
  for endingName, ending in pairs(endings) do
    -- By rule 2, a function that times out or loses a race goes on, and so gets a message.
    local goesOn = (endingName == "Race" or endingName == "TimeOut") and sourceName ~= "Permit"
    TestGivingUp["test" .. sourceName .. endingName] = spec.async(function()
      for _, wrappers in ipairs({ promises, not goesOn and functions or nil }) do
        for name, wrap in pairs(wrappers) do
          lu.assertEquals({ pcall(isKept, source, wrap, ending) }, { true, true }, name)
        end
      end
    end)
  end
end

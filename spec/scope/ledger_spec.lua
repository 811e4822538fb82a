-- Random programs of channels, semaphores and event waits, which are cancelled, timed out and
-- paused at random moments, between microtasks too.
--
-- Every message that was accepted is seen once or is still in its channel, no more hold a permit
-- than there are, all permits come back, and no wait outlives its waiter.
local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local seeded = require("spec.scope.seeded")(require("loophost.spec"))
local support = require("spec.scope.support")

local random = math.random

local function pick(list) return list[random(#list)] end

--- Lets a few microtasks, a turn or a little time go by.
local function dawdle()
  local choice = random(8)
  if choice == 8 then return s.sleep(random(3)) end
  if choice == 7 then return s.drain() end
  for _ = 4, choice do
    await(nil)
  end
end

local function same(...) return ... end
local function first(list) return list[1] end

-- The ways in which a script may wait for what `ask` gives. None may lose it, as none waits for
-- anything else once the value has been handed over.
local ways = {
  function(ask) return ask() end,
  function(ask) return ask():timeout(random(3)) end,
  function(ask) return ask():timeout(random(3)):timeout(random(3)) end,
  function(ask) return ask():finally(s.noop) end,
  function(ask) return ask():andThen(same):timeout(random(3)) end,
  function(ask)
    return Promise.first({ ask, function() s.sleep(random(3)) end })
  end,
  function(ask)
    return loophost.group(function() return await(async(await)(ask())) end):timeout(random(3))
  end,
  function(ask) return ask():catch(error) end,
  function(ask)
    return Promise.new(function(resolve) resolve(ask()) end)
  end,
  function(ask) return Promise.race({ ask(), s.never() }) end,
  function(ask)
    return Promise.any({ ask() }):catch(function(all) error(all.errors[1]) end)
  end,
  function(ask) return Promise.all({ ask(), Promise.delay(1) }), first end,
  function(ask) return async(ask)() end,
  function(ask) return loophost.group(ask) end,
  function(ask) return loophost.group(ask):timeout(random(3)) end,
  function(ask)
    return loophost.group(function() return Promise.race({ ask(), ask() }) end)
  end,
  function(ask) return Promise.race({ ask(), ask(), Promise.delay(random(3)) }) end,
  function(ask) return Promise.race({ ask(), ask() }):timeout(random(3)) end,
  function(ask) return Promise.race({ ask():timeout(random(3)), ask():timeout(random(3)) }) end,
  function(ask) return Promise.race({ Promise.any({ ask(), ask() }), ask(), Promise.delay(2) }) end,
  function(ask) return Promise.all({ ask(), Promise.delay(2) }):timeout(random(3)), first end,
  function(ask)
    return Promise.all({ ask():timeout(3), Promise.delay(2):timeout(random(3)) }), first
  end,
  function(ask) return async(ask)():timeout(random(3)) end,
  function(ask)
    local request = ask()
    await(Promise.race({ Promise.delay(1), Promise.all({ request, s.never() }) }))
    return request
  end,
  function(ask)
    return Promise.map({ ask }, function(fn) return fn() end):timeout(3), first
  end,
}

--- The value, or nil after a time-out.
local function obtain(source, method)
  local promise, unwrap = pick(ways)(function() return source[method](source) end)
  local ok, value = pcall(await, promise)
  if ok then return (unwrap or same)(value) end
  if value.code ~= "ETIMEDOUT" then error(value, 0) end
end

local function newWorld()
  local permits = random(2)
  return {
    channel = loophost.channel(random(0, 2)),
    semaphore = loophost.semaphore(permits),
    permits = permits,
    target = loophost.events(),
    sends = {},
    seen = {},
    holders = 0,
    events = 0,
    waits = setmetatable({}, { __mode = "k" }),
  }
end

local function see(world, message)
  if message == nil then return end
  lu.assertNil(world.seen[message], "a message came twice")
  world.seen[message] = true
end

local deeds = {
  function(world)
    local message = #world.sends + 1
    local value = random(4) == 1 and Promise.resolve(message) or message
    world.sends[message] = world.channel:send(value)
    pcall(await, world.sends[message]:timeout(random(4)))
  end,
  function(world) see(world, obtain(world.channel, "receive")) end,
  function(world) see(world, world.channel:values()()) end,
  function(world)
    local permit <close> = random(3) == 1 and await(async(obtain)(world.semaphore, "acquire"))
      or obtain(world.semaphore, "acquire")
    if not permit then return end
    world.holders = world.holders + 1
    local _ <close> = s.closer(function() world.holders = world.holders - 1 end)
    lu.assertTrue(world.holders <= world.permits, "too many hold a permit")
    local _ <close> = random(3) == 1 and loophost.defer(dawdle) or nil
    dawdle()
  end,
  function(world)
    local before, wait = world.events, world.target:wait("hit")
    world.waits[wait] = true
    local ok, number = pcall(await, wait:timeout(random(4)))
    lu.assertEquals(ok and number or number.code, ok and before + 1 or "ETIMEDOUT")
  end,
  function(world)
    world.events = world.events + 1
    world.target:dispatchEvent("hit", world.events)
  end,
}

--- Clean-up that needs a permit, which a function of the same cancel may hold.
local function save(world)
  local _ <close> = await(world.semaphore:acquire())
  dawdle()
end

local act = async(function(world)
  local _ <close> = random(4) == 1 and loophost.defer(dawdle) or nil
  local _ <close> = random(4) == 1 and loophost.defer(function() save(world) end) or nil
  for _ = 1, random(6) do
    dawdle()
    deeds[random(4) == 1 and 1 or random(#deeds)](world)
  end
end)

local function disturb(world, scopes)
  local scope, choice = pick(scopes), random(12)
  if scope:status() == "cancelled" then
    scopes[#scopes + 1] = scopes[1]:run(loophost.scope)
  elseif choice <= 4 then
    scope:run(act, world)
  elseif choice == 5 then
    scopes[#scopes + 1] = scope:run(loophost.scope)
  elseif choice == 6 then
    -- Outside every scope nothing is cancelled, so this one must end by itself.
    async(deeds[pick({ 1, 5, 6 })])(world)
  elseif choice == 7 then
    scope:pause()
  elseif choice <= 9 then
    scope:resume()
  elseif choice == 10 then
    scope:setSpeed(pick({ 0.5, 1, 3 }))
  elseif scope ~= scopes[1] then
    scope:cancel()
  end
end

local function audit(world)
  world.channel:close()
  for message in world.channel:values() do
    see(world, message)
  end
  s.drain()
  for message, sent in ipairs(world.sends) do
    lu.assertEquals(
      world.seen[message] == true,
      sent:status() == "fulfilled",
      "message " .. message
    )
  end
  lu.assertEquals(support.freePermits(world.semaphore), world.permits, "permits")
  collectgarbage()
  collectgarbage() -- a wait that was ever unwanted has a finalizer, and goes in the second cycle
  lu.assertNil(next(world.waits), "a listener is left")
end

local function play()
  local world, scopes = newWorld(), { loophost.scope() }
  for _ = 1, 150 do
    disturb(world, scopes)
    dawdle()
  end
  await(scopes[1]:cancel())
  s.sleep(10)
  audit(world)
end

TestRandomMessages = {}

TestRandomMessages.testLoseNothing = seeded(60, play)

-- Where nothing is cancelled, but time-outs and races remain.
TestRandomMessages.testLoseNothingOutsideEveryScope = seeded(30, function()
  local world, actors = newWorld(), {}
  for i = 1, 12 do
    actors[i] = act(world)
  end
  s.sleep(1000)
  world.channel:close()
  for _, actor in ipairs(actors) do
    await(actor)
  end
  audit(world)
end)

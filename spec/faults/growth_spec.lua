-- Work that must grow no faster than its input. Each script does 100,000 things, which takes a
-- fraction of a second, or many minutes if each thing costs a step for every other.
local lu = require("luaunit")
local shell = require("spec.support.shell")

TestGrowth = {}

local PRELUDE = [[
  local loophost, N, count = require("loophost"), 100000, 0
  local scope = loophost.scope()
  local function done() count = count + 1 end
  local function pauseOnce()
    done()
    scope:pause()
    loophost.unscoped(setImmediate, scope.resume, scope)
  end
  local function each(fn, ...) for i = 1, N do fn(i, ...) end end
  local function deferring()
    local _ <close> = loophost.defer(function() done(await(nil)) end)
    await(Promise.delay(math.huge))
  end
  loophost.on("exit", function() print(count == N or count) end)
]]

local scripts = {
  PausingForEachEvent = [[
    local target = loophost.events()
    scope:run(target.addEventListener, target, "item", pauseOnce)
    each(function() target:dispatchEvent("item") end)]],
  PausingForEachTick = "scope:run(each, function() nextTick(pauseOnce) end)",
  PausingForEachHandler = "scope:run(each, function() Promise.resolve():andThen(pauseOnce) end)",
  PausingForEachImmediate = "scope:run(each, function() setImmediate(pauseOnce) end)",
  PausingForEachTimer = "scope:run(each, function() setTimeout(pauseOnce, 5) end)",
  PausingForEachDelay = "scope:run(each, function(i) setTimeout(pauseOnce, i) end)",
  PausingForEachFrameCallback = "scope:run(each, function() requestAnimationFrame(pauseOnce) end)",
  PausingAroundAnInnerScope = [[
    scope:run(loophost.scope):run(each, function() setImmediate(pauseOnce) end)]],
  PausingWithManyWaiting = [[
    scope:run(each, function() async(await)(Promise.new(function() end)) end)
    each(function() scope:pause() scope:resume() done() end)]],
  ChangingSpeed = [[
    scope:run(each, function(i) setTimeout(done, i) end)
    each(function(i) scope:setSpeed(i % 3 + 1) end)]],
  ChangingSpeedAroundManyScopes = [[
    scope:run(each, function(i) loophost.scope():run(setTimeout, done, i) end)
    each(function(i) scope:setSpeed(i % 3 + 1) end)]],
  CleanUpOfManyFunctions = "scope:run(each, async(deferring)) scope:cancel()",
  CleanUpOfManyScopes = [[
    scope:run(each, function() loophost.scope():run(async(deferring)) end) scope:cancel()]],
  CleanUpBehindNewerScopes = [[
    scope:run(each, function() loophost.scope():run(async(deferring)) end)
    scope:run(each, function() loophost.scope():run(queueMicrotask, print) end)
    scope:pause()
    scope:cancel()]],
  CleanUpThatLeavesMicrotasks = [[
    scope:run(each, async(function()
      local _ <close> = loophost.defer(function() done(queueMicrotask(print)) end)
      await(Promise.delay(math.huge))
    end))
    scope:cancel()]],
  CancellingManyScopes = [[
    local scopes = {}
    each(function(i) scopes[i] = loophost.scope() scopes[i]:run(async(deferring)) end)
    each(function(i) scopes[i]:cancel() end)]],
  CleanUpAtOnceInManyFunctions = [[
    scope:run(each, async(function()
      local _ <close> = loophost.defer(function() done(await(Promise.delay(5))) end)
    end))
    scope:cancel()]],
  GroupsInAGroup = [[
    loophost.group(each, function(i) loophost.group(setTimeout, done, i) end)]],
  GroupsThatEndNewestFirst = [[
    loophost.group(each, function(i) loophost.scope():run(setTimeout, done, N - i) end)]],
  ScopesThatGoQuietNewestFirst = [[
    local target = loophost.events()
    local function race(i) done(Promise.race({ target:wait("x"), Promise.delay(N - i) })) end
    loophost.group(each, function(i) loophost.scope():run(race, i) end)]],
  AFullChannel = [[
    local channel = loophost.channel(65536)
    async(each)(function() await(channel:send(1)) await(channel:send(2)) end)
    each(function() await(channel:receive()) done() end)]],
  AGroupBesideIdleScopes = [[
    loophost.group(function()
      loophost.scope():run(async(each), function() done(await(Promise.delay(1))) end)
      each(function() loophost.unref(loophost.scope():run(setTimeout, print, 1e9)) end)
    end)]],
  WaitersThatTimeOut = [[
    local channel, target = loophost.channel(), loophost.events()
    each(function(i)
      Promise.race({ channel:receive():timeout(N - i), target:wait("x"):timeout(i) }):catch(done)
    end)]],
  OnePermitForAll = [[
    local lock = loophost.semaphore(1)
    scope:run(each, async(function() local _ <close> = await(lock:acquire()) done() end))]],
  OneAllOfManyRequests = [[
    local channel, list = loophost.channel(), {}
    each(function(i) list[i] = channel:receive() end)
    Promise.all(list):andThen(function(messages) count = #messages end)
    each(function(i) await(channel:send(i)) end)]],
  ManyAllsThatKeepAMessage = [[
    local channel = loophost.channel(math.huge)
    each(function(i)
      channel:send(i)
      Promise.all({ channel:receive(), Promise.delay(N - i) }):andThen(done)
    end)]],
  ManyTimeOutsOnOneRequest = [[
    local request = loophost.channel():receive()
    each(function(i) request:timeout(i):catch(done) end)]],
  MessagesBesideLosers = [[
    local channel, losers = loophost.channel(), {}
    each(function(i) losers[i] = channel:receive() end)
    await(Promise.race({ Promise.race(losers), Promise.delay(1) }))
    each(function(i) channel:send(i) done(await(channel:receive())) end)]],
  MessagesBesidePausedReceivers = [[
    local channel = loophost.channel()
    scope:run(each, async(function() await(channel:receive()) end))
    scope:pause()
    each(function(i) channel:send(i) done(await(channel:receive())) end)]],
  PausingWithManyReceivers = [[
    local channel = loophost.channel()
    scope:run(each, async(function() await(channel:receive()) end))
    each(function() scope:pause() scope:resume() done() end)]],
  OneRequestInManyRaces = [[
    local request = loophost.channel():receive()
    each(function() done(await(Promise.race({ request, Promise.delay(1) }))) end)]],
  ALongChainOnOneRequest = [[
    local channel = loophost.channel()
    local promise = channel:receive()
    each(function() promise = promise:andThen(done) end)
    await(Promise.race({ promise, Promise.delay(1) }))
    channel:send()
    await(promise)]],
  AChainOfCallersThatUnwinds = [[
    local function link(i)
      local _ <close> = loophost.defer(done)
      await(nil)
      await(i < N and async(link)(i + 1) or Promise.delay(math.huge))
    end
    scope:run(async(link), 1)
    await(Promise.delay(1))
    scope:cancel()]],
  ManyFailuresInOneStop = [[
    scope:run(each, async(function(i)
      local _ <close> = loophost.defer(function() error(done() or i) end)
      await(Promise.delay(math.huge))
    end))
    pcall(await, scope:cancel())]],
  AGraceTimeForManyFunctions = [[
    scope:run(each, async(function()
      local _ <close> = setmetatable({}, { __close = done })
      local _ <close> = loophost.defer(function() await(Promise.delay(math.huge)) end)
      await(Promise.delay(math.huge))
    end))
    pcall(await, scope:cancel(10))]],
  AFirstOfManyArms = [[
    local arms = {}
    each(function(i) arms[i] = deferring end)
    arms[N + 1] = os.clock
    Promise.first(arms)]],
  CancellingManyRequests = [[
    local channel, lock = loophost.channel(math.huge), loophost.semaphore(1)
    scope:run(each, function(i) channel:send(i) channel:receive() lock:acquire() end)
    scope:cancel() channel:close()
    for _ in channel:values() do done() end]],
}

for name, source in pairs(scripts) do
  TestGrowth["test" .. name] = function()
    local result = { shell.run({ source = PRELUDE .. source, options = { "--clock=virtual" } }) }
    lu.assertEquals(result, { "true\n", "", 0 })
  end
end

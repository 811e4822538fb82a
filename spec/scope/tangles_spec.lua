-- Random tangles of promises, groups and scopes that wait for and cancel each other. Whatever they
-- do, a stop with a grace time must end.
local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local seeded = require("spec.scope.seeded")(require("loophost.spec"))
local support = require("spec.scope.support")

local random = math.random

--- Makes a random promise from the two `scopes`, a channel, and two promises that are `shared`.
local function tangle(world, depth)
  local function inner() return tangle(world, depth + 1) end
  local function scope() return world.scopes[random(2)] end
  local function body()
    local _ <close> = random(2) == 1 and loophost.defer(function() await(inner()) end) or nil
    if random(3) == 1 then inner() end
    await(inner())
  end
  local function share()
    local promise = inner()
    world.shared[random(2)] = promise
    return promise
  end
  local makers = {
    function() return world.channel:receive() end,
    function() return Promise.delay(random(5)) end,
    function() return Promise.delay(1e6) end,
    function() return world.shared[random(2)] end,
    function() return scope():cancel(random(2) == 1 and random(4) or nil) end,
    function() return scope():pause() end,
    -- The rest have promises inside them.
    function() return inner():timeout(random(5)) end,
    function() return Promise[random(2) == 1 and "race" or "all"]({ inner(), inner() }) end,
    function() return loophost.group(body) end,
    function() return Promise.first({ body, body }) end,
    function() return async(body)() end,
    function() return inner():finally(inner) end,
    function() return inner():andThen(inner) end,
    function() return scope():run(inner) end,
    function() return scope():run(async(body)) end,
    share,
    share,
  }
  return Promise.resolve(makers[random(depth > 3 and 6 or #makers)]())
end

TestTangles = {}

TestTangles.testAStopWithAGraceTimeEnds = seeded(1500, function()
  local _ <close> = support.muteWarnings()
  local _ <close> = setmetatable({}, { __close = loophost.on("unhandledRejection", s.noop) })
  local _ <close> = s.uncaught()
  local top = loophost.scope()
  local scopes = { top:run(loophost.scope), top:run(loophost.scope) }
  local world = { scopes = scopes, channel = loophost.channel(), shared = {} }
  for _ = 1, 4 do
    pcall(top.run, top, tangle, world, 0)
  end
  s.sleep(random(6))
  local stop = top:cancel(10)
  pcall(await, stop:timeout(1000))
  s.sleep(10) -- a browser reports rejections in tasks of their own
  lu.assertNotEquals(stop:status(), "pending")
end)

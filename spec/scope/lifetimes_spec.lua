-- Random trees of groups, scopes and deferred clean-up, which fail, time out, pause and are
-- cancelled at random moments.
--
-- Every clean-up runs once and to its end, the inner before the outer. Every error is caught,
-- reported or listed in the traceback of one that is. Every group settles, after all its work has
-- ended, and so does every cancel.
local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local seeded = require("spec.scope.seeded")(require("loophost.spec"))

local random = math.random

local function dawdle()
  local choice = random(6)
  if choice == 6 then return s.sleep(random(4)) end
  for _ = 3, choice do
    await(nil)
  end
end

--- A `block` counts the clean-ups that are open in it, and in the blocks that it waits for.
local function count(block, change)
  while block do
    block.open, block = block.open + change, block.outer
  end
end

local function inside(block) return { open = 0, outer = block } end

local function check(world, holds, problem)
  if not holds then world.problems[#world.problems + 1] = problem end
end

local function fail(world)
  world.failures = world.failures + 1
  local err = ("failure <%d>"):format(world.failures)
  world.unheard[err] = debug.traceback(err)
  error(err, 0)
end

local function hear(world, err, traceback)
  local is_expected = type(err) == "table" or err:find("^failure") or err:find("has been cancelled")
  check(world, is_expected, err)
  for failure in (tostring(err) .. traceback):gmatch("failure <%d+>") do
    world.unheard[failure] = nil
  end
end

local perform

local function attempt(world, promise)
  local ok, err = pcall(await, promise)
  if not ok then hear(world, err, loophost.traceback(promise)) end
end

local function newScope(world)
  local scope = loophost.scope()
  world.scopes[#world.scopes + 1] = scope
  return scope
end

local function inGroup(world, depth, block, start)
  local own = inside(block)
  own.group = own
  local promise = start(function() perform(world, depth, own) end)
  world.promises[#world.promises + 1] = promise
  return promise, own
end

local steps = {
  function() dawdle() end,
  function(world) return random(4) == 1 and fail(world) end,
  function(world, depth, block)
    local own = inside(block)
    count(block, 1)
    local _ <close> = loophost.defer(function()
      check(world, own.open == 0, "a clean-up began before an inner one had ended")
      local _ <close> = s.closer(function() count(block, -1) end)
      dawdle()
      if random(4) == 1 then attempt(world, async(perform)(world, depth - 1, inside(), true)) end
      world.cleaned = world.cleaned + 1
      if random(8) == 1 then fail(world) end
    end)
    world.deferred = world.deferred + 1
    perform(world, depth, own)
  end,
  function(world, depth, block) await(async(perform)(world, depth, block)) end,
  function(world, depth, block) attempt(world, async(perform)(world, depth, block)) end,
  function(world, depth) async(perform)(world, depth, inside()) end,
  function(world, depth) setTimeout(async(perform), random(3), world, depth, inside()) end,
  function(world, depth)
    attempt(world, newScope(world):run(async(perform), world, depth, inside()))
  end,
  function(world, depth, block)
    local promise, own = inGroup(world, depth, block, loophost.group)
    attempt(world, random(2) == 1 and promise:timeout(random(6)) or promise)
    check(world, own.open == 0, "a group ended before its clean-up")
  end,
  function(world, depth, block)
    local function map(fn) return Promise.map({ 1, 2, 3 }, fn, random(3)) end
    await((inGroup(world, depth, block, map)))
  end,
  function(world, depth)
    local scope <close> = newScope(world)
    scope:run(async(perform), world, depth, inside())
    dawdle()
  end,
  function(world) world.disturb() end,
  function(world) -- where nothing can wait
    newScope(world):run(function()
      world.deferred = world.deferred + 1
      local _ <close> = loophost.defer(function()
        dawdle()
        world.cleaned = world.cleaned + 1
      end)
    end)
  end,
  function(world, depth, block)
    local worker = async(perform)(world, depth, block):finally(s.noop)
    local _ <close> = loophost.defer(function() attempt(world, worker) end)
    dawdle()
  end,
}

function perform(world, depth, block)
  for _ = 1, depth > 0 and random(3) or 0 do
    steps[random(3) == 1 and 3 or random(#steps)](world, depth - 1, block)
  end
  dawdle()
end

local function play(seed)
  local world = { unheard = {}, problems = {}, promises = {}, deferred = 0, cleaned = 0 }
  world.failures = 0
  local root = loophost.scope({ onError = function(...) hear(world, ...) end })
  world.scopes = { root:run(loophost.scope) }
  function world.disturb()
    local scope, choice = world.scopes[random(#world.scopes)], random(6)
    if choice == 1 then scope:pause() end
    if choice == 1 or choice == 2 then
      loophost.unscoped(setTimeout, scope.resume, random(5), scope)
    end
    if choice == 3 then scope:setSpeed(random(4) / 2) end
    if choice == 4 then world.promises[#world.promises + 1] = scope:cancel() end
  end
  for _ = 1, 4 do
    root:run(newScope, world):run(async(perform), world, 4, inside())
  end
  for _ = 1, random(20) do
    dawdle()
    world.disturb()
  end
  if seed % 2 == 0 then
    attempt(world, root:cancel())
  else
    s.sleep(10000)
  end
  lu.assertEquals(world.problems, {})
  lu.assertEquals(world.cleaned, world.deferred, "clean-ups")
  s.sleep(10)
  for _, promise in ipairs(world.promises) do
    lu.assertNotEquals(promise:status(), "pending")
  end
  lu.assertNil(select(2, next(world.unheard)), "an error was lost")
end

TestRandomLifetimes = {}

TestRandomLifetimes.testEndInGoodOrder = seeded(200, play)

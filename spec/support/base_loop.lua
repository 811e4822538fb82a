-- Runs scenarios as scripts run: on the base loop, in no scope and with no tracer. Only there does
-- the loop take its inline paths. It stands in for loophost.spec.
local loophost = require("loophost")
local lu = require("luaunit")

local base = {}

local MOST_LEFT_ERRORS = 1000

local function noop() end

--- Ids count up, so two of these bracket all that were given out in between.
local function spendId()
  local id = setTimeout(noop)
  clearTimeout(id)
  return id
end

--- What a test has left must not reach the next: its timers, its handlers, and whatever was still
--- pending when it failed.
local function clearLeftovers(firstId, removers)
  for _, remove in ipairs(removers) do
    remove()
  end
  for _ = 1, MOST_LEFT_ERRORS do
    for id = firstId, spendId() do
      clearTimeout(id)
    end
    if pcall(loophost.run, { clock = "virtual" }) then return end
  end
  error("the base loop cannot be emptied")
end

local on, removers = loophost.on, {}

--- As loophost.on, but the handler goes when its test ends.
function base.on(event, handler)
  local remove = on(event, handler)
  removers[#removers + 1] = remove
  return remove
end

--- Runs `main` until no work is left, and raises the first error.
function base.run(main, options)
  options = options or {}
  local firstId = spendId()
  local ok, problem =
    pcall(loophost.run, main, { profile = options.profile, clock = options.clock or "virtual" })
  clearLeftovers(firstId, removers)
  removers = {}
  if not ok then error(problem, 0) end
end

function base.async(test, options)
  return function(self)
    base.run(function() test(self) end, options)
  end
end

local function assertUnder(profile, expected, scenario, clock)
  local got = {}
  local function log(entry) got[#got + 1] = entry end
  base.run(function() scenario(log) end, { profile = profile, clock = clock })
  lu.assertEquals(got, expected, "under " .. (profile or "the default profile"))
end

function base.assertOrder(expected, scenario, options)
  options = options or {}
  if expected[1] ~= nil or next(expected) == nil then
    return assertUnder(options.profile, expected, scenario, options.clock)
  end
  for profile, order in pairs(expected) do
    assertUnder(profile, order, scenario, options.clock)
  end
end

--- Loads a spec file with this module in place of the kit, and returns the globals that it sets.
function base.load(path)
  local modules = {
    ["loophost.spec"] = base,
    loophost = setmetatable({ on = base.on }, { __index = loophost, __newindex = loophost }),
  }
  local shared = setmetatable({}, { __index = _G })
  function shared.require(name)
    if not modules[name] and name == "spec.support.scenario" then
      modules[name] =
        assert(loadfile(assert(package.searchpath(name, package.path)), "t", shared))()
    end
    return modules[name] or require(name)
  end
  local globals = setmetatable({}, { __index = shared })
  assert(loadfile(path, "t", globals))()
  return globals
end

return base

-- The rules hold in every order that the explorer can find.
local loophost = require("loophost")
local lu = require("luaunit")
local spec = require("loophost.spec")
local support = require("spec.scope.support")

local anytime, group = spec.anytime, loophost.group

local function assertAlways(scenario)
  local coverage = spec.check(scenario, { slack = 0 })
  lu.assertTrue(coverage.exhaustive)
  lu.assertTrue(coverage.runs > 1)
end

TestExploredLifetimes = {}

function TestExploredLifetimes.testNoMessageIsLostToAWaitThatIsGivenUp()
  local helper = async(function(jobs) return await(jobs:receive()) end)
  local ways = {
    function(jobs) return jobs:receive():andThen(math.abs):timeout(10) end,
    function(jobs) return Promise.race({ jobs:receive():finally(os.clock), anytime() }) end,
    function(jobs) return group(helper, jobs):timeout(10) end,
    function(jobs)
      return Promise.first({ function() return helper(jobs) end, function() await(anytime()) end })
    end,
    function(jobs)
      return Promise.all({ jobs:receive(), anytime() }):timeout(10):andThen(table.unpack)
    end,
  }
  assertAlways(function()
    local jobs, scope, got = loophost.channel(spec.choose({ 0, 1 })), loophost.scope(), nil
    local sent = anytime():andThen(function() jobs:send(7) end)
    scope:run(async(function()
      local ok, job = pcall(await, spec.choose(ways)(jobs))
      got = ok and job or nil
    end))
    await(anytime())
    await(scope:cancel())
    await(sent)
    jobs:close()
    lu.assertEquals({ got or await(jobs:receive()), (await(jobs:receive())) }, { 7 })
  end)
end

function TestExploredLifetimes.testAStopIsOverAfterItsCleanUpAndHasItsFailure()
  assertAlways(function()
    local lock, ended = loophost.semaphore(1), {}
    local function save(name)
      return loophost.defer(function()
        local _ <close> = await(lock:acquire())
        ended[#ended + 1] = await(anytime(name))
        if name == "helper" then error("unsaved", 0) end
      end)
    end
    local promise = group(function()
      local _ <close> = save("owner")
      async(function()
        local _ <close> = save("helper")
        await(anytime())
      end)()
      local _ <close> = await(lock:acquire())
      support.forever()
    end)
    lu.assertEquals({ pcall(await, promise:timeout(10)) }, { false, "unsaved" })
    lu.assertEquals(ended, { "helper", "owner" })
  end)
end

function TestExploredLifetimes.testAGraceTimeClosesEverything()
  assertAlways(function()
    local scope, closed, saved = loophost.scope(), 0, 0
    for _ = 1, 3 do
      scope:run(async(function()
        local _ <close> = setmetatable({}, { __close = function() closed = closed + 1 end })
        local _ <close> = loophost.defer(function() saved = await(anytime(1)) + saved end)
        support.forever()
      end))
    end
    local ok, reason = pcall(await, scope:cancel(10))
    lu.assertEquals({ closed, ok or reason.code }, { 3, saved == 3 or "ETIMEDOUT" })
  end)
end

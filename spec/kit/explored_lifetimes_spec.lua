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

function TestExploredLifetimes.testFirstSettlesOnlyWhenItsLoserHasCleanedUp()
  local outcomes = {}
  assertAlways(function()
    local open = 0
    local function attempt(name)
      return function()
        open = open + 1
        local _ <close> = loophost.defer(function() open = await(anytime(-1)) + open end)
        return await(anytime(name))
      end
    end
    local ok, result = pcall(await, Promise.first({ attempt("a"), attempt("b") }):timeout(10))
    outcomes[ok and result or result.code] = true
    lu.assertEquals(open, 0)
  end)
  lu.assertEquals(outcomes, { a = true, b = true, ETIMEDOUT = true })
end

function TestExploredLifetimes.testAJobThatALoserHasTakenIsFoundMissing()
  local _, story = pcall(spec.check, function()
    local jobs, isDone = loophost.channel(1), false
    local function work() isDone = await(anytime(await(jobs:receive()))) end
    jobs:send("job")
    await(Promise.first({ work, function() await(Promise.delay(100)) end }))
    assert(isDone, "the job is lost")
  end)
  lu.assertStrContains(story, 'the job is lost.*"job".* after the timeout set at', true)
end

function TestExploredLifetimes.testWhatFailsAsAScenarioIsClearedAwayFailsIt()
  local never = loophost.channel()
  local _, problem = pcall(spec.check, function()
    async(function()
      local _ <close> = setmetatable({}, { __close = function() error("unclosed", 0) end })
      await(never:receive())
    end)()
  end)
  lu.assertStrContains(problem, "^unclosed", true)
end

if not require("spec.support.shell").has_io then return end

local net = require("loophost.net")

function TestExploredLifetimes.testNoLineIsLostToAReadThatIsGivenUp()
  local ways = {
    function(link) return link:readLine():timeout(10) end,
    function(link) return Promise.race({ link:readLine():finally(os.clock), anytime() }) end,
    function(link)
      return Promise.first({
        function() return link:readLine() end,
        function() await(anytime()) end,
      })
    end,
  }
  local firsts = {}
  assertAlways(function()
    local server <close> = await(net.listen("127.0.0.1", 0, function(peer)
      peer:write("a\nb\n")
      peer:close()
    end))
    local link <close> = await(net.connect(server:address()))
    local ok, first = pcall(await, spec.choose(ways)(link))
    first = ok and first and first .. "\n" or ""
    firsts[first] = true
    lu.assertEquals(first .. await(link:readAll()), "a\nb\n")
  end)
  lu.assertEquals(firsts, { [""] = true, ["a\n"] = true })
end

function TestExploredLifetimes.testACleanUpCanStillWriteToItsConnection()
  local endings = {}
  assertAlways(function()
    local heard, hear = Promise.withResolvers()
    local server <close> =
      await(net.listen("127.0.0.1", 0, function(peer) hear(await(peer:readAll())) end))
    local isOpen = false
    local isDone = pcall(
      await,
      group(function()
        local link <close> = await(net.connect(server:address()))
        local _ <close> = loophost.defer(function() await(link:write(await(anytime("bye")))) end)
        isOpen = true
        await(anytime())
      end):timeout(10)
    )
    if not isOpen then return end
    lu.assertEquals(await(heard), "bye")
    endings[isDone] = true
  end)
  lu.assertEquals(endings, { [true] = true, [false] = true })
end

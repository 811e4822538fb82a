-- A failure of a search reaches the runner's report whole, and its key repeats it anywhere.
local lu = require("luaunit")
local shell = require("spec.support.shell")
local spec = require("loophost.spec")

TestRepeatable = {}

function TestRepeatable:testAKeyReplaysInANewProcess()
  local source = [[
    local spec = require("loophost.spec")
    print(select(2, pcall(spec.check, function()
      local order = {}
      for name in pairs({ a = 1, b = 1, c = 1, d = 1, e = 1, [2.5] = 1, [-1] = 1 }) do
        spec.anytime(name):andThen(function() order[#order + 1] = name end)
      end
      spec.runAll()
      assert(order[1] ~= "c", table.concat(order, " ") .. " " .. math.random(1 << 30))
    end, { replay = arg[1] })))]]
  local story = shell.run(source)
  local message = assert(story:match("^[^\n]*: c %-1 2.5 a b d e %d+\n"), story)
  for _ = 1, 3 do
    local again = shell.run({ source = source, args = { story:match('replay = "(.-)"') } })
    lu.assertEquals(again:sub(1, #message), message)
  end
end

function TestRepeatable:testRandomAndPairsArePutBack()
  local before = pairs
  math.randomseed(7)
  local expected = math.random(0)
  math.randomseed(7)
  pcall(spec.check, function() error(math.random(0)) end)
  lu.assertEquals({ math.random(0), pairs }, { expected, before })
end

function TestRepeatable:testPairsKeepsItsPromises()
  local function scenario(log)
    local object = { 1, 2, z = 3, y = 4, x = 5, [true] = 6 }
    for key, value in pairs(object) do
      log(value)
      object[key], object.y = nil, nil
    end
    for key in pairs(setmetatable({}, { __pairs = function() return next, { own = 1 } end })) do
      log(key)
    end
    log(not pcall(pairs))
  end
  spec.assertOrder({ 1, 2, 5, 3, 6, "own", true }, scenario, { replay = "v3n4" })
end

function TestRepeatable:testAnOlderKeyHasLuasOwnOrderOfNumbers()
  local object, own = { [40] = 1, [7] = 1, [1000] = 1, [-3] = 1, [0.5] = 1 }, {}
  for key in pairs(object) do
    own[#own + 1] = key
  end
  local function scenario(log)
    for key in pairs(object) do
      log(key)
    end
  end
  spec.assertOrder(own, scenario, { replay = "v2n4" })
  lu.assertEquals(spec.explore(scenario), { { key = "v3n4", order = { -3, 0.5, 7, 40, 1000 } } })
end

function TestRepeatable:testAReplayThatPassesSaysSo()
  local _, err = shell.run('require("loophost.spec").check(await, { replay = "v2n4" })')
  lu.assertStrContains(err, 'script.lua:1: the run of { replay = "v2n4" } passes\n')
end

TestSearchReports = {}

function TestSearchReports:testAnErrorOfOursCarriesTheStoryAndKeepsItsCode()
  local _, problem = pcall(spec.check, function() await(spec.anytime():timeout(100)) end)
  lu.assertEquals(problem.code, "ETIMEDOUT")
  lu.assertStrContains(tostring(problem), 'in run 2.\nRepeat it with { replay = "v2n4%-', true)
  lu.assertNotStrContains(tostring(problem), "loophost.")
end

function TestSearchReports:testAStoryIsTextWhateverTheBytes()
  local _, story = pcall(spec.check, function()
    local bytes = "\0\200" .. ("é"):rep(40)
    assert(await(Promise.race({ spec.anytime(bytes), Promise.delay(10) })), bytes)
  end)
  lu.assertNotNil(utf8.len(story))
  lu.assertStrContains(story, [[: \000\200é.*%("\000\200é]], true)
end

function TestSearchReports:testANameThatEveryTaskCallsIsLeftOut()
  local _, story = pcall(spec.check, function()
    local sent = {}
    local function send(value) sent[#sent + 1] = value end
    spec.anytime(1):andThen(send)
    spec.anytime(2):andThen(send)
    spec.runAll()
    assert(sent[1] == 1)
  end)
  lu.assertStrContains(story, "What ran:")
  lu.assertNotStrContains(story, "`send`")
end

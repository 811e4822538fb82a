-- When a reply comes: the search against a brute force over every millisecond, and its coverage.
local loophost = require("loophost")
local lu = require("luaunit")
local orders = require("spec.kit.orders")
local shell = require("spec.support.shell")
local spec = require("loophost.spec")

--- A seeded tree of replies and timers. Each logs its letter, may stop a timer, and starts its own.
local function generate(seed)
  local function draw(count)
    seed = (seed * 1103515245 + 12345) % (1 << 31)
    return (seed >> 8) % count
  end
  local nodes, replies = { [0] = {} }, 0
  for number = 1, 5 + draw(3) do
    local isReply = replies < 3 and (number == 2 or number > 2 and draw(4) == 0)
    local node = { name = string.char(96 + number), delay = not isReply and 1 + draw(14) or nil }
    node.stops = draw(5) == 0 and string.char(97 + draw(6)) or nil
    replies = replies + (isReply and 1 or 0)
    table.insert(nodes[number <= 2 and 0 or draw(number)], node)
    nodes[number] = node
  end
  return nodes[0]
end

local function perform(root, log)
  local ids = {}
  local function start(parent)
    for _, node in ipairs(parent) do
      local function run()
        log(node.name)
        clearTimeout(ids[node.stops])
        start(node)
      end
      ids[node.name] = node.delay and setTimeout(run, node.delay) or nil
      if not node.delay then spec.anytime():andThen(run) end
    end
  end
  setTimeout(start, 5, root) -- past the first turn, which has a race of its own
end

--- The orders of a plain model, in which each reply is tried at each millisecond up to the next
--- timer. Of timers that are due together, the one that was set first runs first.
local function bruteForce(root)
  local found, seen = {}, {}
  local function go(order, now, ran, pending)
    local rest, due, state = {}, nil, { order, now }
    for _, each in ipairs(pending) do
      local isStopped = each.at and each.node.name == ran.stops
      if each.node ~= ran and not isStopped then rest[#rest + 1] = each end
    end
    for _, node in ipairs(ran) do
      rest[#rest + 1] = { node = node, at = node.delay and now + node.delay }
    end
    for _, each in ipairs(rest) do
      if each.at and (not due or each.at < due.at) then due = each end
      state[#state + 1] = each.at
    end
    state = table.concat(state, " ")
    if seen[state] then return end
    seen[state], found[order] = true, #rest == 0 or nil
    if due then go(order .. due.node.name, due.at, due.node, rest) end
    for _, each in ipairs(rest) do
      for at = now, each.at and -1 or due and due.at or now do
        go(order .. each.node.name, at, each.node, rest)
      end
    end
  end
  go("", 0, root, {})
  return found
end

TestArrivals = {}

function TestArrivals:testTheOrdersAreThoseOfABruteForce()
  for seed = 1, tonumber(os.getenv("SEEDS")) or 300 do
    local root, found = generate(seed), {}
    local options = { slack = 0, runs = 1000000 }
    local results, coverage = spec.explore(function(log) perform(root, log) end, options)
    for _, result in ipairs(results) do
      found[table.concat(result.order)] = true
    end
    lu.assertEquals(coverage.unvaried, {})
    lu.assertEquals(found, bruteForce(root), "seed " .. seed)
  end
end

--- Two replies, each of which starts a timer, within an hour.
local function twoLeases(log)
  setTimeout(log, 3600000, "!")
  spec.anytime():andThen(function() setTimeout(log, 50000, "a") end)
  spec.anytime():andThen(function() setTimeout(log, 20000, "b") end)
end

function TestArrivals:testLongWaitsTakeFewRunsAndTheirKeysRepeat()
  local found, runs = orders(twoLeases, { slack = 0 })
  lu.assertEquals(found, "!ab !ba a!b ab! b!a ba!")
  lu.assertTrue(runs < 100, runs)
end

function TestArrivals:testTimeMovedByHandHasThemToo()
  local found = orders(function(log)
    spec.anytime():andThen(function() setTimeout(log, 30, "t", log("r")) end)
    spec.advance(100)
    log("a")
  end)
  lu.assertEquals(found, "art rat rta")
end

local function failure(scenario)
  local ok, problem = pcall(spec.check, scenario)
  lu.assertFalse(ok, "it did not fail")
  lu.assertFalse(
    pcall(spec.check, scenario, { replay = tostring(problem):match('replay = "(.-)"') })
  )
  return tostring(problem)
end

function TestArrivals:testALeaseThatIsReadFromTheClockCanRunOut()
  local story = failure(function()
    local expires = loophost.now() + 5000
    await(spec.anytime())
    assert(loophost.now() < expires)
  end)
  lu.assertStrContains(story, "came at 5000 ms\n")
end

function TestArrivals:testAReplyOutlastsAHeartbeatAndTheStoryLeavesThatOut()
  local story = failure(function()
    local beat = setInterval(type, 20, "beat")
    local reply = spec.anytime()
    if not pcall(await, reply:timeout(60000)) then await(reply:timeout(60000)) end
    clearInterval(beat)
  end)
  lu.assertStrContains(story, "to come after the timeout set at [^\n]*, at 120000 ms\n", true)
  lu.assertNotStrContains(story, "interval")
end

function TestArrivals:testALateReplyIsNoLaterThanItMustBe()
  local story = failure(function()
    local beat, isLate = setInterval(type, 50, "beat"), false
    setTimeout(function() isLate = true end, 320)
    await(spec.anytime())
    clearInterval(beat)
    assert(not isLate)
  end)
  lu.assertStrContains(story, "after 1 departure.*\n  at 320 ms, the reply", true)
  lu.assertNotStrContains(story, "interval")
end

function TestArrivals:testAHeartbeatsSlipsDoNotUseUpTheSearch()
  local story = failure(function()
    local beat = setInterval(loophost.now, 20)
    await(Promise.delay(20000))
    await(spec.anytime():timeout(100))
    clearInterval(beat)
  end)
  lu.assertStrContains(story, "The search came to it in run %d%.", true)
end

TestUnvaried = {}

--- What `check` says that it left out: in its result, and on standard error.
local function unvaried(body, options)
  local out, err, status = shell.run(
    ([[
    local spec, loophost = require("loophost.spec"), require("loophost")
    local coverage = spec.check(function() %s end, %s)
    print(coverage.exhaustive, table.concat(coverage.unvaried, "|"))]]):format(
      body,
      options or "{}"
    )
  )
  lu.assertEquals(status, 0, err)
  lu.assertStrContains(err, "loophost.spec: ")
  return (assert(out:match("^false\t(.+)\n"), out))
end

function TestUnvaried:testEachBoundIsNamed()
  local replies = "for _ = 1, 5 do spec.anytime() end"
  lu.assertEquals(unvaried(replies, "{ runs = 10 }"), "the bound on runs ended the search")
  lu.assertStrContains(unvaried(replies, "{ replay = 'v2n4' }"), "only the run of the key")
  lu.assertStrContains(unvaried("loophost.now(await(spec.anytime(loophost.now())))"), "exact time")
  local beating = "local id = setInterval(type, 1, 1) await(spec.anytime()) clearInterval(id)"
  lu.assertStrContains(unvaried(beating, "{ runs = 50 }"), "too many tasks had run ahead")
  local changing = "RUNS = (RUNS or 0) + 1 for _ = RUNS, 3 do spec.anytime() end"
  lu.assertStrContains(unvaried(changing), "did not repeat")
  local flood = "for _ = 1, 5000 do spec.anytime() end"
  lu.assertStrContains(unvaried(flood, "{ runs = 10 }"), "more points of choice, replies")
  local timers = "await(spec.anytime()) for i = 1, 300 do setTimeout(type, 10 * i, 1) end"
  lu.assertStrContains(unvaried("setTimeout(type, 5, 1) " .. timers), "too many timers")
end

if not shell.has_io then return end

function TestUnvaried:testRealIoIsNamed()
  local stat = "await(require('loophost.fs').stat('.'):timeout(5000))"
  lu.assertStrContains(unvaried(stat), "real I/O")
  local child = "await(require('loophost.process').run({ %q, '-e', '' }))"
  lu.assertStrContains(unvaried(child:format(shell.executable)), "a child")
end

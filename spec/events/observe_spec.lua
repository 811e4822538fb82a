local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")

TestObserve = {}

TestObserve.testChangesArriveInOneBatch = spec.async(function()
  local observer, calls = s.spy()
  local source = { hp = 10, name = "orc" }
  local proxy = loophost.observe(source, observer)
  proxy.hp = 7
  proxy.hp = false
  proxy.name = nil
  proxy[1] = "axe"
  lu.assertEquals({ source, calls }, { { "axe", hp = false }, {} })
  s.drain()
  lu.assertEquals(#calls, 1)
  lu.assertEquals(calls[1][1], {
    { key = "hp", old = 10, new = 7 },
    { key = "hp", old = 7, new = false },
    { key = "name", old = "orc" },
    { key = 1, new = "axe" },
  })
end)

TestObserve.testFirstChangeQueuesTheMicrotask = s.order({ "a", "3", "b", "1" }, function(log)
  local proxy = loophost.observe({}, function(changes) log(tostring(#changes)) end)
  local function change(entry)
    queueMicrotask(function()
      log(entry)
      proxy[entry] = true
    end)
  end
  change("a")
  proxy.x = 1
  change("b")
  proxy.y = 1
end)

TestObserve.testObserversShareItOldestFirst = s.order({ "old", "new", "micro" }, function(log)
  local old = loophost.observe({}, s.say(log, "old"))
  local new = loophost.observe({}, s.say(log, "new"))
  new.x = 1
  queueMicrotask(s.say(log, "micro"))
  old.x = 1
end)

TestObserve.testChangeFromTheObserverMakesANewBatch = s.order({ "1", "2" }, function(log)
  local proxy
  proxy = loophost.observe({}, function(changes)
    log(tostring(changes[1].new))
    if proxy.n == 1 then proxy.n = 2 end
  end)
  proxy.n = 1
end)

TestObserve.testProxyReadsLikeItsTable = spec.async(function()
  local source = setmetatable({ "a", "b", k = "v" }, { __index = { inherited = true } })
  local proxy = loophost.observe(source, s.noop)
  table.insert(proxy, "c")
  local copy = {}
  for key, value in pairs(proxy) do
    copy[key] = value
  end
  lu.assertEquals(copy, { "a", "b", "c", k = "v" })
  lu.assertEquals({ #proxy, table.concat(proxy), proxy.inherited }, { 3, "abc", true })
end)

TestObserve.testProxyOfAProxy = spec.async(function()
  local observer, calls = s.spy()
  local outer = loophost.observe(loophost.observe({ x = 1 }, observer), observer)
  outer.x = 2
  local step, state = pairs(outer)
  lu.assertEquals({ step(state) }, { "x", 2 })
  s.drain()
  local change = { key = "x", old = 1, new = 2 }
  lu.assertEquals({ calls[1][1], calls[2][1] }, { { change }, { change } })
end)

TestObserve.testStrictTableTakesANewKey = s.order({ "x" }, function(log)
  local strict = setmetatable({}, { __index = error })
  loophost.observe(strict, function(changes) log(changes[1].key) end).x = 1
end)

TestObserve.testDisconnectDropsWhatIsUndelivered = spec.async(function()
  local observer, calls = s.spy()
  local source = {}
  local proxy, disconnect = loophost.observe(source, observer)
  proxy.before = 1
  disconnect()
  disconnect()
  proxy.after = 2
  s.drain()
  lu.assertEquals({ calls, source }, { {}, { before = 1, after = 2 } })
end)

TestObserve.testObserverOutlivesItsError = s.order({ "a", "b" }, function(log)
  loophost.on("uncaughtException", function(err) log(err) end)
  local proxy = loophost.observe({}, function(changes) error(changes[1].key, 0) end)
  proxy.a = 1
  setTimeout(function() proxy.b = 1 end)
end)

TestObserve.testFailedWriteIsNoChange = spec.async(function()
  local observer, calls = s.spy()
  local proxy = loophost.observe({}, observer)
  lu.assertError(function() proxy[nil] = 1 end)
  s.drain()
  lu.assertEquals(calls, {})
end)

TestObserve.testWrongArgumentsAreRefused = spec.async(function()
  s.assertBlames(function() loophost.observe(1, print) end, "table")
  s.assertBlames(function() loophost.observe({}) end, "function")
end)

local lu = require("luaunit")
local s = require("spec.support.scenario")
local shell = require("spec.support.shell")
local spec = require("loophost.spec")

TestBulk = {}

-- Long lists of values are kept in parts of 16,384.
TestBulk.testAnyNumberOfValuesArriveInOrder = spec.async(function()
  for _, count in ipairs({ 2, 16383, 16384, 16385, 32767, 32768, 70000 }) do
    local sent = { n = count }
    for i = 1, count do
      sent[i] = i % 7 ~= 0 and i or nil
    end
    local got = table.pack(await(Promise.delay(1, table.unpack(sent, 1, count))))
    lu.assertEquals(got.n, count)
    for i = 1, count do
      assert(got[i] == sent[i], i)
    end
  end
end)

function TestBulk:testHandledRejectionsAreNotKeptUntilTheCheckpointEnds()
  local source = [=[
    local seen = setmetatable({}, { __mode = "k" })
    for _ = 1, 100 do
      local list = { Promise.reject(1), Promise.reject(2), Promise.reject(3) }
      seen[list[1]], seen[list[2]] = true, true
      assert(await(Promise.allSettled(list))[2].reason == 2)
    end
    collectgarbage()
    print(next(seen))
  ]=]
  lu.assertEquals({ shell.run(source) }, { "nil\n", "", 0 })
end

TestBulk.testATimeOutDoesNotKeepItsCaller = spec.async(function()
  local function limit(ms) return (Promise.delay(ms, "in time"):timeout(10)) end
  local limited, isGone = limit(1), s.watch(limit)
  limit = nil -- luacheck: ignore 311
  lu.assertTrue(isGone())
  s.assertFulfils(limited, "in time")
end)

TestBulk.testAwaitingAThenableKeepsNothingOfIt = spec.async(function()
  local finish, isGone
  local function thenable()
    local function andThen(_, resolve) finish = resolve end
    isGone = s.watch(andThen)
    return { andThen = andThen }
  end
  local waiting = async(function() return await(thenable()) end)()
  s.drain()
  lu.assertTrue(isGone())
  finish("done")
  s.assertFulfils(waiting, "done")
end)

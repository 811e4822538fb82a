-- What the loop says when a wait has timed out, a value has gone to nobody, or a group is stuck.
local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local shell = require("spec.support.shell")
local spec = require("loophost.spec")
local support = require("spec.scope.support")

local VIRTUAL = { "--clock=virtual" }

local function run(source) return shell.run({ source = source, options = VIRTUAL }) end

TestLifetimeReports = {}

for what, wait in pairs({
  receive = function() return loophost.channel():receive() end,
  send = function() return loophost.channel():send(1) end,
  acquire = function()
    local lock = loophost.semaphore(1)
    return lock:acquire() and lock:acquire()
  end,
  event = function() return loophost.events():wait("knock") end,
  group = function() return loophost.group(support.forever) end,
  ["function"] = async(support.forever),
}) do
  TestLifetimeReports["testATimeOutNamesA" .. what] = spec.async(function()
    local reason = s.reasonOf(wait():timeout(25))
    lu.assertEquals(reason.code, "ETIMEDOUT")
    lu.assertStrContains(reason.message, "25 ms")
    lu.assertStrContains(reason.message, what)
  end)
end

function TestLifetimeReports.testAMessageThatGoesToNobodyIsNamedOnceForEachPlace()
  local _, err, status = run([[
    local jobs = require("loophost").channel()
    local one = async(function() return await(jobs:receive()) end)
    local two = async(function() return await(jobs:receive()) end)
    for i = 1, 6 do
      pcall(await, (i % 2 == 1 and one or two)():timeout(10))
      await(jobs:send(i))
    end]])
  lu.assertStrMatches(err, "[^\n]*script.lua:2[^\n]*group[^\n]*\n[^\n]*script.lua:3[^\n]*\n")
  lu.assertEquals(status, 0)
end

function TestLifetimeReports.testASecondErrorThatAPcallWouldHideIsAWarning()
  local out, err, status = run([[
    print(pcall(function()
      local _ <close> = require("loophost").defer(function() error("second", 0) end)
      error("first", 0)
    end))]])
  lu.assertEquals({ out, status }, { "false\tfirst\n", 0 })
  lu.assertStrContains(err, "second")
end

function TestLifetimeReports.testAStallSaysWhatEachGroupWaitsFor()
  local _, err, status = run([[
    local loophost = require("loophost")
    await(loophost.group(function()
      loophost.channel():send("unheard")
    end))]])
  lu.assertStrMatches(err, ".*group[^\n]*script.lua:2.*send.*")
  lu.assertEquals(status, 1)
end

-- Calls that no script should make, and that must still end well.
local loophost = require("loophost")
local lu = require("luaunit")
local scenario = require("spec.support.scenario")
local shell = require("spec.support.shell")
local spec = require("loophost.spec")

TestMisuse = {}

TestMisuse.testResumingByHandKeepsTheAwaitedValues = spec.async(function()
  local thread
  local promise = async(function()
    thread = coroutine.running()
    return await(1, nil, 3)
  end)()
  lu.assertStrContains(select(2, coroutine.resume(thread, "a", "b")), "only the loop can resume it")
  scenario.assertFulfils(promise, 1, nil, 3)
end)

TestMisuse.testWrongTypes = spec.async(function()
  local target = loophost.events()
  scenario.assertBlames(function() clearTimeout(print) end, "id expected, got function")
  scenario.assertBlames(function() target:addEventListener("a", print, true) end, "table expected")
end)

function TestMisuse:testAContainedErrorUnderTheStockInterpreter()
  local out, err, status = shell.run({
    stock = true,
    source = [[
      local loophost = require("loophost")
      loophost.run(function()
        loophost.setImmediate(error, setmetatable({ message = "minor" }, { __nonfatal = true }))
        loophost.setImmediate(print, "goes on")
      end)]],
  })
  lu.assertStrContains(err, "^loophost: minor\n", true)
  lu.assertEquals({ out, status }, { "goes on\n", 0 })
end

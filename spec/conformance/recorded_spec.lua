-- Random programs, against the orders that `make conformance-record` took from the real runtimes.
local grammar = require("scripts.conformance.grammar")
local lu = require("luaunit")
local play = require("scripts.conformance.play")
local program = require("scripts.conformance.program")

local function check(profile)
  local count = 0
  for line in io.lines("spec/conformance/recorded/" .. profile .. ".txt") do
    local seed, order = line:match("^(%d+):(.*)")
    if seed then
      local tree = program.generate(profile, tonumber(seed), grammar.unrecorded)
      lu.assertEquals(play(profile, tree), order, "seed " .. seed)
      lu.assertEquals(play(profile, tree, true), order, "seed " .. seed .. " as a scenario")
      count = count + 1
    end
  end
  lu.assertTrue(count > 0)
end

TestRecordedPrograms = {}

function TestRecordedPrograms:testNode() check("node") end

function TestRecordedPrograms:testNode10() check("node10") end

function TestRecordedPrograms:testBrowser() check("browser") end

local lu = require("luaunit")
local program = require("scripts.conformance.program")
local shrink = require("scripts.conformance.shrink")

TestShrink = {}

function TestShrink:testLeavesOnlyWhatThePropertyNeeds()
  local function blocks(tree) return program.lua(tree):find("block(", 1, true) ~= nil end
  local function test(trees)
    local holds = {}
    for i, tree in ipairs(trees) do
      holds[i] = blocks(tree)
    end
    return holds
  end
  local shrunk = 0
  for seed = 1, 12 do
    local tree = program.generate("node", seed, { rejections = true, raises = true })
    if blocks(tree) then
      lu.assertStrMatches(program.lua(shrink(tree, test)), "block%(%d+%)\n")
      shrunk = shrunk + 1
    end
  end
  lu.assertTrue(shrunk > 0)
end

-- Random programs, with scopes and channels too. A scenario takes none of the loop's shortcuts, so
-- its order is what a script must get. PROGRAMS=100000 makes a long run of this.
local lu = require("luaunit")
local shell = require("spec.support.shell")

local PROGRAMS = tonumber(os.getenv("PROGRAMS")) or 1500

-- In a process of its own: some programs leave a failure behind clean-up that never ends, and that
-- is reported at the exit.
local SOURCE = [[
  local grammar = require("scripts.conformance.grammar")
  local lu = require("luaunit")
  local play = require("scripts.conformance.play")
  local program = require("scripts.conformance.program")

  local PROFILES = { "node", "node10", "browser" }
  for seed = 1, math.tointeger(...) do
    local profile = PROFILES[seed % #PROFILES + 1]
    local tree = program.generate(profile, seed, grammar.unrecorded, true)
    lu.assertEquals(play(profile, tree), play(profile, tree, true), "seed " .. seed)
  end
  assert(not package.loaded["spec.support.shell"], "it would share the specs' shell")
  print("all agree")
  require("loophost").on("uncaughtException", function() end)]]

TestBothPaths = {}

function TestBothPaths:testGiveOneOrder()
  local options = { source = SOURCE, args = { PROGRAMS }, timeout = 60 + PROGRAMS // 10 }
  lu.assertEquals({ shell.run(options) }, { "all agree\n", "", 0 })
end

-- Random programs, with scopes and channels too. A scenario takes none of the loop's shortcuts, so
-- its order is what a script must get. PROGRAMS=100000 makes a long run of this.
local grammar = require("scripts.conformance.grammar")
local lu = require("luaunit")
local play = require("scripts.conformance.play")
local program = require("scripts.conformance.program")

local PROGRAMS = tonumber(os.getenv("PROGRAMS")) or 1500
local PROFILES = { "node", "node10", "browser" }

TestBothPaths = {}

function TestBothPaths:testGiveOneOrder()
  for seed = 1, PROGRAMS do
    local profile = PROFILES[seed % #PROFILES + 1]
    local tree = program.generate(profile, seed, grammar.unrecorded, true)
    lu.assertEquals(play(profile, tree), play(profile, tree, true), "seed " .. seed)
  end
end

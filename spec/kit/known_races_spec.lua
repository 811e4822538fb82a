-- spec.check on the programs of scripts/races, with their options, and on their mended twins.
local lu = require("luaunit")
local shell = require("spec.support.shell")

local SOURCE = [[
  local spec, program, options = require("loophost.spec"), dofile(arg[1])
  local function racy() program(false) end
  spec.async(racy)() -- the ordinary run hides the race
  local passed, story = pcall(spec.check, racy, options)
  assert(not passed, "the race was not found")
  assert(not pcall(spec.check, racy, { replay = story:match('replay = "(.-)"') }))
  print(story)
  local twin = { resets = options and options.resets, runs = tonumber(arg[2]) }
  spec.check(function() program(true) end, twin)]]

TestKnownRaces = {}

local WORDS = { known = "reply", network = shell.has_io and "%(connection %d%)" or nil }

for folder, word in pairs(WORDS) do
  for _, path in ipairs(shell.list("scripts/races/" .. folder .. "/*.lua")) do
    TestKnownRaces["test_" .. path:match("([%w_]+)%.lua")] = function()
      -- Each run opens its servers' sockets, which takes Wine milliseconds.
      local runs = folder == "network" and shell.system == "windows" and 50 or nil
      if runs and path:find("stale_term") then lu.skip("it takes thousands of runs") end
      local out, err, status = shell.run({ source = SOURCE, args = { path, runs }, timeout = 120 })
      lu.assertEquals(status, 0, err)
      local pattern = "It fails after [1-4] departures? from the ordinary run:\n  [^\n]*" .. word
      lu.assertStrContains(out, pattern, true)
    end
  end
end

-- Random programs give the same outcome on the loop as on the model of the five rules: the same
-- values and errors, in the same statements, at the same times. c/lifetimes_test.c runs them under
-- a host's budget.
local lu = require("luaunit")
local outcome = require("spec.scope.model.outcome")
local programs = require("spec.scope.model.programs")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")
local support = require("spec.scope.support")

local function difference(source, profile)
  local main, notes = outcome.prepare_real(source)
  local ok, problem = pcall(spec.async(main, { profile = profile }))
  return not ok and tostring(problem) or outcome.difference(outcome.of_model(source), notes)
end

TestModel = {}

function TestModel.testRandomProgramsHaveItsOutcome()
  local _ <close> = support.muteWarnings() -- some functions return a message to nobody
  for seed = 1, tonumber(os.getenv("SEEDS")) or 150 do
    local program, profile = programs.generate(seed), s.profiles[seed % 3 + 1]
    if difference(programs.source(program), profile) then
      programs.shrink(program, function(source) return difference(source, profile) end)
      local source = programs.source(program)
      lu.fail(
        ("seed %d under %s: %s\n%s"):format(seed, profile, difference(source, profile), source)
      )
    end
  end
end

-- The comparison says little unless the programs come to every kind of end.
function TestModel.testTheProgramsMeetEveryOutcome()
  local seen = {}
  for seed = 1, 20 do
    for _, note in pairs(outcome.of_model(programs.source(programs.generate(seed)))) do
      seen[note.text:gsub("%d+", "N")] = true
    end
  end
  for _, text in ipairs({
    "true N",
    "true {N N}",
    "true idle",
    "true permit",
    "false ETIMEDOUT",
    "false failure N",
    "cleaned nil",
  }) do
    lu.assertTrue(seen[text], text)
  end
end

-- Writes recorded.txt. Only commit 40fa44b makes keys of version 1, so run it with that build, from
-- the project's root: OLD/build/loophost spec/kit/keys/record.lua > spec/kit/keys/recorded.txt
local programs = require("spec.kit.keys.programs")
local spec = require("loophost.spec")

local KEYS_PER_SEARCH, REPEATS = 3, 10

for _, kind in ipairs({ "timers", "frames", "raising", "late", "pause", "files", "sockets" }) do
  for seed = 1, kind == "sockets" and 6 or 20 do
    local function scenario(log) programs[kind](seed, log) end
    for _, profile in ipairs({ "node", "node10", "browser" }) do
      local results = spec.explore(scenario, { profile = profile, runs = 300, seed = seed })
      for i = 1, #results, math.max(1, #results // KEYS_PER_SEARCH + 1) do
        local key, order, repeats = results[i].key, results[i].order, true
        assert(key:find("^v1"), "this build is too new")
        for _ = 1, REPEATS do -- slow I/O makes a key that does not repeat
          repeats = repeats and pcall(spec.assertOrder, order, scenario, { replay = key })
        end
        if repeats then print(("%s %d %s %s"):format(kind, seed, key, table.concat(order, " "))) end
      end
    end
  end
end

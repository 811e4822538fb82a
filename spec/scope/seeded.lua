-- Makes tests that play a random scenario with many seeds, under each profile. SEEDS=50000 in the
-- environment makes a long run of them. `spec` is the kit, or what stands in for it.
return function(spec)
  return function(count, scenario)
    return function()
      for seed = 1, tonumber(os.getenv("SEEDS")) or count do
        for _, profile in ipairs(require("spec.support.scenario").profiles) do
          math.randomseed(seed)
          local ok, problem =
            pcall(spec.async(function() scenario(seed) end, { profile = profile }))
          if not ok then error(("seed %d under %s: %s"):format(seed, profile, problem), 0) end
        end
      end
    end
  end
end

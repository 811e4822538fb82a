local lu = require("luaunit")
local spec = require("loophost.spec")

--- The orders as sorted text, and the runs that they took. Each must come again from its key.
return function(scenario, options)
  local results, coverage = spec.explore(scenario, options)
  lu.assertTrue(coverage.exhaustive)
  local texts = {}
  for i, result in ipairs(results) do
    spec.assertOrder(result.order, scenario, { replay = result.key })
    texts[i] = table.concat(result.order)
  end
  table.sort(texts)
  return table.concat(texts, " "), coverage.runs
end

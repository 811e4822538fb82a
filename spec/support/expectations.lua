-- Scripts that carry their output, one header line for each profile:
--
--   -- expect node: first line | second line
local lu = require("luaunit")
local shell = require("spec.support.shell")

--- Makes a suite with one test for each script that matches `pattern`.
return function(pattern)
  local suite = {}
  for _, path in ipairs(shell.list(pattern)) do
    suite["test_" .. path:match("([^/]+)%.lua$")] = function()
      local checked = 0
      for profile, expected in shell.read(path):gmatch("%-%- expect (%w+): ([^\n]*)") do
        local options = { "--clock=virtual", "--profile=" .. profile }
        local result = { shell.run({ script = path, options = options }) }
        lu.assertEquals(result, { expected:gsub(" | ", "\n") .. "\n", "", 0 }, profile)
        checked = checked + 1
      end
      lu.assertNotEquals(checked, 0, path .. " has no expect line")
    end
  end
  assert(next(suite), "no script matches " .. pattern)
  return suite
end

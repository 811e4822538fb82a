-- The specs of the Lua API once more, on the path that scripts take. TestPause, say, is here
-- TestPauseOnBaseLoop.
local base = require("spec.support.base_loop")
local lu = require("luaunit")
local shell = require("spec.support.shell")

local AREAS = { "async", "conformance", "events", "ordering", "promise", "scope", "timers" }

for _, area in ipairs(AREAS) do
  for _, path in ipairs(shell.list("spec/" .. area .. "/*_spec.lua")) do
    local source = shell.read(path)
    if source:find('"loophost%.spec"') or source:find('"spec%.support%.scenario"') then
      for name, suite in pairs(base.load(path)) do
        if lu.LuaUnit.isTestName(name) then _G[name .. "OnBaseLoop"] = suite end
      end
    end
  end
end

-- Runs shell commands, four at a time, and stops any that takes too long.
--
--   loophost parallel.lua SECONDS 'make docs' 'make lint' ...
local process = require("loophost.process")

local limit = tonumber(arg[1] or 0.5) * 1000
local commands = arg[2] and { table.unpack(arg, 2) } or { "echo one", "sleep 5", "echo two" }

local function run(command)
  local running = process.run({ "sh", "-c", command }, { stderr = "stdout" })
  local ok, result = pcall(await, running:timeout(limit))
  if result.status ~= 0 then require("loophost").exitCode = 1 end
  local outcome = ok and (result.signal or ("status " .. result.status)) or result.code
  return ("[%s] %s\n%s"):format(outcome, command, result.stdout or "")
end

io.write(table.concat(await(Promise.map(commands, run, 4))))

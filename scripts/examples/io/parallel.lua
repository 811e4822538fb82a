-- Runs shell commands, four at a time, and stops any that takes too long.
--
--   loophost parallel.lua SECONDS 'make docs' 'make lint' ...
local loophost = require("loophost")
local process = require("loophost.process")

local limit = tonumber(arg[1] or 0.5) * 1000
local commands = arg[2] and { table.unpack(arg, 2) } or { "echo one", "sleep 5", "echo two" }

local capture = async(function(command)
  local options = { stdin = "ignore", stdout = "pipe", stderr = "stdout" }
  local child = await(process.spawn({ "sh", "-c", command }, options))
  local output = await(child.stdout:readAll())
  local exit = await(child:wait())
  return exit.signal or ("status " .. exit.status), output
end)

local function run(command)
  local scope <close> = loophost.scope() -- takes the child and its pipe with it
  local ok, outcome, output = pcall(await, scope:run(capture, command):timeout(limit))
  if outcome ~= "status 0" then loophost.exitCode = 1 end
  return ("[%s] %s\n%s"):format(ok and outcome or outcome.code, command, output or "")
end

local reports, started = {}, 0
local lane = async(function()
  while started < #commands do
    started = started + 1
    local index = started
    reports[index] = run(commands[index])
  end
end)

await(Promise.all({ lane(), lane(), lane(), lane() }))
io.write(table.concat(reports))

-- What the timed Lua scripts share; harness.js is its twin. Each is run as
--
--   RUNTIME SCRIPT NAME N [PROFILE]
--
-- and prints the CPU seconds that N operations took, and its peak of resident memory in KB.
-- PROFILE is for the stock interpreter, as the command and the host take it themselves.
local name, profile, start = arg[1], arg[3], os.clock()
local harness = { N = assert(math.tointeger(arg[2])), profile = profile }

-- Leaves out the time so far.
function harness.restart() start = os.clock() end

function harness.done(got, want)
  local seconds = os.clock() - start
  assert(got == want, ("%s: got %s, want %s"):format(name, got, want))
  local status <close> = io.open("/proc/self/status") -- where there is none, only the time
  io.stdout:write(seconds, " ", status and status:read("a"):match("VmHWM:%s*(%d+)") or "", "\n")
end

-- Runs the one that the command line names, if it is among these, as a main script.
function harness.run(workloads)
  local workload, loophost = workloads[name] or function() end, require("loophost")
  harness.restart()
  if setTimeout then return workload() end
  loophost.install()
  loophost.run(workload, { profile = profile })
end

return harness

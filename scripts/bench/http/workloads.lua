-- loophost workloads.lua NAME URL COUNT LANES
--
-- Prints the CPU seconds that it took, after a warm-up of a fifth as much.
local fetch = require("loophost.http").fetch

local name, url, total, lanes = arg[1], arg[2], math.tointeger(arg[3]), math.tointeger(arg[4])

local workloads = {}

function workloads.small(count)
  for _ = 1, count do
    assert(#await(await(fetch(url)):text()) == 17)
  end
end

function workloads.large(count)
  local body, size = await(fetch(url .. count)).body, 0
  repeat
    local chunk = await(body:read())
    size = size + #(chunk or "")
  until not chunk
  assert(size == count << 20)
end

local function run(count)
  local running = {}
  for i = 1, lanes do
    running[i] = async(workloads[name])(count // lanes)
  end
  await(Promise.all(running))
end

run(total // 5)
local before = os.clock()
run(total)
print(os.clock() - before)

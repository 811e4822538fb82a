-- Each workload checks its own result, so running them all at a tiny size keeps them working.
local lu = require("luaunit")
local shell = require("spec.support.shell")

local function bench(env)
  lu.skipIf(not shell.has_io, "the benchmark needs I/O")
  env.ROWS, env.SIZES, env.RUNS, env.LUA = "headline others", 10, 1, os.getenv("LOOPHOST_LUA")
  local out, err, status =
    shell.run({ script = "scripts/bench/run.lua", args = { shell.build }, env = env })
  lu.assertEquals({ err, status }, { "", 0 })
  return out
end

TestBench = {}

function TestBench:testEveryWorkloadRunsThroughEachInterface()
  local out = bench({ VIA = "command module host", PROFILES = "node" })
  for name in shell.read("scripts/bench/workloads.lua"):gmatch("function workloads%.([%w_]+)") do
    local figures = name:find("^c_") and "[ |]+%d+ |" or (" +%d+ |"):rep(3)
    lu.assertStrContains(out, "\n| " .. name .. " +| +node | +10 |" .. figures .. "\n", true)
  end
  for name in shell.read("scripts/bench/host.c"):gmatch('"(c_[%w_]+)"') do
    lu.assertStrContains(out, "\n| " .. name .. " +| +node | +10 |[ |]+%d+ |\n", true)
  end
end

function TestBench:testEveryWorkloadRunsUnderTheOtherProfiles()
  local out = bench({ VIA = "host", PROFILES = "node10 browser" })
  local _, count = out:gsub("| +node10 |", "")
  lu.assertTrue(count > 40)
  lu.assertEquals(select(2, out:gsub("| +browser |", "")), count)
end

-- Bytes are counted, not timed, so these limits hold on any machine.
function TestBench:testPendingWorkIsSmall()
  for name, limit in pairs({ timer = 64, promise = 128, async = 1300, burst = 2048 }) do
    local out, err = shell.exec(
      ("%s/bench/host --profile=node scripts/bench/costs.lua %s 30000"):format(
        shell.quote(shell.build),
        name
      )
    )
    lu.assertTrue(assert(tonumber(out), err) <= limit, name .. ": " .. out)
  end
end

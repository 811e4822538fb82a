-- Each workload checks its own result, so running them all at a tiny size keeps them working.
local lu = require("luaunit")
local shell = require("spec.support.shell")

local function bench(script, env)
  shell.skip_on("windows", "the benchmarks' host is not built for it")
  lu.skipIf(not shell.has_io, "the benchmark needs I/O")
  env.SIZES, env.RUNS, env.LUA = 10, 1, os.getenv("LOOPHOST_LUA")
  env.ROWS = env.ROWS or "headline programs more scopes others"
  local out, err, status = shell.run({
    script = "scripts/bench/" .. script,
    args = { shell.build },
    env = env,
    timeout = 300,
  })
  lu.assertEquals({ err, status }, { "", 0 })
  return out
end

--- For each row that `out` has, how many of its cells have a time.
local function timesByRow(out)
  local counts = {}
  for name, cells in out:gmatch("\n| `([%w_]+)` ([^\n]*)") do
    counts[name] = (counts[name] or 0) + select(2, cells:gsub("| %d+ ", ""))
  end
  return counts
end

--- Every row, with `each` times, or `hosted` for one that needs the C host.
local function everyRow(each, hosted)
  local counts = {}
  for _, script in ipairs({ "workloads", "programs", "more", "scopes" }) do
    local source = shell.read("scripts/bench/" .. script .. ".lua")
    for name in source:gmatch("function workloads%.([%w_]+)") do
      counts[name] = name:find("^c_") and hosted or each
    end
  end
  for name in shell.read("scripts/bench/host.c"):gmatch('"(c_[%w_]+)"') do
    counts[name] = hosted
  end
  return counts
end

TestBench = {}

function TestBench:testEveryRowRunsThroughEachInterface()
  local out = bench("run.lua", { VIA = "command module host", PROFILES = "node" })
  lu.assertEquals(timesByRow(out), everyRow(3, 1))
end

function TestBench:testEveryRowRunsUnderTheOtherProfiles()
  local out = bench("run.lua", { VIA = "host", PROFILES = "node10 browser" })
  lu.assertEquals(timesByRow(out), everyRow(2, 2))
end

function TestBench:testTheReportHasTheFloors()
  local out = bench("report.lua", { VIA = "command floor" })
  local counts = timesByRow(out)
  lu.assertEquals({ counts.tick_chain, counts.tree, counts.ping_pong }, { 1, 2, 2 })
  lu.assertStrContains(out, "`command` [%d.]+x floor", true)
  lu.assertStrContains(out, "`job_at_depth_999` %d+", true)
end

function TestBench:testTheToolsRun()
  shell.skip_on("windows", "the tools use a POSIX shell")
  lu.skipIf(not shell.has_io, "the tools need I/O")
  local out, err, status = shell.run({
    script = "scripts/bench/tools/run.lua",
    args = { "1", "2000" },
    env = { NODE = "none", BUN = "none" },
  })
  lu.assertEquals({ err, status }, { "", 0 })
  lu.assertEquals(select(2, out:gsub("| %a+ | [%d.e+]+ |", "")), 4)
end

-- Bytes are counted, not timed, so these limits hold on any machine.
function TestBench:testPendingWorkIsSmall()
  shell.skip_on("windows", "the benchmarks' host is not built for it")
  for name, limit in pairs({ timer = 64, promise = 128, async = 1308, burst = 2048 }) do
    local out, err = shell.exec(
      ("%s/bench/host --profile=node scripts/bench/costs.lua %s 30000"):format(
        shell.quote(shell.build),
        name
      )
    )
    lu.assertTrue(assert(tonumber(out), err) <= limit, name .. ": " .. out)
  end
end

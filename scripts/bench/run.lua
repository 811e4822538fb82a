-- What `make bench` runs: build/loophost scripts/bench/run.lua BUILD_FOLDER
-- README.md has the variables of the environment that it reads.
local loophost = require("loophost")
local process = require("loophost.process")

local HERE, BUILD = arg[0]:match("^(.*/)") or "./", arg[1] or "build"

local function words(text)
  local list = {}
  for word in text:gmatch("[^%s,]+") do
    list[#list + 1] = word
  end
  return list
end

local function setting(name, default) return words(os.getenv(name) or default) end

local HEADLINE = words([[tick_chain tick_burst microtask_chain immediate_chain immediate_burst
  timer_burst timer_churn then_chain promise_all await_loop async_calls sleepers]])
local OTHERS = words([[timer_arguments distinct_delays intervals refresh promise_timeout
  tick_arguments several_values reject_catch await_rejected handler_errors uncaught_errors finally
  race any all_settled many_handlers race_long_lived thenables scope_cancel scoped_then_chain
  scoped_async_calls events listener_churn observers traced_ticks c_microtask_chain
  c_immediate_chain c_timer_burst c_timer_churn c_promises c_calls c_posts]])

local RUNS = math.tointeger(setting("RUNS", "1")[1])
local PEER_LIMIT = 1000000 -- ten times this outgrows Node's heap

local function isWanted(row, group)
  for _, pattern in ipairs(setting("ROWS", ".*")) do
    if pattern == group or row:find("^" .. pattern .. "$") then return true end
  end
end

local function joined(list, ...)
  local all = { table.unpack(list) }
  return table.move({ ... }, 1, select("#", ...), #all + 1, all)
end

-- What the program prints, or nil if it fails.
local function output(argv, stderr)
  local ok, child = pcall(await, process.spawn(argv, { stdout = "pipe", stderr = stderr }))
  local text = ok and await(child.stdout:readAll())
  return ok and await(child:wait()).status == 0 and text or nil
end

local function numbers(argv)
  local list = words(output(argv) or error("this failed: " .. table.concat(argv, " "), 0))
  for i, word in ipairs(list) do
    list[i] = assert(tonumber(word), word)
  end
  table.sort(list)
  return list
end

local LUA = setting("LUA", "lua5.4")
local NODE = joined(setting("NODE", "node"), "--trace-event-file-pattern=/dev/null")
local BUN = setting("BUN", "bun")
local RUNTIMES = {
  command = { BUILD .. "/loophost", takesProfile = true },
  module = joined(LUA, "-e", ("package.cpath = %q"):format(BUILD .. "/?.so")),
  host = { BUILD .. "/bench/host", takesProfile = true },
  node = { version = joined(NODE, "-v"), script = "workloads.js", table.unpack(NODE) },
  bun = { version = joined(BUN, "-v"), script = "workloads.js", table.unpack(BUN) },
  luv = {
    version = joined(LUA, "-e", "print(require('luv').version_string())"),
    script = "workloads_luv.lua",
    table.unpack(LUA),
  },
}

local function commandLine(name, script, profile, ...)
  local runtime = RUNTIMES[name]
  local argv = joined(runtime, runtime.takesProfile and "--profile=" .. profile or nil)
  return joined(argv, HERE .. (runtime.script or script), ...)
end

local ours, peers, has = {}, {}, {}
for _, name in ipairs(setting("VIA", "command module host node bun luv")) do
  local runtime = RUNTIMES[name] or error("VIA: there is no runtime '" .. name .. "'", 0)
  has[name] = not runtime.version or output(runtime.version, "ignore")
  if has[name] then table.insert(runtime.version and peers or ours, name) end
  if runtime.version then io.write(name, " ", has[name] or "is not installed\n") end
end
local columns = joined(ours, table.unpack(peers))

local rowFormat

local function printRow(cells)
  print(rowFormat:format(table.unpack(cells)))
  io.stdout:flush()
end

local function printHead(firstWidth, cells)
  rowFormat = "| %-" .. firstWidth .. "s |" .. (" %8s |"):rep(#cells - 1)
  print()
  printRow(cells)
  printRow(words(("--- "):rep(#cells)))
end

local function cell(format, value) return value and format:format(value) or "" end

-- ---- Speed ----

-- The least nanoseconds for an operation, by runtime. They take turns, to share any disturbance.
local function measure(row, size, profile)
  local times = {}
  for _ = 1, RUNS do
    for _, name in ipairs(profile == "node" and size <= PEER_LIMIT and columns or ours) do
      local seconds = numbers(commandLine(name, "workloads.lua", profile, row, size, profile))[1]
      times[name] = seconds and math.min(times[name] or math.huge, seconds * 1e9 / size)
    end
  end
  return times
end

local function ratio(a, b) return a and b and a / b end

local summary, worst, logs = {}, {}, {}

local function noteWorst(what, value, where)
  if not value then return end
  if not worst[what] then summary[#summary + 1] = what end
  if not worst[what] or value > worst[what].value then
    worst[what] = { value = value, where = where }
  end
end

local function compare(row, profile, isHeadline)
  local bySize = {}
  for _, word in ipairs(setting("SIZES", "1000000")) do
    local size = math.tointeger(tonumber(word)) or error("SIZES: '" .. word .. "' is no count", 0)
    local times = measure(row, size, profile)
    local cells, where = { row, profile, size }, ("%s, %s, %d"):format(row, profile, size)
    bySize[size] = times
    for _, name in ipairs(columns) do
      cells[#cells + 1] = cell("%.0f", times[name])
    end
    for _, name in ipairs(peers) do
      local speed = ratio(times[name], times[ours[1]])
      cells[#cells + 1] = cell("%.2fx", speed)
      if speed and isHeadline and size == PEER_LIMIT then
        logs[name] = joined(logs[name] or {}, math.log(speed))
      end
    end
    if next(times) then printRow(cells) end
    noteWorst("module against command", ratio(times.module, times.command), where)
  end
  for _, name in ipairs(bySize[1e6] and bySize[1e7] and ours or {}) do
    local where = ("%s, %s, %s"):format(row, profile, name)
    noteWorst("10 million against 1 million", ratio(bySize[1e7][name], bySize[1e6][name]), where)
  end
end

local rows = {}
for i, row in ipairs(joined(HEADLINE, table.unpack(OTHERS))) do
  local isHeadline = i <= #HEADLINE
  if isWanted(row, isHeadline and "headline" or "others") then
    rows[#rows + 1] = { row, isHeadline }
  end
end
if #rows > 0 then
  local head = joined({ "CPU ns for each", "profile", "count" }, table.unpack(columns))
  for _, name in ipairs(peers) do
    head[#head + 1] = "vs " .. name
  end
  printHead(18, head)
end
for _, row in ipairs(rows) do
  for _, profile in ipairs(setting("PROFILES", "node")) do
    compare(row[1], profile, row[2])
  end
end

print()
for _, name in ipairs(peers) do
  local sum = 0
  for _, log in ipairs(logs[name] or {}) do
    sum = sum + log / #logs[name]
  end
  if logs[name] then
    print(("Geometric mean of %d headline rows: %.2fx %s"):format(#logs[name], math.exp(sum), name))
  end
end
for _, what in ipairs(summary) do
  print(("Worst cost, %s: %.2fx (%s)"):format(what, worst[what].value, worst[what].where))
end

-- ---- Memory, start-up and waiting ----

if not isWanted("costs") then return end

local function percentile(sorted, part) return sorted[math.ceil(#sorted * part)] end

local function probe(name, ...)
  return has[name] and numbers(commandLine(name, "costs.lua", "node", ...)) or {}
end

local function startUp(name, argv)
  local times = {}
  for i = 1, has[name] and 101 or 0 do
    local start = loophost.now()
    assert(output(argv) == "1\n")
    times[i] = loophost.now() - start
  end
  table.sort(times)
  return percentile(times, 0.5)
end

local function printCost(what, ...)
  local values = table.pack(...)
  for i = 1, 4 do
    values[i] = cell("%.3f", values[i]):gsub("^(%d%d+)%..*", "%1")
  end
  printRow({ what, table.unpack(values, 1, 4) })
end

printHead(43, { "cost", "loophost", "node", "bun", "lua5.4" })
printCost("bytes for a pending timer", probe("host", "timer", 1000000)[1])
printCost("the same, with a delay of its own", probe("host", "distinct_timer", 1000000)[1])
printCost("bytes for a pending promise and its handler", probe("host", "promise", 1000000)[1])
printCost("bytes for a suspended async function", probe("host", "async", 100000)[1])
printCost("KB kept after bursts of a million", probe("host", "burst", 1000000)[1])
printCost(
  "ms from start to a printed line",
  startUp("command", joined(RUNTIMES.command, "-e", "print(1)")),
  startUp("node", joined(NODE, "-e", "console.log('1')")),
  startUp("bun", joined(BUN, "-e", "console.log('1')")),
  startUp("command", joined(LUA, "-e", "print(1)"))
)
local idle, median, tail = {}, {}, {}
for i, name in ipairs({ "command", "node", "bun" }) do
  local lateness = probe(name, "lateness", 500)
  idle[i] = probe(name, "idle", 2000)[1]
  median[i], tail[i] = percentile(lateness, 0.5), percentile(lateness, 0.99)
end
printCost("CPU ms in 2 idle seconds", table.unpack(idle, 1, 3))
printCost("ms that a timer is late, median", table.unpack(median, 1, 3))
printCost("the same, 99th percentile", table.unpack(tail, 1, 3))

-- The benchmark's tables, in Markdown.
local loophost = require("loophost")
local runtimes = require("runtimes")

local joined, tables = runtimes.joined, {}

local function printRow(cells)
  print("| " .. table.concat(cells, " | ") .. " |")
  io.stdout:flush()
end

local function printHead(cells)
  print()
  printRow(cells)
  printRow(runtimes.words(("--- "):rep(#cells)))
end

local function cell(format, value) return value and format:format(value) or "" end

local function ratio(a, b) return a and b and a / b end

-- Times the rows on `ours` and `peers`, and prints them, and each of ours against each peer.
-- `options` has `size`, `profile` and `runs`.
function tables.speed(title, rows, ours, peers, options)
  local columns, head = joined(ours, table.unpack(peers)), { title .. ": ns (peak MB)" }
  head = joined(head, table.unpack(columns))
  for _, peer in ipairs(peers) do
    head[#head + 1] = peer == "node" and "vs node" or nil
  end
  printHead(head)
  local results = {}
  for _, row in ipairs(rows) do
    local times, peaks = runtimes.measure(columns, row, options.size, options.profile, options.runs)
    local cells = { "`" .. row.name .. "`" }
    for _, name in ipairs(columns) do
      cells[#cells + 1] = cell("%.0f", times[name]) .. cell(" (%.0f)", peaks[name])
    end
    if #head > #cells then cells[#head] = cell("%.2fx", ratio(times.node, times[ours[1]])) end
    if next(times) then printRow(cells) end
    results[#results + 1] = { times = times, peaks = peaks }
  end
  return results
end

-- The geometric mean of a over b, on the rows that both have.
local function mean(results, kind, a, b)
  local sum, count = 0, 0
  for _, result in ipairs(results) do
    local value = ratio(result[kind][a], result[kind][b])
    if value then
      sum, count = sum + math.log(value), count + 1
    end
  end
  return count > 0 and math.exp(sum / count) or nil
end

-- A sentence with the geometric means of what tables.speed returned.
function tables.means(results, ours, peers)
  local parts = {}
  for _, name in ipairs(ours) do
    local against = {}
    for _, peer in ipairs(peers) do
      local speed = mean(results, "times", peer, name)
      against[#against + 1] = speed and ("%.2fx %s"):format(speed, peer)
    end
    if against[1] then parts[#parts + 1] = ("`%s` %s"):format(name, table.concat(against, ", ")) end
  end
  if not parts[1] then return end
  local memory = mean(results, "peaks", ours[1], "node")
  print(
    ("\nSpeed, as a geometric mean: %s.%s"):format(
      table.concat(parts, "; "),
      cell(" Peak memory of `" .. ours[1] .. "`: %.2f of Node's.", memory)
    )
  )
end

-- ---- Memory, start-up and waiting ----

local function percentile(list, part)
  table.sort(list)
  return list[math.ceil(#list * part)]
end

local function probe(name, row, size) return runtimes.numbers(name, "costs", row, size, "node") end

local function startUp(name, code)
  local runtime, times = runtimes.all[name], {}
  for i = 1, runtime.isThere and 21 or 0 do
    local start = loophost.now()
    assert(runtimes.output(joined(runtime, "-e", code)) == "1\n")
    times[i] = loophost.now() - start
  end
  return percentile(times, 0.5)
end

local function printCost(what, ...)
  local values = { ... }
  for i = 1, 4 do
    values[i] = cell("%.2f", values[i]):gsub("^(%d%d+)%..*", "%1")
  end
  printRow({ what, table.unpack(values, 1, 4) })
end

function tables.costs()
  printHead({ "cost", "loophost", "node", "bun", "lua5.4" })
  printCost("bytes for a pending timer", probe("host", "timer", 1000000)[1])
  printCost("the same, with a delay of its own", probe("host", "distinct_timer", 1000000)[1])
  printCost("bytes for a pending promise and its handler", probe("host", "promise", 1000000)[1])
  printCost("bytes for a suspended async function", probe("host", "async", 100000)[1])
  printCost("KB kept after bursts of a million", probe("host", "burst", 1000000)[1])
  printCost(
    "ms from start to a printed line",
    startUp("command", "print(1)"),
    startUp("node", "console.log('1')"),
    startUp("bun", "console.log('1')"),
    startUp("floor", "print(1)")
  )
  local idle, median, tail = {}, {}, {}
  for i, name in ipairs({ "command", "node", "bun" }) do
    local lateness = probe(name, "lateness", 300)
    idle[i] = probe(name, "idle", 2000)[1]
    median[i], tail[i] = percentile(lateness, 0.5), percentile(lateness, 0.99)
  end
  printCost("CPU ms in 2 idle seconds", table.unpack(idle, 1, 3))
  printCost("ms that a timer is late, median", table.unpack(median, 1, 3))
  printCost("the same, 99th percentile", table.unpack(tail, 1, 3))
end

return tables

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

local function startUp(name)
  local runtime, times = runtimes.all[name], {}
  local code = (name == "node" or name == "bun") and "console.log('1')" or "print(1)"
  for i = 1, runtime.isThere and 21 or 0 do
    local start = loophost.now()
    assert(runtimes.output(joined(runtime, "-e", code)) == "1\n")
    times[i] = loophost.now() - start
  end
  return percentile(times, 0.5)
end

-- `measure` gives a runtime's figure, or nil if it is missing.
local function beside(format, names, measure)
  local parts = {}
  for _, name in ipairs(names) do
    local value = measure(name)
    local label = name == "floor" and "lua5.4" or name
    parts[#parts + 1] = value and label .. " " .. format:format(value) or nil
  end
  return table.concat(parts, ", ")
end

local MEMORY = [[

A pending timer takes %.0f bytes, or %.0f with a delay of its own; a promise with its
handler %.0f; a suspended async function %.0f. After bursts of a million jobs, %.0f KB stay.]]

local WAITING = [[
Milliseconds from start to a printed line: %s. Of CPU in 2 idle seconds: %s.
By which a timer is late, as the median: %s; at the 99th percentile: %s.]]

function tables.costs()
  local function weigh(what, count) return probe("host", what, count or 1000000)[1] end
  print(
    MEMORY:format(
      weigh("timer"),
      weigh("distinct_timer"),
      weigh("promise"),
      weigh("async", 100000),
      weigh("burst")
    )
  )
  local loops, lateness = { "command", "node", "bun" }, {}
  for _, name in ipairs(loops) do
    lateness[name] = probe(name, "lateness", 300)
  end
  print(
    WAITING:format(
      beside("%.1f", joined(loops, "floor"), startUp),
      beside("%.2f", loops, function(name) return probe(name, "idle", 2000)[1] end),
      beside("%.2f", loops, function(name) return percentile(lateness[name], 0.5) end),
      beside("%.2f", loops, function(name) return percentile(lateness[name], 0.99) end)
    )
  )
end

return tables

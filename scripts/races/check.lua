-- Usage: loophost check.lua NODE [PROGRAMS [RUNS]]
-- Runs racy programs in real Node on the real clock, and checks that the explorer lists every order
-- that comes out. Programs in which the explorer finds no race are run too, but do not count.
local programs = require("programs")
local spec = require("loophost.spec")

local node, wanted, runs = arg[1], tonumber(arg[2]) or 30, tonumber(arg[3]) or 200
local WIDER_SLACKS, MOST_RUNS = { 5, 6, 8, 12, 16, 32 }, 200000

-- Node takes far longer to start than a program to run, so one process serves several runs. The
-- later ones start from "beforeExit", after which Node enters its loop anew, as after a script.
local RUNS_PER_PROCESS = 5
local JS = [[
const block = ms => { for (const end = performance.now() + ms; performance.now() < end;); };
let left = %d, guard;
const order = [], log = entry => order.push(entry), program = () => { %s };
process.on("beforeExit", () => {
  require("fs").writeSync(1, order.splice(0).join(" ") + "\n");
  if (--left > 0) program();
});
program();
]]

---@param source string
---@return table<string, integer> how often Node gave each order
local function askNode(source)
  local path, processes = os.tmpname(), math.ceil(runs / RUNS_PER_PROCESS)
  assert(assert(io.open(path, "w")):write(JS:format(RUNS_PER_PROCESS, source))):close()
  local line = ("for i in $(seq %d); do %q %q || exit; done"):format(processes, node, path)
  local pipe = assert(io.popen(line))
  local counts = {}
  for order in pipe:lines() do
    counts[order] = (counts[order] or 0) + 1
  end
  os.remove(path)
  assert(pipe:close(), "cannot run " .. node)
  return counts
end

---@param source string
---@param slack integer?
---@return table<string, true> orders, integer count
local function explore(source, slack)
  local prelude = "local log, guard = ...; local loophost = require('loophost'); "
  local results = spec.explore(assert(load(prelude .. source)), { slack = slack, runs = MOST_RUNS })
  local orders = {}
  for _, result in ipairs(results) do
    orders[table.concat(result.order, " ")] = true
  end
  return orders, #results
end

local total = { racy = 0, programs = 0, listed = 0, seen = 0, wider = 0, widerRuns = 0, missed = 0 }
while total.racy < wanted do
  total.programs = total.programs + 1
  local lua, js = programs.get(total.programs)
  local listed, count = explore(lua)
  local seen, notes, wider = 0, {}, {}
  for order, times in pairs(askNode(js)) do
    local found, slack = listed[order], nil
    for _, each in ipairs(found and {} or WIDER_SLACKS) do
      wider[each] = wider[each] or explore(lua, each)
      found, slack = wider[each][order], each
      if found then break end
    end
    if not slack then
      seen = seen + 1
    elseif found then
      total.wider, total.widerRuns = total.wider + 1, total.widerRuns + times
      notes[#notes + 1] = ("\n  %s (%d runs) is listed at %d ms"):format(order, times, slack)
    else
      total.missed = total.missed + 1
      notes[#notes + 1] = ("\n  %s (%d runs) IS NOT LISTED for\n  %s"):format(order, times, js)
    end
  end
  total.racy = total.racy + (count > 1 and 1 or 0)
  total.listed, total.seen = total.listed + count, total.seen + seen
  print(
    ("%2d: %d listed, %d of them seen%s"):format(total.programs, count, seen, table.concat(notes))
  )
end

total.runs, total.unseen = runs, total.listed - total.seen
print(
  (
    (
      "\n$programs programs, $racy of them racy, $runs runs each. "
      .. "$listed orders listed, $unseen of them never seen.\n"
      .. "$wider orders ($widerRuns runs) needed more than the default slack, "
      .. "and $missed were not listed."
    ):gsub("%$(%a+)", total)
  )
)
os.exit(total.missed == 0)

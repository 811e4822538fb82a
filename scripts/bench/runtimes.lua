-- The runtimes and the rows of the benchmark, and how one is timed on another.
local process = require("loophost.process")

local HERE, BUILD = arg[0]:match("^(.*/)") or "./", arg[1] or "build"
local runtimes = {}

function runtimes.words(text)
  local list = {}
  for word in text:gmatch("[^%s,]+") do
    list[#list + 1] = word
  end
  return list
end

-- The words of a variable of the environment.
function runtimes.setting(name, default) return runtimes.words(os.getenv(name) or default) end

function runtimes.joined(list, ...)
  local all = { table.unpack(list) }
  return table.move({ ... }, 1, select("#", ...), #all + 1, all)
end

local words, setting, joined = runtimes.words, runtimes.setting, runtimes.joined

-- What the program prints, or nil if it fails.
function runtimes.output(argv, stderr)
  local ok, child = pcall(await, process.spawn(argv, { stdout = "pipe", stderr = stderr }))
  local text = ok and await(child.stdout:readAll())
  return ok and await(child:wait()).status == 0 and text or nil
end

-- ---- The runtimes ----

local LUA, BUN = setting("LUA", "lua5.4"), setting("BUN", "bun")
local NODE = joined(setting("NODE", "node"), "--trace-event-file-pattern=/dev/null")
local IN_JAVASCRIPT =
  { workloads = "workloads.js", programs = "programs.js", more = "more.js", costs = "workloads.js" }

-- Each is the start of a command line. One with `scripts` is a peer, which has only those. One with
-- `version` may be missing.
runtimes.all = {
  release = { BUILD .. "/release/loophost", takesProfile = true, version = { "--version" } },
  command = { BUILD .. "/loophost", takesProfile = true },
  module = joined(LUA, "-e", ("package.cpath = %q"):format(BUILD .. "/?.so")),
  host = { BUILD .. "/bench/host", takesProfile = true },
  node = { version = { "-v" }, scripts = IN_JAVASCRIPT, table.unpack(NODE) },
  bun = { version = { "-v" }, scripts = IN_JAVASCRIPT, table.unpack(BUN) },
  luv = {
    version = { "-e", "print(require('luv').version_string())" },
    scripts = { workloads = "workloads_luv.lua", programs = "floors.lua" },
    table.unpack(LUA),
  },
  floor = { scripts = { programs = "floors.lua" }, table.unpack(LUA) },
}

-- The runtimes of VIA that are there: ours, the peers, and a line with their versions.
function runtimes.find()
  local ours, peers, notes = {}, {}, {}
  for _, name in ipairs(setting("VIA", "release command module host node bun luv floor")) do
    local runtime = runtimes.all[name] or error("VIA: there is no runtime '" .. name .. "'", 0)
    local ask = runtime.version and joined(runtime, table.unpack(runtime.version))
    local version = ask and runtimes.output(ask, "ignore")
    runtime.isThere = not ask or version ~= nil
    if runtime.isThere then table.insert(runtime.scripts and peers or ours, name) end
    if ask then
      notes[#notes + 1] = version and name .. " " .. version:match("[%d.]+") or "no " .. name
    end
  end
  return ours, peers, table.concat(notes, ", ")
end

-- Those of the peers that have the script of these rows.
function runtimes.having(peers, rows)
  local list = {}
  for _, name in ipairs(peers) do
    if runtimes.all[name].scripts[rows[1].script] then list[#list + 1] = name end
  end
  return list
end

-- The numbers that a script prints; none if the runtime lacks it.
function runtimes.numbers(name, script, row, size, profile)
  local runtime = runtimes.all[name]
  local file = not runtime.scripts and script .. ".lua" or runtime.scripts[script]
  if not (file and runtime.isThere) then return {} end
  local argv = joined(runtime, runtime.takesProfile and "--profile=" .. profile or nil)
  argv = joined(argv, HERE .. file, row, size, profile, name)
  local list = words(runtimes.output(argv) or error("this failed: " .. table.concat(argv, " "), 0))
  for i, word in ipairs(list) do
    list[i] = assert(tonumber(word), word)
  end
  return list
end

-- By runtime, the least nanoseconds for an operation, and the greatest peak of memory in MB. They
-- take turns, to share any disturbance.
function runtimes.measure(names, row, size, profile, runs)
  local times, peaks = {}, {}
  for _ = 1, runs do
    for _, name in ipairs(names) do
      local seconds, peak =
        table.unpack(runtimes.numbers(name, row.script, row.name, size, profile))
      times[name] = seconds and math.min(times[name] or math.huge, seconds * 1e9 / size)
      peaks[name] = peak and math.max(peaks[name] or 0, peak / 1024)
    end
  end
  return times, peaks
end

-- ---- The rows ----

local function read(name)
  local file <close> = assert(io.open(HERE .. name))
  return file:read("a")
end

-- Each has a name, a script, and a group. The first rows of a script may be a group of their own.
runtimes.rows = {}
for _, part in ipairs({
  { script = "workloads", group = "others", first = "headline", count = 12 },
  { script = "programs", group = "programs", count = 0 },
  { script = "more", group = "more", count = 0 },
  { script = "scopes", group = "scopes", count = 0 },
  { script = "workloads", group = "others", count = 0, file = "host.c", pattern = '"(c_[%w_]+)"' },
}) do
  local count, source = 0, read(part.file or part.script .. ".lua")
  for name in source:gmatch(part.pattern or "function workloads%.([%w_]+)") do
    count = count + 1
    local group = count <= part.count and part.first or part.group
    table.insert(runtimes.rows, { name = name, script = part.script, group = group })
  end
end

return runtimes

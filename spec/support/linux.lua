-- Tells from its text that a test needs Linux, so that spec/run.lua can skip it on macOS. Nobody
-- runs a Mac as they write a test, so a skip that had to be written by hand would be forgotten.
local linux = {}

-- Patterns for what macOS lacks, each with the words for a skip's reason.
local ONLY_ON_LINUX = {
  { "/proc/", "/proc" },
  { "/dev/full", "/dev/full" },
  { "/dev/shm", "/dev/shm" },
  { "127%.0%.0%.[2-9]", "a second loopback address" },
  { "eventfd", "eventfd" },
  { "LD_PRELOAD", "LD_PRELOAD" },
  { "ulimit %-v", "a limit on memory that is enforced" },
  { "env %-%-%l", "GNU's env" },
  { "[io]flag=", "GNU's dd" },
  { "mv %-T", "GNU's mv" },
  { "stat %-c", "GNU's stat" },
  { "sed %-i", "GNU's sed" },
  { "touch %-d", "GNU's touch" },
  { "truncate %-s", "GNU's truncate" },
  { "[\"'(;&|] ?timeout [-%%]", "GNU's timeout" },
  { "[gs]etfacl", "Linux's access lists" },
  { "localedef", "glibc's localedef" },
  { "%f[%w]setsid ", "setsid(1)" },
  { "%f[%w]flock ", "flock(1)" },
  { "setpriv", "setpriv" },
  { "prlimit", "prlimit" },
  { "unshare ", "unshare" },
}

local lines_of = {}

local function source_of(fn)
  local info = debug.getinfo(fn, "S")
  local path = info.source:match("^@(.*spec/.*)")
  if not path then return nil end
  if not lines_of[path] then
    lines_of[path] = {}
    for line in io.lines(path) do
      table.insert(lines_of[path], line)
    end
  end
  return table.concat(lines_of[path], "\n", math.max(info.linedefined, 1), info.lastlinedefined)
end

--- Returns what a test needs of Linux, or nil. It reads the test, and the local functions and
--- strings that it uses. One that names "macos" is taken to look after itself.
function linux.needed_by(value, seen)
  seen = seen or {}
  local text = type(value) == "function" and source_of(value) or type(value) == "string" and value
  if not text or seen[value] then return nil end
  seen[value] = true
  for _, row in ipairs(text:find("macos") and {} or ONLY_ON_LINUX) do
    if text:find(row[1]) then return row[2] end
  end
  for i = 1, type(value) == "function" and debug.getinfo(value, "u").nups or 0 do
    local need = linux.needed_by(select(2, debug.getupvalue(value, i)), seen)
    if need then return need end
  end
end

return linux

-- Usage: lua5.4 scripts/portable.lua FILE...
-- Finds, in makefiles and scripts of sh, what a Mac cannot run: its make is GNU make 3.81, its sh
-- is bash 3.2, and its tools are BSD's. Prints each place, and fails if there is any.

-- These two are matched against each line, with a space put before and after it.
local NEWER_MAKE = {
  "[ :]private ",
  "^ undefine ",
  "^ define +%S+ +[:+?]?=",
  "^ [%w_]+ *!=",
  "^ [%w_]+ *:::?=",
  " &: ",
  "%$%(file ",
  "%$%(let ",
  "%$%(intcmp ",
  "%.ONESHELL",
  "%.SHELLFLAGS",
  "%.SHELLSTATUS",
  "%.RECIPEPREFIX",
  "%.EXTRA_PREREQS",
  "%.WAIT",
  "%-%-output%-sync",
}

local GNU_TOOLS = {
  "[%s@({;|&]timeout ",
  "[%s@({;|&]flock ",
  "[%s@({;|&]setsid ",
  "[%s@({;|&]nproc[ )]",
  "[%s@({;|&]tac ",
  "[%s@({;|&]ldd ",
  "sha%d+sum",
  "sed [^|]*%-[irz] ",
  "sed [^|]*\\[+?|w]",
  "grep %-%a*P",
  "readlink %-[fem]",
  "stat %-c",
  "date %-d",
  "install %-D",
  "mktemp [^|]*%-p",
  "xargs %-[rd]",
  "find [^|]*%-printf",
  "echo %-[en] ",
  "[%s@]cp [^|]*%-%-%l",
  "[%s@]mv %-T",
  "[%s@]env %-%-%l",
  "[%s@]tar [^|]*%-%-[ot]%l",
  "/proc/",
}

local faults = 0

---@param path string
---@param patterns string[]
local function look_for(path, patterns)
  local number = 0
  for line in io.lines(path) do
    number = number + 1
    local code = " " .. line:gsub("^%s*#.*", "") .. " "
    for _, pattern in ipairs(patterns) do
      local found = code:match(pattern)
      if found then
        faults = faults + 1
        print(("%s:%d: macOS lacks %s"):format(path, number, found:match("^%s*(.-)%s*$")))
      end
    end
  end
end

for _, path in ipairs(arg) do
  if not path:find("%.sh$") then look_for(path, NEWER_MAKE) end
  -- A Mac reads the rules that build for other systems, but only Debian runs them.
  if not path:find("systems%.mk$") then look_for(path, GNU_TOOLS) end
end
os.exit(faults == 0)

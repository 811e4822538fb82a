-- Runs the command under test, or any other, as a child process.
--
--   local out, err, status = shell.run({ source = "print(...)", args = { "a b" } })
local popen = require("spec.support.popen")

local shell = {}

local function is_macos()
  local pipe <close> = assert(io.popen("uname"))
  return pipe:read("l") == "Darwin"
end

--- Where the specs run: "native" on Linux, "macos", or "windows", "musl", "x86" or "wasm" under
--- `make test-SYSTEM`. Command lines are always for this machine's sh, with its tools and paths.
shell.system = os.getenv("LOOPHOST_SYSTEM") or is_macos() and "macos" or "native"

--- The seconds after which a child or a test counts as hung. Some start hundreds of processes,
--- which under Wine on a busy machine takes most of the usual time.
shell.time_limit = shell.system == "windows" and 120 or 30

--- Ends the test as skipped on the systems named, as in skip_on("windows wasm", "no FIFOs").
function shell.skip_on(systems, reason)
  require("luaunit").skipIf(systems:find(shell.system, 1, true), assert(reason, "give a reason"))
end

-- If a process exits while one of its threads is still starting, Wine closes its own socket under
-- that thread, and says so on standard error. It takes two writes, and the exit can come between.
local function without_wines_complaint(output)
  local rest, count = output:gsub("wine client error:%x+: ", "")
  if count == 0 then return output end
  rest = rest:gsub("sendmsg: Bad file descriptor\n", "")
  return (rest:gsub("sendmsg: Socket operation on non%-socket\n", ""))
end

--- What a program printed, with Windows's line ends made "\n".
function shell.text(output)
  if shell.system ~= "windows" then return output end
  return without_wines_complaint((output:gsub("\r\n", "\n")))
end

--- Makes any text one word for sh.
function shell.quote(text) return "'" .. tostring(text):gsub("'", [['\'']]) .. "'" end

local function words(list)
  local quoted = {}
  for i, word in ipairs(list or {}) do
    quoted[i] = shell.quote(word)
  end
  return table.concat(quoted, " ")
end

local function capture(line)
  local pipe, close = popen(line)
  return shell.text(pipe:read("a")), close()
end

local function first_line(line) return (assert(capture(line):match("[^\n]+"), line)) end

--- The absolute paths of the build folder and of the command under test.
shell.build = os.getenv("LOOPHOST_BUILD") or first_line("pwd") .. "/build"
shell.command = os.getenv("LOOPHOST_COMMAND") or shell.build .. "/loophost"

--- The command for process.spawn, which cannot use the launcher that sh needs for loophost.exe.
shell.executable = shell.command .. (shell.system == "windows" and ".exe" or "")

local CPATH = "LUA_CPATH_" .. _VERSION:match("%d.*"):gsub("%.", "_")
local MODULES = shell.build .. (shell.system == "windows" and "/?.dll;" or "/?.so;")

--- The start of a command line that runs the stock interpreter with the built module in reach.
shell.lua = ("env %s=%s %s"):format(
  CPATH,
  shell.quote(MODULES .. (os.getenv(CPATH) or ";")),
  os.getenv("LOOPHOST_LUA") or "lua5.4"
)

--- Whether the build has I/O.
shell.has_io = pcall(require, "loophost.fs")

--- The paths that match a pattern of sh, sorted.
function shell.list(pattern)
  local paths = {}
  for path in capture("LC_ALL=C ls -d " .. pattern .. " 2>/dev/null"):gmatch("[^\n]+") do
    paths[#paths + 1] = path
  end
  return paths
end

function shell.read(path)
  local file <close> = assert(io.open(path, "rb"))
  return assert(file:read("a"))
end

--- Returns the path.
function shell.write(path, text)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(text))
  return path
end

-- The usual folder of macOS is too long for a socket's path, and its /tmp is a link.
local scratch =
  first_line(shell.system == "macos" and 'cd "$(mktemp -d /tmp/XXXXXXXX)" && pwd -P' or "mktemp -d")
setmetatable(shell, { __gc = function() capture("rm -rf " .. shell.quote(scratch)) end })

--- Makes an empty folder that lasts until the specs end.
function shell.tempdir() return first_line("mktemp -d " .. shell.quote(scratch .. "/XXXXXXXX")) end

--- The start of a command line that takes the seconds for which the rest may run, then the rest.
shell.limit = "env PERL_BADLANG=0 perl "
  .. shell.quote(first_line("pwd") .. "/spec/support/limit.pl")

--- Runs a line of sh, and returns its standard output, standard error and status. The status is
--- 128 + N after signal N, and 124 after the time limit.
---
--- Options: `stdin` (text; default none), `env` (a table), `cwd`, `timeout` (or shell.time_limit).
function shell.exec(line, options)
  options = options or {}
  local argv = { "env" }
  for name, value in pairs(options.env or {}) do
    argv[#argv + 1] = name .. "=" .. value
  end
  local out, status = capture(
    ("cd %s && exec %s %s %s sh -c %s <%s 2>%s"):format(
      shell.quote(options.cwd or "."),
      shell.limit,
      options.timeout or shell.time_limit,
      options.env and words(argv) or "",
      shell.quote(line),
      shell.quote(options.stdin and shell.write(scratch .. "/stdin", options.stdin) or "/dev/null"),
      shell.quote(scratch .. "/stderr")
    )
  )
  return out, shell.text(shell.read(scratch .. "/stderr")), status
end

--- Runs `loophost [options] [script] [args]`, with the results of shell.exec. It takes the source
--- text alone, or shell.exec's options and these:
---
--- `source` (text, saved as script.lua) or `script` (a path); `options` and `args` (lists of
--- words); `stock` (true runs the stock interpreter instead).
function shell.run(options)
  if type(options) == "string" then options = { source = options } end
  if options.stock then shell.skip_on("wasm", "the stock interpreter cannot load a module") end
  local script = options.source and shell.write(scratch .. "/script.lua", options.source)
  local line = ("exec %s %s %s %s"):format(
    options.stock and shell.lua or shell.quote(shell.command),
    words(options.options),
    words({ script or options.script }),
    words(options.args)
  )
  return shell.exec(line, options)
end

return shell

-- Runs a batch of programs in a real runtime, and gives each one's order.
local program = require("scripts.conformance.program")
local shell = require("spec.support.shell")

local runtimes = {}

local HARNESS = "scripts/conformance/harness/"
local WORK = shell.tempdir()

--- What the names of the programs' files start with.
runtimes.files = WORK .. "/file-"
shell.write(runtimes.files .. "present", "text")

--- In virtual milliseconds, which race on while a frame is awaited.
local TIME_FOR_ONE_PROGRAM = 2000000

--- For one batch, which takes a few.
local MOST_SECONDS = 60
local TIMED_OUT = 124

--- Raises unless the runtime ends well. Each harness says on standard error when a program starts.
---@param words string[] of sh
---@param blame fun(verb: string, index: integer): string
---@return string output
local function execute(words, blame)
  local line = table.concat(words, " ")
  local output, errors, status = shell.exec(line, { timeout = MOST_SECONDS })
  if status == 0 then return output end
  local rest, started = errors:gsub("[^\n]*next program[^\n]*\n", "")
  local verb = status == TIMED_OUT and "hangs" or "ends with status " .. status
  error(("%s\n%s\n%s"):format(blame(verb, started), line, rest), 0)
end

--- For each profile: the variable that names its runtime, the default, and the versions that fit.
--- Node 25 still differs in what follows an error, and in the turns that a file takes.
local REAL = {
  node = { variable = "NODE", command = "node", name = "Node 26 or later", from = 26 },
  node10 = { variable = "NODE10", command = "node10", name = "Node 10", from = 10, to = 10 },
  browser = { variable = "CHROMIUM", command = "chromium", name = "Chromium", from = 135 },
}

---@param profile conformance.Profile
local function binary(profile)
  return shell.quote(os.getenv(REAL[profile].variable) or REAL[profile].command)
end

--- The version of a profile's real runtime. Raises if that is missing or does not fit.
---@param profile conformance.Profile
---@return string
function runtimes.version(profile)
  local real = REAL[profile] or error("no profile is named " .. profile, 0)
  local version = shell.exec(binary(profile) .. " --version"):match("%d+%.[%d.]+")
  local major = version and tonumber(version:match("%d+")) or 0
  if major < real.from or major > (real.to or major) then
    local found = version and "is version " .. version or "does not run"
    error(("%s %s: set %s to %s"):format(binary(profile), found, real.variable, real.name), 0)
  end
  return version
end

---@param trees conformance.Node[]
---@param harness string
local function script(trees, harness)
  local sources = {}
  for i, tree in ipairs(trees) do
    sources[i] = "`" .. program.javascript(tree) .. "`"
  end
  local programs = "const PROGRAMS = [" .. table.concat(sources, ",\n") .. "];\n"
  return shell.read(HARNESS .. "common.js") .. programs .. shell.read(HARNESS .. harness)
end

local function inNode(profile, trees, blame)
  local path, orders = shell.write(WORK .. "/run.js", script(trees, "node.js")), WORK .. "/orders"
  local preload = "LD_PRELOAD=" .. shell.quote(shell.build .. "/conformance/frozen_clock.so")
  shell.write(orders, "")
  local arguments = { shell.quote(path), shell.quote(orders), shell.quote(runtimes.files) }
  -- V8's own tasks would bring checkpoints at any time, and on a frozen clock some never end.
  local flags = "--no-warnings --no-incremental-marking --no-memory-reducer"
    .. (profile == "node" and " --no-minor-gc-task" or "")
  execute({ preload, binary(profile), flags, table.unpack(arguments) }, blame)
  return shell.read(orders)
end

local function inBrowser(profile, trees, blame)
  local page = "<body><script>" .. script(trees, "browser.js") .. "</script>"
  local dom = execute({
    binary(profile),
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking",
    "--disable-component-update --disable-sync --user-data-dir=" .. shell.quote(WORK .. "/data"),
    '$([ "$(id -u)" = 0 ] && echo --no-sandbox)', -- as root, Chromium does not start without it
    "--enable-logging=stderr",
    "--virtual-time-budget=" .. TIME_FOR_ONE_PROGRAM * (#trees + 2),
    "--dump-dom " .. shell.quote(shell.write(WORK .. "/page.html", page)),
  }, blame)
  return dom:match("<body>(%l+:.*)</body>") or ""
end

--- For each program, its `order` in the real runtime, or the kind of `race` that was seen there.
---@param profile conformance.Profile
---@param trees conformance.Node[]
---@param nameOf fun(index: integer): string for the error, if the runtime fails on a program
---@return { order: string?, race: string? }[]
function runtimes.run(profile, trees, nameOf)
  local function blame(verb, index)
    local place = index > 0 and "on " .. nameOf(index) or "before its first program"
    return ("the real runtime of %s %s %s"):format(profile, verb, place)
  end
  local results = {}
  local output = (profile == "browser" and inBrowser or inNode)(profile, trees, blame)
  for verdict, order in output:gmatch("(%l+):(.-)\n") do
    results[#results + 1] = verdict == "order" and { order = order } or { race = verdict }
  end
  assert(#results == #trees, "the real runtime did not finish its programs")
  return results
end

return runtimes

-- Holds a dialogue with a running child process, with no sleeping: each step waits for output.
--
--   local child <close> = require("spec.support.child").start("cat")
--   child:send("ping\n")
--   child:expect("ping")
local popen = require("spec.support.popen")
local shell = require("spec.support.shell")

local Child = {}
Child.__index = Child

--- Starts one command of sh, with its standard error joined to its output, for shell.time_limit.
function Child.start(line)
  local fifo = shell.quote(shell.tempdir() .. "/input")
  shell.exec("mkfifo " .. fifo)
  local inner = shell.quote("echo $$; exec " .. line)
  local output, finish =
    popen(("exec %s %d sh -c %s <%s 2>&1"):format(shell.limit, shell.time_limit, inner, fifo))
  local input = popen("exec cat >" .. fifo, "w")
  local child = { input = input, output = output, finish = finish, pid = output:read("l") }
  return setmetatable(child, Child)
end

--- As `start`, with a terminal for its three streams.
function Child.on_terminal(line)
  shell.skip_on("macos", "its script(1) cannot read a FIFO")
  return Child.start(
    "env SHELL=/bin/sh script -qec " .. shell.quote("exec " .. line) .. " /dev/null"
  )
end

function Child:send(text)
  assert(self.input:write(text))
  assert(self.input:flush())
end

function Child:signal(name) shell.exec(("kill -%s %s"):format(name, self.pid)) end

--- Reads up to the end of `text`, and returns what it read, less carriage returns.
function Child:expect(text)
  local seen = ""
  while seen:sub(-#text) ~= text do
    local byte = self.output:read(1)
    if not byte then error(("expected %q, but the output ended:\n%s"):format(text, seen), 2) end
    if byte ~= "\r" then seen = seen .. byte end
  end
  return seen
end

--- Waits for the end, and returns the rest of the output and the status.
function Child:wait() return shell.text(self.output:read("a")), self.finish() end

function Child:__close()
  self.input:close()
  if io.type(self.output) == "file" then
    self:signal("KILL")
    self.finish()
  end
end

return Child

-- io.popen with sh, also where the specs run under Wine or in WebAssembly. There the sh is one
-- that scripts/systems/with-shell.sh keeps outside, and each pipe is a FIFO.
--
-- Returns the pipe, and a function that closes it and returns the status: 128 + N after signal N.
local folder = os.getenv("LOOPHOST_SHELL")

local function popen_here(line, mode)
  local pipe = assert(io.popen(line, mode))
  return pipe,
    function()
      local _, how, code = pipe:close()
      return how == "signal" and 128 + code or code
    end
end

if not folder then return popen_here end

local requests = assert(io.open(folder .. "/requests", "wb"))
local replies = assert(io.open(folder .. "/replies", "rb"))
local count = 0

local function ask(request, ...)
  assert(requests:write(request:format(...), "\n"))
  assert(requests:flush())
  return (assert(replies:read("l"), "the shell outside has ended"))
end

return function(line, mode)
  count = count + 1
  local path = folder .. "/" .. count
  local script = assert(io.open(path .. ".sh", "wb"))
  assert(script:write(line))
  script:close()

  -- The shell holds both ends until ours is open, so that no open waits and no read ends early.
  ask("mkfifo %s; exec 3<>%s; echo", path, path)
  local pipe = assert(io.open(path, mode == "w" and "wb" or "rb"))
  local pid = ask(
    "exec 4%s%s 3>&-; env --default-signal sh %s.sh %s 4>&- & exec 4>&-; echo $!",
    mode == "w" and "<" or ">",
    path,
    path,
    mode == "w" and "<&4 >/dev/null" or ">&4"
  )
  return pipe, function()
    pipe:close()
    return tonumber(ask("wait %s; echo $?", pid))
  end
end

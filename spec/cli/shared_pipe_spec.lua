-- Another program makes a standard stream non-blocking while the command runs.
local lu = require("luaunit")
local shell = require("spec.support.shell")

local AWAIT_CHANGE = 'io.open("started", "w"):close() repeat until io.open("changed") '

-- Runs the script beside a `dd` that sets the flag, between the two parts of a pipeline.
local function run(before, flag, source, after)
  local line = [[%s { exec 3<&0
    { until [ -e started ]; do sleep 0.01; done
      dd %s=nonblock count=0 status=none <&3; : >changed; } &
    %s -e %s; wait; } %s]]
  local command, script = shell.quote(shell.command), shell.quote(AWAIT_CHANGE .. source)
  line = line:format(before, flag, command, script, after)
  return { shell.exec(line, { cwd = shell.tempdir() }) }
end

local LATE = "until [ -e changed ]; do sleep 0.01; done; sleep 0.3"

TestSharedPipe = {}

function TestSharedPipe.testWritesWait()
  local expected = shell.exec("seq 50000 | cksum")
  for _, source in ipairs({
    "for i = 1, 5e4 do io.write(i, '\\n') end",
    "for i = 1, 5e4 do io.stderr:write(i, '\\n') end",
    "t = {} for i = 2, 5e4 do t[i - 1] = i end io.write('1\\n', table.concat(t, '\\n'), '\\n')",
  }) do
    local reader = ("2>&1 | { %s; tr -d '\\r' | cksum; }"):format(LATE)
    lu.assertEquals(run("", "oflag", source, reader), { expected, "", 0 }, source)
  end
end

function TestSharedPipe.testReadsWait()
  local writer = ("{ %s; echo late; sleep 0.1; seq 5000; } |"):format(LATE)
  -- With a second thread, stdio takes its locks.
  local source = (shell.has_io and "require('loophost.fs').stat('.') " or "")
    .. "print(io.read(0) .. io.read(), #io.read('a'), io.read())"
  lu.assertEquals(run(writer, "iflag", source, ""), { "late\t23893\tnil\n", "", 0 })
end

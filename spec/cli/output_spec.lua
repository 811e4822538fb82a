-- What a script prints arrives whole.
local lu = require("luaunit")
local shell = require("spec.support.shell")

local LOOPHOST = shell.quote(shell.command)
local UNBLOCK = "dd oflag=nonblock count=0 status=none" -- changes the pipe for all who share it

local function command(source) return LOOPHOST .. " -e " .. shell.quote(source) end

TestOutput = {}

function TestOutput:testPrintIsLuas()
  local source = [[
    print() print(nil, 1.0, "a\0b", setmetatable({}, { __tostring = function() return "own" end }))
    io.write(1, " ", 2.5, "\n"):write("chained\n")
    print(pcall(io.write, "before ", {}))
    print(pcall(function() io.stdout:write(true) end))
    print(pcall(io.stdout.write))
    print(pcall(print, setmetatable({}, { __tostring = function() return {} end })))]]
  lu.assertEquals({ shell.run(source) }, { shell.run({ source = source, stock = true }) })
end

for name, case in pairs({
  Print = { "for i = 1, 5e4 do print(i) end" },
  Write = { "for i = 1, 5e4 do io.write(i, '\\n') end" },
  OneLargeWrite = { "io.write(('line\\n'):rep(5e4))" },
  StandardError = { "for i = 1, 5e4 do io.stderr:write(i, '\\n') end", "2>&1" },
}) do
  TestOutput["test" .. name .. "LosesNothingOnAPipeThatDoesNotBlock"] = function()
    local line = "{ %s; %s %s; } | { sleep 0.3; wc -l; }"
    local result = { shell.exec(line:format(UNBLOCK, command(case[1]), case[2] or "")) }
    lu.assertEquals(result, { "50000\n", "", 0 })
  end
end

function TestOutput:testChildMakesThePipeNonBlocking()
  shell.skip_on("windows", "no child there can make a pipe non-blocking")
  local write = shell.system == "musl" and "print(i)" or "io.write(i, '\\n')" -- see the manual
  local source = ("os.execute(%q) for i = 1, 5e4 do %s end"):format(UNBLOCK, write)
  lu.assertEquals(
    { shell.exec(command(source) .. " | { sleep 0.3; wc -l; }") },
    { "50000\n", "", 0 }
  )
end

function TestOutput:testInputThatDoesNotBlock()
  local line = "{ sleep 0.3; echo late; } | { dd iflag=nonblock count=0 status=none; %s; }"
  lu.assertEquals({ shell.exec(line:format(command("print(io.read())"))) }, { "late\n", "", 0 })
end

function TestOutput:testThreadsTearNothing()
  lu.skipIf(not shell.has_io, "this build has no I/O")
  local talker = shell.write(
    shell.tempdir() .. "/talker.lua",
    [[for i = 1, 3000 do
      print("a", i, "z") io.write("a\t", i, "\tz\n") io.stdout:write("a\t", i, "\tz\n")
    end]]
  )
  local source = "for _ = 1, 3 do require('loophost.worker').new(...) end dofile(...)"
  local out = shell.run({ source = source, args = { talker } })
  lu.assertEquals({ out:gsub("a\t%d+\tz\n", "") }, { "", 4 * 9000 })
end

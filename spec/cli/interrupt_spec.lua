local Child = require("spec.support.child")
local lu = require("luaunit")
local shell = require("spec.support.shell")

local function start(source)
  local script = shell.write(shell.tempdir() .. "/script.lua", source)
  return Child.start(shell.quote(shell.command) .. " " .. shell.quote(script))
end

TestCtrlC = {}

for name, source in pairs({
  BusyMainScript = "print('ready') while true do end",
  BusyAsyncFunction = "async(function() await(1) print('ready') while true do end end)()",
  BusyTimer = "setTimeout(function() print('ready') while true do end end)",
  BusyCoroutine = "pcall(coroutine.wrap(function() print('ready') while true do end end))",
  LoopOfPcalls = "print('ready') while true do pcall(function() while true do end end) end",
  MicrotaskChain = "local function f() queueMicrotask(f) end f() nextTick(print, 'ready')",
  SleepingLoop = "setTimeout(print, 1e9) setImmediate(print, 'ready')",
  Block = "print('ready') require('loophost').block(1e9)",
}) do
  TestCtrlC["testStops" .. name] = function()
    local child <close> =
      start("require('loophost').on('exit', function() print('bye') end)\n" .. source)
    child:expect("ready\n")
    child:signal("INT")
    local rest, status = child:wait()
    lu.assertStrMatches(rest, "loophost: [^\n]*interrupted.*bye\n")
    if name:find("^Busy") then lu.assertStrContains(rest, "script.lua:2") end
    lu.assertEquals(status, 130)
  end
end

-- The command learns of plain coroutines only where Lua is linked into it.
if shell.exec("ldd " .. shell.quote(shell.command)):find("liblua") then
  TestCtrlC.testStopsBusyCoroutine = nil
end

function TestCtrlC:testSecondKillsWhatTheFirstCannotReach()
  local child <close> = start("print('ready') string.find(('a'):rep(99), ('a*'):rep(20) .. 'b')")
  child:expect("ready\n")
  shell.exec(("while kill -INT %s; do sleep 0.15; done"):format(child.pid), { timeout = 10 })
  lu.assertEquals(select(2, child:wait()), 130)
end

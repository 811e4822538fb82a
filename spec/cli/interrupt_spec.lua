local Child = require("spec.support.child")
local lu = require("luaunit")
local shell = require("spec.support.shell")

local LOOPHOST = shell.quote(shell.command)
local ENDLESS_CALL = "string.find(('a'):rep(99), ('a*'):rep(20) .. 'b')"

local function start(source, options, launcher)
  local script = shell.quote(shell.write(shell.tempdir() .. "/script.lua", source))
  return Child.start(table.concat({ launcher or "", LOOPHOST, options or "", script }, " "))
end

local function assert_is_whole(trace)
  lu.assertTrue(#require("cjson").decode(shell.read(trace)).traceEvents > 2)
end

TestCtrlC = {}

for name, source in pairs({
  BusyMainScript = "print('ready') while true do end",
  BusyAsyncFunction = "async(function() await(1) print('ready') while true do end end)()",
  BusyTimer = "setTimeout(function() print('ready') while true do end end)",
  BusyCoroutine = "pcall(coroutine.wrap(function() print('ready') while true do end end))",
  BusyNestedCoroutines = "local function spin() while true do end end "
    .. "coroutine.wrap(function() "
    .. "coroutine.resume(coroutine.create(function() print('ready') spin() end)) spin() end)()",
  BusyGenerator = "local g = coroutine.wrap(function() while true do coroutine.yield() end end) "
    .. "coroutine.wrap(function() print('ready') while true do g() end end)()",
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

TestEndingSignals = {}

local STATUSES = { HUP = 129, INT = 130, TERM = 143 }
local ON_EXIT = "local loophost = require('loophost') "
  .. "loophost.on('exit', function(status) print('exit', status) end)\n"

local function skip_without(signal)
  if signal ~= "INT" then shell.skip_on("windows", "it has no SIG" .. signal .. " to send") end
end

for signal, status in pairs(STATUSES) do
  TestEndingSignals["testExitHandlersRunAfter" .. signal] = function()
    skip_without(signal)
    local child <close> = start(ON_EXIT .. "print('ready') while true do end")
    child:expect("ready\n")
    child:signal(signal)
    local rest, actual = child:wait()
    lu.assertStrMatches(rest, (signal == "INT" and ".+" or "") .. "exit\t" .. status .. "\n")
    lu.assertEquals(actual, status)
  end

  TestEndingSignals["testTraceIsWholeAfter" .. signal] = function()
    skip_without(signal)
    local path = shell.tempdir() .. "/trace.json"
    local child <close> =
      start("setInterval(function() end, 1) setTimeout(print, 5, 'ready')", "--trace=" .. path)
    child:expect("ready\n")
    child:signal(signal)
    lu.assertEquals(select(2, child:wait()), status)
    assert_is_whole(path)
  end
end

function TestEndingSignals:testTraceIsWholeAfterTheReaderHasGone()
  for _, write in ipairs({ "print(1)", "io.write('1\\n')" }) do
    local path = shell.tempdir() .. "/trace.json"
    local code = shell.quote("while true do await(1) " .. write .. " end")
    local line = ("{ %s --trace=%s -e %s; echo $? >&2; } | head -1"):format(LOOPHOST, path, code)
    lu.assertEquals({ shell.exec(line) }, { "1\n", "141\n", 0 })
    assert_is_whole(path)
  end
end

function TestEndingSignals:testProcessEndsByTheSignal()
  skip_without("TERM")
  local code = shell.quote("io.popen('kill -TERM $PPID'):close() await(Promise.delay(1e5))")
  lu.assertEquals({ os.execute(("exec %s -e %s"):format(LOOPHOST, code)) }, { nil, "signal", 15 })
end

function TestEndingSignals:testSignalsThatCameBlocked()
  skip_without("TERM")
  local child <close> = start("print('ready') while true do end", "", "env --block-signal")
  child:expect("ready\n")
  child:signal("TERM")
  lu.assertEquals({ child:wait() }, { "", 143 })
end

function TestEndingSignals:testNohupIsHeeded()
  skip_without("HUP")
  local child <close> = start("print('ready') print(io.read())", "", "env --ignore-signal=HUP")
  child:expect("ready\n")
  child:signal("HUP")
  child:send("alive\n")
  lu.assertEquals({ child:wait() }, { "alive\n", 0 })
end

-- All at once, since each takes the whole grace time.
function TestEndingSignals:testWhatOverstaysIsEnded()
  local path = shell.tempdir() .. "/trace.json"
  local in_c <close> = start("print('ready') " .. ENDLESS_CALL)
  local in_handler <close> = start(
    "require('loophost').on('exit', function() while true do end end) "
      .. "print('ready') await(Promise.delay(1e5))"
  )
  local unread <close> =
    start("print('ready' .. ('x'):rep(1e6)) while true do end", "--trace=" .. path)
  for _, child in ipairs({ in_c, in_handler, unread }) do
    child:expect("ready")
    child:signal("INT")
  end
  lu.assertEquals(select(2, in_c:wait()), 130)
  lu.assertEquals(select(2, in_handler:wait()), 130)
  lu.assertEquals(select(2, unread:wait()), 130)
  assert_is_whole(path)
end

function TestCtrlC:testSecondKillsWhatTheFirstCannotReach()
  local child <close> = start("print('ready') " .. ENDLESS_CALL)
  child:expect("ready\n")
  local insist = ("while kill -INT %s; do sleep 0.15; done"):format(child.pid)
  lu.assertEquals(select(3, shell.exec(insist, { timeout = 6 })), 0) -- before the grace time ends
  lu.assertEquals(select(2, child:wait()), 130)
end

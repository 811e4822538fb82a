local loophost = require("loophost")
local lu = require("luaunit")
local shell = require("spec.support.shell")
local support = require("spec.io.support")
local worker = require("loophost.worker")

local function script(source)
  return support.script('local parent = require("loophost.worker").parent; ' .. source)
end

local function start(source, ...) return worker.new(script(source), ...) end

local ECHO = script('parent:addEventListener("message", function(...) parent:postMessage(...) end)')

local function receive(w, type)
  return Promise.new(function(resolve)
    local function listener(...)
      w:removeEventListener(type or "message", listener)
      resolve(...)
    end
    w:addEventListener(type or "message", listener)
  end)
end

local function copy(...)
  local w <close> = worker.new(ECHO)
  w:postMessage(...)
  return await(receive(w))
end

TestIoWorker = support.suite()

function TestIoWorker.testCopiesValues()
  local values = table.pack(nil, true, false, 0, -1, math.mininteger, 1.0, -1 / 0, "a\0b", "", nil)
  local copies = table.pack(copy(table.unpack(values, 1, values.n)))
  lu.assertEquals(copies, values)
  lu.assertEquals({ math.type(copies[4]), math.type(copies[7]) }, { "integer", "float" })
  lu.assertNaN(copy(0 / 0))
  lu.assertEquals(select("#", copy()), 0)
end

function TestIoWorker.testCopiesSharedAndCyclicTables()
  local shared = { 1, nil, 3, [2.5] = "x", [true] = false }
  local original = { a = shared, b = shared, [shared] = "key" }
  original.self = original
  local t, second = copy(original, shared)
  lu.assertEquals(t.a, shared)
  lu.assertTrue(t.a == t.b and t.a == second and t.self == t and t[t.a] == "key")
end

function TestIoWorker.testDepthHasNoLimit()
  local list
  for _ = 1, 100000 do
    list = { next = list }
  end
  local depth = 0
  list = copy(list)
  while list do
    list, depth = list.next, depth + 1
  end
  lu.assertEquals(depth, 100000)
end

function TestIoWorker.testRefusesOtherValuesWithTheirPath()
  local w <close> = worker.new(ECHO)
  local function refuses(text, ...) lu.assertErrorMsgContains(text, w.postMessage, w, ...) end
  refuses("message is a function", print)
  refuses('message.jobs[2]["on done"] is a function', { jobs = { {}, { ["on done"] = print } } })
  refuses("message.set.<key> is a thread", 1, { set = { [coroutine.running()] = true } })
  refuses("message[<table>].file is a userdata", { [{}] = { file = io.stdout } })
  local deep = { print }
  for _ = 1, 1000 do
    deep = { n = deep }
  end
  refuses("message...n.n", deep)
  lu.assertErrorMsgContains("#2", worker.new, ECHO, { print })
end

function TestIoWorker.testMessagesArriveInOrderAsTasks()
  local w = start("for i = 1, 3000 do parent:postMessage(i) end")
  local count, settled = 0, 0
  w:addEventListener("message", function(i)
    if i == count + 1 and settled == count then count = i end
    queueMicrotask(function() settled = i end)
  end)
  lu.assertEquals(await(w:wait()), 0)
  lu.assertEquals(count, 3000)
end

function TestIoWorker.testMessagesWaitForAListener()
  local w = start(
    [[
    await(Promise.delay(5))
    parent:addEventListener("message", function(n) parent:postMessage(n + 1) parent:close() end)]]
  )
  w:postMessage(1)
  lu.assertEquals(await(receive(w)), 2)
  lu.assertEquals(await(w:wait()), 0)
  w:postMessage("dropped")
end

function TestIoWorker.testHasItsOwnStateArgumentsAndIo()
  local source = [[
    local n, t = ...
    local size = await(require("loophost.fs").stat(arg[0])).size
    parent:postMessage(n + t.n, TestIoWorker, size > 0, package.path)]]
  lu.assertEquals({ await(receive(start(source, 1, { n = 2 }))) }, { 3, nil, true, package.path })
  lu.assertNil(worker.parent)
end

function TestIoWorker.testErrorReachesTheParent()
  local failing = script('setTimeout(function() error("boom") end)')
  local err = support.assertRejects("EWORKER", worker.new(failing):wait())
  lu.assertStrContains(err.message, "boom")
  lu.assertStrContains(err.traceback, failing)

  support.assertRejects("EWORKER", start("error({})"):wait())
  support.assertRejects("EWORKER", start("await(Promise.new(function() end))"):wait())

  local w = worker.new("no-such-script.lua")
  lu.assertStrContains(await(receive(w, "error")).message, "cannot open no-such-script.lua")
  lu.assertEquals(await(w:wait()), 1)

  local source = 'require("loophost.worker").new(...)'
  local _, text, status = shell.run({ source = source, args = { failing } })
  lu.assertStrContains(text, "boom")
  lu.assertEquals(status, 1)
end

function TestIoWorker.testWorkerOutlivesThePeersOfItsServer()
  local path = script([[
    local net = require("loophost.net")
    local server <close> = await(net.listen("127.0.0.1", 0, function() error("bad peer") end))
    await(await(net.connect(server:address())):read())]])
  local source = 'print(await(require("loophost.worker").new(...):wait()))'
  local out, err = support.run({ source = source, args = { path } })
  lu.assertEquals(out, "0\n")
  lu.assertStrContains(err, "bad peer")
end

function TestIoWorker.testExitEndsOnlyTheWorker()
  lu.assertEquals(await(start("os.exit(7) error('went on')"):wait()), 7)
  lu.assertEquals(await(start("require('loophost').exitCode = 4"):wait()), 4)
end

function TestIoWorker.testTerminateStopsABusyWorker()
  for _, busy in ipairs({
    "ready() while true do pcall(function() while true do end end) end",
    "coroutine.wrap(function() ready() while true do end end)()",
    "while true do coroutine.resume(coroutine.create(function() ready() ::x:: goto x end)) end",
    "ready() local function again() queueMicrotask(again) end again()",
    "setInterval(function() end, 1e6) setImmediate(ready)",
    "ready() require('loophost').block(1e6)",
  }) do
    local w = start("local function ready() parent:postMessage() end " .. busy)
    await(receive(w))
    lu.assertEquals(await(w:terminate()), 1, busy)
  end
  lu.assertEquals(await(start("while true do end"):terminate()), 1)
end

function TestIoWorker.testEndsWithItsScope()
  local leaked = support.watchDescriptors()
  local scope = loophost.scope()
  local w = scope:run(start, "parent:postMessage() while true do end")
  await(receive(w))
  scope:cancel()
  lu.assertTrue(loophost.isCancelled(select(2, pcall(await, w:wait()))))
  -- Under Wine, the descriptors that are listed are its server's.
  if shell.system == "windows" then return end
  support.eventually(function() return #leaked() == 0 end)
end

function TestIoWorker.testAStopIsOverOnlyWhenItsFilesAreWritten()
  local source = [[
    for _ = 1, 200 do require("loophost.fs").appendFile(..., ("x"):rep(1e4)) end
    parent:postMessage()
    while true do end]]
  for way, stop in pairs({
    cancel = function(scope) await(scope:cancel()) end,
    close = function(_, w) local _ <close> = w end,
  }) do
    local scope, path = loophost.scope(), shell.tempdir() .. "/log"
    local w = scope:run(start, source, path)
    await(receive(w))
    stop(scope, w)
    lu.assertEquals(#shell.read(path), 2e6, way)
  end
end

function TestIoWorker.testCleanUpCanTalkToItAndWaitForIt()
  local heard
  local scope = loophost.scope()
  scope:run(async(function()
    local w = start(
      [[
      parent:addEventListener("message", function(n) parent:postMessage(n + 1) os.exit(3) end)]]
    )
    local _ <close> = loophost.defer(function()
      w:postMessage(1)
      heard = { await(receive(w)), await(w:wait()) }
    end)
    await(w:wait())
  end))
  await(scope:cancel())
  lu.assertEquals(heard, { 2, 3 })
end

function TestIoWorker.testFollowsItsParentsProfile()
  local path = script("queueMicrotask(function() io.write(1) end) nextTick(io.write, 2)")
  local run = { source = 'require("loophost.worker").new(...)', args = { path } }
  lu.assertEquals(support.run(run), "21")
  run.options = { "--profile=browser" }
  lu.assertEquals(support.run(run), "12")
end

function TestIoWorker.testExitRunsTheExitHandlers()
  local w = start([[
    require("loophost").on("exit", function(status) parent:postMessage(status) end)
    os.exit(4)]])
  lu.assertEquals(await(Promise.race({ receive(w), w:wait():andThen(tostring) })), 4)
  lu.assertEquals(await(start('require("loophost").exitCode = 5 os.exit()'):wait()), 5)
end

function TestIoWorker.testAnExitHandlerMayChangeTheStatus()
  local w = start('require("loophost").on("exit", function() os.exit(4) end) os.exit(3)')
  lu.assertEquals(await(w:wait()), 4)
end

function TestIoWorker.testItsChildrenAreGoneWhenTheProgramEnds()
  shell.skip_on("windows", "a child cannot ignore the stop")
  local path = script([[
    local argv = { "sh", "-c", "trap '' TERM; echo; exec sleep 20" }
    local options = { stdin = "ignore", stdout = "pipe", stderr = "ignore" }
    local child = await(require("loophost.process").spawn(argv, options))
    await(child.stdout:read())
    parent:addEventListener("message", print)
    KEPT = setmetatable({}, { __gc = function() os.execute("sleep 0.3") end })
    parent:postMessage(child.pid)]])
  local source = [[require("loophost.worker").new(...):addEventListener("message", function(pid)
    io.write(pid)
    os.exit(0)
  end)]]
  local pid = support.run({ source = source, args = { path } })
  lu.assertNotEquals(select(3, shell.exec("kill -0 " .. pid)), 0)
end

function TestIoWorker.testAnErrorInAFinalizerIsShown()
  local path = script('setmetatable({}, { __gc = function() error("in gc") end })')
  local _, err = support.run({ source = 'require("loophost.worker").new(...)', args = { path } })
  lu.assertStrContains(err, "in gc")
end

function TestIoWorker.testAnErrorInAnExitHandlerReachesTheParent()
  for _, ending in ipairs({ "", "os.exit()" }) do
    local w = start('require("loophost").on("exit", function() error("late") end) ' .. ending)
    lu.assertStrContains(support.assertRejects("EWORKER", w:wait()).message, "late")
  end
end

function TestIoWorker.testAnEventThatNeverComesIsRefused()
  local w <close> = worker.new(ECHO)
  lu.assertErrorMsgContains("await its wait()", w.addEventListener, w, "exit", print)
end

function TestIoWorker.testMessagesWaitForAListenerAfterTheEnd()
  local w = start("for i = 1, 2500 do parent:postMessage(i) end error('after them')")
  support.assertRejects("EWORKER", w:wait())
  for i = 1, 2500 do
    lu.assertEquals(await(receive(w)), i)
    if i % 1000 == 0 then await(Promise.delay(5)) end
  end
  local unheard = script("parent:postMessage()")
  local source = 'KEPT = require("loophost.worker").new(...) print(await(KEPT:wait()))'
  lu.assertEquals(support.run({ source = source, args = { unheard } }), "0\n")
end

function TestIoWorker.testPrintedLinesStayWholeAndSurviveTerminate()
  local talker = script('parent:postMessage() for i = 1, 1e9 do print("worker", i, "done") end')
  local command = support.command([[
    local workers = {}
    for i = 1, 3 do workers[i] = require("loophost.worker").new(...) end
    await(Promise.delay(100))
    await(Promise.all({ workers[1]:terminate(), workers[2]:terminate(), workers[3]:terminate() }))
    print("main")]])
  local out = shell.exec(("%s %s | (sleep 0.4; cat)"):format(command, talker))
  lu.assertEquals(out:gsub("worker\t%d+\tdone\n", ""), "main\n")
end

function TestIoWorker.testTerminateWorksThoughSignalsCameBlocked()
  shell.skip_on("windows", "it has no signals to block")
  local command = support.command([[
    local w = require("loophost.worker").new(...)
    w:addEventListener("message", function() w:terminate():andThen(print) end)]])
  local busy = script("parent:postMessage() while true do end")
  local line = ("env --block-signal %s %s"):format(command, busy)
  lu.assertEquals(shell.exec(line), "1\n")
end

function TestIoWorker.testAFailedWriteIsReportedHoweverTheWorkerEnds()
  local write = 'require("loophost.fs").writeFile("no/file", "x") parent:postMessage() '
  local source = [[
    local scope = require("loophost").scope()
    local w = scope:run(require("loophost.worker").new, (...))
    w:addEventListener("message", function() %s end)]]
  for ending, stop in pairs({
    ["os.exit()"] = "",
    ["while true do end"] = "w:terminate()",
    ["repeat until false"] = "scope:cancel()",
    ["::again:: goto again"] = "os.exit()",
  }) do
    local _, err, status =
      shell.run({ source = source:format(stop), args = { script(write .. ending) } })
    lu.assertStrContains(err, "writeFile 'no/file'")
    lu.assertEquals(status, 1, stop)
  end
end

function TestIoWorker.testTheModuleStaysLoadedUnderAWorkerThatIsLeftBehind()
  shell.skip_on("windows musl x86", "it builds a host with this machine's compiler")
  lu.skipIf(not shell.lua:find(" lua5.4$"), "it builds a host with the system's Lua 5.4")
  lu.skipIf(shell.lua:find("LD_PRELOAD"), "a sanitizer counts what is left behind as a leak")
  local dir = shell.tempdir()
  shell.write(
    dir .. "/host.c",
    [[
    #include <lauxlib.h>
    #include <lualib.h>
    #include <stdlib.h>
    int main(void) {
      lua_State *L = luaL_newstate();
      luaL_openlibs(L);
      if (luaL_dofile(L, "main.lua")) return 1;
      lua_close(L);
      return system("echo > go; cat went") != 0;
    }]]
  )
  shell.write(
    dir .. "/main.lua",
    [[
    require("loophost.worker").new("slow.lua")
    io.open("ready"):read("a")]]
  )
  shell.write(
    dir .. "/slow.lua",
    [[
    KEPT = setmetatable({}, { __gc = function() io.open("went", "w"):write("alive"):close() end })
    os.execute("echo > ready; cat go > /dev/null")]]
  )
  local line = "mkfifo ready go went && cc host.c $(pkg-config --cflags --libs lua5.4) && ./a.out"
  local env = { LUA_CPATH_5_4 = shell.build .. "/?.so" }
  local out, _, status = shell.exec(line, { cwd = dir, env = env })
  lu.assertEquals({ out, status }, { "alive", 0 })
end

function TestIoWorker.testHasTheKitLikeItsParent()
  local w = start('parent:postMessage(type(require("loophost.spec").assertDeterministic))')
  lu.assertEquals(await(receive(w)), "function")
end

function TestIoWorker.testDeferredCleanUpRunsAfterAnUncaughtError()
  local path = shell.tempdir() .. "/farewell"
  local w = start(
    [[
    local path = ...
    local _ <close> = require("loophost").defer(function()
      await(require("loophost.fs").writeFile(path, "clean"))
    end)
    setTimeout(error, 1, "boom")
    await(Promise.delay(1e6))]],
    path
  )
  local failure = receive(w, "error")
  lu.assertEquals(await(w:wait()), 1)
  lu.assertStrContains(await(failure).message, "boom")
  lu.assertEquals(shell.read(path), "clean")
end

local lu = require("luaunit")
local shell = require("spec.support.shell")

local LOOPHOST = shell.quote(shell.command)

local function assert_prints(options, expected)
  lu.assertEquals({ shell.run(options) }, { expected, "", 0 })
end

local function assert_fails(options, status, message)
  local out, err, actual = shell.run(options)
  lu.assertStrContains(err, message)
  lu.assertEquals(actual, status)
  return out, err
end

TestCommandLine = {}

function TestCommandLine:testHelpThatCannotBeWrittenIsAnError()
  local _, err, status = shell.exec(LOOPHOST .. " --help > /dev/full")
  lu.assertStrContains(err, "cannot write to standard output")
  lu.assertEquals(status, 1)
end

function TestCommandLine:testHelpAndVersion()
  local out, _, status = shell.run({ options = { "--help" } })
  lu.assertEquals(status, 0)
  local manual = shell.read("host/cli/README.md")
  lu.assertStrContains(out, "--profile")
  for option in out:gmatch("%-%-%a+") do
    lu.assertStrContains(manual, "`" .. option)
  end
  lu.assertStrMatches(shell.run({ options = { "-v" } }), "loophost [%d.]+ %(Lua 5%.%d%.%d+%)\n")
end

function TestCommandLine:testWrongCalls()
  assert_fails({ options = { "--nonsense" } }, 2, "--nonsense")
  assert_fails({ options = { "-e" } }, 2, "no value after '-e'\nTry 'loophost --help'")
  assert_fails({ options = { "--profile" } }, 2, "no value after '--profile'")
  assert_fails({ options = { "-xv" } }, 2, "unknown option '-x'")
  assert_fails({ options = { "--profile=deno" } }, 2, "'deno': use node, node10 or browser")
  assert_fails({ options = { "--clock=" } }, 2, "use real or virtual")
  assert_fails({ script = "absent.lua" }, 2, "cannot open absent.lua")
  assert_fails({ script = "spec" }, 2, " spec")
end

function TestCommandLine:testProfile()
  local source = "queueMicrotask(function() io.write('m') end) nextTick(io.write, 't')"
  assert_prints({ source = source }, "tm")
  assert_prints({ source = source, options = { "--profile", "browser" } }, "mt")
end

function TestCommandLine:testVirtualClock()
  local source = "await(Promise.delay(3600e3)) print(require('loophost').now() == 3600e3)"
  assert_prints({ source = source, options = { "--clock=virtual" } }, "true\n")
end

function TestCommandLine:testArguments()
  assert_prints({
    source = "print(#arg, arg[-1], arg[0]:match('[^/]*$'), arg[1], ...)",
    options = { "--clock=real" },
    args = { "--help", "", "it's é" },
  }, "3\t--clock=real\tscript.lua\t--help\t--help\t\tit's é\n")
end

function TestCommandLine:testThousandsOfArguments()
  local count = shell.system == "windows" and 5000 or 20000 -- its command line holds 32 KB
  local script = shell.write(shell.tempdir() .. "/count.lua", "print(select('#', ...))")
  lu.assertEquals(shell.exec(("%s %s $(seq %d)"):format(LOOPHOST, script, count)), count .. "\n")
end

function TestCommandLine:testChunksAndScriptAreOneMainScript()
  assert_prints({
    options = { "-e", "x = await(Promise.delay(1, 'a'))", "-e", "nextTick(print, 'tick')" },
    source = "print(x, ...) await(1) print('end')",
    args = { "b" },
  }, "a\tb\nend\ntick\n")
end

function TestCommandLine:testModulesAreRequiredInOrderWithTheChunks()
  local folder = shell.tempdir()
  shell.write(folder .. "/first.lua", "setTimeout(print, 1, 'timer') return x + 1")
  shell.write(folder .. "/second-v2.lua", "return first + 1")
  local options = { "-e", "x = 1", "-l", "first", "-lsecond-v2", "-l", "again=first" }
  local source = "print(first, second, again, ...)"
  assert_prints(
    { options = options, source = source, args = { "a" }, cwd = folder },
    "2\t3\t2\ta\ntimer\n"
  )
  assert_prints({ options = { "-l", "m=math" }, stdin = "print(m == math)" }, "true\n")
  local absent = { options = { "-l", "absent" }, source = "print('never')" }
  lu.assertEquals(assert_fails(absent, 1, "module 'absent' not found"), "")
  assert_fails({ options = { "-l" } }, 2, "no value after '-l'")
end

function TestCommandLine:testStandardInput()
  assert_prints({ stdin = "setTimeout(print, 1, 'piped')" }, "piped\n")
  assert_prints({ script = "-", args = { "x" }, stdin = "print(arg[0], ...)" }, "-\tx\n")
  assert_prints({ options = { "-e", "print(io.read())" }, stdin = "data\n" }, "data\n")
end

TestCommandScripts = {}

function TestCommandScripts:testScriptsAsPeopleSaveThem()
  local clean = "print([[a\nb]])\nerror('here')"
  local folder = shell.tempdir() .. "/mes données"
  shell.exec("mkdir " .. shell.quote(folder))
  for _, start in ipairs({ "", "\u{FEFF}", "#!/usr/bin/env loophost", "\u{FEFF}#!/bin/x" }) do
    for _, line_end in ipairs({ "\n", "\r\n" }) do
      local source = (start .. "\n" .. clean):gsub("\n", line_end)
      local script = shell.write(folder .. "/été 1.lua", source)
      lu.assertEquals(assert_fails({ script = script }, 1, "été 1.lua:4: here"), "a\nb\n")
    end
  end
end

function TestCommandScripts:testPrecompiledChunkIsRefused()
  assert_fails(string.dump(load("print(1)")), 1, "binary chunk")
end

function TestCommandScripts:testRequireLooksBesideTheScript()
  local folder = shell.tempdir()
  shell.exec("mkdir -p 'my app/pack' && ln -s 'my app/main.lua' link", { cwd = folder })
  shell.write(folder .. "/my app/main.lua", "print((require('near')), (require('pack')))")
  shell.write(folder .. "/my app/near.lua", "return 'near'")
  shell.write(folder .. "/my app/pack/init.lua", "return 'pack'")
  shell.write(folder .. "/near.lua", "return 'current folder'")
  assert_prints({ script = "my app/main.lua", cwd = folder }, "near\tpack\n")
  assert_prints({ script = "link", cwd = folder }, "near\tpack\n")
end

function TestCommandScripts:testNamesOutsideAsciiReachLuasOwnFunctions()
  local folder = shell.tempdir()
  shell.write(folder .. "/модуль.lua", "return '表'")
  local source = [[
    assert(io.open(..., "w")):close()
    assert(os.rename(..., os.getenv("NEW_NAME")))
    print(..., (require("модуль")))]]
  local options =
    { source = source, args = { "😀 é" }, env = { NEW_NAME = "名前" }, cwd = folder }
  assert_prints(options, "😀 é\t表\n")
  lu.assertEquals(shell.exec("LC_ALL=C ls", { cwd = folder }), "модуль.lua\n名前\n")
end

function TestCommandScripts:testCModuleBesideTheScript()
  local folder, path = shell.tempdir(), assert(package.searchpath("cjson", package.cpath))
  shell.write(folder .. "/cjson" .. path:match("%.%a+$"), shell.read(path))
  local script = shell.write(folder .. "/main.lua", "print(require('cjson').encode({ 1 }))")
  assert_prints({ script = script, env = { LUA_CPATH_5_4 = "nowhere" } }, "[1]\n")
end

function TestCommandScripts:testSystemCModule()
  assert_prints("print(require('cjson').encode({ 1, 2 }))", "[1,2]\n")
end

function TestCommandScripts:testCopyOfTheCommandRunsAlone()
  local line = "cp " .. LOOPHOST .. " copy && ./copy -e 'setImmediate(print, 1)'"
  lu.assertEquals({ shell.exec(line, { cwd = shell.tempdir() }) }, { "1\n", "", 0 })
end

TestCommandExit = {}

local ON_EXIT = "local loophost = require('loophost') "
  .. "loophost.on('exit', function() print('exit') end) "

function TestCommandExit:testSyntaxError() assert_fails("\nx = = 1", 1, "script.lua:2:") end

function TestCommandExit:testWhatStopsUnderEachProfile()
  local failures = {
    error = "setTimeout(function() error('boom') end, 1)",
    main = "error('boom')",
    rejection = "Promise.reject('boom')",
  }
  local goes_on =
    { node = {}, node10 = { rejection = true }, browser = { error = 1, main = 1, rejection = 1 } }
  for profile, survived in pairs(goes_on) do
    for kind, failure in pairs(failures) do
      local out = assert_fails({
        source = ON_EXIT .. "setTimeout(print, 20, 'later') " .. failure,
        options = { "--profile=" .. profile, "--clock=virtual" },
      }, 1, "boom")
      lu.assertEquals(out, survived[kind] and "later\nexit\n" or "exit\n", profile .. " " .. kind)
    end
  end
end

function TestCommandExit:testReportFollowsTheOutput()
  local out = shell.exec(LOOPHOST .. [[ -e 'io.write("first ") error("second")' 2>&1]])
  lu.assertStrMatches(out, "first loophost: %(command line%):1: second\n.*traceback.*")
end

function TestCommandExit:testContainedErrorLeavesTheStatusAlone()
  local failure =
    "setmetatable({}, { __nonfatal = true, __tostring = function() return 'peer' end })"
  local source = "setImmediate(error, " .. failure .. ") setImmediate(print, 'on')"
  lu.assertEquals(assert_fails(source, 0, "loophost: peer"), "on\n")
end

function TestCommandExit:testErrorInAFinalizerIsShown()
  assert_fails("setmetatable({}, { __gc = function() error('lost') end })", 0, "lost")
end

function TestCommandExit:testAwaitThatCanNeverFinish()
  assert_fails("\nawait(Promise.new(function() end))", 1, "script.lua:2")
end

function TestCommandExit:testStatuses()
  for source, status in pairs({
    [""] = 0,
    ["loophost.exitCode = 7"] = 7,
    ["loophost.exitCode = 7 os.exit()"] = 7,
    ["loophost.exitCode = 7 os.exit(0)"] = 0,
    ["os.exit(3)"] = 3,
    ["os.exit(false)"] = 1,
    ["os.exit(true, true)"] = 0,
    ["setTimeout(print, 1e6) setImmediate(os.exit, 4, true) setImmediate(print)"] = 4,
    ["async(function() await(1) os.exit(5, true) end)()"] = 5,
    ["loophost.on('exit', function() os.exit(6) end)"] = 6,
  }) do
    lu.assertEquals({ shell.run(ON_EXIT .. source) }, { "exit\n", "", status }, source)
  end
end

function TestCommandExit:testExitFromAFinalizer()
  local source = "kept = setmetatable({}, { __gc = function() os.exit(9) end })"
  lu.assertEquals({ shell.run(ON_EXIT .. source) }, { "exit\n", "", 9 })
end

function TestCommandExit:testFailureOnTheWayOutOutranksTheCode()
  lu.skipIf(not shell.has_io, "this build has no I/O")
  for _, exit in ipairs({ "os.exit(0)", "os.exit(true, true)" }) do
    assert_fails("require('loophost.fs').writeFile('no/such/folder', 'x') " .. exit, 1, "ENOENT")
  end
end

function TestCommandExit:testOutputOfAFinalizerThatCannotBeWritten()
  local code = shell.quote("kept = setmetatable({}, { __gc = function() io.write('late') end })")
  local _, err, status = shell.exec(LOOPHOST .. " -e " .. code .. " >/dev/full")
  lu.assertEquals({ err, status }, { "loophost: cannot write to standard output\n", 1 })
end

function TestCommandExit:testFailingExitHandler()
  assert_fails("require('loophost').on('exit', function() error('late') end)", 1, "late")
end

TestCommandStreams = {}

function TestCommandStreams:testReaderThatLeaves()
  local line = "trap '' PIPE; " .. LOOPHOST .. " -e 'while true do print(1) end' | head -1"
  lu.assertEquals({ shell.exec(line) }, { "1\n", "", 0 })
end

function TestCommandStreams:testFullDiskIsAnError()
  local _, err, status = shell.exec(LOOPHOST .. " -e 'print(1)' >/dev/full")
  lu.assertEquals({ err, status }, { "loophost: cannot write to standard output\n", 1 })
end

function TestCommandStreams:testFileNeverTakesTheNumberOfAClosedStream()
  shell.skip_on("windows", "Wine itself takes the number before the command starts")
  local code = shell.quote("local file = io.open('data', 'w') print('stray') file:close()")
  local line = ("%s -e %s >&- && cat data"):format(LOOPHOST, code)
  lu.assertEquals({ shell.exec(line, { cwd = shell.tempdir() }) }, { "", "", 0 })
end

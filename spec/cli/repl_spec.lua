local Child = require("spec.support.child")
local lu = require("luaunit")
local shell = require("spec.support.shell")

local CTRL_C, CTRL_D = "\3", "\4"
local READ_GOES_ON = "under Wine, Ctrl-C does not end a read of the console"

-- Wine's console redraws its screen with escape sequences and makes spaces of tabs, and its
-- Enter key is a carriage return.
local function adapt_to_wine(repl)
  local output, send = repl.output, repl.send
  local function read()
    local text = output:read(1)
    if text ~= "\27" then return text end
    repeat
      text = text .. assert(output:read(1))
    until text:find("%a$")
    local columns = text:match("(%d+)C")
    return columns and (columns == "1" and " " or "\t") or read()
  end
  function repl:send(text) send(self, (text:gsub("\n", "\r"))) end
  function repl:expect(text)
    self.output = { read = read }
    local ok, seen = pcall(Child.expect, self, text)
    self.output = output
    return ok and seen:gsub("(%S)   +", "%1\t") or error(seen, 2)
  end
end

local function start(options, environment)
  -- Wine makes the terminal raw only at the first read, which is after the first prompt.
  local mode = shell.system == "windows" and "-icanon -icrnl -echo" or ""
  local line = "stty cols 200 rows 500 %s; exec env LOOPHOST_HISTORY= TERM=dumb %s %s %s"
  line = line:format(mode, environment or "", shell.quote(shell.command), options or "")
  local repl = Child.on_terminal("sh -c " .. shell.quote(line))
  if shell.system == "windows" then adapt_to_wine(repl) end
  repl:expect("\n> ")
  return repl
end

-- Types a line, and returns what is printed between its echo and the next prompt.
local function enter(repl, line, prompt)
  prompt = prompt or "> "
  repl:send(line .. "\n")
  repl:expect(line)
  return repl:expect("\n" .. prompt):sub(2, -#prompt - 1)
end

TestRepl = {}

function TestRepl:testModulesOfTheCommandLine()
  local repl <close> = start("-l m=math")
  lu.assertEquals(enter(repl, "m == math"), "true\n")
end

function TestRepl:testExpressionsAndStatements()
  local repl <close> = start()
  lu.assertEquals(enter(repl, "x = 20"), "")
  lu.assertEquals(enter(repl, "x + 1, nil, 'é'"), "21\tnil\té\n")
  lu.assertEquals(enter(repl, ""), "")
  lu.assertEquals(enter(repl, "return x"), "20\n")
  lu.assertStrMatches(enter(repl, "Promise.new(function() end), 2"), ".*romise.*\t2\n")
  repl:send(CTRL_D)
  lu.assertEquals(select(2, repl:wait()), 0)
end

function TestRepl:testValuesAreShownByContent()
  local repl <close> = start()
  enter(repl, "cycle = { 1 } cycle.self = cycle")
  for entry, shown in pairs({
    ["{ 1, 'a\\n', b = { true } }"] = '{ 1, "a\\n", b = { true } }',
    ["{ ['end'] = 0.5, [9] = {} }"] = '{ [9] = {}, ["end"] = 0.5 }',
    ["cycle"] = "{ 1, self = (cycle) }",
    ["{{{{{{}}}}}}"] = "{ { { { {...} } } } }",
    ["{ '\\255' }"] = '{ "\\255" }',
    ["setmetatable({}, { __tostring = function() return 'own' end })"] = "own",
    ["setmetatable({}, { __tostring = error })"] = "(a table whose __tostring failed)",
    ["Promise.resolve({ 1 }, nil)"] = "Promise (fulfilled) { { 1 }, nil }",
    ["{ Promise.reject('no') }"] = '{ Promise (rejected) { "no" } }',
    ["Promise.new(function() end)"] = "Promise (pending)",
  }) do
    lu.assertEquals(enter(repl, entry), shown .. "\n")
  end
  lu.assertStrContains(enter(repl, "error({ code = 7 })"), "loophost: { code = 7 }\n")
  lu.assertStrContains(enter(repl, "pcall(await, Promise.delay(1e5):timeout(1))"), "ETIMEDOUT: ")
  local long = enter(repl, "table.pack(('x'):rep(500):byte(1, -1))")
  lu.assertStrMatches(long, "{\n  120, 120, .*%.%.%. 401 more,\n}\n")
  lu.assertTrue(#long < 600)
end

function TestRepl:testLoophostAndTheLastValue()
  local repl <close> = start()
  lu.assertEquals(enter(repl, "loophost == require('loophost')"), "true\n")
  enter(repl, "20, 1")
  enter(repl, "x = 1")
  lu.assertEquals(enter(repl, "_ + x"), "21\n")
end

function TestRepl:testHintForThen()
  local repl <close> = start()
  lu.assertStrContains(enter(repl, "Promise.resolve():then(print)"), ":andThen(")
end

function TestRepl:testCtrlCAtThePromptEndsNoChild()
  shell.skip_on("windows", "its console sends Ctrl-C to every process")
  lu.skipIf(not shell.has_io, "this build has no I/O")
  for _, terminal in ipairs({ "dumb", "xterm" }) do
    local repl <close> = start("", "TERM=" .. terminal)
    local options = "{ stdin = 'pipe', stdout = 'pipe' }"
    enter(repl, "spawn = require('loophost.process').spawn")
    enter(repl, "cat = await(spawn({ 'cat' }, " .. options .. "))")
    repl:send(CTRL_C)
    repl:expect("\n> ")
    enter(repl, "await(cat.stdin:write('alive\\n'))")
    lu.assertEquals(enter(repl, "await(cat.stdout:readLine())"), "alive\n")
  end
end

function TestRepl:testCtrlCReachesABusyTimerAtThePrompt()
  shell.skip_on("windows", READ_GOES_ON)
  local repl <close> = start()
  repl:send("do setTimeout(function() print(6 * 7) while true do end end, 50) end\n")
  repl:expect("42\n")
  repl:send("dropped" .. CTRL_C)
  repl:expect("interrupted")
  repl:expect("\n> ")
  lu.assertEquals(enter(repl, "1 + 1"), "2\n")
end

function TestRepl:testTerminalIsLeftAsItWas()
  shell.skip_on("windows", "Wine sets the terminal's mode itself")
  for _, ending in ipairs({ "os.exit", "os.execute, 50, 'kill $PPID'" }) do
    local line = "a=$(stty -g); LOOPHOST_HISTORY= TERM=xterm %s; [ $a = $(stty -g) ] && echo same"
    local repl <close> =
      Child.on_terminal("sh -c " .. shell.quote(line:format(shell.quote(shell.command))))
    repl:expect("\n> ")
    repl:send(("setTimeout(%s)\n"):format(ending == "os.exit" and "os.exit, 50" or ending))
    repl:expect("same\n")
  end
end

function TestRepl:testSigtermCleansUp()
  shell.skip_on("windows", "it has no SIGTERM to send")
  local repl <close> = start()
  enter(repl, "function bye() print(await(Promise.delay(1, 6 * 7))) end")
  enter(repl, "function f() local _ <close> = loophost.defer(bye) await(Promise.delay(1e6)) end")
  enter(repl, "async(f)()")
  repl:send("os.execute('kill $PPID')\n")
  repl:expect("42\n")
  lu.assertEquals(select(2, repl:wait()), 143)
end

function TestRepl:testEditingAndHistory()
  shell.skip_on("windows musl", "this machine's libedit is not for that system")
  lu.skipIf(not package.loadlib("libedit.so.2", "*"), "libedit is not installed")
  local LEFT, UP = "\27[D", "\27[A"
  local environment = "LC_ALL=C TERM=xterm LOOPHOST_HISTORY=" .. shell.tempdir() .. "/history"
  for _, keys in ipairs({ "#'é' * 1" .. LEFT .. "2", UP }) do
    local repl <close> = start("", environment)
    repl:send(keys .. "\n")
    repl:expect("\n42\n> ")
    repl:send(CTRL_D)
    lu.assertEquals(select(2, repl:wait()), 0)
  end
end

function TestRepl:testEntryOfSeveralLines()
  local repl <close> = start()
  enter(repl, "for i = 1, 2 do -- count", ">> ")
  lu.assertEquals(enter(repl, "print(i) end"), "1\n2\n")
  enter(repl, "1 +", ">> ")
  lu.assertEquals(enter(repl, "2"), "3\n")
end

function TestRepl:testAwait()
  local repl <close> = start("--clock=virtual")
  lu.assertEquals(enter(repl, "await(Promise.delay(1e7, 'a', 'b'))"), "a\tb\n")
  lu.assertStrContains(enter(repl, "await(Promise.new(function() end))"), "no work is left")
end

function TestRepl:testTicksRunBeforeThePrompt()
  local repl <close> = start()
  lu.assertEquals(enter(repl, "do nextTick(print, 'tick') end"), "tick\n")
end

function TestRepl:testTimersRunWhileItWaits()
  local repl <close> = start()
  repl:send("do setTimeout(print, 30, 6 * 7) end\n")
  repl:expect("42\n")
  repl:send("setTimeout(os.exit, 1, 3, true)\n")
  lu.assertEquals(select(2, repl:wait()), 3)
end

function TestRepl:testGoesOnAfterErrors()
  local repl <close> = start()
  lu.assertStrContains(enter(repl, "x = = 1"), "stdin:1: unexpected symbol")
  lu.assertStrContains(enter(repl, "error('boom')"), "stdin:1: boom")
  lu.assertStrContains(enter(repl, "await(Promise.reject(false))"), "false")
  local late =
    enter(repl, "setImmediate(error, 'late') await(Promise.new(setImmediate)) print('on')")
  lu.assertStrMatches(late, "loophost: late\n.*on\n")
  repl:send(CTRL_D)
  lu.assertEquals(select(2, repl:wait()), 0)
end

function TestRepl:testATracebackShowsOnlyTheEntry()
  local repl <close> = start()
  local report = "loophost: stdin:1: boom\nstack traceback:\n%s*%[C%]: in function 'error'\n"
  lu.assertStrMatches(enter(repl, "error('boom')"), report .. "%s*stdin:1: in main chunk\n")
end

function TestRepl:testEntriesMayTakeAwayGlobals()
  local repl <close> = start()
  enter(repl, "load, assert = nil")
  lu.assertStrContains(enter(repl, "x = = 1"), "stdin:1: unexpected symbol")
  lu.assertEquals(enter(repl, "1 + 1"), "2\n")
end

function TestRepl:testCtrlCDropsAnUnfinishedEntry()
  shell.skip_on("windows", READ_GOES_ON)
  local repl <close> = start()
  enter(repl, "if unfinished then", ">> ")
  repl:send(CTRL_C)
  repl:expect("\n> ")
  lu.assertEquals(enter(repl, "1 + 1"), "2\n")
end

function TestRepl:testCtrlCNeverLeaves()
  local repl <close> = start()
  for _, endless in ipairs({
    "while true do end",
    "await(Promise.delay(1e9))",
    "local function f() nextTick(f) nextTick(f) end f()",
  }) do
    repl:send("print(6 * 7) " .. endless .. "\n")
    repl:expect("42\n")
    repl:send(CTRL_C)
    repl:expect("\n> ")
    lu.assertEquals(enter(repl, "1 + 1"), "2\n")
  end
end

function TestRepl:testEndOfInputForAnEntryIsNotTheEnd()
  shell.skip_on("windows", "Ctrl-D is no end of input to its io.read")
  local repl <close> = start()
  repl:send("print(6 * 7) print(io.read())\n")
  repl:expect("42\n")
  repl:send(CTRL_D)
  repl:expect("nil\n> ")
  lu.assertEquals(enter(repl, "1 + 1"), "2\n")
end

function TestRepl:testRunawayThatSurvivesCtrlCDoesNotLockTheUserOut()
  shell.skip_on("windows", READ_GOES_ON)
  local repl <close> = start()
  enter(repl, "function f() nextTick(f) end")
  repl:send("require('loophost').unscoped(function() f() f() end) nextTick(print, 6 * 7)\n")
  repl:expect("42\n")
  repl:send(CTRL_C)
  repl:expect("\n> ")
  repl:send(CTRL_D)
  lu.assertEquals(select(2, repl:wait()), 0)
end

local Child = require("spec.support.child")
local lu = require("luaunit")
local shell = require("spec.support.shell")

local CTRL_C, CTRL_D = "\3", "\4"

local function start(options)
  local repl = Child.on_terminal(shell.quote(shell.command) .. " " .. (options or ""))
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
  local late = enter(repl, "setImmediate(error, 'late') return await(Promise.delay(20, 'on'))")
  lu.assertStrMatches(late, "loophost: late\n.*on\n")
  repl:send(CTRL_D)
  lu.assertEquals(select(2, repl:wait()), 0)
end

function TestRepl:testCtrlCNeverLeaves()
  local repl <close> = start()
  enter(repl, "if unfinished then", ">> ")
  repl:send(CTRL_C)
  repl:expect("\n> ")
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
  local repl <close> = start()
  repl:send("print(6 * 7) print(io.read())\n")
  repl:expect("42\n")
  repl:send(CTRL_D)
  repl:expect("nil\n> ")
  lu.assertEquals(enter(repl, "1 + 1"), "2\n")
end

function TestRepl:testRunawayThatSurvivesCtrlCDoesNotLockTheUserOut()
  local repl <close> = start()
  enter(repl, "function f() nextTick(f) end")
  repl:send("require('loophost').unscoped(function() f() f() end) nextTick(print, 6 * 7)\n")
  repl:expect("42\n")
  repl:send(CTRL_C)
  repl:expect("\n> ")
  repl:send(CTRL_D)
  lu.assertEquals(select(2, repl:wait()), 0)
end

local lu = require("luaunit")
local run = require("spec.support.view")
local shell = require("spec.support.shell")

local RACE = 'setTimeout(print, 0, "t")\nsetImmediate(print, "i")\n'
local DIFFERS = 'print("é")\nPromise.resolve("promise"):andThen(print)\nnextTick(print, "tick")\n'

TestCompare = {}

function TestCompare:testMarksTheFirstDifference()
  local expected = [[
     node    | node10  | browser
  1  é       | é       | é
> 2  tick    | tick    | promise
  3  promise | promise | tick

The first difference is in line 2.
]]
  local out, status = run("--compare", DIFFERS)
  lu.assertEquals({ out, status }, { expected, 0 })
end

function TestCompare:testShowsErrorsAndStatusAndNeverWaits()
  local out = run("--compare", 'Promise.reject("no") setTimeout(print, 1e7, "on")')
  lu.assertStrContains(out, "%(exit status 1%) +| on +| on\n", true)
  lu.assertStrContains(run("--compare", "io.write(1) os.exit(3)"), "All three agree.")
end

function TestCompare:testWrapsLongLinesAndShowsControlsAsText()
  local out = run("--compare", 'print(("x"):rep(15) .. "\\27\\255")', { COLUMNS = 48 })
  lu.assertStrContains(
    out,
    "  1  xxxxxxxxxxxx | xxxxxxxxxxxx | xxxxxxxxxxxx\n     xxx\\027\\255  |"
  )
end

function TestCompare:testColourOnlyOnATerminal()
  local function onTerminal(env)
    local line = ("env TERM=xterm %s %s --compare -e 'print(1)'"):format(
      env,
      shell.quote(shell.command)
    )
    local child <close> = require("spec.support.child").on_terminal(line)
    return (child:wait())
  end
  lu.assertStrContains(onTerminal("NO_COLOR="), "\27[1m")
  lu.assertNil(onTerminal("NO_COLOR=1"):match("\27%[%d+m"))
end

function TestCompare:testTakesTheScriptFromStandardInput()
  local out = shell.run({ options = { "--compare", "-" }, stdin = DIFFERS })
  lu.assertStrContains(out, "> 2  tick")
end

function TestCompare:testEndlessOutputIsRefused()
  local out, status = run("--compare", 'setInterval(print, 1, ("x"):rep(9999))')
  lu.assertEquals(
    { out, status },
    { "loophost: a run printed more than 4 MB: does the script end?\n", 1 }
  )
end

function TestCompare:testARunThatNeverEndsIsStopped()
  local refusal = "loophost: a run took more than 50 ms: does the script end?"
  for _, view in ipairs({ "--compare", "--explore" }) do
    for _, source in ipairs({ "setInterval(type, 1, 1)", "setTimeout(print, math.huge)" }) do
      local out, status = run(view .. " --timeout=50", source)
      lu.assertEquals({ out:sub(1, #refusal), status }, { refusal, 1 })
    end
  end
  -- The time includes the start of the run, which on Windows is that of a new process.
  local ms = shell.system == "windows" and 5000 or 1000
  lu.assertStrContains(run("--compare --timeout=" .. ms, "\nwhile true do end"), "s.lua:2:")
  lu.assertEquals(select(2, run("--timeout=50")), 2)
  lu.assertEquals(select(2, run("--compare --timeout=soon")), 2)
end

TestExploreOption = {}

function TestExploreOption:testListsEachOutputWithAKeyThatRepeatsIt()
  local expected = "--replay=v2n4\n  t\n  i\n\n--replay=v2n4-0.1\n  i\n  t\n\n"
  lu.assertEquals(
    run("--explore", RACE),
    expected .. "2 outputs (4 ms of slack, 3 runs, exhaustive over the clock)\n"
  )
  lu.assertEquals(run("--replay=v1n4", RACE), "t\ni\n")
  lu.assertEquals(run("--replay=v1n4-0.1", RACE), "i\nt\n")
  lu.assertEquals(run("--replay=v2n4-0.1", RACE), "i\nt\n")
  lu.assertEquals(run("--replay=v1b4", DIFFERS), "é\npromise\ntick\n")
end

function TestExploreOption:testEachRunStartsAfreshAndMayExitOrFail()
  local out =
    run("--explore", "N = (N or 0) + 1 setTimeout(os.exit, 0, N + 2) setImmediate(error, 'x')")
  lu.assertStrContains(out, "--replay=v2n4\n  (exit status 3)\n")
  lu.assertStrContains(out, "  loophost: x\n  (exit status 1)\n\n2 outputs")
end

function TestExploreOption:testReachesIntoRun()
  local source = ("require('loophost').run(function() %s end, { clock = 'real' })"):format(RACE)
  lu.assertStrContains(run("--explore", source), "2 outputs")
end

function TestExploreOption:testSlackAndSampling()
  local source = "setTimeout(print, 30, 'a') setTimeout(print, 10, 'b')"
  lu.assertStrContains(run("--explore", source), "1 output (4 ms")
  lu.assertStrContains(run("--explore --slack=20", source), "2 outputs (20 ms")
  lu.assertStrContains(run("--explore --slack=20 --runs=5 --seed=9", source), "sampled from seed 9")
end

function TestExploreOption:testAKeyThatDoesNotFitFails()
  local out, status = run("--replay=v1n4-9.1", RACE)
  lu.assertStrContains(out, "does not fit")
  lu.assertEquals(status, 1)
end

function TestExploreOption:testWrongCalls()
  for options, part in pairs({
    ["--explore --compare"] = "cannot be used with",
    ["--explore --trace"] = "cannot be used with",
    ["--explore --clock=real"] = "virtual clock only",
    ["--explore --slack=x"] = "slack must be a whole number",
    ["--slack=1"] = "needs --explore",
    ["--replay=v9n4"] = "another version",
    ["--replay="] = "is not a key",
    ["--replay=v1n4 --profile=browser"] = "--profile=node",
    ["--trace=t.txt"] = ".json or .html",
    ["--trace=missing/t.json"] = "cannot write the trace",
  }) do
    local out, status = run(options, "print('ran')")
    lu.assertStrMatches(out, "loophost: [^\n]*\n")
    lu.assertStrContains(out, part)
    lu.assertEquals(status, 2)
  end
end

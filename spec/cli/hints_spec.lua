-- Habits from JavaScript get their remedy in the report.
local lu = require("luaunit")
local shell = require("spec.support.shell")

local function hint_of(options)
  local _, err, status = shell.run(options)
  lu.assertEquals(status, 1)
  return err:match("\nhint: ([^\n]*)")
end

local PLACES = { "%s", "setImmediate(function() %s end)", "async(function() %s end)()" }

TestHints = {}

for name, slip in pairs({
  Console = { "console.log(1)", "print(" },
  Process = { "process.nextTick(print)", "nextTick(fn)" },
  ProcessModule = { "local process = {} process.nextTick(print)", "nextTick(fn)" },
  Constructor = { "Promise(function() end)", "Promise.new(" },
  ThenInAModule = { "assert(load('p:then(print)'))", ":andThen(" },
  Unref = { "local t = setTimeout(print, 1e6) t:unref()", "loophost.unref(" },
  Refresh = { "setTimeout(print, 1e6):refresh()", "loophost.refresh(" },
}) do
  TestHints["test" .. name] = function()
    for _, place in ipairs(PLACES) do
      lu.assertStrContains(hint_of(place:format(slip[1])), slip[2])
    end
    local stock = "local l = require('loophost') l.install() l.run(function() %s end)"
    lu.assertStrContains(hint_of({ source = stock:format(slip[1]), stock = true }), slip[2])
  end
end

function TestHints:testThen()
  lu.assertStrContains(hint_of("Promise.resolve():then(print)"), ":andThen(")
end

function TestHints:testAFileOfJavaScript()
  local folder, source = shell.tempdir(), "setTimeout(() => console.log(1))"
  for _, name in ipairs({ "puzzle.js", "puzzle.mjs" }) do
    local script = shell.write(folder .. "/" .. name, source)
    lu.assertStrContains(hint_of({ script = script }), "runs Lua, not JavaScript")
  end
  lu.assertNil(hint_of({ script = shell.write(folder .. "/puzzle.js.lua", source) }))
end

function TestHints:testOtherErrorsGetNone()
  for _, source in ipairs({ "local n = 1 n:move()", "consoles.log()", "x = = 1", "({})()" }) do
    lu.assertNil(hint_of(source), source)
  end
end

function TestHints:testErrorItselfIsUnchanged()
  local out =
    shell.run("print(console, select(2, pcall(await, Promise.try(load('console.log()')))))")
  lu.assertStrMatches(out, "nil\t[^\n]*%(global 'console'%)\n")
end

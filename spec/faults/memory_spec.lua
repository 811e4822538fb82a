-- The command under a limit on its memory. spec/c/memory_test.c fails each allocation in turn.
local lu = require("luaunit")
local shell = require("spec.support.shell")

local LIMIT = "ulimit -v 40000; exec " .. shell.quote(shell.command)

local function exhausts(source)
  return function()
    -- A sanitizer reserves terabytes of addresses as it starts.
    lu.skipIf(
      select(3, shell.exec(LIMIT .. " -e ''")) ~= 0,
      "this build cannot start under a limit"
    )
    local _, err, status = shell.exec(LIMIT .. " --profile=browser -e " .. shell.quote(source))
    lu.assertStrContains(err, "^loophost: [^\n]*not enough memory\n", true)
    lu.assertNotStrContains(err, "deferred clean-up")
    lu.assertEquals(status, 1)
  end
end

TestEndlessQueue = {
  testTicks = exhausts("local function f() nextTick(f) nextTick(f) end f()"),
  testTimers = exhausts("local function f() setTimeout(f) setTimeout(f) end f()"),
  testPromises = exhausts("local function f() return Promise.resolve():andThen(f) end f()"),
  testAsyncFunctions = function()
    shell.skip_on("x86", "there each of Lua's last collections can free enough for one call more")
    exhausts("local f f = async(function() await() f() f() end) f()")()
  end,
  testScopes = exhausts([[
    local scope = require("loophost").scope
    local function f() scope():run(setImmediate, f) scope():run(setImmediate, f) end f()]]),
  testNoHandlerKeepsItGoing = exhausts([[
    require("loophost").on("uncaughtException", function() end)
    local function f() nextTick(f) nextTick(f) end f()]]),
}

-- The command under a limit on its memory. spec/c/memory_test.c fails each allocation in turn.
local lu = require("luaunit")
local shell = require("spec.support.shell")

local function exhausts(source, kilobytes)
  local limited = ("ulimit -v %d; exec %s"):format(kilobytes or 40000, shell.quote(shell.command))
  return function()
    -- A sanitizer reserves terabytes of addresses as it starts.
    lu.skipIf(
      select(3, shell.exec(limited .. " -e ''")) ~= 0,
      "this build cannot start under a limit"
    )
    local _, err, status = shell.exec(limited .. " --profile=browser -e " .. shell.quote(source))
    lu.assertStrContains(err, "^loophost: [^\n]*not enough memory\n", true)
    lu.assertNotStrContains(err, "deferred clean-up")
    lu.assertEquals(status, 1)
  end
end

TestEndlessQueue = {
  testTicks = exhausts("local function f() nextTick(f) nextTick(f) end f()"),
  testTimers = exhausts("local function f() setTimeout(f) setTimeout(f) end f()"),
  testPromises = exhausts("local function f() return Promise.resolve():andThen(f) end f()"),
  -- Under some limits, memory runs out inside the functions, and so only rejects their promises.
  testAsyncFunctions = function()
    for kilobytes = 40000, 54000, 2000 do
      exhausts("local f f = async(function() await() f() f() end) f()", kilobytes)()
    end
  end,
  testScopes = exhausts([[
    local scope = require("loophost").scope
    local function f() scope():run(setImmediate, f) scope():run(setImmediate, f) end f()]]),
  testNoHandlerKeepsItGoing = exhausts([[
    require("loophost").on("uncaughtException", function() end)
    local function f() nextTick(f) nextTick(f) end f()]]),
}

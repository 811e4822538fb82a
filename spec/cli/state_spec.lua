-- The command replaces a few functions of Lua's libraries. Scripts must not be able to tell.
local lu = require("luaunit")
local shell = require("spec.support.shell")

local function assert_as_in_lua(source)
  local out, err, status = shell.run(source)
  lu.assertEquals({ err, status }, { "", 0 })
  lu.assertNotEquals(out, "")
  lu.assertEquals(out, (shell.run({ source = source, stock = true })))
end

TestOwnState = {}

function TestOwnState:testCoroutines()
  assert_as_in_lua([[
    local co = coroutine.create(function(...) print(coroutine.yield(...)) return 1, nil end)
    for i = 1, 3 do print(coroutine.resume(co, i, nil, "x")) end
    print(coroutine.resume(coroutine.running()))
    print(coroutine.resume(coroutine.create(error), false))
    print(pcall(coroutine.resume, 1))
    print(pcall(coroutine.wrap))
    local once = coroutine.wrap(function(...) return ... end)
    print(once(1, 2))
    print(pcall(function() once() end))
    print(pcall(function() coroutine.wrap(function() error("inner") end)() end))
    print(pcall(coroutine.wrap(function()
      local _ <close> = setmetatable({}, { __close = function(_, e) error("after " .. e, 0) end })
      error("first", 0)
    end)))
    local itself
    itself = coroutine.wrap(function() print(pcall(itself)) end)
    itself()
    print(select("#", coroutine.wrap(function() return ("x"):rep(5000):byte(1, -1) end)()))
    print(type(select(2, debug.getupvalue(once, 1))))
    local function nest() return coroutine.wrap(nest)() end
    print(select(2, pcall(nest)):match("C stack overflow"))]])
end

function TestOwnState:testFilesLeftToTheCollectorDoNotPileUp()
  local script =
    shell.write(shell.tempdir() .. "/a.lua", "for _ = 1, 5000 do assert(io.open(arg[0])) end")
  local line = ("ulimit -n 512; %s %s"):format(shell.quote(shell.command), script)
  lu.assertEquals({ shell.exec(line) }, { "", "", 0 })
end

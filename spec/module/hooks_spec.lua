-- What debug.sethook sets for a script reaches all of it, as coverage tools and debuggers expect.
local lu = require("luaunit")
local shell = require("spec.support.shell")

TestHooks = {}

-- Every line that ends in `hit()` runs, each by another way.
local EVERY_WAY = [[
local loophost, spec = require("loophost"), require("loophost.spec")
loophost.install()
local function hit() end
async(function()
  await(Promise.delay(1))
  hit()
end)()
loophost.run(function()
  setTimeout(function()
    hit()
  end)
  Promise.resolve():andThen(function()
    hit()
  end)
  await(Promise.map({ 1, 2 }, function()
    await(loophost.nextFrame())
    hit()
  end))
  local scope = loophost.scope()
  scope:run(async(function()
    local _ <close> = setmetatable({}, { __close = function()
      hit()
    end })
    local _ <close> = loophost.defer(function()
      await(Promise.delay(1))
      hit()
    end)
    await(Promise.delay(1000))
  end))
  await(scope:cancel())
  hit()
end, { clock = "virtual" })
spec.async(function()
  await(Promise.delay(1))
  hit()
end)()
]]

local function assertAllHit(wasHit)
  local number = 0
  for line in EVERY_WAY:gmatch("(.-)\n") do
    number = number + 1
    if line:find("^ *hit%(%)$") then lu.assertTrue(wasHit(number), "line " .. number) end
  end
end

for name, stock in pairs({ InTheCommand = false, InStockLua = true }) do
  TestHooks["testReachesEverything" .. name] = function()
    local path = shell.write(shell.tempdir() .. "/covered.lua", EVERY_WAY)
    local out, err = shell.run({
      stock = stock,
      args = { path },
      source = [[
        local loophost, chunk = require("loophost"), assert(loadfile(...))
        loophost.async(type)(1) -- leaves a coroutine in the pool
        debug.sethook(function(_, line)
          if debug.getinfo(2, "S").source:find("covered") then io.write("<", line, ">") end
        end, "l")
        chunk()]],
    })
    lu.assertEquals(err, "")
    assertAllHit(function(line) return out:find("<" .. line .. ">") ~= nil end)
  end

  TestHooks["testComesAndGoesMidway" .. name] = function()
    local out, err = shell.run({
      stock = stock,
      source = [[
        local loophost, calls = require("loophost"), 0
        loophost.install()
        local function marked() end
        local function count() calls = calls + (debug.getinfo(2, "f").func == marked and 1 or 0) end
        loophost.run(function()
          for ms = 10, 50, 20 do
            async(function() marked(await(Promise.delay(ms))) end)()
          end
          setTimeout(debug.sethook, 20, count, "c")
          await(Promise.delay(40))
          print(debug.gethook() == count)
          debug.sethook()
          setTimeout(async(marked), 1)
        end, { clock = "virtual" })
        print(calls, debug.gethook())]],
    })
    lu.assertEquals({ out, err }, { "true\n1\tnil\n", "" })
  end
end

-- As local-lua-debugger-vscode does, it fails in a coroutine that its coroutine.create never made.
function TestHooks.testADebuggerMeetsOnlyCoroutinesThatItKnows()
  local out, err = shell.run({
    stock = true,
    source = [[
      local loophost = require("loophost")
      loophost.install()
      async(type)(1) -- leaves a coroutine in the pool
      async(function() tostring(await(Promise.delay(1, 1))) end)()
      local create, known, lines = coroutine.create, { [coroutine.running()] = true }, {}
      local function hook(_, line) lines[line] = assert(known[coroutine.running()]) end
      function coroutine.create(fn)
        local thread = create(fn)
        known[thread] = true
        return thread
      end
      debug.sethook(hook, "l")
      loophost.run(function()
        for _ = 1, 3 do await(async(function()
          return await(Promise.delay(1))
        end)()) end
      end)
      print(lines[15])
      debug.sethook(function() end, "l")
      for _, wrong in ipairs({ false, coroutine.running(), (next(known)) }) do
        function coroutine.create() return wrong end
        print(loophost.run(function() return await("runs") end))
      end]],
  })
  lu.assertEquals({ out, err }, { "true\nruns\nruns\nruns\n", "" })
end

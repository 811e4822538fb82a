-- A finalizer can run at any allocation, and cancel the scope of the call that is under way.
local fs = require("loophost.fs")
local lu = require("luaunit")
local servers = require("spec.io.http.servers")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

-- Runs `work` again and again, and cancels it at its first collection, then its second, and so on.
local SWEEP = [[
  local loophost = require("loophost")
  local left, scope
  local function arm()
    setmetatable({}, { __gc = function()
      left = left and left - 1
      if left == 0 then scope:cancel() elseif left then arm() end
    end })
  end
  loophost.on("unhandledRejection", function() end)
  loophost.on("uncaughtException", function() end)
  collectgarbage("incremental", 1, 1000, 40)
  if _VERSION ~= "Lua 5.4" then
    collectgarbage("param", "pause", 1)
    collectgarbage("param", "stepmul", 0)
  end
  for count = 1, 300 do
    scope = loophost.scope()
    local ended, resolve = Promise.withResolvers()
    collectgarbage()
    left = count
    arm()
    pcall(scope.run, scope, async(function()
      local _ <close> = setmetatable({}, { __close = function() resolve() end })
      work()
    end))
    pcall(await, ended:timeout(left > 0 and 5000 or 0))
    local wasCancelled = left <= 0
    left = nil
    scope:cancel()
    if not wasCancelled then break end
    CANCELS = count
  end
  io.write(CANCELS)]]

local function sweep(work, argument)
  local source = ("local it = ...; local function work() %s end\n%s"):format(work, SWEEP)
  lu.assertTrue(tonumber((support.run({ source = source, args = { argument } }))) > 3)
end

TestIoFinalizers = support.suite()

function TestIoFinalizers.testInAFetch()
  local server <close> = servers.node()
  sweep('await(await(require("loophost.http").fetch(it)):text())', server.url .. "/hello")
end

function TestIoFinalizers.testInAWatch()
  local dir = shell.tempdir()
  await(fs.mkdir(dir .. "/inner"))
  sweep('await(require("loophost.fs").watch(it, { recursive = true })):close()', dir)
end

function TestIoFinalizers.testInAWorker()
  local path = support.script([[
    local parent = require("loophost.worker").parent
    for _ = 1, 3 do parent:postMessage({ { "a" }, { ("b"):rep(100) } }) end]])
  sweep(
    [[local w = require("loophost.worker").new(it)
    w:addEventListener("message", function() end)
    await(w:wait())]],
    path
  )
end

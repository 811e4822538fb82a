-- How I/O fits into the loop: its order, its clocks, and the ways in which a loop can end.
local lu = require("luaunit")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

TestIoLoop = {}

function TestIoLoop:testOrderIsNodes()
  shell.skip_on("windows", "it has no way to send a signal")
  local out = support.run({ script = "spec/io/order/programs.lua" })
  lu.assertEquals(out, shell.read("spec/io/order/node.txt"))
end

function TestIoLoop:testResultsKnownAtOnceComeInThePendingPhase()
  local out = support.run([[
    local a = require("spec.io.support").pair()
    await(Promise.delay(1))
    setImmediate(print, "immediate")
    a:write("x"):andThen(function() print("written") end)
    require("loophost.process").spawn({ "/none" }):catch(function() print("failed") end)
    nextTick(print, "tick")]])
  lu.assertEquals(out, "tick\nwritten\nfailed\nimmediate\n")
end

function TestIoLoop:testVirtualClockWaitsForRealIo()
  local source = [[
    local child = await(require("loophost.process").spawn(arg))
    print(await(child:wait():timeout(20000)).status)
    IDLE = require("spec.io.support").pair()
    await(Promise.delay(3600e3))]]
  local args = support.program("await(Promise.delay(20))")
  local out = support.run({ source = source, args = args, options = { "--clock=virtual" } })
  lu.assertEquals(out, "0\n")
end

function TestIoLoop:testScenarioLeavesNothingOpen()
  shell.skip_on("windows", "it has no list of descriptors")
  local out = support.run([[
    local net, support = require("loophost.net"), require("spec.io.support")
    local before = support.descriptors()
    local scenario = require("loophost.spec").async(function()
      local a, b = support.pair()
      a:write("x")
      print(await(b:read():timeout(20000)))
      KEPT = { a, b }
    end)
    scenario()
    scenario()
    print(support.descriptors() - before, select(2, pcall(await, KEPT[1]:read())).code)]])
  lu.assertEquals(out, "x\nx\n0\tEBADF\n")
end

function TestIoLoop:testExplorerVariesOnlyWhatCanRace()
  local out = support.run([[
    local fs = require("loophost.fs")
    local function orders(scenario)
      local found = {}
      for i, outcome in ipairs(require("loophost.spec").explore(scenario)) do
        found[i] = table.concat(outcome.order)
      end
      table.sort(found)
      return table.concat(found, " ")
    end
    -- On a busy machine a call can take longer than the explorer waits, and is then no race.
    local both
    for _ = 1, 20 do
      both = orders(function(log)
        for _, name in ipairs({ "a", "b" }) do fs.stat("/"):andThen(function() log(name) end) end
      end)
      if #both > 2 then break end
    end
    print(both)
    print(orders(function(log)
      local file = await(fs.open("/dev/null", "w"))
      for i = 1, 4 do file:write("x"):andThen(function() log(i) end) end
    end))]])
  lu.assertEquals(out, "ab ba\n1234\n")
end

function TestIoLoop:testEachModuleLoadsFirstUnderTheStockInterpreter()
  for _, name in ipairs({ "fs", "net", "process", "worker" }) do
    local source = ([[
      require("loophost.%s")
      local loophost = require("loophost")
      print(loophost.run(function()
        return loophost.await(require("loophost.fs").stat("/")).type
      end))]]):format(name)
    lu.assertEquals(support.run({ source = source, stock = true }), "directory\n")
  end
end

local IN_FLIGHT = [[
  local loophost = require("loophost")
  loophost.install()
  local fs, net = require("loophost.fs"), require("loophost.net")
  local process, worker = require("loophost.process"), require("loophost.worker")
  if worker.parent then while true do end end
  local function start()
    local server = await(net.listen("127.0.0.1", 0, function(peer) peer:write(("x"):rep(2e7)) end))
    KEPT = await(net.connect(server:address()))
    await(KEPT:read())
    local file, out = await(fs.open(arg[0])), await(fs.open("out", "w"))
    local argv = { arg[1], "-e", "setTimeout(type, 60000)" }
    local child = await(process.spawn(argv, { stdout = "pipe" }))
    child.stdout:read()
    worker.new(arg[0]):postMessage({ "unread" })
    loophost.on("SIGHUP", print)
    for _ = 1, 20 do
      fs.readFile(arg[0])
      fs.open(arg[0])
      fs.writeFile("copy", "text")
      file:readLine()
      out:write("text")
      net.connect("localhost", select(2, server:address()))
      net.listen("localhost", 0, print)
    end
    out:close()
    process.stdin:read()
  end
]]

-- A build with sanitizers also finds the leaks here, and says so on standard error.
function TestIoLoop:testEndsWithOperationsInFlight()
  for ending, expected in pairs({
    ["start() os.exit(3, true)"] = 3,
    ["start() error('stop', 0)"] = 1,
    ["local scope <close> = loophost.scope() await(scope:run(async(start)))"] = 0,
  }) do
    for _, stock in ipairs({ false, true }) do
      local source = IN_FLIGHT .. "loophost.run(function() " .. ending .. " end)"
      local options = { source = source, stock = stock, args = { shell.executable } }
      options.cwd = shell.tempdir()
      local _, err, status = shell.run(options)
      lu.assertEquals(status, expected, ending .. "\n" .. err)
      lu.assertNotStrContains(err, "Sanitizer")
    end
  end
end

function TestIoLoop:testRandomCallsLeaveNothingBehind()
  local steps = shell.system == "windows" and 400 or 1500 -- Wine is slow to start a child
  for seed = 1, 3 do
    local source = shell.read("spec/io/chaos.lua")
    local out = support.run({
      source = source,
      args = { seed, steps, shell.executable },
      cwd = shell.tempdir(),
    })
    lu.assertEquals(out, "0\t0\n")
  end
end

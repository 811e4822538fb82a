-- No descriptor, failure or part of the output is lost in silence.
local loophost = require("loophost")
local lu = require("luaunit")
local net = require("loophost.net")
local process = require("loophost.process")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local pair, rejects = support.pair, support.assertRejects

local LARGE = ("x"):rep(1 << 25) -- more than the system's buffers take

TestIoLosses = support.suite()

-- ---- Descriptors ----

function TestIoLosses.testAStreamThatIsSpentGivesItsDescriptorBack()
  shell.skip_on("windows", "it has no list of descriptors")
  local leaked = support.watchDescriptors()
  local child, a, b = await(process.spawn({ "echo" }, { stdout = "pipe" })), pair()
  a:shutdown()
  b:shutdown()
  local streams = { child.stdout, a, b }
  for _, stream in ipairs(streams) do
    await(stream:readAll())
  end
  await(child:wait()) -- until then, a descriptor stands for the child
  lu.assertEquals(leaked(), {})
  for _, stream in ipairs(streams) do
    lu.assertNil(await(stream:read()))
    await(stream:close())
  end
end

function TestIoLosses.testGarbageNeverTakesAllTheDescriptors()
  shell.skip_on("windows", "it has no ulimit")
  local command = support.command([[
    local fs, net = require("loophost.fs"), require("loophost.net")
    local process = require("loophost.process")
    collectgarbage("stop")
    local kept = {}
    for i = 1, tonumber(arg[1]) do kept[i] = assert(io.open(arg[0])) end
    local server <close> = await(net.listen("127.0.0.1", 0, function(peer) peer:write("hi") end))
    for _ = 1, 300 do await(await(net.connect(server:address())):read()) end
    for _ = 1, 300 do await(fs.open(arg[0])) end
    for _ = 1, 60 do await(await(process.spawn({ "true" }, { stdin = "pipe" })):wait()) end]])
  for _, kept in ipairs({ 0, 60 }) do
    lu.assertEquals({ shell.exec("ulimit -n 100; " .. command .. " " .. kept) }, { "", "", 0 })
  end
end

function TestIoLosses.testKeptConnectionsMakeWayForAFileCall()
  shell.skip_on("windows", "it has no ulimit")
  local server <close> = require("spec.io.http.servers").node()
  local command = support.command([[
    local fs, kept = require("loophost.fs"), {}
    await(await(require("loophost.http").fetch(... .. "/hello")):text())
    local function takeAll()
      repeat kept[#kept + 1] = io.open(arg[0]) or false until not kept[#kept]
    end
    takeAll()
    for i = 1, 3 do fs.appendFile("file", i) end
    print(await(fs.readFile("file")))
    takeAll()
    print(select(2, pcall(await, fs.readFile("file"))).code)]])
  local line = "ulimit -n 64; " .. command .. " " .. server.url
  lu.assertEquals({ shell.exec(line, { cwd = shell.tempdir() }) }, { "123\nEMFILE\n", "", 0 })
end

function TestIoLosses.testAPeerThatTakesNothingIsGivenUp()
  local out = support.run([[
    local net, failed, fail = require("loophost.net"), Promise.withResolvers()
    require("loophost").on("uncaughtException", type)
    local server <close> = await(net.listen("127.0.0.1", 0, function(peer)
      peer:write(("x"):rep(1 << 25)):catch(fail)
      error("broken")
    end))
    CLIENT = await(net.connect(server:address()))
    print(await(failed).code, #require("loophost").pending())]])
  lu.assertEquals(out, "ETIMEDOUT\t1\n") -- the server is all that is left
end

-- ---- Output that is cut short ----

function TestIoLosses.testTheReceiverCanTell()
  shell.skip_on("windows", "Wine's recv takes a reset for the end")
  for _, cut in ipairs({
    function(scope) scope:cancel() end,
    function(_, client) rejects("ETIMEDOUT", client:close():timeout(1)) end,
  }) do
    local scope, accepted, accept = loophost.scope(), Promise.withResolvers()
    local server <close> = await(net.listen(support.host, 0, accept))
    local client = await(scope:run(net.connect, server:address()))
    client:write(LARGE):catch(type)
    cut(scope, client)
    rejects("ECONNRESET", await(accepted):readAll())
  end
end

function TestIoLosses.testTheReceiverCanTellAfterAnExit()
  shell.skip_on("windows", "Wine's recv takes a reset for the end")
  local accepted, accept = Promise.withResolvers()
  local server <close> = await(net.listen(support.host, 0, accept))
  local source = [[
    await(require("loophost.net").connect(...)):write(("x"):rep(1 << 25))
    os.exit()]]
  await(process.run(support.program(source, server:address())))
  rejects("ECONNRESET", await(accepted):readAll())
end

function TestIoLosses.testAResetThatAWriteHeardIsNoEnd()
  local a, b = pair()
  await(a:write("unread"))
  await(b:close())
  repeat
  until not pcall(await, a:write("x"))
  rejects("ECONNRESET", a:readAll())
end

-- ---- Failed writes ----

function TestIoLosses.testCloseRejectsAfterAFailedWrite()
  local a, b = pair()
  local written = a:write(LARGE)
  await(b:close())
  local _, err = pcall(await, written)
  a:close() -- what has been told once needs no second handler
  await(Promise.delay(2))
  rejects(err.code, a:close())
end

function TestIoLosses.testAFailedWriteNamesItsLine()
  for _, write in ipairs({
    "file:write('x')",
    "file:close() file:write('x')",
    "fs.writeFile('/dev/full', 'x')",
    "fs.writeFile('/dev/full', 'x') os.exit()",
  }) do
    local start = "fs = require('loophost.fs')\nfile = await(fs.open('/dev/full', 'w'))\n"
    local _, err = shell.run(start .. write .. "\nawait(Promise.delay(5000))")
    lu.assertStrMatches(err, ".*, called at [^\n]*:3%f[%D].*")
  end
end

local FULL = [[
  local exit = os.exit
  local loophost, fs = require("loophost"), require("loophost.fs")
  local await, scope = loophost.await, loophost.scope()
  loophost.run(function()
    local file = await(%s:run(fs.open, "/dev/full", "w"))
    %s
  end)]]

function TestIoLosses.testAFailureThatOutlivesItsPromiseIsReported()
  for _, case in ipairs({
    { "scope", "scope:run(file.write, file, 'x') scope:cancel()" },
    { "loophost.scope()", "scope:run(file.write, file, 'x') scope:cancel()" },
    {
      "scope",
      "scope:run(file.write, file, 'x') scope:pause()"
        .. " await(loophost.Promise.delay(50)) scope:cancel()",
    },
    { "scope", "loophost.Promise.race({ file:write('x'), 1 })" },
    { "scope", "file:write('x') os.exit(0)" },
    -- A DLL hears of the exit too late.
    shell.system ~= "windows" and { "scope", "file:write('x') exit(0)", stock = true } or nil,
  }) do
    local _, err, status = shell.run({ source = FULL:format(case[1], case[2]), stock = case.stock })
    lu.assertEquals(status, 1, case[2])
    lu.assertEquals(select(2, err:gsub("ENOSPC[^\n]*/dev/full", "")), 1, err)
  end
end

function TestIoLosses.testAFileGetsItsWritesWhileNothingElseIsOpen()
  local out = support.run({
    source = [[
      local scope = require("loophost").scope()
      local file = await(scope:run(require("loophost.fs").open, "out", "w"))
      for _ = 1, 3 do scope:run(file.write, file, "text") end
      scope:cancel()
      repeat await(Promise.delay(1)) until io.open("out"):read("a") == "texttexttext"
      print("written")]],
    cwd = shell.tempdir(),
    timeout = 10,
  })
  lu.assertEquals(out, "written\n")
end

function TestIoLosses.testASavedExitFinishesAFile()
  shell.skip_on("windows", "a DLL hears of the exit too late")
  local folder = shell.tempdir()
  local source = [[
    local exit, loophost = os.exit, require("loophost")
    loophost.run(function()
      local file = loophost.await(require("loophost.fs").open("out", "w"))
      for _ = 1, 1000 do file:write(("x"):rep(1000)) end
      exit(0)
    end)]]
  support.run({ source = source, stock = true, cwd = folder })
  lu.assertEquals(#shell.read(folder .. "/out"), 1000000)
end

-- File calls take effect in the order in which they were made, and so do those of one open file.
local fs = require("loophost.fs")
local lu = require("luaunit")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local rejects = support.assertRejects

local function fileWith(content) return shell.write(shell.tempdir() .. "/file", content) end

TestIoFileOrder = support.suite()

-- ---- Calls on paths ----

function TestIoFileOrder.testAppendsKeepTheirOrderUnderEveryName()
  local dir, expected = shell.tempdir(), {}
  for i = 1, 300 do
    expected[i] = i .. ","
    fs.appendFile(dir .. (i % 2 == 0 and "/log" or "/./log"), expected[i])
  end
  lu.assertEquals(await(fs.readFile(dir .. "/log")), table.concat(expected))
end

function TestIoFileOrder.testEachCallSeesThoseBeforeItAndNoneAfter()
  local dir = shell.tempdir()
  for i = 1, 30 do
    fs.mkdir(dir .. "/a")
    fs.writeFile(dir .. "/a/file", ("old"):rep(10000))
    fs.writeFile(dir .. "/a/file", i)
    fs.rename(dir .. "/a", dir .. "/b")
    local content, names = fs.readFile(dir .. "/b/file"), fs.readdir(dir)
    await(fs.remove(dir .. "/b", { recursive = true }))
    lu.assertEquals({ await(content), await(names) }, { tostring(i), { "b" } })
  end
end

function TestIoFileOrder.testAPipeHoldsUpOnlyTheWritesToIt()
  shell.skip_on("windows", "it has no FIFOs")
  local dir, expected = shell.tempdir(), {}
  shell.exec("mkfifo pipe deaf", { cwd = dir })
  local writes = {}
  for i = 1, 20 do
    expected[i] = i .. ","
    writes[i] = fs.appendFile(dir .. "/pipe", expected[i])
  end
  await(fs.writeFile(dir .. "/other", "x"))
  local scope = require("loophost").scope()
  scope:run(fs.writeFile, dir .. "/deaf", "x")
  await(scope:cancel()) -- nor does it hold up a stop
  local reader <close> = await(fs.open(dir .. "/pipe", "r+"))
  await(Promise.all(writes))
  lu.assertEquals(await(reader:read(#table.concat(expected))), table.concat(expected))
end

function TestIoFileOrder.testAnExitFinishesTheChangesInOrder()
  local dir = shell.tempdir()
  local source = [[
    local fs = require("loophost.fs")
    for i = 1, 9 do fs.appendFile("draft", i) fs.stat("draft") end
    fs.rename("draft", "done")
    os.exit()]]
  support.run({ source = source, cwd = dir })
  lu.assertEquals(shell.read(dir .. "/done"), "123456789")
end

-- ---- One open file ----

function TestIoFileOrder.testAFileThatHasGrownIsReadOn()
  local path = fileWith("one\n")
  local file <close> = await(fs.open(path))
  lu.assertEquals({ await(file:read(99)), await(file:read(99)) }, { "one\n" })
  await(fs.appendFile(path, "two\nthree"))
  lu.assertEquals({ await(file:readLine()), await(file:readAll()) }, { "two", "three" })
  await(fs.appendFile(path, "four\n"))
  lu.assertEquals(file:lines()(), "four")
end

function TestIoFileOrder.testLinesAtHandDoNotOvertakeASeek()
  local file <close> = await(fs.open(fileWith("a\nb\nc\n")))
  local nextLine = file:lines()
  lu.assertEquals(nextLine(), "a")
  file:seek("set", 4)
  lu.assertEquals(nextLine(), "c")
end

-- The same random calls are made on one of Lua's files, and on a stream with hardly an await.
function TestIoFileOrder.testRandomCallsGiveWhatLuasFilesGive()
  local path, modelPath = fileWith(""), fileWith("")
  for seed = 1, 20 do
    math.randomseed(seed)
    local start = ("line\n"):rep(math.random(0, 40))
    shell.write(path, start)
    shell.write(modelPath, start)
    local file, model = await(fs.open(path, "r+")), assert(io.open(modelPath, "r+b"))
    model:setvbuf("no")
    local results, expected = {}, {}
    for i = 1, 60 do
      local n, at = math.random(12), model:seek()
      local size = model:seek("end")
      model:seek("set", at)
      local calls = {
        function() return file:read(n), model:read(n) end,
        function() return file:readLine(), model:read("l") end,
        function() return file:write(i .. "\n"), model:write(i .. "\n") and nil end,
        function() return file:seek("set", n), model:seek("set", n) end,
        function() return file:seek("cur", -(at % n)), model:seek("cur", -(at % n)) end,
        function() return file:seek("end"), model:seek("end") end,
        function() return file:seek(), at end,
        function()
          return file:stat():andThen(function(stat) return stat.size end), size
        end,
      }
      results[i], expected[i] = calls[math.random(#calls)]()
      if math.random(10) == 1 then await(results[i]) end
    end
    for i = 1, #results do
      lu.assertEquals(await(results[i]), expected[i], ("seed %d, call %d"):format(seed, i))
    end
    model:close()
    await(file:close())
    lu.assertEquals(shell.read(path), shell.read(modelPath))
  end
end

function TestIoFileOrder.testWritesLandInTheirPlacesAfterACancelOrAnExit()
  for _, ending in ipairs({ "scope:cancel()", "os.exit()", "file:close()" }) do
    local path = fileWith("0123456789")
    local source = [[
      local scope = require("loophost").scope()
      local file = await(scope:run(require("loophost.fs").open, ..., "r+"))
      await(file:read(2))
      scope:run(function()
        file:write("a") file:seek("cur", 2) file:write("b") file:sync()
        file:seek("end") file:write("c")
      end)
    ]]
    support.run({ source = source .. ending, args = { path } })
    lu.assertEquals(shell.read(path), "01a34b6789c", ending)
  end
end

function TestIoFileOrder.testAFailedSeekKeepsTheInputButNoWriteThatCountedOnIt()
  local path = fileWith("abc")
  local file = await(fs.open(path, "r+"))
  lu.assertEquals(await(file:read(1)), "a")
  rejects("EINVAL", file:seek("set", -1))
  rejects("EINVAL", file:seek("cur", math.mininteger))
  lu.assertEquals(await(file:read(1)), "b")
  file:seek("set", -1):catch(type)
  rejects("EINVAL", file:write("x"))
  rejects("EINVAL", file:close())
  rejects("EBADF", file:seek())
  lu.assertEquals(shell.read(path), "abc")
end

function TestIoFileOrder.testSyncFollowsTheWritesBeforeIt()
  local path = fileWith("")
  local file <close> = await(fs.open(path, "w"))
  file:write("one")
  file:write("two")
  lu.assertEquals(file:unsent(), 6)
  await(file:sync())
  lu.assertEquals({ shell.read(path), file:unsent() }, { "onetwo", 0 })
  local own, named = await(file:stat()), await(fs.stat(path))
  lu.assertEquals({ own.dev, own.ino, own.size }, { named.dev, named.ino, 6 })
  lu.assertNotEquals(own.ino, await(fs.stat(fileWith(""))).ino)
end

function TestIoFileOrder.testSyncRejectsAfterAFailedWrite()
  local file = await(fs.open("/dev/full", "w"))
  file:write("x"):catch(type)
  rejects("ENOSPC", file:sync())
  rejects("ENOSPC", file:sync())
end

function TestIoFileOrder.testASocketHasUnsentBytesButNoPosition()
  local a, b = support.pair()
  rejects("ENOTSUP", a:seek())
  local size = 1 << 25
  local written = { a:write(("x"):rep(size)), a:write("y") }
  lu.assertTrue(a:unsent() > 0)
  await(b:read(size + 1))
  await(Promise.all(written))
  lu.assertEquals(a:unsent(), 0)
end

local fs = require("loophost.fs")
local lu = require("luaunit")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local rejects = support.assertRejects

local ALL_BYTES = ""
for byte = 0, 255 do
  ALL_BYTES = ALL_BYTES .. string.char(byte)
end

local function sh(line, dir) lu.assertEquals({ shell.exec(line, { cwd = dir }) }, { "", "", 0 }) end

TestIoFiles = support.suite()

function TestIoFiles.testContentIsBinarySafe()
  local path = shell.tempdir() .. "/é ü.bin"
  for _, content in ipairs({ ALL_BYTES:rep(3000), "", "\r\n\0" }) do
    await(fs.writeFile(path, content))
    lu.assertTrue(await(fs.readFile(path)) == content)
  end
  await(fs.appendFile(path, "more"))
  lu.assertEquals(shell.read(path), "\r\n\0more")
end

function TestIoFiles.testErrorsHaveACodeAndReadWell()
  local dir = shell.tempdir()
  local err = rejects("ENOENT", fs.readFile(dir .. "/none"))
  lu.assertEquals(tostring(err), "ENOENT: no such file or directory, readFile '" .. dir .. "/none'")
  lu.assertEquals(err.message, tostring(err))
  rejects("EISDIR", fs.readFile(dir))
  rejects("EISDIR", fs.open(dir))
  rejects("EISDIR", fs.writeFile(dir, "x"))
  rejects("ENOENT", fs.writeFile(dir .. "/a/b", "x"))
  rejects("ENOSPC", fs.writeFile("/dev/full", "x"))
  rejects("ENOSPC", await(fs.open("/dev/full", "w")):write("x"))
end

function TestIoFiles.testWrongArgumentsRaiseAtOnce()
  lu.assertErrorMsgContains("zero byte", fs.readFile, "a\0b")
  lu.assertErrorMsgContains("string expected", fs.writeFile, "a", {})
  lu.assertErrorMsgContains('"r+", "w", "a" or "wx"', fs.open, "a", "rw")
  lu.assertErrorMsgContains("unknown option 'recurse'", fs.remove, "a", { recurse = true })
  lu.assertErrorMsgContains("must be a boolean", fs.mkdir, "a", { recursive = 1 })
end

function TestIoFiles.testReadsFilesThatHideTheirSize()
  lu.assertStrContains(await(fs.readFile("/proc/self/status")), "Threads:")
  local source = 'io.write(await(require("loophost.fs").readFile("/dev/stdin")))'
  lu.assertEquals(shell.exec("echo piped | " .. support.command(source)), "piped\n")
end

function TestIoFiles.testAnExitDoesNotWaitForAPipeThatWasGivenUp()
  shell.skip_on("windows", "it makes a FIFO")
  local source = [[
    pcall(await, require("loophost.fs").readFile("/dev/stdin"):timeout(100))
    io.write("gave up")
    os.exit(0)]]
  -- The shell holds the other end for as long as the command runs.
  local line = "mkfifo pipe; exec 3<>pipe; echo a >&3; " .. support.command(source) .. " <pipe 3>&-"
  lu.assertEquals({ shell.exec(line, { cwd = shell.tempdir() }) }, { "gave up", "", 0 })
end

function TestIoFiles.testRefusesAFileAboveTheLimit()
  local dir = shell.tempdir()
  sh("truncate -s 3G sparse", dir)
  rejects("EFBIG", fs.readFile(dir .. "/sparse"))
end

function TestIoFiles.testFailedWriteLeavesTheOldContent()
  shell.skip_on("windows", "it sets a limit on the size of files")
  local dir = shell.tempdir()
  sh("printf old > plain; printf old > linked; ln linked twin", dir)
  local out = shell.exec("ulimit -f 8; " .. support.command([[
    for _, name in ipairs({ "plain", "linked", "new" }) do
      print(select(2, pcall(await, require("loophost.fs").writeFile(name, ("x"):rep(1e5)))).code)
    end]]), { cwd = dir })
  lu.assertEquals(out, "EFBIG\nEFBIG\nEFBIG\n")
  lu.assertEquals(shell.read(dir .. "/plain") .. shell.read(dir .. "/linked"), "oldold")
  lu.assertEquals(await(fs.readdir(dir)), { "linked", "plain", "twin" })
end

function TestIoFiles.testWriteKeepsModeAndLinks()
  shell.skip_on("windows", "it has no modes")
  local dir = shell.tempdir()
  sh("echo old > a; chmod 751 a; ln -s a soft; ln -s b dangling; echo old > c; ln c hard", dir)
  await(fs.writeFile(dir .. "/soft", "1"))
  await(fs.writeFile(dir .. "/dangling", "2"))
  lu.assertEquals(shell.read(dir .. "/a") .. shell.read(dir .. "/b"), "12")
  lu.assertEquals(await(fs.stat(dir .. "/a")).mode, tonumber("751", 8))
  sh("test -L soft -a -L dangling", dir)
  for _, content in ipairs({ "longer than it was", "short", "" }) do
    await(fs.writeFile(dir .. "/hard", content))
    lu.assertEquals(shell.read(dir .. "/c"), content)
  end
end

function TestIoFiles.testWritesToStandardOutput()
  local command = support.command([[
    local fs = require("loophost.fs")
    io.write("a")
    await(fs.writeFile("/dev/stdout", "b"))
    local out = await(fs.open("/dev/stdout", "w"))
    out:write("c")
    await(out:close())
    print("d")]])
  lu.assertEquals(shell.exec(command), "abcd\n")
  lu.assertEquals(shell.exec(command .. " > out; cat out", { cwd = shell.tempdir() }), "abcd\n")
end

function TestIoFiles.testNamedPipes()
  shell.skip_on("windows", "it has no FIFOs")
  local dir = shell.tempdir()
  sh("mkfifo one two", dir)
  local written = fs.writeFile(dir .. "/one", ALL_BYTES:rep(1000))
  lu.assertEquals(#await(fs.readFile(dir .. "/one")), 256000)
  await(written)
  local reader <close> = await(fs.open(dir .. "/two"))
  local line = reader:readLine()
  await(fs.appendFile(dir .. "/two", "hello\n"))
  lu.assertEquals(await(line), "hello")
end

function TestIoFiles.testAWaitOnAPipeDoesNotHoldUpTheExit()
  shell.skip_on("windows", "it has no FIFOs")
  local dir = shell.tempdir()
  sh("mkfifo pipe", dir)
  local source = 'print(pcall(await, require("loophost.fs").readFile("pipe"):timeout(5)) == false)'
  lu.assertEquals(support.run({ source = source, cwd = dir }), "true\n")
end

function TestIoFiles.testFolders()
  local dir = shell.tempdir()
  rejects("ENOENT", fs.mkdir(dir .. "/a/b"))
  await(fs.mkdir(dir .. "/a/b/", { recursive = true }))
  await(fs.mkdir(dir .. "/a/b", { recursive = true }))
  rejects("EEXIST", fs.mkdir(dir .. "/a"))
  await(fs.writeFile(dir .. "/a/z", "12345"))
  rejects("EEXIST", fs.mkdir(dir .. "/a/z", { recursive = true }))
  await(fs.rename(dir .. "/a/z", dir .. "/a/C"))
  lu.assertEquals(await(fs.readdir(dir .. "/a")), { "C", "b" })

  local file = await(fs.stat(dir .. "/a/C"))
  lu.assertEquals({ file.type, file.size }, { "file", 5 })
  lu.assertAlmostEquals(file.mtimeMs / 1000, os.time(), 600)
  lu.assertEquals(await(fs.stat(dir)).type, "directory")

  rejects("ENOTEMPTY", fs.remove(dir .. "/a"))
  await(fs.remove(dir .. "/a/C"))
  await(fs.remove(dir .. "/a", { recursive = true }))
  lu.assertEquals(await(fs.readdir(dir)), {})
end

function TestIoFiles.testFileStreams()
  local path = shell.tempdir() .. "/lines"
  local out = await(fs.open(path, "wx"))
  for i = 1, 20000 do
    out:write(("line %d of some length\n"):format(i))
  end
  rejects("EBADF", out:read())
  await(out:close())
  rejects("EEXIST", fs.open(path, "wx"))
  out = await(fs.open(path, "a"))
  out:write("last")
  await(out:shutdown())

  local input <close> = await(fs.open(path))
  for i = 1, 20000 do
    assert(await(input:readLine()) == ("line %d of some length"):format(i))
  end
  lu.assertEquals(await(input:readLine()), "last")
  lu.assertNil(await(input:readLine()))
  rejects("EBADF", input:write("x"))
end

function TestIoFiles.testFileKeepsWhatWasWrittenWhenItsScopeEnds()
  local dir = shell.tempdir()
  local source = [[
    local scope <close> = require("loophost").scope()
    local file = await(scope:run(require("loophost.fs").open, "log", "w"))
    scope:run(function() for i = 1, 5 do file:write(i) end end)]]
  support.run({ source = source, cwd = dir })
  lu.assertEquals(shell.read(dir .. "/log"), "12345")
end

function TestIoFiles.testWritesThroughALinkToStandardOutput()
  shell.skip_on("windows", "no link leads to /dev/stdout")
  local dir = shell.tempdir()
  local command =
    support.command('print("a") await(require("loophost.fs").writeFile("log", "b")) print("c")')
  sh("ln -s /dev/stdout log && " .. command .. " > out", dir)
  lu.assertEquals(shell.read(dir .. "/out"), "a\nbc\n")
end

function TestIoFiles.testAStreamOnStandardOutputKeepsInStepWithIoWrite()
  local out = support.run([[
    local stdout = await(require("loophost.fs").open("/dev/stdout", "w"))
    io.write("a")
    await(stdout:write("b"))]])
  lu.assertEquals(out, "ab")
end

function TestIoFiles.testAStreamIntoHeadEndsQuietlyUnlessTheScriptCatchesThat()
  shell.skip_on("windows", "it has no SIGPIPE")
  local source = [[
    local stdout = await(require("loophost.fs").open("/dev/stdout", "w"))
    local function flood() while true do await(stdout:write("y\n")) end end
  ]]
  local line = "(%s; echo $? >&2) | head -1"
  local quiet = support.command(source .. "flood()")
  lu.assertEquals({ shell.exec(line:format(quiet)) }, { "y\n", "141\n", 0 })
  local caught = support.command(source .. "io.stderr:write(select(2, pcall(flood)).code)")
  lu.assertEquals({ shell.exec(line:format(caught)) }, { "y\n", "EPIPE0\n", 0 })
end

function TestIoFiles.testExitDoesNotWaitForAPipe()
  shell.skip_on("windows", "it has no FIFOs")
  local dir = shell.tempdir()
  sh("mkfifo in out", dir)
  local source = [[
    local loophost, fs = require("loophost"), require("loophost.fs")
    loophost.run(function()
      fs.readFile("in")
      fs.writeFile("out", "x")
      loophost.setTimeout(os.exit, 20, 3)
    end)]]
  for _, stock in ipairs({ false, true }) do
    local options = { source = source, cwd = dir, stock = stock, timeout = 10 }
    lu.assertEquals({ shell.run(options) }, { "", "", 3 })
  end
end

function TestIoFiles.testRemoveEmptiesNothingThatItCannotRemove()
  local dir = shell.tempdir()
  sh("mkdir sub && touch sub/kept", dir)
  for _, last in ipairs({ "/.", "/..", "/..//" }) do
    rejects("EINVAL", fs.remove(dir .. "/sub" .. last, { recursive = true }))
  end
  lu.assertEquals(await(fs.readdir(dir .. "/sub")), { "kept" })
end

function TestIoFiles.testAFailedRenameNamesBothPaths()
  local path = shell.write(shell.tempdir() .. "/a", "")
  local err = rejects("ENOENT", fs.rename(path, path .. ".d/b"))
  lu.assertStrContains(err.message, ("rename '%s' to '%s.d/b'"):format(path, path))
end

function TestIoFiles.testCallsTakeNodesTurns()
  local source = [[
    local fs, loophost, marks = require("loophost.fs"), require("loophost"), 0
    -- The pool has one thread here, so it has done all else once it has done this.
    local function waitForThePool()
      marks = marks + 1
      fs.writeFile("mark" .. marks, "")
      repeat loophost.block(1) until io.open("mark" .. marks)
    end
    local function turns(promise)
      local count, done = 0, false
      promise:andThen(function() done = true end, function() done = true end)
      waitForThePool()
      repeat
        await(Promise.new(function(resolve) setImmediate(resolve) end))
        count = count + 1
      until done
      io.write(count, " ")
    end
    for _, size in ipairs({ 512 << 10, (512 << 10) + 1 }) do
      turns(fs.writeFile("a", ("x"):rep(size)))
      turns(fs.readFile("a"))
      turns(fs.appendFile("a", ("x"):rep(size)))
    end
    turns(fs.readFile("missing"))
    turns(fs.mkdir("d/e/f", { recursive = true }))]]
  local function turns(profile)
    local options, env = { "--profile=" .. profile }, { UV_THREADPOOL_SIZE = 1 }
    return support.run({ source = source, cwd = shell.tempdir(), options = options, env = env })
  end
  lu.assertEquals(turns("node"), "1 1 1 4 4 4 1 5 ") -- as fs/promises of Node 26.10
  lu.assertEquals(turns("node10"), "3 4 3 3 4 3 1 1 ")
end

function TestIoFiles.testReadsFilesOnBothSidesOfTheSizeThatSkipsThePool()
  local path = shell.tempdir() .. "/file"
  for _, size in ipairs({ 1, 65535, 65536, 65537 }) do
    local content = ALL_BYTES:rep(257):sub(1, size)
    lu.assertTrue(await(fs.readFile(shell.write(path, content))) == content)
  end
end

function TestIoFiles.testAFailureInsideTheOldContentPutsItBack()
  shell.skip_on("windows", "it sets a limit on the size of files")
  local dir, old = shell.tempdir(), ALL_BYTES:rep(400)
  shell.write(dir .. "/file", old)
  sh("ln -s nowhere dangling", dir)
  local out = shell.exec("ulimit -f 8; " .. support.command([[
    for _, name in ipairs({ "file", "dangling" }) do
      print(select(2, pcall(await, require("loophost.fs").writeFile(name, ("x"):rep(5e4)))).code)
    end]]), { cwd = dir })
  lu.assertEquals(out, "EFBIG\nEFBIG\n")
  lu.assertTrue(shell.read(dir .. "/file") == old)
  lu.assertEquals(await(fs.readdir(dir)), { "dangling", "file" })
end

function TestIoFiles.testWriteFileWritesTheFileItself()
  local dir = shell.tempdir()
  local log <close> = await(fs.open(dir .. "/log", "a"))
  await(log:write("old\n"))
  local inode = shell.exec("ls -i log", { cwd = dir }) -- which has the owner, the ACL and all else
  await(fs.writeFile(dir .. "/log", "1"))
  await(log:write("2"))
  lu.assertEquals(shell.read(dir .. "/log"), "12")
  lu.assertEquals(shell.exec("ls -i log", { cwd = dir }), inode)
end

function TestIoFiles.testWritesToAnInheritedDescriptor()
  shell.skip_on("windows", "it has no /dev/fd")
  local command = support.command('await(require("loophost.fs").writeFile("/dev/fd/7", "b"))')
  local line = ("{ printf a >&7; %s; printf c >&7; } 7>out; cat out"):format(command)
  lu.assertEquals(shell.exec(line, { cwd = shell.tempdir() }), "abc")
end

function TestIoFiles.testWholeFileCallsAtOnceNeverMix()
  local path = shell.write(shell.tempdir() .. "/file", "first")
  local contents = { ("a"):rep(900000), ("b"):rep(5), ("c"):rep(60000) }
  local isWhole = { first = true, [contents[1]] = true, [contents[2]] = true, [contents[3]] = true }
  for _ = 1, 30 do
    local calls = {}
    for i = 1, 6 do
      calls[#calls + 1] = fs.writeFile(path, contents[i % 3 + 1])
      calls[#calls + 1] = fs.readFile(path):andThen(function(text) assert(isWhole[text]) end)
    end
    await(Promise.all(calls))
    lu.assertTrue(isWhole[shell.read(path)])
  end
end

function TestIoFiles.testAChangeThatFailsAfterItsPromiseIsReported()
  local dir = shell.tempdir()
  for _, call in ipairs({
    "writeFile, 'no/file', 'x'",
    "appendFile, 'no/file', 'x'",
    "mkdir, 'no/file'",
    "remove, 'no/file'",
    "rename, 'no/file', 'other'",
  }) do
    local start = "local scope = require('loophost').scope() scope:run(require('loophost.fs')."
    for _, ending in ipairs({ "scope:cancel()", "os.exit()", "error('stop')" }) do
      local _, err, status = shell.run({ source = start .. call .. ") " .. ending, cwd = dir })
      lu.assertStrContains(err, "ENOENT: no such file or directory, " .. call:match("%a+"))
      lu.assertEquals(status, 1, ending)
    end
  end
end

function TestIoFiles.testSuchAFailureIsReportedWhileTheProgramRuns()
  local program <close> = require("spec.support.child").start(support.command([[
    local scope = require("loophost").scope()
    scope:run(require("loophost.fs").writeFile, "no/file", "x")
    scope:cancel()
    setInterval(function() end, 10)]]))
  lu.assertStrContains(program:expect("no/file"), "ENOENT")
end

function TestIoFiles.testACallbackOrAnOptionTooManyIsAnErrorAtTheCallersLine()
  for _, call in ipairs({
    "readFile('a', print)",
    "readFile('a', 'utf8')",
    "writeFile('a', 'x', { flag = 'a' })",
    "open('a', 'r', print)",
    "lstat('a', print)",
    "mkdir('a', print)",
    "rename('a', 'b', print)",
    "rename('a', 'b', true)",
    "stat('a', false)",
    "writeFile('a', 'x', 384)",
    "writeFile('a', 'x', nil, 384)",
    "writeFile('a', 'x', { mode = 600 })",
    "appendFile('a', 'x', { atomic = true })",
    "open('a', 'w', 384)",
    "open('a', 'r', { mode = 384 })",
    "mkdir('a', 448)",
    "chmod('a')",
    "chmod('a', 'u+x')",
    "chmod('a', 1 << 32)",
    "copyFile('a', 'b', 8)",
    "symlink('a', 'b', 'hard')",
  }) do
    local chunk = assert(load("local fs = ...\nfs." .. call, "=caller"))
    lu.assertErrorMsgMatches("caller:2: bad argument.*", chunk, fs)
  end
end

function TestIoFiles.testLstatAndRemoveFollowNoLink()
  shell.skip_on("windows", "Wine shows a link as what it leads to")
  local dir = shell.tempdir()
  sh("mkdir real; touch real/kept; ln -s real link", dir)
  sh("mkdir tree; ln -s . tree/self; ln -s ../real tree/out", dir)
  await(fs.remove(dir .. "/tree", { recursive = true }))
  lu.assertEquals(await(fs.lstat(dir .. "/link")).type, "link")
  lu.assertEquals(await(fs.lstat(dir .. "/real")), await(fs.stat(dir .. "/link")))
  await(fs.remove(dir .. "/link/", { recursive = true }))
  lu.assertEquals(shell.exec("ls . real", { cwd = dir }), ".:\nreal\n\nreal:\nkept\n")
end

function TestIoFiles.testAFailureAfterATimeOutIsReportedUnlessItIsAwaitedAgain()
  shell.skip_on("windows", "it has no FIFOs")
  local source = [[
    local written = require("loophost.fs").writeFile("pipe", ("x"):rep(1e6))
    local reader = io.open("pipe")
    print(select(2, pcall(await, written:timeout(1))).code)
    reader:close()
    if ... then print(select(2, pcall(await, written)).code) end]]
  local dir = shell.tempdir()
  sh("mkfifo pipe", dir)
  local _, err, status = shell.run({ source = source, cwd = dir })
  lu.assertStrContains(err, "EPIPE: broken pipe, writeFile 'pipe'")
  lu.assertEquals(status, 1)
  local results = { shell.run({ source = source, cwd = dir, args = { "again" } }) }
  lu.assertEquals(results, { "ETIMEDOUT\nEPIPE\n", "", 0 })
end

function TestIoFiles.testAFunctionOfOnePathSuitsPromiseMap()
  local dir = shell.tempdir()
  local path = shell.write(dir .. "/a", "text")
  lu.assertEquals(await(Promise.map({ path }, fs.readFile)), { "text" })
  lu.assertEquals(await(Promise.map({ dir }, fs.readdir)), { { "a" } })
end

function TestIoFiles.testErrorsHaveTheMethodsOfAString()
  local err = rejects("ENOENT", fs.stat("no such file"))
  lu.assertEquals({ err:match("^(%u+): (%a+)") }, { "ENOENT", "no" })
  lu.assertEquals({ err:find("stat", 1, true) }, { err.message:find("stat", 1, true) })
  lu.assertNil(err.cause)
  local late = rejects("ETIMEDOUT", Promise.withResolvers():timeout(1))
  lu.assertEquals(late:sub(1, 10):lower(), "etimedout:")
end

local function modeOf(path) return ("%o"):format(await(fs.stat(path)).mode) end

function TestIoFiles.testModesAreForNewFiles()
  shell.skip_on("windows", "it has no modes")
  local dir, private = shell.tempdir(), { mode = "600" }
  await(fs.writeFile(dir .. "/a", "", private))
  await(fs.appendFile(dir .. "/b", "", { mode = tonumber("600", 8) }))
  await(fs.open(dir .. "/c", "wx", private)):close()
  await(fs.writeFile(dir .. "/d", "", { mode = "600", atomic = true }))
  for _, name in ipairs({ "/a", "/b", "/c", "/d" }) do
    lu.assertEquals(modeOf(dir .. name), "600")
  end
  await(fs.chmod(dir .. "/a", "775"))
  await(fs.writeFile(dir .. "/a", "", private))
  await(fs.writeFile(dir .. "/a", "", { mode = "600", atomic = true }))
  lu.assertEquals(modeOf(dir .. "/a"), "775")
  await(fs.mkdir(dir .. "/e/f", { mode = "700", recursive = true }))
  lu.assertEquals({ modeOf(dir .. "/e"), modeOf(dir .. "/e/f") }, { "700", "700" })
end

function TestIoFiles.testAnAtomicWriteReplacesTheFile()
  local dir = shell.tempdir()
  local path = dir .. "/" .. ("n"):rep(shell.system == "windows" and 9 or 255)
  await(fs.writeFile(path, "old", { atomic = true }))
  local old = await(fs.stat(path))
  await(fs.writeFile(path, "new", { atomic = true }))
  lu.assertNotEquals(await(fs.stat(path)).ino, old.ino)
  lu.assertEquals({ shell.read(path), #await(fs.readdir(dir)) }, { "new", 1 })
  rejects("EISDIR", fs.writeFile(dir, "x", { atomic = true }))
  rejects("ENOENT", fs.writeFile(dir .. "/no/file", "x", { atomic = true }))
end

function TestIoFiles.testAnAtomicWriteKeepsLinksAndLeavesNothingIfItFails()
  shell.skip_on("windows", "it sets a limit on the size of files")
  local dir = shell.tempdir()
  sh("mkdir sub; ln -s ../real sub/link; ln -s sub/link first", dir)
  local out = shell.exec(
    "ulimit -f 8; "
      .. support.command([[
    local fs, atomic = require("loophost.fs"), { atomic = true }
    for _, text in ipairs({ "made", "kept" }) do await(fs.writeFile("first", text, atomic)) end
    local failed = fs.writeFile("first", ("x"):rep(1e5), atomic)
    await(fs.writeFile("/dev/stdout", select(2, pcall(await, failed)).code, atomic))]]),
    { cwd = dir }
  )
  lu.assertEquals({ out, shell.read(dir .. "/real") }, { "EFBIG", "kept" })
  local names = await(fs.readdir(dir, { recursive = true }))
  lu.assertEquals(names, { "first", "real", "sub", "sub/link" })
end

function TestIoFiles.testCopyFile()
  local dir = shell.tempdir()
  local from, to = shell.write(dir .. "/from", ALL_BYTES), shell.write(dir .. "/to", "old")
  rejects("EEXIST", fs.copyFile(from, to, 1))
  rejects("EISDIR", fs.copyFile(dir, to))
  lu.assertStrContains(rejects("ENOENT", fs.copyFile("none", to)).message, "'none' to '" .. to)
  lu.assertEquals(shell.read(to), "old")
  await(fs.copyFile(from, to))
  lu.assertEquals(shell.read(to), ALL_BYTES)
end

function TestIoFiles.testLinks()
  shell.skip_on("windows", "Wine makes no links")
  local dir = await(fs.realpath(shell.tempdir()))
  sh("mkdir real; touch real/file; mkfifo pipe", dir)
  await(fs.symlink("real", dir .. "/link"))
  rejects("EEXIST", fs.symlink("real", dir .. "/link", "dir"))
  lu.assertEquals(await(fs.readlink(dir .. "/link")), "real")
  rejects("EINVAL", fs.readlink(dir))
  lu.assertEquals(await(fs.realpath(dir .. "/link/./file")), dir .. "/real/file")
  rejects("ENOTSUP", fs.copyFile(dir .. "/real/file", dir .. "/pipe"))
  local names = await(fs.readdir(dir, { recursive = true }))
  lu.assertEquals(names, { "link", "pipe", "real", "real/file" })
end

function TestIoFiles.testATemporaryTree()
  local prefix = shell.tempdir() .. "/job-"
  local dir = await(fs.mkdtemp(prefix))
  lu.assertEquals({ dir:sub(1, -7), #dir }, { prefix, #prefix + 6 })
  lu.assertNotEquals(await(fs.mkdtemp(prefix)), dir)
  fs.mkdir(dir .. "/a/b", { recursive = true })
  for _, name in ipairs({ "/a/b/c", "/a.txt", "/z" }) do
    fs.writeFile(dir .. name, "")
  end
  local names = await(fs.readdir(dir .. "/", { recursive = true }))
  lu.assertEquals(names, { "a", "a.txt", "a/b", "a/b/c", "z" })
  for _ = 1, 2 do
    await(fs.remove(dir, { recursive = true, force = true }))
  end
  await(fs.remove(dir, { force = true }))
  rejects("ENOENT", fs.remove(dir))
  rejects("ENOENT", fs.readdir(dir, { recursive = true }))
end

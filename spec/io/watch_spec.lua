local child = require("spec.support.child")
local fs = require("loophost.fs")
local loophost = require("loophost")
local lu = require("luaunit")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local function sh(line, dir) lu.assertEquals({ shell.exec(line, { cwd = dir }) }, { "", "", 0 }) end

local function folder(line)
  local dir = shell.tempdir()
  sh(line, dir)
  return dir
end

--- Receives up to a change of `path`, and returns the set of those before it.
local function upTo(changes, path)
  local before = {}
  for change in changes:values() do
    if change.path == path then return before end
    before[change.path] = true
  end
  error("the watch ended before " .. path)
end

--- Takes what has come so far, so that the next change of a path is a new one.
local function drain(changes)
  while pcall(await, changes:receive():timeout(50)) do
  end
end

TestIoWatch = support.suite()

function TestIoWatch.testAFolderTellsOfItsOwnEntriesOnly()
  local dir = folder("mkdir sub; touch old")
  local changes <close> = await(fs.watch(dir))
  sh("touch sub/deep; echo x > 'né w'; rm old; touch last", dir)
  local before = upTo(changes, dir .. "/last")
  before[dir .. "/sub"] = nil -- some systems tell of its new time
  lu.assertEquals(before, { [dir .. "/né w"] = true, [dir .. "/old"] = true })
end

function TestIoWatch.testAFileSurvivesEverySaveByRenaming()
  local dir = folder("touch file")
  local changes <close> = await(fs.watch(dir .. "/file"))
  for _, save in ipairs({
    "echo 1 > file.tmp; mv file.tmp file",
    "mv file file~; echo 2 > file; rm file~",
    "rm file",
    "echo 3 > file",
    "touch other; echo 4 >> file",
  }) do
    sh(save, dir)
    lu.assertEquals(await(changes:receive()), { path = dir .. "/file" })
    drain(changes)
  end
end

function TestIoWatch.testATreeIncludesFoldersMadeLater()
  local dir = shell.tempdir()
  local changes <close> = await(fs.watch(dir, { recursive = true }))
  for _, path in ipairs({ "/a", "/a/b", "/a/b/c" }) do
    await(fs.mkdir(dir .. path))
    upTo(changes, dir .. path)
    drain(changes)
  end
end

function TestIoWatch.testATreeMissesNoFolderThatIsOldOrComesFast()
  shell.skip_on("windows", "Wine's watch of a tree does miss those")
  local dir = folder("mkdir -p a/b")
  local changes <close> = await(fs.watch(dir .. "/", { recursive = true }))
  sh("touch a/b/old", dir)
  upTo(changes, dir .. "/a/b/old")
  sh("mkdir -p x/y/z; touch x/y/z/early", dir) -- before the loop can watch any of them
  upTo(changes, dir .. "/x/y/z/early")
  sh("touch x/y/z/late", dir)
  upTo(changes, dir .. "/x/y/z/late")
end

function TestIoWatch.testFoldersThatMoveOrAreMadeAgain()
  shell.skip_on("windows", "Wine loses track of a folder that moves")
  local dir = folder("mkdir -p root/a/b root/leaves; ln -s .. root/link")
  local root = dir .. "/root"
  local changes <close> = await(fs.watch(root, { recursive = true }))
  local steps = { "mv root/a root/c; mv root/leaves left", "rm -r root/c", "rm -r root" }
  for _, step in ipairs(steps) do
    sh(step .. "; mkdir -p root/c/b", dir)
    drain(changes)
    sh("touch left/outside root/c/b/" .. #step, dir)
    lu.assertEquals(upTo(changes, root .. "/c/b/" .. #step), {})
  end
end

function TestIoWatch.testAPathWaitsInTheChannelOnce()
  local dir = folder("touch file")
  local changes <close> = await(fs.watch(dir))
  local witness <close> = await(fs.watch(dir))
  for i = 1, 20 do
    await(fs.writeFile(dir .. "/file", i))
    await(Promise.delay(1))
  end
  await(fs.writeFile(dir .. "/last", ""))
  upTo(witness, dir .. "/last")
  drain(witness)
  lu.assertEquals(await(changes:receive()).path, dir .. "/file")
  lu.assertEquals(await(changes:receive()).path, dir .. "/last")
end

function TestIoWatch.testAFloodThatTheSystemDropsIsMadeUpFor()
  shell.skip_on("windows", "it overflows the queue that Linux has")
  local dir = shell.tempdir()
  local changes <close> = await(fs.watch(dir, { recursive = true }))
  sh("seq 17000 | xargs touch; mkdir late; touch late/file", dir)
  lu.assertTrue(upTo(changes, dir .. "/late/file")[dir])
end

function TestIoWatch.testAFloodElsewhereHidesNoChange()
  shell.skip_on("windows", "it overflows the queue that Linux has")
  local dir = folder("mkdir -p busy quiet/inner; touch busy/file")
  local file <close> = await(fs.watch(dir .. "/busy/file"))
  local quiet <close> = await(fs.watch(dir .. "/quiet/inner"))
  sh("(cd busy; seq 17000 | xargs touch); echo x > busy/file; touch quiet/inner/new", dir)
  lu.assertEquals(await(file:receive()).path, dir .. "/busy/file")
  upTo(quiet, dir .. "/quiet/inner/new")
end

function TestIoWatch.testAFileSurvivesTheRemovalOfItsFolders()
  shell.skip_on("windows", "it does not say that a watched folder is gone")
  local dir = folder("mkdir -p a/b; touch a/b/file")
  local changes <close> = await(fs.watch(dir .. "/a/b/file"))
  for _, steps in ipairs({
    { "rm -r a", "mkdir a", "mkdir a/b" },
    { "rm -r a; mkdir -p a/b" },
    { "mv a/b a/c", "touch a/b; rm a/b", "mv a/c a/b" },
  }) do
    for _, step in ipairs(steps) do
      sh(step, dir)
      drain(changes)
    end
    sh("echo x >> a/b/file", dir)
    lu.assertEquals(await(changes:receive()), { path = dir .. "/a/b/file" })
  end
end

function TestIoWatch.testAFileThatIsMissingIsWaitedFor()
  local dir = shell.tempdir()
  local changes <close> = await(fs.watch(dir .. "/a/b/file"))
  await(fs.mkdir(dir .. "/a/b", { recursive = true }))
  await(fs.writeFile(dir .. "/a/b/other", ""))
  if shell.system ~= "macos" then
    support.assertRejects("ETIMEDOUT", changes:receive():timeout(50))
  end
  await(fs.writeFile(dir .. "/a/b/file", ""))
  lu.assertEquals(await(changes:receive()), { path = dir .. "/a/b/file" })
end

function TestIoWatch.testAFolderThatIsMissingIsWaitedFor()
  local dir = shell.tempdir()
  local changes <close> = await(fs.watch(dir .. "/new"))
  fs.mkdir(dir .. "/new")
  fs.writeFile(dir .. "/new/early", "")
  lu.assertTrue(upTo(changes, dir .. "/new/early")[dir .. "/new"])
end

function TestIoWatch.testAFileIsFollowedThroughLinksThatAreSwapped()
  shell.skip_on("windows", "Wine shows a link as what it leads to")
  local dir =
    folder("mkdir v1 v2; touch v1/conf v2/conf other; ln -s v1 data; ln -s data/conf conf")
  local path = dir .. "/conf"
  local changes <close> = await(fs.watch(path))
  local function swap(link, target)
    fs.symlink(target, dir .. "/next")
    await(fs.rename(dir .. "/next", dir .. "/" .. link))
  end
  for _, change in ipairs({
    function() sh("echo x >> v1/conf", dir) end,
    function() swap("data", "v2") end,
    function() sh("echo x >> v2/conf", dir) end,
    function() swap("conf", "conf") end, -- a loop
    function() swap("conf", dir .. "/v1/../other") end,
    function() sh("echo x >> other", dir) end,
  }) do
    change()
    lu.assertEquals(await(changes:receive()), { path = path })
    drain(changes)
  end
  sh("echo x >> v2/conf; rm data", dir)
  support.assertRejects("ETIMEDOUT", changes:receive():timeout(50))
end

function TestIoWatch.testATreeIsFollowedThroughALinkOrAFolderFarAbove()
  shell.skip_on("windows", "Wine shows a link as what it leads to")
  local dir = folder("mkdir -p a/b/v1/src a/b/v2/src/sub; ln -s v1 a/b/current")
  local root = dir .. "/a/b/current/src"
  local changes <close> = await(fs.watch(root, { recursive = true }))
  for _, step in ipairs({ "ln -sfn v2 a/b/current", "mv a old; cp -PR old a" }) do
    sh(step, dir)
    upTo(changes, root)
    drain(changes)
    sh("touch a/b/v2/src/sub/" .. #step, dir)
    upTo(changes, root .. "/sub/" .. #step)
  end
end

function TestIoWatch.testEndsByCloseCancelOrTimeOut()
  local source = [[
    local fs, loophost = require("loophost.fs"), require("loophost")
    await(fs.watch(".")):close()
    do local changes <close> = await(fs.watch(".", { recursive = true })) end
    local scope = loophost.scope()
    local changes = await(scope:run(fs.watch, "."))
    scope:run(fs.watch, ".", { recursive = true })
    local waiting = changes:receive()
    scope:cancel()
    print(await(waiting))
    local slow = fs.watch(".", { recursive = true }):timeout(1)
    loophost.block(5)
    slow:andThen(function(late) late:close() end, function() end)]]
  lu.assertEquals(support.run({ source = source, cwd = folder("mkdir -p a/b/c/d") }), "nil\n")
end

function TestIoWatch.testBadArguments()
  local err = support.assertRejects("ENOENT", fs.watch(""))
  lu.assertStrContains(err.message, "watch ''")
  lu.assertErrorMsgContains("unknown option 'deep'", fs.watch, ".", { deep = true })
  lu.assertErrorMsgContains("promise", fs.watch, ".", print)
  for _, work in ipairs(loophost.pending()) do
    lu.assertNotEquals(work.what, "watch")
  end
end

function TestIoWatch.testTheRebuildExample()
  shell.skip_on("windows", "its command is a line of sh")
  local dir = folder("mkdir src; echo exit 3 > src/build")
  local line = "%s scripts/examples/io/rebuild.lua %s/src sh %s/src/build"
  local tool <close> = child.start(line:format(shell.quote(shell.command), dir, dir))
  tool:expect("[started]\n[failed: 3]\n")
  sh("echo 'echo slow; sleep 60' > src/.new; mv src/.new src/build", dir)
  tool:expect("/src/build changed]\nslow\n")
  sh("echo 'echo fast' > src/.new; mv src/.new src/build", dir)
  lu.assertEquals(tool:expect("[ok]\n"), "[" .. dir .. "/src/build changed]\nfast\n[ok]\n")
end

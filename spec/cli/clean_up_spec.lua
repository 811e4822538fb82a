-- A signal or a fatal error ends a script only after its clean-up.
local Child = require("spec.support.child")
local lu = require("luaunit")
local shell = require("spec.support.shell")

local LOOPHOST = shell.quote(shell.command)

-- Leaves a waiting function and the main script with something to clean up.
local GUARDED = [[
  local loophost = require("loophost")
  local function later(text)
    return loophost.defer(function() io.stderr:write(await(Promise.delay(5, text)), "\n") end)
  end
  loophost.on("exit", function() io.stderr:write("exit\n") end)
  local _ <close> = setmetatable({}, { __close = function() io.stderr:write("closed\n") end })
  local _ <close> = later("main")
  async(function()
    local _ <close> = later("task")
    await(Promise.delay(1e6))
    io.stderr:write("never\n")
  end)()
]]

local function assert_cleaned_up(text)
  for _, line in ipairs({ "closed\n", "main\n", "task\n" }) do
    lu.assertEquals(select(2, text:gsub(line, "")), 1, text)
  end
  lu.assertStrMatches(text, ".*exit\n")
  lu.assertNotStrContains(text, "never")
end

local function start(source)
  return Child.start(LOOPHOST .. " " .. shell.write(shell.tempdir() .. "/script.lua", source))
end

TestCleanUpAtTheEnd = {}

for signal, status in pairs({ HUP = 129, INT = 130, TERM = 143 }) do
  TestCleanUpAtTheEnd["testAfter" .. signal] = function()
    if signal ~= "INT" then shell.skip_on("windows", "it has no SIG" .. signal .. " to send") end
    for _, rest in ipairs({
      "setImmediate(print, 'ready') await(Promise.delay(1e6))",
      "setImmediate(function() print('ready') while true do end end) await(Promise.delay(1e6))",
      "print('ready') while true do end",
      "await(1) print('ready') while true do end",
    }) do
      local child <close> = start(GUARDED .. rest)
      child:expect("ready\n")
      child:signal(signal)
      local text, actual = child:wait()
      assert_cleaned_up(text)
      lu.assertEquals(actual, status)
    end
  end
end

function TestCleanUpAtTheEnd:testAfterAFatalError()
  for _, failure in ipairs({
    "error('boom')",
    "setImmediate(error, 'boom') await(Promise.delay(1e6))",
    "Promise.reject('boom') await(Promise.delay(1e6))",
  }) do
    local _, err, status = shell.run(GUARDED .. failure)
    assert_cleaned_up(err)
    lu.assertStrContains(err, "boom")
    lu.assertEquals(status, 1)
  end
end

function TestCleanUpAtTheEnd:testAfterTheReaderHasGone()
  local code = shell.quote(GUARDED .. "while true do print(1) end")
  assert_cleaned_up((select(2, shell.exec(LOOPHOST .. " -e " .. code .. " | head -1"))))
end

-- Each script says "ready" in the middle of work that takes this long. Returns what it then prints.
local function after_signal(ms, source)
  local child <close> = start(([[
    local loophost = require("loophost")
    local function work()
      print("ready")
      loophost.block(%d)
    end
  ]]):format(ms) .. source)
  child:expect("ready\n")
  local signal = shell.system == "windows" and "INT" or "TERM" -- it has no SIGTERM to send
  child:signal(signal)
  local text, status = child:wait()
  lu.assertEquals(status, signal == "INT" and 130 or 143)
  if signal == "TERM" then return text end
  local report = "loophost: [^\n]*interrupted[^\n]*\n"
  return (text:gsub(report, ""):gsub("stack traceback:\n", ""):gsub("\t[^\n]*\n", ""))
end

function TestCleanUpAtTheEnd:testSignalLetsTheTaskAndItsMicrotasksEnd()
  local source = [[
    local _ <close> = loophost.defer(function() print("saved") end)
    await(Promise.delay(1))
    setImmediate(print, "never")
    work()
    print(await("credited"))
    await(Promise.delay(1e6))
  ]]
  lu.assertEquals(after_signal(700, source), "credited\nsaved\n")
end

function TestCleanUpAtTheEnd:testSignalSparesACleanUpThatIsRunning()
  local source = "local _ <close> = loophost.defer(function() work() print('saved') end)"
  lu.assertEquals(after_signal(1500, source), "saved\n")
end

function TestCleanUpAtTheEnd:testSignalIsNoEndOfTheInput()
  lu.assertEquals(after_signal(0, "work() print('read', io.read())"), "")
end

function TestCleanUpAtTheEnd:testSignalIsNoErrorOfALoopOverLines()
  shell.skip_on("windows", "it has no SIGTERM to send")
  local source = [[
    local _ <close> = loophost.defer(function() print(await(Promise.delay(1, "saved"))) end)
    work()
    for _ in io.lines() do end
  ]]
  lu.assertEquals(after_signal(0, source), "saved\n")
end

local ENDLESS = [[
  local loophost = require("loophost")
  loophost.on("exit", function() print("exit") end)
  local _ <close> = loophost.defer(function() print("cleaning") %s end)
  setImmediate(print, "ready")
  setTimeout(error, %d, "boom")
  await(Promise.delay(1e6))
]]
local WAITS, SPINS = "await(Promise.delay(1e6))", "while true do end"

function TestCleanUpAtTheEnd:testSecondCtrlCEndsItAtOnce()
  local child <close> = start(ENDLESS:format(WAITS, 1e6))
  child:expect("ready\n")
  child:signal("INT")
  child:expect("cleaning\n")
  shell.exec("sleep 0.2") -- any sooner, it would count as the same Ctrl-C
  child:signal("INT")
  lu.assertEquals({ child:wait() }, { "", 130 })
end

-- All at once, since each takes the whole grace time.
function TestCleanUpAtTheEnd:testGraceTimeEnds()
  local waits <close> = start(ENDLESS:format(WAITS, 1e6))
  local spins <close> = start(ENDLESS:format(SPINS, 1e6))
  local fails <close> = start(ENDLESS:format(WAITS, 1))
  local fails_and_spins <close> = start(ENDLESS:format(SPINS, 1))
  for _, child in ipairs({ waits, spins }) do
    child:expect("ready\n")
    child:signal("INT")
  end
  local statuses = { [waits] = 130, [spins] = 130, [fails] = 1, [fails_and_spins] = 1 }
  for child, expected in pairs(statuses) do
    local text, status = child:wait()
    lu.assertStrMatches(text, ".*cleaning\n.*gave up on deferred clean%-up\nexit\n")
    lu.assertEquals(status, expected)
  end
end

function TestCleanUpAtTheEnd:testFailureOfTheCleanUpIsShown()
  local _, err, status = shell.run(ENDLESS:format("await(1) error('second')", 1))
  lu.assertStrMatches(err, ".*boom.*second.*")
  lu.assertEquals(status, 1)
end

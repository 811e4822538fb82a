-- The three formats of --trace, as files. page.test.js opens them in Chromium.
local json = require("cjson")
local lu = require("luaunit")
local run = require("spec.support.view")
local shell = require("spec.support.shell")

local RACE = 'setTimeout(print, 0, "t")\nsetImmediate(print, "i")\n'

TestTrace = {}

function TestTrace:testTextStandsAmongTheOutput()
  local expected = [[
main
-- turn 0   main    tick              0 ms  from s.lua:3
tick
-- turn 1   timers  timeout           1 ms  from s.lua:1
t
-- turn 1   check   immediate         1 ms  from s.lua:2
i
]]
  local source = RACE .. 'nextTick(io.write, "tick\\n") io.stdout:write("ma", "in"):write("\\n")'
  lu.assertEquals(run("--trace --clock=virtual", source), expected)
  lu.assertEquals(shell.run({ source = source, options = { "--trace" } }), "main\ntick\nt\ni\n")
end

function TestTrace:testTracebacksSayWhereTheJobWasScheduled()
  local out = run("--trace", "local function f() error('x') end\nsetTimeout(f)")
  lu.assertStrContains(out, "from s.lua:2, runs s.lua:1\n")
  lu.assertStrMatches(out, "%-%- turn 1.*loophost: s.lua:1: x\n.*scheduled from:\n\ts.lua:2\n")
end

function TestTrace:testTextExplainsTheMicrotasksOfAReturnedPromise()
  local out = run("--trace", "async(function() return Promise.resolve() end)()")
  lu.assertStrMatches(out, "[^\n]*1 of 2 for a returned promise[^\n]*\n[^\n]*2 of 2 for[^\n]*\n")
end

function TestTrace:testOutputFunctionsStillRefuseBadArguments()
  local out = run("--trace", "io.write({})")
  lu.assertStrContains(out, "s.lua:1: bad argument #1 to 'write' (string expected, got table)")
end

local function events(source)
  local _, _, folder = run("--clock=virtual --trace=t.json", source)
  return json.decode(shell.read(folder .. "/t.json")).traceEvents
end

function TestTrace:testJsonHasNestedSlicesAndAnArrowForEachJob()
  local names, open, depth, last = {}, {}, 0, -1
  local source = [[
    local id; id = setInterval(function() if Done then clearInterval(id) end Done = true end, 5)
    clearTimeout(setTimeout(print))
    require("loophost.spec").async(function() await(1) end)()
    queueMicrotask(function() print('"\\\0\255') end)
    setTimeout(os.exit, 20)
  ]]
  for _, event in ipairs(events(source)) do
    if event.ph ~= "M" then
      lu.assertTrue(event.ts > last and event.name ~= nil)
      last = event.ts
    end
    depth = depth + (event.ph == "B" and 1 or event.ph == "E" and -1 or 0)
    lu.assertTrue(depth >= (event.cat == "flow" and 1 or 0))
    if event.cat == "flow" then
      lu.assertEquals(open[event.id], event.ph == "f" or nil)
      open[event.id] = event.ph == "s" or nil
    end
    if event.ph == "B" or event.ph == "i" then names[#names + 1] = event.name end
  end
  lu.assertEquals({ depth, open }, { 0, {} })
  lu.assertEquals(
    table.concat(names, ","):gsub("queue %a+,", ""),
    'main script,clear timeout,microtask,microtask,"\\\0\u{FFFD},interval,interval,timeout'
  )
end

function TestTrace:testJsonHasATrackForEachFunctionAndForIO()
  lu.skipIf(not shell.has_io, "this build has no I/O")
  local tracks, ids = {}, {}
  local source = [[
    local scope = require("loophost").scope({ name = "mod" })
    local nap = async(function() await(Promise.delay(50)) end)
    scope:run(nap)
    await(require("loophost.fs").stat("."))
    scope:cancel()
    nap()
    os.exit(3)
  ]]
  local all = events(source)
  for _, event in ipairs(all) do
    if event.ph:find("[ben]") then
      ids[#ids + 1] = not tracks[event.id] and event.id or nil
      tracks[event.id] = (tracks[event.id] or "") .. (event.ph == "e" and ")" or "(" .. event.name)
    end
  end
  lu.assertEquals({ tracks[ids[1]], tracks[ids[2]], tracks[ids[3]], tracks[ids[4]], ids[5] }, {
    '(main script(awaits require("loophost.fs").stat(".")))',
    "(nap(awaits Promise.delay(50)(stopped by cancel))",
    "(stat)",
    "(nap(awaits Promise.delay(50)))",
  })
  lu.assertEquals(all[#all].name, "exit status 3")
end

function TestTrace:testASyntaxErrorReplacesTheLastRun()
  for _, name in ipairs({ "t.json", "t.html" }) do
    local path = shell.tempdir() .. "/" .. name
    shell.write(path, "the last good run")
    local out, status = run("--trace=" .. shell.quote(path), "x = = 1")
    lu.assertEquals(
      { out:match("^loophost: s.lua:1: unexpected"), status },
      { "loophost: s.lua:1: unexpected", 1 }
    )
    lu.assertStrContains(shell.read(path), '"s.lua:1: unexpected symbol')
  end
end

function TestTrace:testJsonKeepsNothingOfPastJobs()
  local source = [[
    local function after(jobs)
      for _ = 1, jobs do await(async(function() await(Promise.new(setImmediate)) end)()) end
      collectgarbage()
      return collectgarbage("count")
    end
    print(-after(500) + after(10000) < 100)
  ]]
  lu.assertEquals(run("--trace=t.json", source), "true\n")
end

function TestTrace:testAFullDiskIsReported()
  shell.skip_on("wasm", "it has no /dev/full")
  local path = shell.tempdir() .. "/t.json"
  shell.exec("ln -s /dev/full " .. shell.quote(path))
  local out, status = run("--trace=" .. shell.quote(path), RACE)
  lu.assertStrContains(out, "cannot write the trace")
  lu.assertEquals(status, 1)
end

function TestTrace:testADecimalCommaChangesNoFormat()
  shell.skip_on("windows wasm", "it has no LOCPATH")
  local locales = shell.tempdir()
  shell.exec("localedef -i de_DE -f ISO-8859-1 " .. shell.quote(locales .. "/de"))
  local source = [[
    assert(os.setlocale("de", "numeric") and tostring(0.5) == "0,5", "no locale")
    setTimeout(io.write, 2, 1.5)
  ]]
  local env = { LOCPATH = locales }
  local text = run("--trace", source, env)
  lu.skipIf(text:find("no locale"), "needs localedef and its sources (Debian: locales)")
  lu.assertStrMatches(text, "%-%- turn %d+ +timers +timeout +%d+%.?%d* ms  from s.lua:2\n1,5")
  local _, _, folder = run("--trace=t.json", source, env)
  local all = json.decode(shell.read(folder .. "/t.json")).traceEvents
  lu.assertEquals(all[#all - 1].name, "1,5")
  lu.assertTrue(all[#all - 3].args.time >= 2)
  _, _, folder = run("--trace=t.html", source, env)
  for line in shell.read(folder .. "/t.html"):match('id="data"(.*)'):gmatch("\n({[^\n]*)") do
    json.decode(line)
  end
end

--- The page's events, by kind.
local function pageData(path)
  local page, data =
    shell.read(path), setmetatable({}, {
      __index = function(self, kind) return rawset(self, kind, {})[kind] end,
    })
  lu.assertEquals(select(2, page:lower():gsub("</script", "")), 2)
  lu.assertNil(page:find("https?:") or page:find("<!--", 1, true))
  for line in page:match('id="data"[^>]*>(.-)</script>'):gmatch("[^\n]+") do
    local event = json.decode(line)
    table.insert(data[event.kind], event)
  end
  return data
end

local function page(source, options)
  local out, _, folder = run("--clock=virtual --trace=t.html " .. (options or ""), source)
  return pageData(folder .. "/t.html"), out
end

local function field(list, name)
  local values = {}
  for i, event in ipairs(list) do
    values[i] = event[name] or "-"
  end
  return values
end

function TestTrace:testThePageHoldsSourceOutputAndErrorsAsText()
  local source = 'print("</script><!--")\nsetTimeout(error, 0, "</SCRIPT>")'
  local data = page(source)
  lu.assertEquals(data.source, { { kind = "source", name = "s.lua", text = source } })
  lu.assertEquals(field(data.stdout, "origin"), { "s.lua:1" })
  lu.assertEquals(field(data.stdout, "text"), { "</script><!--\n" })
  lu.assertEquals({ field(data.error, "message"), data.cut }, { { "</SCRIPT>" }, {} })
end

function TestTrace:testThePageHasWhatWasReallyWritten()
  local data, out = page([[
    io.write(10 / 2, " ", 1e100, " ", -0.1, " ", 7, "\n")
    for byte in ("é✓😀"):gmatch(".") do io.write(byte) end
    print(10 / 2, nil)
    pcall(io.write, "half", {}, "never")
  ]])
  lu.assertEquals(table.concat(field(data.stdout, "text")), out)
  lu.assertEquals(
    field(page('io.write("a\\xE2\\x9C")').stdout, "text"),
    { "a", "\u{FFFD}\u{FFFD}" }
  )
end

function TestTrace:testOutputOfAJobIsNotPutDownToTheLineThatRunsTheLoop()
  local data = page([[
    require("loophost").run(function() setTimeout(print) end)
    require("loophost.spec").async(function() await(Promise.delay(1):andThen(print)) end)()
  ]])
  lu.assertEquals(field(data.stdout, "origin"), { "-", "-" })
end

function TestTrace:testThePageHasASourceThatIsNoFile()
  local path = shell.tempdir() .. "/t.html"
  shell.exec(("cat | %s --trace=%s"):format(shell.quote(shell.command), path), { stdin = RACE })
  lu.assertEquals(pageData(path).source, { { kind = "source", name = "stdin", text = RACE } })
  shell.run({ options = { "--trace=" .. path, "-e", RACE } })
  lu.assertEquals(field(pageData(path).source, "text"), { RACE })
end

function TestTrace:testEachJobSaysWhatItRuns()
  local data = page([[
    local function named() end
    setTimeout(async(named), 1, 2, 3)
    nextTick(named, 1, 2, 3, 4, 5, 6, 7, 8, 9)
    Promise.reject("no")
      :andThen(print)
      :andThen(print, function() end)
      :catch(print)
      :andThen(type)
    await()
  ]])
  local seen = {}
  for _, job in ipairs(data.job) do
    if job.does ~= "check" then
      seen[#seen + 1] = job.does .. " " .. (job.callback or job.name or "")
    end
  end
  lu.assertEquals(
    table.concat(seen, ","),
    "call s.lua:1,call s.lua:1,pass ,main ,handler s.lua:6,pass ,handler type"
  )
end

function TestTrace:testAMockedReplyIsCalledByItsFirstValue()
  local data = page([[
    local spec = require("loophost.spec")
    spec.async(function() spec.anytime("a") spec.anytime("b", 1, 2) spec.anytime({}) end)()
  ]])
  lu.assertEquals(field(data.job, "name"), { "a", "b", "-" })
end

--- The origin of the job that each error is put down to, and the error's own line.
local function blamed(source, options)
  local data, jobs, found = page(source, options), {}, {}
  for _, job in ipairs(data.job) do
    jobs[job.job] = job
  end
  for i, error in ipairs(data.error) do
    local job = jobs[error.job] or { origin = "script" }
    found[i] = (job.callback or job.origin) .. " " .. (error.origin or "-")
  end
  return table.concat(found, ","):gsub("s%.lua:", ""), data
end

function TestTrace:testAnErrorLeadsToTheJobInWhichItBegan()
  local cases = {
    ["setImmediate(print)\nerror('x')"] = "script 2",
    ["setTimeout(function()\nerror('x') end)"] = "1 2",
    ["setTimeout(async(function()\nerror('x') end))\nsetTimeout(print)"] = "1 2",
    ["Promise.resolve()\n:andThen(function()\nerror('x') end)\n:finally(os.time)"] = "2 3",
    ["local f = async(function()\nawait()\nerror('x') end)\nawait(Promise.all({ f() }))"] = "2 3",
    ["Promise.reject(1):catch(function()\nerror('x') end)"] = "1 2",
    ["local f = async(function() await() error(1) end)\npcall(await, f())\nerror(1)"] = "2 3",
  }
  for source, expected in pairs(cases) do
    for _, profile in ipairs({ "node", "node10", "browser" }) do
      local got = blamed(source, "--profile=" .. profile)
      lu.assertEquals(got, expected, profile .. ": " .. source)
    end
  end
end

function TestTrace:testEqualFailuresAreToldApart()
  local _, data = blamed([[
    local fail = async(function() error("x") end)
    setTimeout(function() fail():catch(type) end, 1)
    setTimeout(function() fail():andThen(print) end, 2)
  ]])
  lu.assertEquals(data.error[1].job, data.job[2].job)
end

function TestTrace:testACutPageStillHasItsErrors()
  local found, data = blamed(
    [[
      for _ = 1, 6000 do await() end
      for _ = 1, 150 do setTimeout(error, 1, "x") end
      setTimeout(function()
        setImmediate(function() error("last") end)
      end, 5)
    ]],
    "--profile=browser"
  )
  lu.assertEquals({ data.cut[1].limit, #data.run }, { "5000 jobs", 5000 })
  lu.assertEquals({ #data.error, data["end"][1].unshownErrors }, { 101, 50 })
  lu.assertStrMatches(found, "2 [-%d],.*,4 4")
end

function TestTrace:testAModuleWithALongPathIsFound()
  local folder = shell.tempdir() .. "/" .. ("long"):rep(20)
  shell.exec("mkdir " .. shell.quote(folder))
  shell.write(folder .. "/fails.lua", "\nerror('x')")
  shell.write(folder .. "/broken.lua", "\n\nx = = 1")
  for name, line in pairs({ fails = 2, broken = 3 }) do
    local data = page(("package.path = %q require(%q)"):format(folder .. "/?.lua", name))
    lu.assertEquals(data.error[1].origin, ("%s/%s.lua:%d"):format(folder, name, line))
  end
end

function TestTrace:testATraceIsWholeAfterASignal()
  shell.skip_on("wasm", "it has no such signals")
  local folder = shell.tempdir()
  local busy = "print('ready') io.stdout:flush() while true do await(Promise.new(setImmediate)) end"
  shell.write(folder .. "/s.lua", busy)
  for _, signal in ipairs(shell.system == "windows" and { "INT" } or { "INT", "TERM", "HUP" }) do
    for _, path in ipairs({ folder .. "/t.json", folder .. "/t.html" }) do
      local line = ("%s --trace=%s %s/s.lua"):format(shell.quote(shell.command), path, folder)
      local child <close> = require("spec.support.child").start(line)
      child:expect("ready\n")
      child:signal(signal)
      child:wait()
    end
    lu.assertTrue(#json.decode(shell.read(folder .. "/t.json")).traceEvents > 3)
    lu.assertEquals(field(pageData(folder .. "/t.html")["end"], "signal"), { "SIG" .. signal })
  end
end

function TestTrace:testATraceIsWholeWhenItsReaderLeaves()
  shell.skip_on("wasm", "it has no SIGPIPE")
  local folder = shell.tempdir()
  shell.write(folder .. "/s.lua", "setInterval(print, 1, ('x'):rep(999))")
  for _, name in ipairs({ "t.json", "t.html" }) do
    local line = ("%s --clock=virtual --trace=%s s.lua | head -n 1"):format(
      shell.quote(shell.command),
      name
    )
    shell.exec(line, { cwd = folder })
  end
  lu.assertTrue(#json.decode(shell.read(folder .. "/t.json")).traceEvents > 3)
  lu.assertEquals(field(pageData(folder .. "/t.html")["end"], "signal"), { "SIGPIPE" })
end

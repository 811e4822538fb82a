-- The programs in host/examples, the game's scripts, and the guide that quotes them.
local lu = require("luaunit")
local shell = require("spec.support.shell")

local function example(name) return shell.quote(shell.build .. "/examples/" .. name) end

TestEmbeddingExamples = {}

function TestEmbeddingExamples:testMinimal()
  local out, err, status = shell.exec(example("minimal"))
  lu.assertStrMatches(out, "3\n2\n1\nlift%-off\nafter 30%d%d ms\n")
  lu.assertEquals({ err, status }, { "", 0 })
end

function TestEmbeddingExamples:testPollLoop()
  shell.skip_on("windows wasm", "the example is for Linux's poll and eventfd")
  local line = "(printf '10 1'; sleep 0.05; printf '00\\n10000') | %s host/examples/poll_loop.lua"
  local out, _, status = shell.exec(line:format(example("poll_loop")))
  lu.assertEquals(out, "4 primes below 10\n25 primes below 100\n1229 primes below 10000\n")
  lu.assertEquals(status, 0)
end

function TestEmbeddingExamples:testPollLoopReportsAFailure()
  shell.skip_on("windows wasm", "the example is for Linux's poll and eventfd")
  local script = shell.write(shell.tempdir() .. "/bad.lua", "await(select(2, ...)('ten'))")
  local _, err, status = shell.exec(example("poll_loop") .. " " .. shell.quote(script))
  lu.assertStrContains(err, "bad.lua:1: bad argument #1")
  lu.assertEquals(status, 1)
end

function TestEmbeddingExamples:testMods()
  local folder = shell.tempdir()
  for name, source in pairs({
    good = 'local _ <close> = require("loophost").defer(function()\n'
      .. 'print(await(Promise.delay(1, "saved"))) end) setTimeout(print, 900, "goes on")\n'
      .. "await(Promise.delay(math.huge))",
    bad = 'setInterval(print, 20, "never") setTimeout(error, 10, "boom", 0)',
    stuck = "onHit(function() while true do end end)",
  }) do
    shell.write(("%s/%s.lua"):format(folder, name), source)
  end
  local out, err = shell.exec(example("mods") .. " good.lua bad.lua stuck.lua", { cwd = folder })
  lu.assertEquals(out, "goes on\nsaved\n")
  lu.assertStrMatches(err, "bad.lua: boom\nstuck.lua: the watchdog [^\n]*\n")
  shell.exec(example("mods") .. " good.lua", { cwd = folder, env = { TRACE = "page.html" } })
  lu.assertStrContains(shell.read(folder .. "/page.html"), "good.lua")
end

-- With no limits, the good mod would lose most of its 60 frames. A busy machine may cost it a few.
for name, case in pairs({
  ASlowMod = {
    [[for _ = 1, 100 do async(function()
        while await(require("loophost").nextFrame()) do
          for _ = 1, 50000 do end
        end
      end)() end]],
    "",
  },
  AMemoryHog = {
    "setInterval(function() for _ = 1, 50000 do HOARD = { HOARD } end end, 10)",
    "other.lua: not enough memory\n",
  },
  ACleanUpThatNeverEnds = {
    [[local _ <close> = require("loophost").defer(function()
        while true do await(Promise.delay(10)) end
      end)
      setTimeout(error, 10, "boom", 0) await(Promise.delay(math.huge))]],
    "other.lua: boom\n.*",
  },
  ASlowCleanUp = {
    [[local loophost = require("loophost")
      for _ = 1, 100 do async(function()
        local _ <close> = loophost.defer(function()
          while await(loophost.nextFrame()) do
            for _ = 1, 100000 do end
          end
        end)
        await(Promise.delay(math.huge))
      end)() end
      setTimeout(error, 10, "boom", 0)]],
    "other.lua: boom\n.*",
  },
}) do
  TestEmbeddingExamples["test" .. name .. "LeavesTheGoodModItsFrames"] = function()
    local folder = shell.tempdir()
    shell.write(folder .. "/other.lua", case[1])
    shell.write(
      folder .. "/good.lua",
      [[local loophost, frames = require("loophost"), 0
        local _ <close> = loophost.defer(function() print(frames) end)
        while await(loophost.nextFrame()) do frames = frames + 1 end]]
    )
    local out, err = shell.exec(example("mods") .. " other.lua good.lua", { cwd = folder })
    lu.assertTrue(tonumber(out) >= 40, out)
    lu.assertStrMatches(err, case[2])
    lu.assertNotStrContains(err, "clean-up did not end")
  end
end

-- The command stands in for the engine, so this needs no SDL.
function TestEmbeddingExamples:testTheGame()
  local out, err, status = shell.run({
    options = { "--clock=virtual" },
    source = [[
      math.randomseed(1)
      local input, sprites = require("loophost").events(), {}
      loadfile("host/examples/game/game.lua")(input, sprites, "host/examples/game/level.lua")

      local function snapshot()
        local places = {}
        for sprite in pairs(sprites) do places[sprite] = sprite.y end
        return places
      end
      local function changes(key, ms)
        local before, moved, kept = snapshot(), false, false
        input:dispatchEvent("keydown", key)
        await(Promise.delay(ms))
        for sprite, y in pairs(before) do
          moved, kept = moved or sprite.y ~= y, kept or sprites[sprite] ~= nil
        end
        print(key, moved and "moved" or "still", kept and "kept" or "replaced")
      end

      changes("Space", 6000)
      changes("P", 500)
      changes("P", 500)
      changes("R", 500)

      local function panel(title)
        for sprite in pairs(sprites) do
          if (sprite.text or ""):find(title) then return sprite.text end
        end
      end
      local function press(ms, ...)
        for _, key in ipairs({ ... }) do
          input:dispatchEvent("keydown", key)
          await(Promise.delay(0))
        end
        await(Promise.delay(ms))
      end
      press(2200, "P", "Down", "Return", "Down", "Return")
      print(panel("paused for"):match("for %d s"), panel("tasks"):match("level: [^\n]*"))
      press(4100, "Up", "Up", "Return")
      print(panel("paused for"), panel("tasks"):match("level: [^\n]*"))
      print(tonumber(panel("tasks"):match("(%d+) level%.lua")) >= 140)
      os.exit(0)
    ]],
  })
  lu.assertEquals({ err, status }, { "", 0 })
  lu.assertEquals(
    out,
    "Space\tmoved\tkept\nP\tstill\tkept\nP\tmoved\tkept\nR\tstill\treplaced\n"
      .. "for 2 s\tlevel: paused, 0.5 s\nnil\tlevel: active, 1.5 s\ntrue\n"
  )
end

function TestEmbeddingExamples:testTheGuideQuotesTheExamples()
  local function unindent(text) return (("\n" .. text):gsub("\n +", "\n")) end
  local sources = unindent(shell.exec("cat host/examples/*.[cl]* host/examples/game/*.[cl]*"))
  local quotes = 0
  for info, code in shell.read("host/examples/README.md"):gmatch("```([^\n]+)\n(.-)```\n") do
    if info == "c" or info == "lua fragment" then
      lu.assertTrue(sources:find(unindent(code), 1, true) ~= nil, "in no example:\n" .. code)
      quotes = quotes + 1
    end
  end
  lu.assertTrue(quotes > 0)
end

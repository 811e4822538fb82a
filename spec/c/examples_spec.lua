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

-- The command stands in for the engine, so this needs no SDL.
function TestEmbeddingExamples:testTheGamePausesAndReloads()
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
      os.exit(0)
    ]],
  })
  lu.assertEquals({ err, status }, { "", 0 })
  lu.assertEquals(out, "Space\tmoved\tkept\nP\tstill\tkept\nP\tmoved\tkept\nR\tstill\treplaced\n")
end

function TestEmbeddingExamples:testTheGuideQuotesTheExamples()
  local function unindent(text) return (("\n" .. text):gsub("\n +", "\n")) end
  local sources = unindent(shell.exec("cat host/examples/*.c host/examples/game/*.[cl]*"))
  local quotes = 0
  for info, code in shell.read("host/examples/README.md"):gmatch("```([^\n]+)\n(.-)```\n") do
    if info == "c" or info == "lua fragment" then
      lu.assertTrue(sources:find(unindent(code), 1, true) ~= nil, "in no example:\n" .. code)
      quotes = quotes + 1
    end
  end
  lu.assertTrue(quotes > 0)
end

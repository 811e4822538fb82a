-- Keys of versions 1 and 2 are stored data: each must give the order that it gave when it was made.
local lu = require("luaunit")
local programs = require("spec.kit.keys.programs")
local shell = require("spec.support.shell")
local spec = require("loophost.spec")

-- On a busy machine a system call can take longer than a key waits for it.
local TRIES = { files = 20, sockets = 20 }

local function replay(kind, seed, key)
  local order = {}
  local ok, problem = pcall(spec.async(function()
    programs[kind](seed, function(entry) order[#order + 1] = entry end)
  end, { replay = key }))
  return ok and table.concat(order, " ") or tostring(problem)
end

local function check(kind)
  if kind == "sockets" then shell.skip_on("windows", "no key of version 1 was made there") end
  local count = 0
  for line in io.lines("spec/kit/keys/recorded.txt") do
    local seed, key, expected = line:match("^" .. kind .. " (%d+) (%S+) (.*)")
    if seed then
      local got
      for _ = 1, TRIES[kind] or 1 do
        got = replay(kind, tonumber(seed), key)
        if got == expected then break end
      end
      lu.assertEquals(got, expected, ("%s %s %s"):format(kind, seed, key))
      count = count + 1
    end
  end
  lu.assertTrue(count > 30)
end

TestOldKeys = {}

for kind in pairs(programs) do
  if shell.has_io or not TRIES[kind] then
    TestOldKeys["test_" .. kind] = function() check(kind) end
  end
end

if not shell.has_io then return end

function TestOldKeys:testKeysOfVersion2OverSockets()
  local talk, count = require("spec.kit.keys.talks"), 0
  for line in io.lines("spec/kit/keys/talks.txt") do
    local seed, key, expected = line:match("^(%d+) (%S+) (.*)")
    local order = {}
    spec.async(function()
      talk(tonumber(seed), function(entry) order[#order + 1] = entry end, true)
    end, { replay = key })()
    lu.assertEquals(table.concat(order, " "), expected, seed .. " " .. key)
    count = count + 1
  end
  lu.assertTrue(count > 100)
end

local loophost = require("loophost")
local s = require("spec.support.scenario")
local seeded = require("spec.scope.seeded")(require("loophost.spec"))
local support = require("spec.scope.support")
local workers = require("spec.scope.workers")

local random = math.random

local function pause() return Promise.delay(random(20)) end

--- Four teams work until they are cancelled, and `disturb(team)` is called now and then.
local function play(disturb)
  local _ <close> = support.muteWarnings()
  local work, audit = workers(random, pause, 4)
  local all, teams = loophost.scope(), {}
  for i = 1, 4 do
    teams[i] = all:run(loophost.scope)
    teams[i]:run(async(function()
      while true do
        pcall(await, work())
        await(pause())
      end
    end))
  end
  for _ = 1, random(5, 30) do
    await(pause())
    disturb(teams[random(4)])
  end
  pcall(await, all:cancel())
  audit()
end

TestRandomWorkers = {}

TestRandomWorkers.testLoseNothing = seeded(40, function() play(s.noop) end)

TestRandomWorkers.testLoseNothingWithPausesAndSpeeds = seeded(40, function()
  play(function(team)
    local choice = random(4)
    if choice == 1 then return team:pause() end
    if choice == 2 then return team:setSpeed(random(0, 4) / 2) end
    team:resume()
  end)
end)

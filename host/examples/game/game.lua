-- Loads the level into a scope, and pauses it, slows it down and reloads it. The menu and the task
-- overlay are outside that scope, so they go on at full speed.
local loophost = require("loophost")
local input, sprites, levelPath = ...

---@class Sprite
---@field x number
---@field y number
---@field radius number Of text: the size of one of its dots.
---@field color integer
---@field sides? integer With none, it is a soft glow.
---@field text? string
---@field angle? number
---@field fade? number From 0, the default, to 1, invisible.

local game = { width = 960, height = 600, keys = {} }

local hideOnClose = { __close = function(sprite) sprites[sprite] = nil end }

---The engine draws the sprite until it is closed.
---@param sprite Sprite
---@return Sprite
function game.show(sprite)
  sprites[sprite] = true
  return setmetatable(sprite, hideOnClose)
end

---Starts an entity: an async function in a scope of its own, which ends when the function does.
---@param script async fun(...)
---@return loophost.Scope
function game.spawn(script, ...)
  local scope = loophost.scope()
  local live = async(function(...)
    local _ <close> = scope
    script(...)
  end)
  scope:run(live, ...)
  return scope
end

---Waits for the next frame.
---@async
---@return number seconds On the caller's clock, which slows down and stops with its scope.
function game.frame()
  local _, dt = await(loophost.nextFrame())
  return dt / 1000
end

local level, speed, menu, overlay = loophost.scope(), 1, nil, nil

local function reload()
  local script = assert(loadfile(levelPath)) -- on a syntax error, the old level plays on
  level:cancel()
  level = loophost.scope({ name = "level", measure = true })
  level:setSpeed(speed)
  level:run(async(script), game, level)
  if menu then level:pause() end
end

local function toggleSlowMotion()
  speed = speed == 1 and 0.25 or 1
  level:setSpeed(speed)
end

---Counts the functions that wait, by their outermost line in the level.
local function describeTasks()
  local counts, lines = {}, {}
  for _, task in ipairs(loophost.tasks()) do
    local place = task.traceback:match(".*(level%.lua:%d+):") or task.where:match("[^/\\]*$")
    counts[place] = (counts[place] or 0) + 1
  end
  for place, count in pairs(counts) do
    lines[#lines + 1] = ("%4d %s"):format(count, place)
  end
  table.sort(lines, function(a, b) return a > b end)
  local heading = ("level: %s, %.1f s\n%d jobs in %.0f ms\n\ntasks that wait at\n"):format(
    level:status(),
    level:now() / 1000,
    level:usage().jobs,
    level:usage().ms
  )
  return heading .. table.concat(lines, "\n")
end

---@async
local function showTasks()
  local panel <close> = game.show({ x = 24, y = 24, radius = 2, color = 0x90ffb0 })
  while true do
    panel.text = describeTasks()
    await(Promise.delay(250))
  end
end

local function toggleOverlay()
  if overlay then overlay:cancel() end
  overlay = not overlay and loophost.unscoped(game.spawn, showTasks) or nil
end

local togglePause

local choices = {
  { "resume", function() togglePause() end },
  { "slow motion", toggleSlowMotion },
  { "task overlay", toggleOverlay },
  { "restart", function() loophost.unscoped(reload) end },
}

---@async
local function showMenu()
  local panel <close> = game.show({ x = 336, y = 216, radius = 4, color = 0xffffff })
  local clock, chosen = assert(loophost.currentScope()), 1
  local function draw()
    local lines = { ("paused for %d s\n"):format(clock:now() // 1000) }
    local cursor = clock:now() % 600 < 400 and ">" or " "
    local switches = { "", speed == 1 and "off" or "on", overlay and "on" or "off", "" }
    for i, choice in ipairs(choices) do
      lines[i + 1] = ("%s %-13s%-3s"):format(i == chosen and cursor or " ", choice[1], switches[i])
    end
    panel.text = table.concat(lines, "\n")
  end
  setInterval(draw, 100)
  while true do
    draw()
    local key = await(input:wait("keydown"))
    if key == "Up" then chosen = (chosen - 2) % #choices + 1 end
    if key == "Down" then chosen = chosen % #choices + 1 end
    if key == "Return" then choices[chosen][2]() end
  end
end

function togglePause()
  if menu then
    level:resume()
    menu:cancel()
    menu = nil
  else
    level:pause()
    menu = game.spawn(showMenu)
  end
end

local commands = { P = togglePause, S = toggleSlowMotion, T = toggleOverlay, R = reload }

input:addEventListener("keyup", function(key) game.keys[key] = game.keys[key] and false end)
input:addEventListener("keydown", function(key)
  if not menu then game.keys[key] = true end
  if commands[key] then commands[key]() end
end)
reload()

-- Loads the level into a scope, pauses it on P and reloads it on R. This script is outside that
-- scope, so it goes on while the level is paused.
local loophost = require("loophost")
local input, sprites, levelPath = ...

---@class Sprite
---@field x number
---@field y number
---@field radius number
---@field color integer
---@field sides? integer With none, it is a soft glow.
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
---@return number seconds
function game.frame()
  local before = loophost.now()
  await(loophost.nextFrame())
  return math.min(loophost.now() - before, 100) / 1000 -- more than that was a pause
end

---@async
local function pauseSign()
  local _ <close> = game.show({ x = 480, y = 300, radius = 150, color = 0x203060 })
  for _, x in ipairs({ 460, 500 }) do
    for y = 260, 340, 16 do
      game.spawn(function()
        local _ <close> =
          game.show({ x = x, y = y, radius = 11, sides = 4, angle = math.pi / 4, color = 0xffffff })
        await(Promise.delay(math.huge))
      end)
    end
  end
  await(Promise.delay(math.huge))
end

local level, sign

local function togglePause()
  if sign then
    level:resume()
    sign:cancel()
    sign = nil
  elseif level then
    level:pause()
    sign = game.spawn(pauseSign)
  end
end

local function reload()
  local script = assert(loadfile(levelPath)) -- on a syntax error, the old level plays on
  if sign then togglePause() end
  if level then level:cancel() end
  level = loophost.scope()
  level:run(async(script), game, level)
end

input:addEventListener("keyup", function(key) game.keys[key] = false end)
input:addEventListener("keydown", function(key)
  game.keys[key] = true
  if key == "P" then togglePause() end
  if key == "R" then reload() end
end)
reload()

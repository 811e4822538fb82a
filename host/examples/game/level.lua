-- The entities. Edit this file while the game runs, and press R.
local game, level = ...
local show, spawn, frame, keys = game.show, game.spawn, game.frame, game.keys
local random, sin, cos, pi = math.random, math.sin, math.cos, math.pi

local player -- the ship's sprite, while it lives
local targets = {} -- for each thing that can be hit, what happens then

---@param a Sprite
---@param b Sprite
local function touches(a, b) return (a.x - b.x) ^ 2 + (a.y - b.y) ^ 2 < b.radius ^ 2 end

---Moves a sprite for one frame.
---@async
---@param sprite Sprite
---@param speed number
---@return number seconds
local function fly(sprite, speed)
  local seconds = frame()
  sprite.x = sprite.x + cos(sprite.angle) * speed * seconds
  sprite.y = sprite.y + sin(sprite.angle) * speed * seconds
  return seconds
end

---@async
local function cloud(x, y, radius, color)
  local glow <close> = show({ x = x, y = y, radius = radius, color = color })
  for phase = random() * 9, math.huge, 0.02 do
    glow.fade = 0.2 + 0.2 * sin(phase)
    await(Promise.delay(50))
  end
end

---@async
local function star()
  local depth = random()
  local dot <close> = show({ x = 0, y = 0, radius = 1.5 + 2 * depth, color = 0xc0d0ff })
  dot.x, dot.y, dot.angle, dot.fade = random(game.width), random(game.height), pi / 2, 0.5 - depth
  while true do
    fly(dot, 10 + 50 * depth)
    dot.y = dot.y % game.height
  end
end

---@async
local function spark(from, angle, speed, color)
  local dot <close> = show({ x = from.x, y = from.y, radius = 8, angle = angle, color = color })
  dot.fade = 0
  repeat
    dot.fade = dot.fade + 1.4 * fly(dot, speed * (1 - dot.fade))
  until dot.fade >= 1
end

---Sparks belong to the level, so they outlive the entity that made them.
---@param sprite Sprite
local function burst(sprite, count)
  for _ = 1, count do
    level:run(spawn, spark, sprite, random() * 2 * pi, random(60, 360), sprite.color)
  end
end

---@async
local function bullet(from, angle, speed)
  local friendly = from == player
  local shot <close> = show({ x = from.x, y = from.y, radius = 6, color = from.color })
  shot.angle, shot.sides = angle, friendly and 3 or 8
  while shot.x > 0 and shot.x < game.width and shot.y > 0 and shot.y < game.height do
    fly(shot, speed)
    for target, hit in pairs(targets) do
      if friendly ~= (target == player) and touches(shot, target) then return hit() end
    end
  end
end

---Waits until a sprite has been hit so many times.
---@async
---@param sprite Sprite
---@param hits integer
local function survive(sprite, hits)
  for _ = 1, hits do
    await(Promise.new(function(resolve) targets[sprite] = resolve end))
    burst(sprite, 3)
  end
  targets[sprite] = nil
  burst(sprite, 70)
end

---When this returns, its scope takes with it the gun, the motion and every bullet in flight.
---@async
local function turret(x, sides, color)
  local body <close> = show({ x = x, y = -30, radius = 28, sides = sides, color = color })
  body.angle = 0
  local height, spin = random(110, 230), sides % 2 == 0 and 0.9 or -0.9
  spawn(function()
    while true do
      local seconds = frame()
      body.y = body.y + (height - body.y) * (1 - math.exp(-2 * seconds))
      body.angle = body.angle + spin * seconds
    end
  end)
  setInterval(function()
    for corner = 1, sides do
      spawn(bullet, body, body.angle + corner * 2 * pi / sides, 95)
    end
  end, 240)
  survive(body, 14)
end

---Flies by itself until an arrow key is used.
---@async
local function steer(body)
  local time = 0
  while true do
    local seconds = frame()
    time = time + seconds
    local dx, dy = cos(time * 0.7) * 0.75, 0
    if keys.Left ~= nil or keys.Right ~= nil or keys.Up ~= nil or keys.Down ~= nil then
      dx = (keys.Right and 1 or 0) - (keys.Left and 1 or 0)
      dy = (keys.Down and 1 or 0) - (keys.Up and 1 or 0)
    end
    body.x = math.max(20, math.min(game.width - 20, body.x + dx * 280 * seconds))
    body.y = math.max(20, math.min(game.height - 20, body.y + dy * 280 * seconds))
  end
end

---@async
local function ship()
  local body <close> = show({ x = 480, y = 520, radius = 20, sides = 3, color = 0x40e0ff })
  body.angle, player = -pi / 2, body
  spawn(steer, body)
  setInterval(spawn, 110, bullet, body, -pi / 2, 620)
  setInterval(function() spawn(spark, body, pi / 2 + random() * 0.4 - 0.2, 220, 0x3070ff) end, 20)
  survive(body, 5)
end

---Starts an entity again, a while after each of its lives.
local function respawn(ms, script, ...)
  local arguments = table.pack(...)
  spawn(function()
    script(table.unpack(arguments))
    level:run(setTimeout, respawn, ms, ms, script, table.unpack(arguments))
  end)
end

spawn(cloud, 200, 170, 420, 0x281040)
spawn(cloud, 780, 420, 460, 0x082840)
for _ = 1, 140 do
  spawn(star)
end
respawn(1000, ship)
respawn(2000, turret, 200, 5, 0xff4090)
respawn(2000, turret, 480, 6, 0xffb030)
respawn(2000, turret, 760, 4, 0x70ff80)

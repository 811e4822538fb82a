-- Endless work for soak_test.c, of the kinds that leak in a long-lived program: each round leaves
-- something behind on an object that lasts. The global JOBS counts the callbacks that have run.
local loophost = require("loophost")

local jobs = 0
local function count() jobs = jobs + 1 end

local forever, target, world = Promise.withResolvers(), loophost.events(), loophost.scope()
local idle = loophost.channel()
local state = loophost.observe({}, count)
loophost.on("uncaughtException", count)
loophost.on("unhandledRejection", count)

local entity = async(function(round)
  local _ <close> = setmetatable({}, { __close = count })
  target:addEventListener("tick", function() count() end)
  target:addEventListener("type " .. round, count)
  loophost.on("exit", count)
  setInterval(count, 1)
  forever:finally(count)
  await(forever)
end)

local function receive() return await(idle:receive()) end

local work = async(function(round)
  local scope <close> = world:run(loophost.scope)
  scope:run(entity, round)
  nextTick(count, 1, 2, 3, 4, 5, 6, 7, 8, 9)
  queueMicrotask(count)
  setImmediate(count)
  requestAnimationFrame(count)
  loophost.refresh(setTimeout(count, round % 7))
  clearTimeout(setTimeout(count, round))
  setImmediate(error, "uncaught")
  Promise.reject("unhandled")
  state.round = round
  target:dispatchEvent("tick")

  await(Promise.race({ forever, Promise.delay(1) }):andThen(count))
  await(Promise.race({ idle:receive():andThen(count), Promise.delay(1) }))
  await(Promise.first({ receive, count }))
  scope:pause()
  await(forever:timeout(2):catch(count))
  scope:resume()
  local thenable = { andThen = function(_, resolve) resolve() end }
  await(Promise.allSettled({ Promise.try(error):finally(count), thenable }):andThen(count))
end)

local round = 0
setInterval(function()
  round = round + 1
  work(round)
  rawset(_G, "JOBS", jobs)
end, 1)

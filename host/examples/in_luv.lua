-- Runs loophost inside luv's loop, as a plugin of a program that is built on libuv would.
local loophost, uv = require("loophost"), require("luv")
local driver, timer, steps = loophost.driver(), uv.new_timer(), 0
local poll = uv.new_poll(driver:pollfd())

local function step()
  steps = steps + 1
  if driver:step() == "idle" then return uv.stop() end -- a real plugin would stay
  local ms = driver:timeout()
  timer:stop()
  if ms then timer:start(ms, 0, step) end
end
poll:start("r", step)

loophost.async(function()
  loophost.await(loophost.Promise.delay(1000))
  print("steps in an idle second:", steps)
  steps = 0
  loophost.await(require("loophost.process").run({ "sleep", "0.3" }))
  print("steps in a child's run:", steps)
end)()
uv.run()

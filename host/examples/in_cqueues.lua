-- Runs loophost inside cqueues, which can poll any object that has `pollfd` and `timeout`.
local cqueues, loophost = require("cqueues"), require("loophost")
local driver, controller, steps = loophost.driver(), cqueues.new(), 0

controller:wrap(function()
  while driver:step() ~= "idle" do
    steps = steps + 1
    local ms = driver:timeout()
    cqueues.poll({ pollfd = driver:pollfd(), events = "r", timeout = ms and ms / 1000 })
  end
end)

loophost.async(function()
  loophost.await(loophost.Promise.delay(1000))
  print("steps in an idle second:", steps)
  steps = 0
  loophost.await(require("loophost.process").run({ "sleep", "0.3" }))
  print("steps in a child's run:", steps)
end)()
assert(controller:loop())

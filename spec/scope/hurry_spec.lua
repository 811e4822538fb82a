-- A clean-up that waits for a function of the same cancel, whose turn would come later.
local loophost = require("loophost")
local s = require("spec.support.scenario")

local defer = loophost.defer

local function forever() await(s.never()) end

--- A test that lets `fn` run for a moment, cancels it, and waits for the clean-up.
local function cancelled(expected, fn)
  expected[#expected + 1] = "stopped"
  return s.order(expected, function(log)
    local scope, lock = loophost.scope(), loophost.semaphore(1)
    local function say(text)
      return defer(function()
        s.sleep(10)
        log(text)
      end)
    end
    local function save(text)
      return defer(function()
        local _ <close> = await(lock:acquire())
        log(text)
      end)
    end
    scope:run(async(fn), lock, say, save)
    s.sleep(1)
    await(scope:cancel())
    log("stopped")
  end)
end

local function waitWith(cleanUp, ...)
  return async(function(...)
    local _ <close> = cleanUp(...)
    forever()
  end)(...)
end

TestOutOfTurn = {}

TestOutOfTurn.testWorkersThatShareALock = cancelled({ "c", "a", "b" }, function(lock, _, save)
  for _, name in ipairs({ "a", "b", "c" }) do
    async(function()
      local _ <close> = save(name)
      local _ <close> = await(lock:acquire())
      forever()
    end)()
  end
end)

TestOutOfTurn.testTheHolderCleansUpUnderItsPermit = cancelled(
  { "newest", "rolled back", "saved", "between" },
  function(lock, say, save)
    async(function()
      local _ <close> = await(lock:acquire():timeout(5))
      local _ <close> = say("rolled back")
      forever()
    end)()
    waitWith(say, "between")
    waitWith(save, "saved")
    waitWith(say, "newest")
  end
)

for name, link in pairs({
  Directly = function(start) return start() end,
  ThroughAll = function(start) return Promise.all({ start():andThen(s.noop), s.never() }) end,
  ThroughARace = function(start) return Promise.race({ start():finally(s.noop) }) end,
}) do
  TestOutOfTurn["testItsCalleeGoesFirst" .. name] = cancelled(
    { "callee", "saved" },
    function(lock, say, save)
      async(function()
        local _ <close> = await(lock:acquire())
        await(link(function() return waitWith(say, "callee") end))
      end)()
      waitWith(save, "saved")
    end
  )
end

TestOutOfTurn.testItsGroupGoesFirst = cancelled({ "2", "1", "saved" }, function(lock, say, save)
  async(function()
    local _ <close> = await(lock:acquire())
    await(Promise.map({ "1", "2" }, function(text) return waitWith(say, text) end))
  end)()
  for _ = 1, 5 do
    await(nil)
  end
  loophost.scope():run(waitWith, save, "saved")
end)

TestOutOfTurn.testACleanUpThatWasWaitingAlready = cancelled(
  { "holder", "saved" },
  function(lock, say, save)
    async(function()
      local _ <close> = await(async(function() return await(lock:acquire()) end)())
      local _ <close> = say("holder")
      forever()
    end)()
    async(function() local _ <close> = save("saved") end)()
  end
)

TestOutOfTurn.testAHolderThatNeedsAnotherLock = cancelled(
  { "oldest", "middle", "newest" },
  function(lock, say, save)
    local other = loophost.semaphore(1)
    async(function()
      local _ <close> = await(other:acquire())
      local _ <close> = say("oldest")
      forever()
    end)()
    async(function()
      local _ <close> = await(lock:acquire())
      local _ <close> = defer(function()
        s.sleep(1)
        local _ <close> = await(other:acquire())
        local _ <close> = say("middle")
      end)
      forever()
    end)()
    waitWith(save, "newest")
  end
)

for name, handOn in pairs({
  Itself = function(permit) return permit end,
  InAnObject = function(permit)
    return setmetatable({ permit }, { __close = function(self) local _ <close> = self[1] end })
  end,
}) do
  TestOutOfTurn["testAPermitThatWasHandedOn" .. name] = cancelled(
    { "job", "saved" },
    function(lock, say, save)
      async(function(held)
        local _ <close> = held
        local _ <close> = say("job")
        forever()
      end)(handOn(await(lock:acquire())))
      waitWith(save, "saved")
    end
  )
end

TestOutOfTurn.testACleanUpUnderItsCallersPermitMayTimeOut = s.order(
  { "ETIMEDOUT", "stopped" },
  function(log)
    local lock, scope = loophost.semaphore(1), loophost.scope()
    local function cleanUp() log(s.reasonOf(lock:acquire():timeout(50)).code) end
    scope:run(async(function()
      local _ <close> = await(lock:acquire())
      await(loophost.group(setTimeout, function() local _ <close> = defer(cleanUp) end, 1))
    end))
    s.sleep(10)
    await(scope:cancel())
    log("stopped")
  end
)

TestOutOfTurn.testAnOlderFunctionThatIsAwaited = cancelled({ "older", "newer" }, function(_, say)
  local older = waitWith(say, "older")
  waitWith(defer, function()
    s.reasonOf(older)
    local _ <close> = say("newer")
  end)
end)

TestOutOfTurn.testAHolderOutsideChangesNoOrder = cancelled(
  { "saved", "older" },
  function(lock, say, save)
    loophost.unscoped(async(function()
      local _ <close> = await(lock:acquire())
      s.sleep(50)
    end))
    waitWith(say, "older")
    waitWith(save, "saved")
  end
)

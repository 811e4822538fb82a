-- Rules 1 and 2: when a value leaves its source, for whom, and what a time-out leaves running.
local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local spec = require("loophost.spec")
local support = require("spec.scope.support")

local channel, group, drained = loophost.channel, loophost.group, s.drained

local function filled(...)
  local made = channel(math.huge)
  for _, message in ipairs({ ... }) do
    made:send(message)
  end
  return made
end

local receiveIn = async(function(source) return await(source:receive()) end)

TestHandOver = {}

TestHandOver.testComesAfterTicksAndMicrotasksAndBeforeTasks = s.order(
  { "pending", "tick", "microtask", "message", "immediate" },
  function(log)
    setImmediate(log, "immediate")
    local request = filled("message"):receive()
    request:andThen(log)
    log(request:status())
    nextTick(function()
      log("tick")
      async(function()
        for _ = 1, 20 do
          await(nil)
        end
        log("microtask")
      end)()
    end)
  end
)

TestHandOver.testOneAtATimeToTheOldestOfAllSources = s.order(
  { "b1", "permit", "a1", "b2" },
  function(log)
    local a, b = filled("a1"), filled("b1", "b2")
    b:receive():andThen(tostring):andThen(tostring):andThen(tostring):andThen(log)
    loophost.semaphore(1):acquire():andThen(tostring):andThen(s.say(log, "permit"))
    a:receive():andThen(tostring):andThen(log)
    b:receive():andThen(log)
  end
)

TestHandOver.testComesBeforeRejectionsAreJudged = s.order({ "boom" }, function(log)
  local failed = Promise.reject("boom")
  await(filled(1):receive())
  log(s.reasonOf(failed))
end)

TestHandOver.testARequestThatNothingHasWaitedForIsWanted = spec.async(function()
  local jobs = filled(1, 2)
  local request = jobs:receive()
  s.drain()
  lu.assertEquals({ request:status(), drained(jobs) }, { "fulfilled", { 2 } })
end)

TestHandOver.testARequestKeepsItsAgeWhileItIsUnwanted = spec.async(function()
  local jobs = channel(2)
  local old = jobs:receive()
  await(Promise.race({ old, Promise.delay(1) }))
  local both = Promise.all({ receiveIn(jobs), async(await)(old) })
  jobs:send(1)
  jobs:send(2)
  s.assertFulfils(old, 1)
  lu.assertEquals(await(both), { 2, 1 })
end)

TestHandOver.testAHandlerThatHasTimedOutTakesNothing = s.order({ "1", "2", "3" }, function(log)
  local jobs = channel()
  async(function()
    for i = 1, 3 do
      s.sleep(25)
      await(jobs:send(i))
    end
  end)()
  for _ = 1, 12 do
    local ok, job = pcall(await, jobs:receive():andThen(tostring):timeout(10))
    if ok then log(job) end
  end
end)

TestHandOver.testAnUnwantedRequestKeepsNoGroupAlive = s.order({ "true idle at 5" }, function(log)
  local function race()
    local handled = channel():receive():andThen(log):finally(s.noop)
    return await(Promise.race({ handled, Promise.delay(5, "idle") }))
  end
  support.logOutcome(log, group(race))
end)

TestHandOver.testAPausedRequestTakesNothingUntilItResumes = spec.async(function()
  local jobs, scope = channel(2), loophost.scope()
  local paused = scope:run(receiveIn, jobs)
  scope:pause()
  jobs:send(1)
  jobs:send(2)
  s.assertFulfils(jobs:receive(), 1)
  s.sleep(5)
  scope:resume()
  s.assertFulfils(paused, 2)
end)

TestHandOver.testAPausedWaiterLeadsNowhere = spec.async(function()
  local jobs, scope = channel(2), loophost.scope()
  scope:run(async(await), jobs:receive())
  scope:pause()
  jobs:send("kept")
  s.sleep(5)
  scope:cancel()
  lu.assertEquals(drained(jobs), { "kept" })
end)

TestHandOver.testACancelEndsThePauseOfACleanUpsRequest = s.order({ "job" }, function(log)
  local jobs, scope = channel(1), loophost.scope()
  scope:run(async(function()
    local _ <close> = loophost.defer(function() log(await(jobs:receive())) end)
  end))
  scope:pause()
  jobs:send("job")
  s.sleep(5)
  await(scope:cancel())
end)

TestHandOver.testAWorkerThatIsCancelledAfterASendLosesNothing = spec.async(function()
  local jobs, done = channel(20), {}
  for i = 1, 20 do
    local worker = loophost.scope()
    worker:run(async(function()
      while true do
        table.insert(done, (await(receiveIn(jobs))))
      end
    end))
    s.sleep(1)
    await(jobs:send(i))
    worker:cancel()
  end
  lu.assertEquals({ #done, drained(jobs) }, { 19, { 20 } })
end)

TestHandOver.testASenderGoesOnAfterItsReceiverHasRun = s.order({ "job", "sent" }, function(log)
  local jobs, worker = channel(), loophost.scope()
  worker:run(async(function() log(await(receiveIn(jobs):andThen(tostring))) end))
  await(jobs:send("job"))
  worker:cancel()
  log("sent")
end)

TestHandOver.testASenderGoesOnAfterTheAllThatItCompletes = s.order({ "job", "sent" }, function(log)
  local jobs = channel()
  Promise.all({ jobs:receive() }):andThen(table.unpack):andThen(log)
  await(jobs:send("job"))
  log("sent")
end)

TestHandOver.testASenderGoesOnBeforeAStopThatTheLoopBegins = s.order(
  { "sent", "false boom at 0" },
  function(log)
    local jobs = channel()
    support.logOutcome(
      log,
      group(function()
        async(function() log(await(jobs:send("boom")) or "sent") end)()
        error(await(jobs:receive()), 0)
      end)
    )
  end
)

TestHandOver.testARaceOfHandlersSelectsAmongChannels = s.order({ "A", "B" }, function(log)
  local a, b = filled("a"), filled("b")
  for _ = 1, 2 do
    local arms = { a:receive():andThen(string.upper), b:receive():andThen(string.upper) }
    log(await(Promise.race({ arms[1], arms[2], Promise.delay(50, "lost") })))
  end
end)

TestHandOver.testARaceTakesABacklogBeforeALaterWinner = s.order({ 1, 2, "done" }, function(log)
  local jobs, done = filled(1, 2), Promise.resolve("done")
  for _ = 1, 3 do
    log(await(Promise.race({ jobs:receive(), done })))
  end
end)

TestHandOver.testARaceLosesNothingIfTheSenderGoesOnToAnEarlierArm = spec.async(function()
  local a, b = channel(), channel()
  async(function()
    await(b:send("b"))
    await(a:send("a"))
  end)()
  s.assertFulfils(Promise.race({ a:receive(), b:receive() }), "b")
  s.assertFulfils(a:receive(), "a")
end)

TestHandOver.testAnAllKeepsItsValuesInTheSource = s.order({ "2 at 0", "1 at 10" }, function(log)
  local jobs = filled(1, 2)
  local function logJob(job) log(("%d at %d"):format(job, loophost.now())) end
  Promise.all({ jobs:receive(), Promise.delay(10) }):andThen(table.unpack):andThen(logJob)
  jobs:receive():andThen(logJob)
end)

TestHandOver.testAnAllThatFailsHasTakenNothing = spec.async(function()
  local free, taken, jobs = loophost.semaphore(1), loophost.semaphore(1), filled("kept")
  local _ <close> = await(taken:acquire())
  s.reasonOf(
    Promise.all({ free:acquire():timeout(10), jobs:receive(), taken:acquire():timeout(10) })
  )
  lu.assertEquals({ support.freePermits(free), drained(jobs) }, { 1, { "kept" } })
end)

TestHandOver.testALoopTakesWhatIsAtHandUnlessAnOlderRequestWantsIt = spec.async(function()
  local jobs = filled(1, 2, 3)
  local nextValue, ran = jobs:values(), false
  queueMicrotask(function() ran = true end)
  lu.assertEquals({ nextValue(), ran }, { 1, false })
  local older = jobs:receive()
  lu.assertEquals({ nextValue(), await(older) }, { 3, 2 })
end)

TestOnlyAScopeStops = {}

TestOnlyAScopeStops.testACallThatTimedOutTakesItsOwnReply = spec.async(function()
  local _ <close> = support.muteWarnings()
  local answers, lock = channel(9), loophost.semaphore(1)
  local ask = async(function(question)
    local _ <close> = await(lock:acquire())
    setTimeout(answers.send, 20, answers, question:upper())
    return await(answers:receive())
  end)
  local late = ask("a")
  lu.assertEquals(s.reasonOf(late:timeout(10)).code, "ETIMEDOUT")
  s.assertFulfils(ask("b"), "B")
  s.assertFulfils(late, "A")
end)

for name, giveUp in pairs({
  ATimeOut = function(promise) s.reasonOf(promise:timeout(1)) end,
  ARace = function(promise) await(Promise.race({ promise, Promise.delay(1) })) end,
}) do
  TestOnlyAScopeStops["testAPermitThatGoesToNobodyIsReleasedAfter" .. name] = spec.async(function()
    local lock = loophost.semaphore(1)
    local late
    do
      local _ <close> = await(lock:acquire())
      late = async(function() return await(lock:acquire()) end)()
      giveUp(late)
    end
    lu.assertEquals(support.freePermits(lock), 1)
    lu.assertTrue(loophost.isCancelled(s.reasonOf(late)))
  end)
end

-- Or a sender that tries again after a time-out or a cancel would send its message twice.
for name, take in pairs({
  Values = function(source) return source:values()() end,
  Close = function(source) return drained(source)[1] end,
}) do
  TestHandOver["testASendWhoseMessage" .. name .. "HasTakenIsNeverCancelled"] = spec.async(
    function()
      local source, scope = channel(), loophost.scope()
      local send = scope:run(source.send, source, "message")
      lu.assertEquals(take(source), "message")
      scope:cancel()
      lu.assertEquals(send:status(), "fulfilled")
    end
  )
end

TestHandOver.testNoQueuedJobCancelsASenderWhoseMessageALoopHasTaken = s.order(
  { "nothing" },
  function(log)
    local source, scope = channel(), loophost.scope()
    scope:run(async(function() log(await(source:send("message")) or "sent") end))
    queueMicrotask(function()
      scope:cancel()
      source:close()
    end)
    log(source:values()() or "nothing")
  end
)

TestHandOver.testAllsFarBackInTheLineStillGetEachMessageOnce = spec.async(function()
  local source, alls, seen, count = channel(math.huge), {}, {}, 600
  for i = 1, count do
    source:send(i)
    alls[i] = Promise.all({ source:receive(), Promise.delay(count + 1 - i) })
  end
  source:close()
  lu.assertNil(await(source:receive()))
  for i, list in ipairs(await(Promise.all(alls))) do
    seen[list[1]] = i
  end
  lu.assertEquals(#seen, count)
  lu.assertEquals(seen[1], 1)
end)

for name, lockBoth in pairs({
  AsLaterValues = function(a, b)
    local permits = await(Promise.all({ a:acquire(), b:acquire() }))
    return "locked", permits[1], permits[2]
  end,
  InTheListOfAll = function(a, b) return await(Promise.all({ a:acquire(), b:acquire() })) end,
}) do
  TestOnlyAScopeStops["testPermitsReturnedToNobody" .. name .. "AreReleased"] = spec.async(
    function()
      local a, b = loophost.semaphore(1), loophost.semaphore(1)
      do
        local _ <close> = await(a:acquire())
        lu.assertFalse(pcall(await, async(lockBoth)(a, b):timeout(5)))
      end
      s.sleep(1)
      lu.assertEquals({ support.freePermits(a), support.freePermits(b) }, { 1, 1 })
    end
  )
end

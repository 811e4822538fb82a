-- The scripts that memory_test.c runs. Between them they use every feature. Each logs every error
-- that it catches, so that a log which lacks an entry must say that memory ran out.
local log, host = ...
local loophost = require("loophost")
local scenarios = {}

local function noop() end

local function logs(text)
  return function() log(text) end
end

local function expect(promise, text) return promise:andThen(logs(text), log) end
local function many() return 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 end

function scenarios.timers()
  setTimeout(log, 5, "timeout", many())
  setImmediate(log, "immediate")
  requestAnimationFrame(logs("frame"))
  clearTimeout(setTimeout(log, 1, "cleared"))
  local count, interval = 0, nil
  interval = setInterval(function()
    count = count + 1
    if count == 3 then clearInterval(interval) end
    log("interval")
  end, 2)
  loophost.refresh(setTimeout(log, 3, "refreshed"))
  loophost.unref(setTimeout(log, 1000, "unreferenced"))
  loophost.block(1)
  log(type(loophost.pending()))
end

function scenarios.queues()
  nextTick(log, "tick", many())
  queueMicrotask(function() nextTick(log, "inner tick") end)
  local tick, timer = logs("ticks"), logs("timers")
  for i = 1, 1100 do -- past a segment of values, a page of tasks, and the first sizes of the rest
    nextTick(tick)
    if i % 2 == 0 then setTimeout(timer, i % 40) end
  end
end

function scenarios.promises()
  local shared, resolve = Promise.withResolvers()
  for _ = 1, 6 do
    expect(shared, "shared")
  end
  setTimeout(resolve, 1, many())
  expect(Promise.new(function(settle) settle(many()) end), "several values")
  expect(Promise.new(function(settle) settle(shared) end), "adopted")
  expect(Promise.resolve({ andThen = function(_, settle) settle(many()) end }), "thenable")
  expect(Promise.try(many):finally(logs("finally")), "after finally")
  expect(Promise.new(function(_, reject) reject("rejected") end), "never")
  expect(Promise.resolve():andThen(function() error("raised", 0) end), "never")
  expect(Promise.delay(2, many()):timeout(5), "in time")
  Promise.delay(5):timeout(2):catch(function(reason) log(tostring(reason)) end)
end

function scenarios.combinators()
  local later = Promise.delay(1, "later")
  expect(Promise.all({ 1, later, Promise.resolve(2) }), "all")
  expect(Promise.race({ later, Promise.delay(9) }), "race")
  Promise.allSettled({ Promise.reject("no"), later }):andThen(function(results)
    log("settled: " .. results[1].reason)
    log(results[2].reason or results[2].value)
  end)
  Promise.any({ Promise.reject("none") }):catch(function(reason) log(reason.code or reason) end)
end

function scenarios.async()
  local inner = async(function(...)
    local _ <close> = setmetatable({}, { __close = logs("closed") })
    await(many())
    await({ andThen = function(_, settle) settle(1) end })
    log("inner")
    return await(Promise.delay(1, ...))
  end)
  expect(async(function() return await(inner(many())) end)(), "outer")
  expect(async(function() await(async(error)("raised", 0)) end)(), "never")
  expect(async(coroutine.yield)(), "never")
  await(inner())
  log("top level")
end

function scenarios.coroutines()
  local dead, own = coroutine.create(noop), coroutine.running()
  coroutine.resume(dead)
  log(select(2, coroutine.resume(dead)))
  log(select(2, coroutine.resume(own)))
  await(Promise.delay(2))
end

function scenarios.errors()
  setTimeout(error, 1, "uncaught", 0)
  setTimeout(error, 2, setmetatable({}, { __tostring = function() return "as text" end }))
  Promise.reject("unhandled")
  await(Promise.delay(3))
  loophost.on("uncaughtException", log)
  loophost.on("unhandledRejection", function(reason, promise)
    log(reason)
    setImmediate(promise.catch, promise, log)
  end)
  loophost.on("rejectionHandled", logs("handled late"))
  loophost.on("beforeExit", logs("before exit"))
  loophost.on("exit", logs("exit"))
  nextTick(error, "to the handler", 0)
  Promise.reject("to the other handler")
  await(Promise.withResolvers())
end

function scenarios.cancel()
  local outer = loophost.scope()
  local inner = outer:run(loophost.scope)
  local result = inner:run(async(function()
    local _ <close> = setmetatable({}, { __close = logs("closed") })
    setTimeout(log, 9, "cancelled timer")
    host("promise", "taken back"):finally(logs("finally"))
    await(Promise.delay(9))
  end))
  result:catch(function(reason) log(tostring(reason)) end)
  await(Promise.delay(1))
  outer:cancel()
end

-- No microtask has run yet, so telling the waiter takes memory, in the middle of the cancel.
function scenarios.early_cancel()
  local outer = loophost.scope()
  outer:run(setTimeout, log, 1, "cancelled timer")
  outer:run(loophost.scope):run(Promise.delay, 1):catch(function(reason) log(tostring(reason)) end)
  outer:cancel()
  log("cancelled")
end

-- Nothing holds these scopes while they wait, so each wake-up has to anchor them anew.
function scenarios.idle_scopes()
  local target, gate, open = loophost.events(), Promise.withResolvers()
  local inner = loophost.scope():run(loophost.scope)
  local derived = inner:run(expect, gate, "woken")
  inner:run(target.addEventListener, target, "ping", log)
  host("dispatch", target)
  await(Promise.delay(2))
  open()
  await(Promise.delay(2))
  await(derived)
  expect(inner:run(Promise.withResolvers), "never")
end

function scenarios.pause()
  local scope, target = loophost.scope(), loophost.events()
  local proxy = scope:run(function()
    setTimeout(log, 1, "timer")
    setImmediate(log, "immediate")
    nextTick(log, "tick", many())
    expect(Promise.resolve(), "microtask")
    target:addEventListener("ping", log)
    return loophost.observe({}, logs("observer"))
  end)
  scope:pause()
  proxy.x = 1
  target:dispatchEvent("ping", "listener", many())
  await(Promise.delay(5))
  scope:resume()
end

local function deferred(text)
  return loophost.defer(function() log(await(Promise.delay(1, text))) end)
end

local function log_text(reason) log(tostring(reason)) end

--- Logs the reason of a stop, and a lack of memory among its later failures.
local function log_stop(promise)
  return promise:catch(function(reason)
    log(type(reason) == "string" and reason or reason.code)
    local later = loophost.traceback(promise)
    if later:find("not enough memory") or later:find("stack overflow") then log(later) end
  end)
end

local function wait_long(text)
  return async(function()
    local _ <close> = deferred(text)
    await(Promise.delay(50))
  end)()
end

function scenarios.groups()
  expect(loophost.group(Promise.delay, 1, many()), "group")
  expect(Promise.map(table.pack(1, nil, 3), Promise.delay, 2), "map")
  loophost.group(wait_long, "after a time-out"):timeout(2):catch(log_text)
  loophost.group(function() loophost.nextFrame():andThen(logs("frame"), log) end):catch(log)
  log_stop(loophost.group(function()
    wait_long("after a failure")
    Promise.reject("failure")
  end))
end

function scenarios.defer()
  setImmediate(function() local _ <close> = deferred("detached") end)
  do
    local _ <close> = deferred("after a return")
  end
  log(select(
    2,
    pcall(function()
      local _ <close> = deferred("after an error")
      error("raised", 0)
    end)
  ))
  local scope = loophost.scope()
  scope:run(loophost.scope):run(wait_long, "inner")
  scope:run(async(function()
    local _ <close> = setmetatable({}, { __close = logs("caller") })
    host("promise", "taken back")
    log(select(2, pcall(await, wait_long("callee"))))
  end))
  scope:pause()
  await(scope:cancel())
  log("stopped")
end

function scenarios.channels()
  local channel, scope = loophost.channel(1, logs("closed")), loophost.scope()
  scope:run(function() return Promise.race({ channel:receive():timeout(5) }) end)
  expect(channel:send("first", many()), "handed over")
  expect(channel:send("stored"), "was stored")
  expect(channel:send("waited"), "has waited")
  channel:send("withdrawn"):timeout(1):catch(log_text)
  await(Promise.delay(2))
  scope:cancel()
  channel:close()
  channel:send("late"):catch(log_text)
  for message in channel:values() do
    log(message)
  end
end

function scenarios.semaphores()
  local lock, scope, target = loophost.semaphore(1), loophost.scope(), loophost.events()
  local hold = async(function()
    local _ <close> = await(lock:acquire())
    log(await(target:wait("ping"):timeout(3)))
  end)
  scope:run(hold)
  scope:run(Promise.new, function(_, _, onCancel) onCancel(logs("taken back")) end)
  scope:run(host, "lend", "given back")
  expect(hold(), "released")
  hold():catch(function(reason) log(reason.code or reason) end)
  scope:cancel()
  await(Promise.delay(1))
  target:dispatchEvent("ping", "event")
end

function scenarios.requests()
  local a, b, scope = loophost.channel(2), loophost.channel(2), loophost.scope()
  a:send("first")
  b:send(Promise.delay(2, "second"))
  b:send("third", many())
  local loser = b:receive()
  log(await(Promise.race({ a:receive(), loser, b:receive():timeout(5) })))
  log(await(loser))
  scope:run(b.receive, b)
  scope:pause()
  b:close()
  setTimeout(scope.cancel, 2, scope)
  log((await(b:receive())))
  local door = loophost.events()
  local knock = door:wait("knock")
  await(Promise.race({ knock, door:wait("open"), Promise.delay(1) }))
  expect(knock, "knocked")
  door:dispatchEvent("knock")
end

function scenarios.hand_overs()
  local free, taken, jobs = loophost.semaphore(1), loophost.semaphore(1), loophost.channel()
  local take = async(function(lock) return await(lock:acquire()) end)
  local function both() return Promise.all({ free:acquire(), jobs:receive():timeout(50) }) end
  do
    local _ <close> = await(taken:acquire())
    take(taken):timeout(1):catch(function(reason) log(reason.code or reason) end)
    log(select(2, pcall(await, both():timeout(2))).code or "not enough memory")
  end
  expect(taken:acquire(), "released for nobody")
  expect(jobs:send("together"), "sent")
  log(await(both())[2])
  expect(jobs:send("backlog"), "sent")
  log(await(Promise.race({ jobs:receive(), "late" })))
  local scope = loophost.scope()
  scope:run(function() jobs:receive():andThen(log, log) end)
  scope:pause()
  expect(jobs:send("after a pause"), "sent")
  await(Promise.delay(1))
  scope:resume()
  local request = host("request")
  await(Promise.race({ "won", request }))
  log(await(request))
end

local function failing(text)
  return async(function()
    local _ <close> = loophost.defer(function() error(await(Promise.delay(1, text)), 0) end)
    await(Promise.delay(50))
  end)()
end

function scenarios.first()
  local jobs = loophost.channel(1)
  local function receive() return await(jobs:receive()) end
  setTimeout(jobs.send, 1, jobs, "winner")
  log(await(Promise.first({ function() wait_long("loser") end, receive, receive })))
  log_stop(Promise.first({ receive, function() error("lost", 0) end }))
end

function scenarios.failures()
  local scope = loophost.scope({ onError = log })
  local promise = loophost.group(function() return failing("one") and failing("two") and nil end)
  log_stop(promise:timeout(1))
  scope:run(failing, "unheard")
  scope:run(failing, "also unheard")
  scope:cancel()
  log_stop(async(function()
    local _ <close> = loophost.defer(function() error("joined", 0) end)
    error("of the block", 0)
  end)())
end

function scenarios.grace()
  local scope = loophost.scope()
  local closes = { __close = host("closer", function() return Promise.delay(1):andThen(noop) end) }
  scope:run(host, "linger")
  scope:run(async(function()
    local _ <close> = setmetatable({}, { __close = function() host("last") end })
    local _ <close> = loophost.defer(function() await(Promise.delay(100)) end)
    local _ <close> = setmetatable({}, closes)
    setTimeout(wait_long, 1, "through a callback")
    await(Promise.delay(50))
  end))
  await(Promise.delay(2))
  log_stop(scope:cancel(10))
end

function scenarios.side_by_side()
  local lock, scope = loophost.semaphore(1), loophost.scope()
  local function save()
    local _ <close> = await(lock:acquire())
    log("saved")
  end
  local work = async(function(is_last)
    local _ <close> = loophost.defer(save)
    if is_last then return await(Promise.delay(1000)) end
    local _ <close> = await(lock:acquire())
    await(Promise.all({ wait_long("callee"), loophost.group(wait_long, "in a group") }))
  end)
  scope:run(work)
  await(Promise.delay(1))
  scope:run(loophost.scope):run(work, true)
  await(log_stop(scope:cancel(100))) -- an `await` that fails leaves its request to take the lock
  log("stopped")
end

function scenarios.clocks()
  local outer = loophost.scope({ name = "outer", measure = true, onError = log })
  local inner = outer:run(loophost.scope)
  for ms = 1, 20 do -- past the first size of a clock's heap
    inner:run(setTimeout, log, ms, "timer")
  end
  inner:run(requestAnimationFrame, logs("frame"))
  inner:run(async(function() log(await(loophost.nextFrame()) and "next frame") end))
  inner:setSpeed(2)
  outer:setSpeed(0.25)
  loophost.refresh(inner:run(setTimeout, error, 1, "to onError", 0))
  await(Promise.delay(3))
  outer:pause()
  log(outer:name() .. " " .. type(outer:usage()) .. " " .. type(loophost.tasks()))
  await(Promise.delay(20))
  outer:resume()
  local failed = Promise.reject("traced")
  failed:catch(noop)
  log(loophost.traceback(failed):find("traced") and "has a trace" or "not enough memory")
  loophost.install({})
end

function scenarios.mods()
  host("mod", function()
    setTimeout(log, 50, "cancelled timer")
    wait_long("mod's clean-up")
  end)
  log("turned off")
end

-- The host shuts down after a scenario of this name has started.
function scenarios.shutdown()
  local _ <close> = deferred("main")
  Promise.delay(20):timeout(50):catch(noop)
  loophost.scope():run(wait_long, "scope")
  loophost.group(wait_long, "group")
  await(wait_long("callee"))
end

function scenarios.events()
  local target = loophost.events()
  for _ = 1, 20 do
    target:addEventListener("ping", logs("once"), { once = true })
  end
  target:addEventListener("ping", log)
  target:dispatchEvent("ping", "at once")
  target:removeEventListener("ping", log)
  target:dispatchEvent({ type = "ping" })
end

function scenarios.observers()
  local scope = loophost.scope()
  for _ = 1, 60 do -- so that it takes memory to enter
    scope = scope:run(loophost.scope)
  end
  local first = scope:run(loophost.observe, {}, logs("first"))
  local second = loophost.unscoped(
    loophost.observe,
    {},
    function(changes) log(changes[#changes].key == "recovered" and "recovered" or "second") end
  )
  rawset(_G, "AFTERWARDS", function() second.recovered = true end) -- run once the fault is over
  second.x, first.x, first.y = 1, 2, 3
  await(Promise.delay(1))
  first.x, second.x = 4, 5
end

function scenarios.run()
  log(loophost.run(function()
    await(Promise.delay(1))
    return "result"
  end, { profile = "browser" }))
end

function scenarios.host()
  host("callbacks")
  host("call", function() return await(Promise.delay(1, many())) end)
  expect(host("promise", "taken back"):timeout(2), "never")
  local promise, id = host("promise", "never")
  expect(promise, "settled by the host")
  setTimeout(host, 1, "resolve", id, many())
end

-- What loophost.spec and the traces are built on.
function scenarios.kit()
  local internal = require("loophost.internal")
  internal.listen(noop)
  local _, failure = internal.isolate(function()
    setTimeout(log, 2, "in a fresh loop")
    internal.next()
    setInterval(noop, 1)
    nextTick(error, "its failure", 0)
    loophost.scope():run(queueMicrotask, noop)
  end, nil, 0, internal.races(4, { 0, 1 }))
  log(failure)
  internal.listen(nil)
end

-- The scenarios with I/O may leave a socket or a child open, so they stop at the first error.
local has_io = package.preload["loophost.fs"]

local function catching(fn)
  return has_io and function() async(fn)():catch(log_text) end
end

scenarios.io_files = catching(function()
  local fs, path = require("loophost.fs"), host("path")
  await(fs.writeFile(path, "one\ntwo\n"))
  log(await(fs.readFile(path)))
  log(await(fs.stat(path)).type)
  local file <close> = await(fs.open(path))
  log(await(file:readLine()))
  log(await(file:readAll()))
  await(fs.remove(path))
  log(select(2, pcall(await, fs.readdir(path))).code or "not enough memory")
end)

scenarios.io_sockets = catching(function()
  local net = require("loophost.net")
  local server <close> = await(net.listen("127.0.0.1", 0, function(peer)
    await(peer:write(await(peer:readLine()):upper()))
    await(peer:close())
  end))
  local client <close> = await(net.connect(server:address()))
  await(client:write("hello\n"))
  log(await(client:readAll()))
  log("ended")
end)

scenarios.io_children = catching(function()
  local options = { stdin = "pipe", stdout = "pipe", env = { NAME = "value" } }
  local child <close> = await(require("loophost.process").spawn({ "/bin/cat" }, options))
  await(child.stdin:write("echoed"))
  await(child.stdin:close())
  log(await(child.stdout:readAll()))
  log("status " .. await(child:wait()).status)
end)

scenarios.io_workers = catching(function()
  local worker <close> = require("loophost.worker").new("spec/c/memory_worker.lua", { "argument" })
  worker:addEventListener("message", function(message) log(message[1]) end)
  worker:postMessage({ "message" })
  log("status " .. await(worker:wait()))
end)

-- What a finalizer does in the middle of a scenario, which runs in `scope`.
local meddlers = {}

-- It uses up whatever room has been made. The scenario must not notice.
function meddlers.crowd()
  for i = 1, 1100 do
    queueMicrotask(noop)
    if i % 2 == 0 then loophost.unref(setTimeout(noop, 1e6 + i % 20)) end
  end
end

function meddlers.cancel(scope) scope:cancel() end

function meddlers.pause(scope)
  scope:setSpeed(2)
  scope:pause()
  scope:resume()
end

function meddlers.clear()
  for id = 1, 40 do
    clearTimeout(id)
  end
end

return scenarios, meddlers

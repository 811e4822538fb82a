-- The script's half of api.c: turns bytes into calls of the Lua API. Once the bytes are used up,
-- every byte is 0, which always chooses to do nothing.
local byte, host, starve, collect_soon, fail = ...

local KEPT = 4 -- of each kind of value
local running = coroutine.running -- as a module that was loaded before ours has it
local loophost, internal, Promise, react, value

local function pick(list) return list[byte() % (list.n or #list) + 1] end

-- ---- Values that earlier calls returned ----

local kept, counts = {}, {}
local run_once = setmetatable({}, { __mode = "k" }) -- callbacks that must not be used again
local kinds =
  "Promise Scope EventTarget Channel Semaphore Permit Defer number function thread table"
for kind in kinds:gmatch("%a+") do
  kept[kind], counts[kind] = {}, 0
end

local function keep(...)
  for i = 1, math.min(select("#", ...), 3) do
    local result = select(i, ...)
    local kind = type(result)
    if kind == "userdata" then kind = getmetatable(result).__name end
    if kept[kind] and not run_once[result] then
      counts[kind] = counts[kind] + 1
      kept[kind][counts[kind] % KEPT] = result
    end
  end
end

--- The newest of a kind, an older one, or now and then any value at all.
local function old(kind)
  local choice = byte()
  if choice >= 248 then return value() end
  return kept[kind][(counts[kind] - choice) % KEPT] or kept[kind][counts[kind] % KEPT]
end

-- ---- New values ----

local function relay(...) return react(...) end
local hostile = { __name = "hostile" }
for name in ("call close index newindex len pairs tostring"):gmatch("%a+") do
  hostile["__" .. name] = relay
end
local plain =
  table.pack(nil, false, true, 0, 1, -1, 0.5, 0 / 0, math.huge, math.mininteger, "", "a")
local times = table.pack(nil, 0, 1, 2, 3, 5, 20, 1000, 2 ^ 31, 2 ^ 48 - 2, math.huge, -1, "1")

local function values()
  local choice = byte() % 16
  if choice < 4 then return end
  if choice < 12 then return (value()) end
  if choice < 15 then return value(), value() end
  return table.unpack({ value() }, 1, pick({ 7, 8, 9, 19, 21, 300 }))
end

local makers = {
  function() return pick(plain) end,
  function() return old("Promise") end,
  function() return old(pick({ "Scope", "EventTarget", "function", "thread", "table" })) end,
  function() return old(pick({ "Channel", "Semaphore", "Permit", "Defer" })) end,
  function() return Promise.resolve() end,
  function() return relay end,
  function() return { andThen = relay } end,
  function() return setmetatable({}, hostile) end,
  function() return setmetatable({}, { __nonfatal = true, __index = old("table") }) end,
  function() return { message = value(), traceback = value() } end,
}
function value() return pick(makers)() end

local function callback()
  local choice = byte() % 16
  if choice == 15 then return value() end
  if choice == 14 then return old("function") end
  return choice > 10 and loophost.async(relay) or relay
end

local function once()
  local has_run, fn = false, callback()
  if fn ~= relay then return fn end
  function fn(...)
    if has_run then fail("a callback ran twice") end
    has_run = true
    return react(...)
  end
  run_once[fn] = true
  return fn
end

local function list()
  if byte() % 8 == 7 then return setmetatable({ n = 3 }, hostile) end
  return table.pack(table.unpack({ value(), value(), value() }, 1, byte() % 4))
end

local function options()
  local profile = pick(table.pack(nil, "node", "node10", "browser"))
  return { profile = profile, clock = pick(table.pack(nil, nil, "virtual", "real")) }
end

local function races()
  if byte() % 4 == 3 then return internal.races(byte() % 8, { 0, 1, 1 + byte() % 4, 1 }) end
end

-- ---- Faults that strike inside a call ----

local in_call = false
local meddler = { __gc = function() react() end }

local function call(fn, ...)
  local choice = byte() % 16
  if choice >= 13 then
    setmetatable({}, meddler)
    collect_soon()
  end
  if choice == 12 or choice == 13 then starve() end
  in_call = true
  if choice == 11 then
    keep(fn(...))
  else
    keep(select(2, pcall(fn, ...)))
  end
  in_call = false
end

local function invoke(self, name, ...) return self[name](self, ...) end
local function method(kind, name, ...) call(invoke, old(kind), name, ...) end
local function assign(t, key, new) t[key] = new end

local function recurse(depth, fn)
  if depth == 0 then return fn() end
  return pcall(recurse, depth - 1, fn)
end

local function block(ms)
  if math.type(loophost.now()) == "integer" then loophost.block(ms) end -- no real waiting
end

local function closing(resource)
  local _ <close> = resource
  return react()
end

local events = { "uncaughtException", "unhandledRejection", "rejectionHandled", "beforeExit" }
events = { "exit", "SIGINT", "SIGKILL", "a", table.unpack(events) }
local types = { "a", "b" }

-- Much faster, and an interval would keep a run from ending.
local speeds = { 0, 0.001, 0.25, 1, 1 / 3, 2, 3, 1e-300 }

local function scope_options()
  local choice = byte()
  return { name = "name", onError = choice % 2 == 1 and callback() or nil, measure = choice > 127 }
end

local function event_options() return { whilePaused = pick({ "wait", "drop" }) } end

local combinators = { "race", "all", "any", "allSettled" }

--- A promise of the kind that a function would wait for.
local function awaited()
  local choice = byte() % 12
  if choice == 0 then return Promise.delay(byte() % 4) end
  if choice == 11 then return invoke(awaited(), pick({ "andThen", "catch", "finally" }), relay) end
  if choice > 7 then return Promise[pick(combinators)]({ awaited(), awaited() }) end
  if choice == 1 then return old("Channel"):receive() end
  if choice == 2 then return old("Semaphore"):acquire() end
  if choice == 3 then return old("EventTarget"):wait(pick(types), event_options()) end
  if choice == 4 then return loophost.nextFrame() end
  if choice == 5 then return awaited():timeout(pick(times)) end
  return choice == 6 and old("Promise") or loophost.async(relay)()
end

local function waiting()
  react()
  keep(loophost.await(awaited()))
  return react()
end

local function deferring()
  local _ <close> = loophost.defer(byte() % 2 == 1 and waiting or callback())
  return (waiting())
end

local function holding()
  local _ <close> = byte() % 2 == 1 and loophost.defer(holding) or nil
  local permit = loophost.await(old("Semaphore"):acquire())
  if byte() % 4 == 3 then return permit end
  local _ <close> = permit
  return (deferring())
end

--- Waits with a value open whose __close is a kept function, such as the host's deferred close.
local function hosted()
  local _ <close> = setmetatable({}, { __close = old("function") })
  return (waiting())
end

local function body() return pick({ waiting, deferring, relay, holding, hosted, awaited }) end

local function consume(channel)
  for message in channel:values() do
    react(message)
  end
end

-- Some runs take only these, which are then far more likely to meet.
local lifetimes = {
  function() end,
  function() call(host) end,
  function() call(loophost.scope, scope_options()) end,
  function() method("Scope", "run", loophost.async(body())) end,
  function() method("Scope", "run", relay) end,
  function() method("Scope", "cancel") end,
  function() method("Scope", "cancel", pick(times)) end,
  function() call(Promise.first, byte() % 8 == 7 and list() or { body(), body() }) end,
  function() method("Scope", "pause") end,
  function() method("Scope", "resume") end,
  function() method("Scope", "setSpeed", pick(speeds)) end,
  function() method("Scope", pick({ "now", "name", "status", "usage" })) end,
  function() call(loophost.currentScope) end,
  function() call(loophost.group, body(), values()) end,
  function() call(Promise.map, list(), body(), pick(table.pack(nil, 1, 2))) end,
  function() call(deferring) end,
  function() call(loophost.async(body())) end,
  function() call(loophost.defer, callback()) end,
  function() call(closing, old(pick({ "Channel", "Permit", "Defer" }))) end,
  function() call(loophost.channel, byte() % 3, byte() % 4 == 3 and callback() or nil) end,
  function() method("Channel", "send", values()) end,
  function() method("Channel", "send", old("Promise")) end,
  function() method("Channel", "close") end,
  function() call(loophost.async(consume), old("Channel")) end,
  function() call(loophost.semaphore, 1 + byte() % 2) end,
  function() call(awaited) end,
  function() call(Promise[pick({ "all", "race" })], { select(2, pcall(awaited)), value() }) end,
  function()
    call(Promise.new, function(_, _, onCancel) return react(onCancel) end)
  end,
  function()
    call(Promise.new, function(_, _, onCancel) onCancel(once()) end)
  end,
  function() method("Promise", pick({ "andThen", "finally" }), once()) end,
  function() method("Promise", "timeout", pick(times)) end,
  function() method("EventTarget", "dispatchEvent", pick(types), values()) end,
  function() call(loophost[pick({ "setTimeout", "setInterval" })], callback(), byte() % 8) end,
  function() call(loophost[pick({ "tasks", "traceback" })], old("Promise")) end,
}

local actions = {
  function() end,
  function() call(debug.sethook, byte() % 2 == 1 and type or nil, "l") end,
  function() call(loophost.install, {}) end,
  function() call(loophost.setTimeout, callback(), pick(times), values()) end,
  function() call(loophost.setInterval, callback(), pick(times), values()) end,
  function() call(loophost.setImmediate, once(), values()) end,
  function() call(loophost.requestAnimationFrame, once()) end,
  function() call(loophost.nextTick, once(), values()) end,
  function() call(loophost.queueMicrotask, once()) end,
  function() call(loophost.clearTimeout, old("number")) end,
  function() call(loophost[pick({ "refresh", "unref", "ref" })], old("number")) end,
  function() call(block, pick(times)) end,
  function() call(loophost[pick({ "pending", "nextFrame" })]) end,
  function() call(loophost.on, pick(events), callback()) end,
  function() call(Promise.new, callback()) end,
  function() call(Promise[pick({ "resolve", "reject" })], values()) end,
  function() call(Promise.try, callback(), values()) end,
  function() call(Promise.withResolvers) end,
  function() call(Promise.delay, pick(times), values()) end,
  function() call(Promise[pick(combinators)], list()) end,
  function() method("Promise", "andThen", once(), byte() % 2 == 1 and once()) end,
  function() method("Promise", "catch", once()) end,
  function() method("Promise", "finally", once()) end,
  function() call(tostring, value()) end,
  function() call(old("function"), values()) end,
  function() call(loophost.async(callback()), values()) end,
  function() call(loophost.await, old("Promise")) end,
  function() call(loophost.await, values()) end,
  function() call(loophost.scope) end,
  function() call(invoke, loophost.scope(), "run", relay) end,
  function() method("Scope", "run", callback(), values()) end,
  function() method("Scope", "run", loophost.async(relay)) end,
  function() call(loophost.unscoped, callback(), values()) end,
  function() call(closing, byte() % 2 == 1 and old("Scope") or setmetatable({}, hostile)) end,
  function() call(loophost.events) end,
  function()
    local how = event_options()
    how.once = byte() % 2 == 1
    method("EventTarget", "addEventListener", pick(types), callback(), how)
  end,
  function() method("EventTarget", "removeEventListener", pick(types), callback()) end,
  function() call(loophost.observe, old("table") or {}, callback()) end,
  function() call(assign, old("table"), pick({ 1, "andThen", "n" }), value()) end,
  function() call(assign, loophost, "exitCode", value()) end,
  function() call(loophost.run, callback(), options()) end,
  function() call(internal.isolate, callback(), options(), 0, races()) end,
  function() call(internal.listen, byte() % 2 == 1 and relay or nil) end,
  function() call(internal[pick({ "here", "running" })]) end,
  function() call(internal[pick({ "advance", "next", "runAll" })], byte()) end,
  function() call(pick({ coroutine.running, running, coroutine.yield })) end,
  function() call(coroutine.create, relay) end,
  function() call(pick({ coroutine.resume, coroutine.close }), old("thread"), values()) end,
  function() call(xpcall, relay, relay) end,
  function() call(recurse, 185 + byte() % 16, relay) end,
  function() call(collectgarbage, pick({ "collect", "step", "generational", "incremental" })) end,
  function()
    keep(setmetatable({ value() }, { __gc = function(t) react(t[1]) end }))
  end,
  function() kept[pick({ "Promise", "Scope", "function", "thread", "table" })] = {} end,
  function()
    local action = loophost[pick({ "setImmediate", "nextTick", "queueMicrotask" })]
    for _ = 1, byte() % 70 do
      action(type, 1)
    end
  end,
}

table.move(lifetimes, 2, #lifetimes, #actions + 1, actions)

--- What every callback and metamethod does: a few actions, and then it returns or raises.
function react(...)
  local choice = byte()
  if choice >= 64 then keep(...) end
  -- Fewer inside a call, or one nest of calls would use up all the bytes.
  for _ = 1, choice % (in_call and 4 or 8) do
    pick(actions)()
  end
  in_call = false
  if choice // 8 % 8 == 7 then error(value()) end
  if choice // 8 % 8 > 3 then return values() end
end

local function attached()
  loophost, internal = require("loophost"), require("loophost.internal")
  Promise = loophost.Promise
  keep(loophost.scope(), loophost.events(), (Promise.withResolvers()))
  keep(loophost.channel(), loophost.semaphore(1))
  if byte() % 2 == 1 then actions = lifetimes end
end

local function giver(kind)
  return function() return old(kind) end
end

return react, values, giver("EventTarget"), giver("Scope"), keep, attached

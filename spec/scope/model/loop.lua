-- The rules of lua/scopes.md as a plain, slow program on a virtual clock: promises, hand-overs,
-- stops, async functions and clocks. api.lua builds what scripts call on it. Each run of this chunk
-- makes a new loop. It leaves out ticks, I/O, thenables, onError and the exact count of microtasks.
local pack, unpack = table.pack, table.unpack

local root = { members = {} }
local scope, running, starter, handed = root, nil, nil, nil
local microtasks, sent, won, failed, late = {}, {}, {}, {}, {}
local timers, requests, stops, groups, unjudged = {}, {}, {}, {}, {}
local now, serial, arriving = 0, 0, 0

local Method = {}
local UNWIND, META, CANCELLED = {}, { __index = Method }, { code = "ECANCELED" }

local function any(list, test)
  for _, item in ipairs(list) do
    if test(item) then return item end
  end
end

-- ---- Scopes and their clocks ----

local function is_inside(inner, outer)
  while inner and inner ~= outer do
    inner = inner.parent
  end
  return inner ~= nil
end

local function within(target, fn, ...)
  local outer = scope
  local _ <close> = setmetatable({}, { __close = function() scope = outer end })
  scope = target
  return fn(...)
end

-- A cancel ends a scope's own pause and speed, so that its clean-up can run.
local function is_paused(target)
  return target ~= nil and (target.paused and not target.cancelled or is_paused(target.parent))
end

local function speed_of(target)
  if not target then return 1 end
  local own = target.cancelled and 1 or target.paused and 0 or target.speed or 1
  return own * speed_of(target.parent)
end

-- ---- Promises. Whatever waits for a promise is a promise too, and knows its sources. ----

local function new(kind)
  serial = serial + 1
  local p = { kind = kind, state = "pending", scope = scope, serial = serial }
  p.waiters, p.sources, p.starter = {}, {}, running or starter
  scope.members[p] = true
  return setmetatable(p, META)
end

local function is_pending(p) return p.state == "pending" end

--- `stop` is the stop that ends a promise, and `ending` the stop whose outcome it will give.
local function is_live(p) return is_pending(p) and not p.stop and not p.ending end

local function wake(source, waiter)
  local p = waiter.promise
  local function run()
    if not is_live(p) and not waiter.shielded then return end
    source.seen, starter = true, p.starter
    local values = source.values
    within(p.scope, waiter.react, source.state == "fulfilled", unpack(values, 1, values.n))
  end
  microtasks[#microtasks + 1] = { scope = p.scope, run = run }
end

--- A `shielded` waiter is told even when `p` is being stopped.
local function subscribe(source, p, react, shielded)
  local waiter = { promise = p, react = react, shielded = shielded }
  table.insert(source.waiters, waiter)
  table.insert(p.sources, source)
  if not is_pending(source) then wake(source, waiter) end
end

local function settle(p, ok, ...)
  if not is_pending(p) then return end
  if ok and getmetatable((...)) == META then
    p.kind, p.sources = "follower", {}
    return subscribe(..., p, function(...) settle(p, ...) end)
  end
  p.state, p.values, p.scope.members[p] = ok and "fulfilled" or "rejected", pack(...), nil
  for _, waiter in ipairs(p.waiters) do
    wake(p, waiter)
  end
  if not ok and not p.stop and (...) ~= CANCELLED then unjudged[#unjudged + 1] = p end
end

local function resolved(...)
  if getmetatable((...)) == META then return (...) end
  local p = new("plain")
  settle(p, true, ...)
  return p
end

--- A grace time goes by the loop's clock, and runs while its promise waits for the stop.
local function set_timer(p, ms, fn, is_grace)
  local clock = is_grace and root or p.scope
  timers[#timers + 1] = { promise = p, scope = clock, left = ms, fn = fn, is_grace = is_grace }
end

-- ---- Rule 1: a value leaves its source last of all, for the oldest request that is wanted. ----

local function is_wanted(p)
  if is_paused(p.scope) then return false end
  return #p.waiters == 0
    or any(p.waiters, function(waiter)
      local q = waiter.promise
      return is_live(q) and (q.kind == "function" and not is_paused(q.scope) or is_wanted(q))
    end)
end

local function is_wrapper(p) return p.kind == "timer" or p.kind == "follower" end

--- The request that is behind time-outs and adoption, or else the promise itself.
local function core(p)
  local inner = is_pending(p) and is_wrapper(p) and p.sources[1]
  return inner and core(inner) or p
end

local function all_of(p)
  local waiter = #p.waiters == 1 and p.waiters[1].promise
  if waiter and is_wrapper(waiter) then return all_of(waiter) end
  return waiter and waiter.is_all and waiter
end

--- Whether it is a request that the hand-overs have yet to come to.
local function is_ahead(p) return is_pending(p) and core(p).source and core(p).serial > arriving end

--- The requests that have had a value kept for them, which stays theirs, and then the rest by age.
local function requests_in_turn()
  local list = {}
  for _, p in ipairs(requests) do
    p.kept_at = is_live(p) and is_wanted(p) and p.kept_at or nil
    list[#list + 1] = is_live(p) and p or nil
  end
  table.sort(list, function(a, b)
    if a.kept_at == b.kept_at then return a.serial < b.serial end
    return (a.kept_at or math.huge) < (b.kept_at or math.huge)
  end)
  return list
end

local function serve(party, places)
  local served, taken = {}, {}
  for _, p in ipairs(requests_in_turn()) do
    if places[p] and any(party, function(element) return core(element) == p end) then
      served[#served + 1] = p
    end
  end
  for _, p in ipairs(served) do
    taken[p.source] = (taken[p.source] or 0) + 1
    settle(p, true, p.source.take(places[p] - taken[p.source] + 1))
    handed, arriving = p.values[1], p.serial
  end
end

--- A source says how many values are `ready`, can `take` one, and may `restock` from a sender.
--- An `all` takes its values together, once nothing else is missing. Until then each has a place.
local function hand_over()
  local kept, places = {}, {}
  for _, p in ipairs(requests_in_turn()) do
    if p.kind == "send" and p.try_to_store() then return true end
    if p.kind == "request" and is_wanted(p) then
      local source, all = p.source, all_of(p)
      local place = (kept[source] or 0) + 1
      if source.ready() < place then source.restock() end
      kept[source], places[p] = place, source.ready() >= place and place
      if places[p] and not p.kept_at then
        serial = serial + 1
        p.kept_at = serial
      end
      local party = all and all.sources or { p }
      if not any(party, function(q) return is_pending(q) and not places[core(q)] end) then
        serve(party, places)
        return true
      end
    end
  end
  return sent[1]
end

-- ---- Rules 3 and 4: stops, and the failures that they gather. ----

local function is_failure(err)
  local code = type(err) == "table" and err.code
  return err ~= UNWIND and code ~= "ECANCELED" and code ~= "ETIMEDOUT" and code ~= "ECLOSED"
end

local function fail(stop, err, is_of_cleanup)
  local is_known = any(stop.failures, function(known) return known == err end)
  if (is_of_cleanup or is_failure(err)) and not is_known then table.insert(stop.failures, err) end
end

local function has_live_waiter(p)
  return any(p.waiters, function(waiter) return is_live(waiter.promise) end)
end

local claim_scope

--- Makes `stop` end the promise, or wait for it if an earlier stop is ending it already.
local function claim(stop, p)
  if not is_pending(p) then return end
  table.insert(stop.claimed, p)
  for _, earlier in ipairs(p.ending and p.ending ~= stop and p.ending.claimed or {}) do
    table.insert(stop.claimed, earlier)
  end
  if p.stop then return end
  p.stop = stop
  for _, err in ipairs(p.early_failures or {}) do
    fail(stop, err)
  end
  for _, source in ipairs(p.sources) do
    local is_heard = source.seen or has_live_waiter(source)
    if source.state == "rejected" and not is_heard then fail(stop, source.values[1]) end
  end
  if p.inner then claim_scope(stop, p.inner) end
end

function claim_scope(stop, target)
  target.cancelled = true
  for p in pairs(target.members) do
    claim(stop, p)
  end
  for _, inner in ipairs(target) do
    claim_scope(stop, inner)
  end
  for _, p in ipairs(unjudged) do
    if p.scope == target and #p.waiters == 0 and not p.seen then
      p.seen = true
      fail(stop, p.values[1])
    end
  end
end

--- Whether `p` waits for `q`, through any promises and groups.
local function leads_to(q, p)
  return any(p.sources, function(source)
    local is_in_group = source.inner and is_inside(q.scope, source.inner)
    return source == q or is_in_group or leads_to(q, source)
  end)
end

local function is_started_by(q, p)
  return q.starter ~= nil and (q.starter == p or is_started_by(q.starter, p))
end

--- The two waits of rule 3. Only a newer function can hold up an older one.
local function is_held_up(p)
  local is_related = p.is_at_defer and is_started_by or leads_to
  return any(p.stop.claimed, function(q)
    local is_newer = q.kind == "function" and q.serial > p.serial
    return is_newer and is_pending(q) and is_related(q, p)
  end)
end

local resume

local function can_unwind(p)
  local is_suspended = p.kind == "function" and is_pending(p) and p.is_parked
  return is_suspended and not p.cleanup and not is_held_up(p)
end

local function is_being_stopped(p) return is_pending(p) and p.stop end

--- Unwinds the newest function that can, or else cancels the oldest other promise that is free.
local function end_one(stop)
  table.sort(stop.claimed, function(a, b) return a.serial > b.serial end)
  local fn = any(stop.claimed, can_unwind)
  if fn then
    fn.is_unwinding = true
    resume(fn, false, UNWIND)
    return true
  end
  for i = #stop.claimed, 1, -1 do
    local p = stop.claimed[i]
    local is_busy = p.kind == "function" or p.ending or any(p.sources, is_being_stopped)
    if is_pending(p) and not is_busy then
      settle(p, false, CANCELLED)
      return true
    end
  end
end

local function finish_stop(stop)
  local owner = stop.owner
  stop.is_over, owner.ending, owner.failures = true, nil, stop.failures
  if owner.stop then
    for _, err in ipairs(stop.failures) do
      fail(owner.stop, err, true)
    end
    settle(owner, false, CANCELLED)
  elseif stop.failures[1] ~= nil then
    settle(owner, false, stop.failures[1])
  else
    settle(owner, unpack(stop.outcome, 1, stop.outcome.n))
  end
end

local function advance()
  for _, stop in ipairs(stops) do
    if not stop.is_over then
      repeat
      until not end_one(stop)
      if not stop.is_over and not any(stop.claimed, is_pending) then
        finish_stop(stop)
        return advance()
      end
    end
  end
end

--- `owner` gets the first failure when all that `claims` names has ended, or else the outcome.
local function start_stop(owner, claims, ok, ...)
  local stop = { owner = owner, claimed = {}, failures = {}, outcome = pack(ok, ...) }
  if not ok then fail(stop, (...)) end
  for _, err in ipairs(owner.early_failures or {}) do
    fail(stop, err)
  end
  owner.ending, stops[#stops + 1] = stop, stop
  claims(stop)
  advance()
  return stop
end

local function end_group(p, ...)
  if is_live(p) then start_stop(p, function(stop) claim_scope(stop, p.inner) end, ...) end
end

--- A stop that the loop itself begins waits until no microtask is queued.
local function end_group_when_quiet(p, ok, value)
  if p.early_failures then return not ok and table.insert(p.early_failures, value) end
  p.early_failures = not ok and { value } or {}
  table.insert(ok and won or failed, function() end_group(p, ok, value) end)
end

local function is_working(target)
  for p in pairs(target.members) do
    if p.kind == "function" or p.kind == "timer" or p.kind == "send" or p.ending then
      return true
    end
    if p.kind == "handler" and is_wanted(p) then return true end
  end
  return any(target, is_working)
end

local function finish_group()
  local p = any(groups, function(p)
    local has_returned = is_live(p) and p.main.state == "fulfilled"
    return has_returned and not is_paused(p.scope) and not is_working(p.inner)
  end)
  if p then end_group(p, true, unpack(p.main.values, 1, p.main.values.n)) end
  return p
end

-- ---- Async functions ----

function resume(p, ...)
  local caller = running
  running, p.is_parked = p, false
  local result = pack(within(p.scope, coroutine.resume, p.thread, ...))
  running = caller
  assert(result[1], result[2])
  local ok, value = result[2], result[3]
  if coroutine.status(p.thread) ~= "dead" then
    p.is_parked = true
  elseif p.stop then
    if not ok then fail(p.stop, value) end
    settle(p, false, CANCELLED)
  elseif ok and value == handed and type(value) == "table" and not is_wanted(p) then
    local _ <close> = value -- Rule 2: a permit that is returned to nobody is released.
    settle(p, false, CANCELLED)
  else
    settle(p, unpack(result, 2, result.n))
  end
end

local function call(fn, ...)
  local p = new("function")
  p.thread = coroutine.create(pcall)
  resume(p, fn, ...)
  return p
end

local function raise_or_return(ok, ...)
  if not ok then error((...), 0) end
  return ...
end

local function await(...)
  local p = running
  p.sources = {}
  subscribe(resolved(...), p, function(...) resume(p, ...) end)
  return raise_or_return(coroutine.yield())
end

--- The pcall of scripts, which catches no stop.
local function protected_call(fn, ...)
  local p = running
  local was_unwinding = p.is_unwinding
  local result = pack(pcall(fn, ...))
  if p.is_unwinding and not was_unwinding then
    if not result[1] then fail(p.stop, result[2]) end
    error(UNWIND)
  end
  return unpack(result, 1, result.n)
end

--- Runs a defer's function for the block that ends with `err`. Its scope is not among the inner
--- ones of the function's scope until it has ended, so that no stop reaches it.
local function run_defer(fn, err)
  local p, shield = running, { parent = scope, members = {} }
  p.sources, p.is_at_defer = {}, true
  if p.stop and is_held_up(p) then coroutine.yield() end
  local cleanup = within(shield, call, fn)
  p.cleanup, p.is_at_defer = cleanup, false
  subscribe(cleanup, p, function(...) resume(p, ...) end, true)
  if p.stop and p.stop.is_expired then claim_scope(p.stop, shield) end
  local ok, cleanup_err = coroutine.yield()
  p.cleanup, p.sources = nil, {}
  table.insert(p.scope, shield)
  if not p.stop then
    if not ok and err == nil then error(cleanup_err, 0) end
    return -- with two errors, the second joins the traceback of the first
  end
  claim_scope(p.stop, shield)
  if err ~= nil then fail(p.stop, err) end
  if not ok and not cleanup.stop then fail(p.stop, cleanup_err, true) end
  p.is_unwinding = true
  error(UNWIND)
end

-- ---- The loop ----

--- An unhandled rejection fails the nearest group.
local function judge()
  local p = table.remove(unjudged, 1)
  if not p or #p.waiters > 0 or p.seen then return p end
  local owner = p.scope
  while owner and not (owner.group and is_live(owner.group)) do
    owner = owner.parent
  end
  if not owner then error(p.values[1], 0) end
  end_group(owner.group, false, p.values[1])
  return p
end

local function run_microtask()
  for i, job in ipairs(microtasks) do
    if not is_paused(job.scope) then
      table.remove(microtasks, i).run()
      return true
    end
  end
  arriving = 0
end

local function run_next(queue)
  local job = table.remove(queue, 1)
  if job then job() end
  return job
end

local function run_timer()
  local set, first, soonest = {}, nil, math.huge
  for _, timer in ipairs(timers) do
    if not timer.has_run and (timer.is_grace and is_pending or is_live)(timer.promise) then
      set[#set + 1], timer.speed = timer, speed_of(timer.scope)
      local wait = timer.left / timer.speed
      if wait < soonest then
        first, soonest = timer, wait
      end
    end
  end
  if not first then return false end
  for _, timer in ipairs(set) do
    timer.left = timer.left - soonest * timer.speed
  end
  timers, now, first.has_run, handed = set, now + soonest, true, nil
  first.fn()
  return true
end

--- Runs `main` as an async function until no work is left. The order of the list is that of rules
--- 1 and 3: what was handed over arrives, senders go on, stops begin, and then the next hand-over.
local function run(main)
  local p = call(main)
  repeat
    advance()
    local has_run = run_microtask()
      or finish_group()
      or run_next(sent)
      or run_next(won)
      or run_next(failed)
      or hand_over()
      or run_next(late)
      or judge()
      or run_timer()
  until not has_run
  assert(not is_pending(p), "this await can never finish")
end

return {
  Method = Method,
  root = root,
  requests = requests,
  groups = groups,
  sent = sent,
  late = late,
  now = function() return now end,
  current_scope = function() return scope end,
  any = any,
  within = within,
  new = new,
  is_live = is_live,
  has_live_waiter = has_live_waiter,
  subscribe = subscribe,
  settle = settle,
  resolved = resolved,
  set_timer = set_timer,
  is_ahead = is_ahead,
  fail = fail,
  claim = claim,
  claim_scope = claim_scope,
  start_stop = start_stop,
  end_group_when_quiet = end_group_when_quiet,
  call = call,
  await = await,
  protected_call = protected_call,
  run_defer = run_defer,
  run = run,
}

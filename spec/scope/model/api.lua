-- What scripts call, on a new loop of the model, which is this chunk's argument. Returns the
-- globals that differ from Lua's.
local loop = ...
local pack, unpack = table.pack, table.unpack
local any, new, settle, subscribe = loop.any, loop.new, loop.settle, loop.subscribe
local is_live, within = loop.is_live, loop.within
local Promise, Method, Scope, loophost = {}, loop.Method, {}, { now = loop.now }

-- ---- Promises ----

function Promise.delay(ms, ...)
  local p, values = new("timer"), pack(...)
  loop.set_timer(p, ms, function() settle(p, true, unpack(values, 1, values.n)) end)
  return p
end

function Method:andThen(on_value, on_error)
  local p = new("handler")
  subscribe(self, p, function(ok, ...)
    local handler = ok and on_value or not ok and on_error
    local result = handler and pack(pcall(handler, ...)) or pack(ok, ...)
    if not p.stop then return settle(p, unpack(result, 1, result.n)) end
    if not result[1] then loop.fail(p.stop, result[2]) end
  end)
  return p
end

--- Rule 2: a time-out stops a group, and takes back a request or a send, but no function.
function Method:timeout(ms)
  local p = new("timer")
  subscribe(self, p, function(...) settle(p, ...) end)
  local function claims(stop)
    local is_operation = self.source or self.message
    if self.inner or is_operation and not loop.has_live_waiter(self) then loop.claim(stop, self) end
  end
  loop.set_timer(p, ms, function() loop.start_stop(p, claims, false, { code = "ETIMEDOUT" }) end)
  return p
end

local function combine(list, react)
  local p = new("combinator")
  for i, element in ipairs(list) do
    subscribe(loop.resolved(element), p, function(...) react(p, i, ...) end)
  end
  return p
end

function Promise.race(list)
  return combine(list, function(p, i, ok, value)
    local function decide()
      if is_live(p) then settle(p, ok, value) end
    end
    local earlier = table.move(p.sources, 1, i - 1, 1, {})
    if not any(earlier, loop.is_ahead) then return decide() end
    table.insert(loop.late, decide)
  end)
end

function Promise.all(list)
  local values, missing = {}, #list
  local all = combine(list, function(p, i, ok, value)
    values[i], missing = value, missing - 1
    if not ok then settle(p, false, value) end
    if missing == 0 then settle(p, true, values) end
  end)
  all.is_all = true
  return all
end

-- ---- Scopes and groups ----

function loophost.scope()
  local made = { parent = loop.current_scope(), members = {} }
  table.insert(made.parent, made)
  return setmetatable(made, { __index = Scope })
end

function Scope:run(fn, ...) return within(self, fn, ...) end
function Scope:pause() self.paused = true end
function Scope:resume() self.paused = false end
function Scope:setSpeed(speed) self.speed = speed end

--- After a grace time, the stop reaches into the clean-ups too.
local function cut_short(stop)
  stop.is_expired, stop.outcome = true, pack(false, { code = "ETIMEDOUT" })
  for _, p in ipairs(stop.claimed) do
    if p.stop then p.stop.is_expired = true end
    if p.cleanup then loop.claim_scope(stop, p.cleanup.scope) end
  end
end

function Scope:cancel(grace)
  if not self.stop or self.stop.is_over then
    local function claims(stop) loop.claim_scope(stop, self) end
    self.stop = loop.start_stop(new("cancel"), claims, true)
  end
  local stop = self.stop
  if grace then loop.set_timer(stop.owner, grace, function() cut_short(stop) end, true) end
  return stop.owner
end

function loophost.group(fn, ...)
  local p = new("group")
  table.insert(loop.groups, p)
  p.inner = loophost.scope()
  p.inner.group = p
  p.main = within(p.inner, loop.call, fn, ...)
  subscribe(p.main, p, function(ok, err)
    if not ok then loop.end_group_when_quiet(p, false, err) end
  end)
  return p
end

function Promise.first(list)
  local p
  local function win(value) loop.end_group_when_quiet(p, true, value) end
  local function lose(err) loop.end_group_when_quiet(p, false, err) end
  p = loophost.group(function()
    for _, fn in ipairs(list) do
      loophost.group(fn):andThen(win, lose)
    end
  end)
  return p
end

function Promise.map(list, fn, limit)
  return loophost.group(function()
    local results, workers, taken = {}, {}, 0
    local function work()
      while taken < #list do
        taken = taken + 1
        local i = taken
        results[i] = loop.await(loop.call(fn, list[i], i))
      end
    end
    for w = 1, math.min(limit or #list, #list) do
      workers[w] = loop.call(work)
    end
    loop.await(Promise.all(workers))
    return results
  end)
end

function loophost.defer(fn)
  return setmetatable({}, { __close = function(_, err) loop.run_defer(fn, err) end })
end

-- ---- Channels and semaphores ----

local function request(source)
  local p = new("request")
  p.source = source
  table.insert(loop.requests, p)
  return p
end

local function is_waiting(sender) return is_live(sender) and not sender.is_taken end

function loophost.channel(capacity)
  local stored, senders, is_closed, source, channel = {}, {}, false, {}, {}
  function source.ready() return is_closed and math.huge or #stored end
  function source.take(place)
    local message = stored[place] and table.remove(stored, place) or pack(nil)
    return unpack(message, 1, message.n)
  end
  function source.restock()
    local sender = any(senders, is_waiting)
    if not sender then return false end
    table.insert(stored, sender.message)
    sender.is_taken = true
    table.insert(loop.sent, function() return is_live(sender) and settle(sender, true) end)
    return true
  end
  function channel:send(...)
    if #stored < capacity and not any(senders, is_waiting) then
      table.insert(stored, pack(...))
      return loop.resolved()
    end
    local p = new("send")
    p.message = pack(...)
    table.insert(senders, p)
    table.insert(loop.requests, p)
    function p.try_to_store() return #stored < capacity and source.restock() end
    return p
  end
  function channel:receive() return request(source) end
  function channel:close()
    repeat
    until not source.restock()
    is_closed = true
  end
  return channel
end

function loophost.semaphore(free)
  local source, permit = {}, { __close = function() free = free + 1 end }
  function source.ready() return free end
  function source.restock() return false end
  function source.take()
    free = free - 1
    return setmetatable({}, permit)
  end
  return { acquire = function() return request(source) end }
end

local function async(fn)
  return function(...) return loop.call(fn, ...) end
end

return {
  loophost = loophost,
  Promise = Promise,
  async = async,
  await = loop.await,
  pcall = loop.protected_call,
}

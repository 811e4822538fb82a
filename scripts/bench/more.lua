-- Whole programs of other shapes than those of programs.lua; more.js does the same work. The loop
-- was not tuned on these, and the release build does not train on them. See harness.lua.
local harness = dofile((arg[0]:gsub("[^/]*$", "harness.lua")))
local loophost = require("loophost")
local N, done = harness.N, harness.done

local function soon(value)
  return Promise.new(function(resolve) setImmediate(resolve, value) end)
end

-- `width` functions share the items from 1 to `count`. Returns the sum of what `handle` gives.
local function share(count, width, handle)
  local taken, total, workers = 0, 0, {}
  local work = async(function()
    while taken < count do
      taken = taken + 1
      local value = await(handle(taken))
      total = total + value
    end
  end)
  for i = 1, width do
    workers[i] = work()
  end
  await(Promise.all(workers))
  return total
end

local workloads = {}

-- 64 workers fetch pages, each under a time-out. Every tenth fails once, and is tried again.
-- Counts pages.
function workloads.crawler()
  local fetch = async(function(page, attempt)
    await(soon())
    if page % 10 == 0 and attempt == 1 then error({ status = 503 }) end
    return { url = "/page/" .. page, size = 1 }
  end)
  local visit = async(function(page)
    for attempt = 1, 3 do
      local ok, reply = pcall(await, fetch(page, attempt):timeout(60000))
      if ok then return reply.size end
    end
  end)
  done(share(N, 64, visit), N)
end

-- Records pass through three stages, joined by channels of 16. Counts hand-overs.
function workloads.pipeline()
  local records = math.max(1, N // 4)
  local function stage(input, change)
    local output = loophost.channel(16)
    async(function()
      for record in input:values() do
        await(output:send(change(record)))
      end
      output:close()
    end)()
    return output
  end
  local source = loophost.channel(16)
  async(function()
    for i = 1, records do
      if i % 100 == 0 then await(soon()) end -- the next block of input
      await(source:send(i))
    end
    source:close()
  end)()
  local parsed = stage(source, function(id) return { id = id, price = 2 } end)
  local priced = stage(parsed, function(row) return { id = row.id, total = row.price * 3 } end)
  local total = 0
  for value in stage(priced, function(row) return row.total end):values() do
    total = total + value
  end
  done(total, 6 * records)
end

-- 100 requests at a time pass through four layers to a chain of handlers. One in twenty is refused,
-- and becomes a reply. Counts layers.
function workloads.middleware()
  local requests, open = math.max(1, N // 5), 0
  local function close() open = open - 1 end
  local function app(request)
    open = open + 1
    return soon(request)
      :andThen(function(row)
        if row.id % 20 == 0 then return Promise.reject({ status = 404 }) end
        return { status = 200, layers = 0 }
      end)
      :catch(function(refusal) return { status = refusal.status, layers = 0 } end)
      :finally(close)
  end
  for _ = 1, 4 do
    local inner = app
    app = async(function(request)
      local reply = await(inner(request))
      reply.layers = reply.layers + 1
      return reply
    end)
  end
  local function layersOf(reply) return reply.layers end
  local total = share(requests, 100, function(id) return app({ id = id }):andThen(layersOf) end)
  done(total + open, 4 * requests)
end

-- 500 queries at a time each load a user, and then four friends. A loader merges equal keys, and
-- sends those of one turn as a batch. Counts loads.
function workloads.batch_loader()
  local queries, cache, batch = math.max(1, N // 5), {}, {}
  local function send()
    local sent = batch
    cache, batch = {}, {}
    soon():andThen(function()
      for _, entry in ipairs(sent) do
        entry.resolve({ id = entry.key, count = 1 })
      end
    end)
  end
  local function load(key)
    if cache[key] then return cache[key] end
    if not batch[1] then setImmediate(send) end
    local promise, resolve = Promise.withResolvers()
    cache[key], batch[#batch + 1] = promise, { key = key, resolve = resolve }
    return promise
  end
  local query = async(function(id)
    local user, friends = await(load(id)), {}
    for i = 1, 4 do
      friends[i] = load(user.id * i % 1000 + 1)
    end
    local count = user.count
    for _, friend in ipairs(await(Promise.all(friends))) do
      count = count + friend.count
    end
    return count
  end)
  done(share(queries, 500, query), 5 * queries)
end

harness.run(workloads)

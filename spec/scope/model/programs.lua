-- Writes random programs of groups, scopes, clean-ups, channels and locks, as Lua source.
--
-- Each statement has a number, and notes under it what it got and when. The model does not count
-- microtasks, so no outcome may depend on their number: the delays are long and irregular, so that
-- no two end together, and each function that runs beside others begins with one.
local programs = {}

local random = math.random

local function pick(list) return list[random(#list)] end

-- In a template, $N is the statement's number, $T a delay, $L a longer one, $B a block of
-- statements, and any other $WORD one of the templates listed under that word.
local words = {
  CHANNEL = { "a", "a", "b" },
  LOCK = { "lock", "lock", "pool" },
  TIMED = { "", ":timeout($L)" },
  GRACE = { "", "$T", "$L" },
  SPEED = { "0", "0.5", "1", "2" },
  LIMIT = { "1", "2", "3" },
  FUNCTION = { "function()\nsleep($T)\n$B\nreturn $N\nend" },
  WRAP = { "bare", "bare", "handled", "raced", "returned", "helper", "nested", "grouped" },
  RECEIVE = { "$WRAP(receive, $CHANNEL)" },
  ACQUIRE = { "$WRAP(acquire, $LOCK)" },
  ARM = { "$FUNCTION", "function() return $RECEIVE end" },
  CHANGE = { "pause()", "resume()", "resume()", "setSpeed($SPEED)" },
}

local simple = {
  "sleep($T)",
  "if $T % 3 == 0 then error('failure $N', 0) end",
  "attempt($N, $CHANNEL:send($N):timeout($L))",
  "attempt($N, $CHANNEL:send($N)$TIMED)",
  "attempt($N, $RECEIVE:timeout($L))",
  "attempt($N, Promise.race({ $RECEIVE, Promise.delay($L, 'idle') }))",
  "attempt($N, Promise.race({ a:receive(), b:receive(), Promise.delay($L, 'idle') }))",
  "attempt($N, Promise.all({ $CHANNEL:receive(), $CHANNEL:receive() }):timeout($L))",
  "attempt($N, Promise.all({ $CHANNEL:receive(), Promise.delay($T, 'late') }):timeout($L))",
  "do local _ <close> = attempt($N, $ACQUIRE:timeout($L)) sleep($T) end",
}

local compound = {
  "do local _ <close> = await($ACQUIRE) note($N, 'locked') sleep($T)\n$B\nend",
  "do local _ <close> = closer($N)\n$B\nsleep($T) end",
  "do local _ <close> = defer(function() sleep($T) note($N, 'cleaned') end)\n$B\nsleep($T) end",
  "do local _ <close> = defer($FUNCTION)\n$B\nsleep($T) end",
  "await(async($FUNCTION)())",
  "attempt($N, async($FUNCTION)()$TIMED)",
  "attempt($N, group($FUNCTION)$TIMED)",
  "attempt($N, group(function()\nasync($FUNCTION)()\nasync($FUNCTION)()\n"
    .. "sleep($T)\n$B\nend)$TIMED)",
  "attempt($N, Promise.first({ $ARM, $ARM, function() sleep($L) end })$TIMED)",
  "attempt($N, Promise.map({ $FUNCTION, $FUNCTION, $FUNCTION }, call, $LIMIT)$TIMED)",
  "do local scope = start($N, $FUNCTION)\n"
    .. "sleep($T) scope:$CHANGE sleep($T) scope:$CHANGE sleep($T)\n"
    .. "attempt(-$N, scope:cancel($GRACE)) end",
}

local HEAD = [[
local note = ...
local group, defer = loophost.group, loophost.defer
local function sleep(ms) await(Promise.delay(ms)) end
local function call(fn, ...) return fn(...) end
local function closer(n) return setmetatable({}, { __close = function() note(n, "closed") end }) end
local function attempt(n, promise)
  local ok, value = pcall(await, promise)
  note(n, ok, value)
  return ok and value or nil
end
local function start(n, fn)
  local scope = loophost.scope()
  scope:run(async(function() attempt(n, group(fn)) end))
  return scope
end
local function receive(channel) return channel:receive() end
local function acquire(semaphore) return semaphore:acquire() end
local function awaited(ask, source) return await(ask(source)) end
local bare, returned, helper = call, async(call), async(awaited)
local function handled(...) return call(...):andThen(function(value) return value end) end
local function raced(...) return Promise.race({ (call(...)) }) end
local function nested(ask, source)
  return helper(function() return handled(helper, ask, source) end)
end
local function grouped(...) return group(awaited, ...) end
]]

local TEAM = "start($N, function()\nsleep($T)\n$B\n$B\n$B\nend)"
local ORDER = "sleep($L) teams[$LIMIT]:$CHANGE"

-- Only a grace time ends clean-ups that wait for one another's locks.
local MAIN = [[
local a, b = loophost.channel($CAPACITY), loophost.channel($CAPACITY)
local lock, pool = loophost.semaphore(1), loophost.semaphore(2)
local all = loophost.scope()
local teams = all:run(function() return { $TEAM, $TEAM, $TEAM } end)
$ORDERS
sleep($L)
attempt($N, all:cancel($L))
for i, channel in ipairs({ a, b }) do
  channel:close()
  local left = {}
  repeat left[#left + 1] = await(channel:receive()) or "end" until left[#left] == "end"
  note("channel " .. i, left)
end
attempt("permits", Promise.all({ lock:acquire(), pool:acquire(), pool:acquire() }):timeout(1))
]]
words.CAPACITY, words.TEAM = { "0", "0", "1", "2" }, { TEAM }

--- A program is a tree of lists of text. A list with `is_statement` can be left out.
function programs.generate(seed)
  math.randomseed(seed)
  local count, expand = 0, nil

  local function block(depth, size, choose)
    local statements = {}
    for i = 1, size do
      statements[i] = expand(choose() .. "\n", depth + 1)
      statements[i].is_statement = true
    end
    return statements
  end

  local function substitute(word, depth, number)
    if word == "N" then return tostring(number) end
    -- A delay is a multiple of 64, so that it stays whole at every speed.
    if word == "T" then return tostring(64 * random(20000000)) end
    if word == "L" then return tostring(64 * random(60000000)) end
    if word == "ORDERS" then
      return block(depth, 8, function() return ORDER end)
    end
    if word ~= "B" then return expand(pick(words[word]), depth) end
    local function choose()
      local may_nest = random(0, 2) >= depth + random(0, 1)
      return pick(may_nest and compound or simple)
    end
    return block(depth, random(0, 3), choose)
  end

  function expand(template, depth)
    count = count + 1
    local node, number, from = {}, count, 1
    for at, word, after in template:gmatch("()%$(%u+)()") do
      node[#node + 1] = template:sub(from, at - 1)
      node[#node + 1], from = substitute(word, depth, number), after
    end
    node[#node + 1] = template:sub(from)
    return node
  end

  return expand(MAIN, 0)
end

local function flatten(node, parts)
  if type(node) == "string" then
    parts[#parts + 1] = node
  elseif not node.is_left_out then
    for _, child in ipairs(node) do
      flatten(child, parts)
    end
  end
  return parts
end

function programs.source(program) return HEAD .. table.concat(flatten(program, {})) end

--- Leaves out each statement without which `still_fails(source)` holds, the outer ones first.
function programs.shrink(program, still_fails)
  local function visit(node)
    if type(node) == "string" or node.is_left_out then return end
    if node.is_statement then
      node.is_left_out = true
      if still_fails(programs.source(program)) then return end
      node.is_left_out = false
    end
    for _, child in ipairs(node) do
      visit(child)
    end
  end
  visit(program)
  visit(program)
end

return programs

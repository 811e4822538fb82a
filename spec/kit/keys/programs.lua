-- The programs whose keys of version 1 are in recorded.txt. A change here makes that file false.
local loophost = require("loophost")

local programs = {}

--- Seeded programs, in which each callback logs its number and then runs its own statements.
local function generated(kinds)
  return function(seed, log)
    local function draw(count)
      seed = (seed * 1103515245 + 12345) % (1 << 31)
      return (seed >> 8) % count
    end
    local bodies = { {} }
    for number = 1, 5 + draw(4) do
      local statement = { number = number, kind = kinds[1 + draw(#kinds)], ms = draw(6) }
      table.insert(bodies[number <= 3 and 1 or 1 + draw(#bodies)], statement)
      bodies[#bodies + 1] = statement
    end

    local scope, target, guard = loophost.scope(), loophost.events(), nil
    loophost.on("uncaughtException", function(number) log("e" .. number) end)
    loophost.on("unhandledRejection", function(number) log("u" .. number) end)
    local function raise(run, number)
      return function()
        run()
        nextTick(log, "t" .. number)
        Promise.resolve("p" .. number):andThen(log)
        error(number)
      end
    end
    local function thrice(run, ms, work)
      local count, id = 0, nil
      id = setInterval(function()
        count = count + 1
        if count == 3 then clearInterval(id) end
        if count == 1 then loophost.block(work) end
        run()
      end, ms)
    end
    local does = {
      timeout = setTimeout,
      immediate = function(run) setImmediate(run) end,
      tick = function(run) nextTick(run) end,
      promise = function(run) Promise.resolve():andThen(run) end,
      delay = function(run, ms) Promise.delay(ms):andThen(run) end,
      expiry = function(run, ms) Promise.delay(3):timeout(ms):andThen(run, run) end,
      interval = function(run, ms) thrice(run, ms, 0) end,
      late = function(run, ms) thrice(run, ms + 1, 2 * ms + 3) end,
      guard = function(run, ms) guard = setTimeout(run, ms + 2) end,
      clear = function(_, ms) setTimeout(clearTimeout, ms, guard) end,
      refresh = function(_, ms) setTimeout(loophost.refresh, ms, guard) end,
      block = function(run, ms) run(loophost.block(ms)) end,
      frame = function(run) requestAnimationFrame(run) end,
      nextFrame = function(run) loophost.nextFrame():andThen(run) end,
      nearFrame = function(run, ms) setTimeout(run, 13 + ms) end,
      raiseInTimer = function(run, ms, number) setTimeout(raise(run, number), ms % 2) end,
      raiseInImmediate = function(run, _, number) setImmediate(raise(run, number)) end,
      raiseInTick = function(run, _, number) nextTick(raise(run, number)) end,
      raiseInMicrotask = function(run, _, number) queueMicrotask(raise(run, number)) end,
      reject = function(run, _, number) Promise.resolve():andThen(raise(run, number)) end,
      raiseInListener = function(run, ms, number)
        target:addEventListener("e" .. number, raise(run, number), { once = true })
        setTimeout(target.dispatchEvent, ms, target, "e" .. number)
      end,
      scoped = function(run, ms) scope:run(setTimeout, run, ms) end,
      scopedImmediate = function(run) scope:run(setImmediate, run) end,
      scopedFrame = function(run) scope:run(requestAnimationFrame, run) end,
      pause = function(run, ms)
        loophost.unscoped(setTimeout, function()
          scope:pause()
          setTimeout(scope.resume, ms, scope)
          run()
        end, ms % 3)
      end,
    }
    local function perform(body)
      for _, statement in ipairs(body) do
        local function run()
          log(statement.number)
          perform(statement)
        end
        does[statement.kind](run, statement.ms, statement.number)
      end
    end
    perform(bodies[1])
  end
end

local function words(text)
  local list = {}
  for word in text:gmatch("%S+") do
    list[#list + 1] = word
  end
  return list
end

programs.timers = generated(words([[timeout timeout timeout immediate immediate tick promise delay
  expiry interval guard clear refresh block]]))
programs.frames = generated(words("frame frame nextFrame nearFrame nearFrame immediate late tick"))
programs.raising = generated(words([[raiseInTimer raiseInTimer raiseInImmediate raiseInImmediate
  raiseInTick raiseInMicrotask raiseInListener reject timeout immediate tick]]))
programs.late = generated(words("late late interval timeout timeout immediate block"))
programs.pause = generated(words("scoped scoped scopedImmediate scopedFrame pause pause timeout"))

--- Logs each of the next turns, so that an order shows how many a call took.
local function countTurns(log, count)
  local function turn(number)
    log("i" .. number)
    if number < count then setImmediate(turn, number + 1) end
  end
  setImmediate(turn, 1)
end

local FILE_CALLS = {
  function(fs, path) return fs.readFile(path) end,
  function(fs, path) return fs.writeFile(path, "new") end,
  function(fs, path) return fs.appendFile(path, "more") end,
  function(fs, path) return fs.stat(path) end,
  function(fs, path) return fs.readFile(path .. ".missing") end,
  function(fs, path) return fs.rename(path, path) end,
  function(fs, path) return fs.mkdir(path) end,
  function(fs, path) return fs.readdir(path) end,
  function(fs, path) return fs.remove(path .. ".missing") end,
  async(function(fs, path)
    local file = await(fs.open(path))
    await(file:read())
    await(file:close())
  end),
}

function programs.files(seed, log)
  local fs, path = require("loophost.fs"), os.tmpname()
  assert(assert(io.open(path, "w")):write("old")):close()
  local function call(number, name)
    local function done() log(name) end
    return FILE_CALLS[1 + number % #FILE_CALLS](fs, path):andThen(done, done)
  end
  local calls = { call(seed, "a"), seed > #FILE_CALLS and call(seed * 3 + 1, "b") or nil }
  countTurns(log, 12)
  await(Promise.all(calls))
  os.remove(path)
end

function programs.sockets(seed, log)
  local net = require("loophost.net")
  local accepted, peers, clients, work = nil, {}, {}, {}
  countTurns(log, seed % 2 * 6)
  local server = await(net.listen("127.0.0.1", 0, function(peer)
    log("accepted")
    accepted(peer)
  end))
  log("listens")
  for i = 1, 1 + seed % 3 do
    local peer
    peer, accepted = Promise.withResolvers()
    clients[i] = await(net.connect(server:address()))
    log("connected")
    peers[i] = await(peer)
  end
  local function watch(promise, name)
    work[#work + 1] = promise:andThen(function() log(name) end)
  end
  watch(Promise.resolve(server:close()), "unlistened")
  countTurns(log, 4)
  for i, client in ipairs(clients) do
    watch(client:readLine(), "r" .. i)
    watch(seed > 3 and client:readAll() or client:readLine(), "s" .. i)
    watch(peers[i]:write("1\n2\n"), "w" .. i)
    if seed > 3 then watch(peers[i]:shutdown(), "d" .. i) end
  end
  await(Promise.all(work))
  for i, client in ipairs(clients) do
    watch(client:close(), "c" .. i)
    watch(peers[i]:close(), "k" .. i)
  end
  countTurns(log, 3)
end

return programs

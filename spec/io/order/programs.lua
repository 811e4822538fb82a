-- The same programs as programs.js. Each prints the order in which its callbacks ran.
local fs = require("loophost.fs")
local net = require("loophost.net")
local process = require("loophost.process")
local worker = require("loophost.worker")

if worker.parent then
  worker.parent:postMessage(1)
  worker.parent:postMessage(2)
  return
end

local function oneOfEach(log)
  setTimeout(log, 0, "timeout")
  setImmediate(log, "immediate")
  queueMicrotask(function() log("microtask") end)
  nextTick(log, "tick")
end

local function withPeer(onPeer, text)
  local server
  server = await(net.listen("127.0.0.1", 0, function(peer)
    server:close()
    onPeer(peer)
  end))
  local client = await(net.connect(server:address()))
  client:write(text)
  client:read()
end

-- A promise's handler runs as a microtask, so there the tick follows the other microtasks.
local programs = {
  {
    "file",
    4,
    function(log)
      fs.readFile(arg[0]):andThen(function() oneOfEach(log) end)
    end,
  },
  {
    "missing file",
    4,
    function(log)
      fs.stat(""):catch(function() oneOfEach(log) end)
    end,
  },
  {
    "connection",
    4,
    function(log)
      withPeer(function(peer)
        oneOfEach(log)
        peer:close()
      end, "")
    end,
  },
  {
    "close from a read",
    5,
    function(log)
      withPeer(function(peer)
        await(peer:read())
        peer:close():andThen(function() log("close") end)
        oneOfEach(log)
      end, "x")
    end,
  },
  {
    "close from a timer",
    2,
    function(log)
      withPeer(function(peer)
        await(Promise.delay(1))
        peer:close():andThen(function() log("close") end)
        setImmediate(function() log("immediate") end)
      end, "")
    end,
  },
  {
    "buffered lines",
    3,
    function(log)
      withPeer(function(peer)
        log(await(peer:readLine()))
        setImmediate(log, "immediate")
        log(await(peer:readLine()))
        peer:close()
      end, "one\ntwo\n")
    end,
  },
  {
    "child",
    4,
    function(log)
      await(await(process.spawn({ "true" })):wait())
      oneOfEach(log)
    end,
  },
  {
    "signal",
    4,
    function(log)
      local alive = setTimeout(error, 30000)
      require("loophost").on("SIGUSR2", function()
        clearTimeout(alive)
        oneOfEach(log)
      end)
      process.spawn({ "sh", "-c", "kill -s USR2 $PPID" })
    end,
  },
  {
    "messages",
    7,
    function(log)
      local w = worker.new(arg[0])
      w:addEventListener("message", function(n)
        log("message" .. n)
        nextTick(log, "tick" .. n)
      end)
      w:addEventListener("message", function(n) log("again" .. n) end)
      await(w:wait())
      log("exit")
    end,
  },
  {
    "busy immediates",
    2,
    function(log)
      local read = false
      local function spin()
        if read then
          log("stopped")
        else
          setImmediate(spin)
        end
      end
      spin()
      await(fs.readFile(arg[0]))
      read = true
      log("read")
    end,
  },
}

for _, program in ipairs(programs) do
  local name, count, run = table.unpack(program)
  local order, done, finish = {}, Promise.withResolvers()
  async(run)(function(entry)
    order[#order + 1] = entry
    if #order == count then finish() end
  end)
  await(done)
  print(name .. ": " .. table.concat(order, " "))
end

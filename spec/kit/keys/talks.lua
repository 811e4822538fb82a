-- Seeded programs in which clients talk to a server of their own, with every way to read and to
-- end. The keys of version 2 in talks.txt were made from them: a change here makes those false.
-- Commit 80e834f made them over real sockets, with spec.explore and `hasTimers`.
local net, anytime = require("loophost.net"), require("loophost.spec").anytime

---@param hasTimers boolean? without which the order is the same on the real clock
---@param most integer? clients
return function(seed, log, hasTimers, most)
  local function draw(count)
    seed = (seed * 1103515245 + 12345) % (1 << 31)
    return (seed >> 8) % count
  end
  local function turn()
    return Promise.new(function(resolve) setImmediate(resolve) end)
  end
  local steps = {
    function(link) return link:write("ab\ncd\n") end,
    function(link) link:write("e"):catch(type) end,
    function(link) return link:read() end,
    function(link) return link:readLine() end,
    function(link) return link:read(2) end,
    turn,
    hasTimers and function(link) return link:read():timeout(20) end or turn,
    hasTimers and function() return Promise.delay(10) end or turn,
    hasTimers and function() return anytime() end or turn,
    function(link) return link:shutdown() end,
  }

  --- The steps of one end. It begins with a write, so that the other end seldom waits in vain.
  local function script(mayRead)
    local list = { steps[1] }
    for _ = 1, 1 + draw(3) do
      local number = 1 + draw(#steps)
      list[#list + 1] = steps[not mayRead and number >= 3 and number <= 5 and 1 or number]
    end
    return list
  end

  local function play(name, link, list)
    for _, step in ipairs(list) do
      local ok, result = pcall(await, step(link))
      log(name .. (ok and tostring(result or ""):gsub("\n", "/") or result.code))
    end
    pcall(await, link:close())
    log(name .. ".")
  end

  -- Only one end of each connection may wait for ever for the other.
  local count, serverReads, scripts, clients = 1 + draw(most or 3), draw(2) == 0, {}, {}
  local accepted, served, finish = 0, Promise.withResolvers()
  local left = count
  for i = 1, count do
    scripts[i], scripts[-i] = script(serverReads), script(not serverReads)
  end
  local server <close> = await(net.listen("127.0.0.1", 0, function(peer)
    accepted = accepted + 1
    log("s" .. accepted)
    play("s" .. accepted, peer, scripts[accepted])
    left = left - 1
    if left == 0 then finish() end
  end))
  for i = 1, count do
    clients[i] = async(function()
      local link = await(net.connect(server:address()))
      log("c" .. i)
      play("c" .. i, link, scripts[-i])
    end)()
  end
  await(Promise.all({ served, table.unpack(clients) }))
end

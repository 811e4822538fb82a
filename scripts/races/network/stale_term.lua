-- Three nodes elect a leader, as in Raft. A candidate counts a vote that was given in an earlier
-- term, and so two lead in one.
local net = require("loophost.net")

local ELECTIONS_AT = { { 150, 300 }, { 320 }, {} } -- for each node, unless it leads by then

---@param isMended boolean
return function(isMended)
  local nodes, leaders, calls = {}, {}, {}
  local scope <close> = require("loophost").scope()

  local function answer(node, peer)
    local term, candidate = string.unpack("BB", await(peer:read(2)))
    if term > node.term then
      node.term, node.votedFor, node.role = term, nil, "follower"
    end
    node.votedFor = node.votedFor or term == node.term and candidate or nil
    peer:write(string.pack("BB", node.term, term == node.term and node.votedFor or 0))
    peer:close()
  end

  local askForVote = async(function(node, voter)
    local request = string.pack("BB", node.term, node.id)
    local link <close> = await(net.connect(voter.server:address()))
    link:write(request)
    local term, votedFor = string.unpack("BB", await(link:read(2)))
    if votedFor ~= node.id or node.role ~= "candidate" then return end
    if isMended and term ~= node.term then return end
    assert(not leaders[node.term], "two nodes lead in one term")
    node.role, leaders[node.term] = "leader", node.id -- with its own vote, that is a majority
  end)

  local function stand(node)
    if node.role == "leader" then return end
    node.term, node.votedFor, node.role = node.term + 1, node.id, "candidate"
    for _, voter in ipairs(nodes) do
      if voter ~= node then calls[#calls + 1] = askForVote(node, voter) end
    end
  end

  for id, times in ipairs(ELECTIONS_AT) do
    local node = { id = id, term = 0, role = "follower" }
    node.server =
      await(scope:run(net.listen, "127.0.0.1", 0, function(peer) answer(node, peer) end))
    nodes[id] = node
    for _, ms in ipairs(times) do
      setTimeout(stand, ms, node)
    end
  end
  await(Promise.delay(1000))
  await(Promise.all(calls))
end

-- Seeded programs of timers that are mostly set in ascending order, or far apart: those in which
-- the explorer leaves slips out. Each callback logs its number, and then runs its own statements.
local loophost = require("loophost")

return function(seed, log)
  local function draw(count)
    seed = (seed * 1103515245 + 12345) % (1 << 31)
    return (seed >> 8) % count
  end
  local bodies, ids = { { ms = draw(3) } }, {}
  for number = 1, 4 + draw(3) do
    local parent = bodies[(number <= 2 or draw(2) == 0) and 1 or 1 + draw(#bodies)]
    parent.ms = math.max(0, parent.ms + ({ 0, 0, 1, 1, 2, 7, -1, -6 })[1 + draw(8)])
    local statement = { number = number, delay = parent.ms, kind = draw(16), ms = draw(8) }
    statement.victim = 1 + draw(number + 2)
    parent[#parent + 1], bodies[#bodies + 1] = statement, statement
  end

  local function perform(body)
    for _, statement in ipairs(body) do
      local kind, number, runs = statement.kind, statement.number, 0
      local function run()
        runs = runs + 1
        log(number)
        if kind <= 3 then nextTick(log, -number) end
        if kind == 4 or kind == 5 then clearTimeout(ids[statement.victim]) end
        if runs == 1 then
          perform(statement)
        else
          clearInterval(ids[number])
        end
      end
      if kind == 6 then
        setImmediate(run)
      else
        ids[number] = (kind == 7 and setInterval or setTimeout)(run, statement.delay)
        if kind == 8 then loophost.unref(ids[number]) end
        if kind == 9 then clearTimeout(ids[statement.victim]) end
      end
    end
  end
  perform(bodies[1])
end

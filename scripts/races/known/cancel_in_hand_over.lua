-- A queue hands a job to a worker that has been cancelled, and the job is lost.
local loophost = require("loophost")
local anytime = require("loophost.spec").anytime

---@param isMended boolean
return function(isMended)
  local queue, done = loophost.channel(1), 0
  if not isMended then
    local jobs, takers = {}, {}
    queue = {}
    function queue.send(_, job)
      if #takers > 0 then return table.remove(takers, 1)(job) end
      jobs[#jobs + 1] = job
    end
    function queue.receive()
      if #jobs > 0 then return Promise.resolve(table.remove(jobs, 1)) end
      return Promise.new(function(resolve) takers[#takers + 1] = resolve end)
    end
  end
  local work = async(function()
    await(queue:receive())
    done = done + 1
  end)
  local first = loophost.scope()
  first:run(work)
  local job = anytime("job"):andThen(function(text) queue:send(text) end)
  local restart = anytime():andThen(function()
    first:cancel()
    work()
  end)
  await(Promise.all({ job, restart }))
  await(anytime())
  assert(done == 1, "the job was lost")
end

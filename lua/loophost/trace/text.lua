-- A line for each job, as it starts.
local LINE = "-- turn %-3d %-7s %-9s %9s ms  from %s%s%s"

-- For the jobs that run none of the script, and yet decide the order.
local REMARKS = {
  handOver = " (a hand-over)",
  stop = " (a stop)",
  adopt = " (1 of 2 for a returned promise: starts to follow it)",
  follow = " (2 of 2 for a returned promise: takes its outcome)",
}

---@param write fun(...: string)
---@param options loophost.TraceOptions
---@return loophost.TraceWriter
return function(write, options)
  local line = options.colour and "\27[2m" .. LINE .. "\27[0m\n" or LINE .. "\n"
  return {
    run = function(note, job)
      local time = ("%d.%03d"):format(note.time // 1000, note.time % 1000):gsub("%.000$", "")
      local runs = job.callback and job.callback ~= job.origin and ", runs " .. job.callback or ""
      local origin, remark = job.origin or "the loop", REMARKS[job.does] or ""
      write(line:format(note.turn, note.phase, job.queue, time, origin, runs, remark))
    end,
  }
end

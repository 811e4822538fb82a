-- A line for each job, as it starts.
local LINE = "-- turn %-3d %-7s %-9s %9s ms  from %s"

---@param write fun(...: string)
---@param options { colour: boolean }
---@return loophost.TraceWriter
return function(write, options)
  local line = options.colour and "\27[2m" .. LINE .. "\27[0m\n" or LINE .. "\n"
  return {
    run = function(time, _, queue, origin, turn, phase)
      local shown = ("%.3f"):format(time):gsub("%.000$", "")
      write(line:format(turn, phase, queue, shown, origin or "the loop"))
    end,
  }
end

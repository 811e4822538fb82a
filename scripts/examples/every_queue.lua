-- expect node: 2 | 4 | end | 3 | 5 | 1 | 6
-- expect node10: 2 | 4 | end | 3 | 5 | 1 | 6
-- expect browser: 2 | 4 | end | 3 | 5 | 1 | 6
--
-- The script runs to its end, and the executor is part of it (2, 4, end). The checkpoint then runs
-- the tick and the microtask (3, 5). In the first turn, timers come before immediates (1, 6). A
-- browser gets the same order another way: each pair shares one queue, and was queued in order.

setTimeout(function() print(1) end)
print(2)
nextTick(function() print(3) end)
Promise.new(function(resolve)
  print(4)
  resolve()
end):andThen(function() print(5) end)
setImmediate(function() print(6) end)
print("end")

-- expect node: 1 | 8 | 13 | 9 | 2 | 3 | 14 | 4 | 10 | 11 | 12 | 5 | 6 | 7
-- expect node10: 1 | 8 | 13 | 9 | 2 | 3 | 14 | 10 | 11 | 4 | 12 | 5 | 6 | 7
-- expect browser: 1 | 8 | 13 | 9 | 2 | 3 | 14 | 4 | 10 | 11 | 12 | 5 | 6 | 7
--
-- After the script and its microtask (1, 8, 13, 9) come the two outer timers; the inner one was set
-- last, and runs last (5, 6, 7). Each timer's microtask follows it at once (4, then 12), except in
-- Node 10, which runs both outer timers before it looks at the microtasks.

local function promise(now, later)
  Promise.new(function(resolve)
    print(now)
    resolve()
  end):andThen(function() print(later) end)
end

print(1)
setTimeout(function()
  print(2)
  promise(3, 4)
  setTimeout(function()
    print(5)
    promise(6, 7)
  end)
  print(14)
end)
promise(8, 9)
setTimeout(function()
  print(10)
  promise(11, 12)
end)
print(13)

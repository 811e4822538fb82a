-- expect node: script start | enter promise | script end | promise then 1 | promise then 2 | setTimeout
-- expect node10: script start | enter promise | script end | promise then 1 | promise then 2 | setTimeout
-- expect browser: script start | enter promise | script end | promise then 1 | promise then 2 | setTimeout
--
-- The script comes first, then every microtask, then the timer. The second handler is queued only
-- when the first has run, and still beats the timer: a checkpoint lasts until its queues are empty.

print("script start")
setTimeout(function() print("setTimeout") end, 0)
Promise.new(function(resolve)
  print("enter promise")
  resolve()
end)
  :andThen(function() print("promise then 1") end)
  :andThen(function() print("promise then 2") end)
print("script end")

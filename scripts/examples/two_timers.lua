-- expect node: timer1 | promise1 | timer2 | promise2
-- expect node10: timer1 | timer2 | promise1 | promise2
-- expect browser: timer1 | promise1 | timer2 | promise2
--
-- Node 11 changed this order. It and the browsers run the microtasks after each timer. Node 10 ran
-- all due timers of the same delay first.

for i = 1, 2 do
  setTimeout(function()
    print("timer" .. i)
    Promise.resolve():andThen(function() print("promise" .. i) end)
  end)
end

-- expect node: C | E | D | A | B
-- expect node10: C | E | D | A | B
-- expect browser: C | E | D | A | B
--
-- The method and its executor are ordinary calls (C), so the script goes on to its end (E). The
-- handler is a microtask (D), and runs before any timer. Timers of one delay run in the order in
-- which they were set (A, B).

setTimeout(function() print("A") end, 0)
local obj = {}
function obj.func()
  setTimeout(function() print("B") end, 0)
  return Promise.new(function(resolve)
    print("C")
    resolve()
  end)
end
obj.func():andThen(function() print("D") end)
print("E")

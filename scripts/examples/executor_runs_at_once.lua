-- expect node: 2 | 3 | 5 | 4 | 1
-- expect node10: 2 | 3 | 5 | 4 | 1
-- expect browser: 2 | 3 | 5 | 4 | 1
--
-- Promise.new calls its function at once, and resolve does not leave it (2, 3). Only the first
-- resolve counts. A handler always waits for the script to end (5, 4), and a timer for the
-- microtasks (1).

setTimeout(function() print(1) end, 0)
Promise.new(function(resolve)
  print(2)
  for _ = 1, 100 do
    resolve()
  end
  print(3)
end):andThen(function() print(4) end)
print(5)

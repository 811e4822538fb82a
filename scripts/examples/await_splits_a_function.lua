-- expect node: before await | inner | script end | after await | then 1 | then 2 | then 3 | timeout
-- expect node10: before await | inner | script end | then 1 | then 2 | after await | then 3 | timeout
-- expect browser: before await | inner | script end | after await | then 1 | then 2 | then 3 | timeout
--
-- An async function runs at once, up to its first await; the rest of it is a microtask. That one is
-- queued before the chain's first handler, so it runs first. Node 10 took three microtasks to await
-- a promise, which lets two handlers pass.

local inner = async(function() print("inner") end)
local outer = async(function()
  print("before await")
  await(inner())
  print("after await")
end)
setTimeout(function() print("timeout") end)
outer()
Promise.resolve()
  :andThen(function() print("then 1") end)
  :andThen(function() print("then 2") end)
  :andThen(function() print("then 3") end)
print("script end")

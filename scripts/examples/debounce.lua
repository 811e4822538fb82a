-- expect node: search for lua | search for lua 5.4
-- expect node10: search for lua | search for lua 5.4
-- expect browser: search for lua | search for lua 5.4
--
-- Acts on a burst of calls once, when it has been quiet for a while.

local function debounce(fn, ms)
  local timer
  return function(...)
    clearTimeout(timer) -- nil and spent ids do nothing
    timer = setTimeout(fn, ms, ...)
  end
end

local search = debounce(function(text) print("search for " .. text) end, 100)

for _, key in ipairs({
  { 0, "l" },
  { 30, "lu" },
  { 60, "lua" },
  { 300, "lua 5" },
  { 330, "lua 5.4" },
}) do
  setTimeout(search, key[1], key[2])
end

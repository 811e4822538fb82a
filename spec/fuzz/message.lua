-- For message.c: checks that a copy of the values has the same shape, shared and cyclic parts too.
local copy = ...
local twins, seen = {}, {}

local function count(t)
  local entries = 0
  for _ in pairs(t) do
    entries = entries + 1
  end
  return entries
end

local function compare(a, b)
  assert(type(a) == type(b) and math.type(a) == math.type(b), "a type has changed")
  if type(a) ~= "table" then return assert(a == b or a ~= a and b ~= b, "a value has changed") end
  if twins[a] then return assert(twins[a] == b, "a shared table was copied twice") end
  assert(not seen[b], "two tables have become one")
  twins[a], seen[b] = b, true
  assert(count(a) == count(b), "a table's size has changed")
  for key, value in pairs(a) do
    key = type(key) ~= "table" and key or twins[key] -- a table that is only a key cannot be paired
    if key then compare(value, b[key]) end
  end
end

compare(table.pack(select(2, ...)), table.pack(copy(select(2, ...))))

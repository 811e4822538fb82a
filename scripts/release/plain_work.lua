-- What scripts do between their awaits. The benchmarks do little of it, and the compiler would
-- make small and slow what its training hardly ran.

local function text(n)
  local words = {}
  for i = 1, n do
    words[#words + 1] = ("%s-%d %.2f %q"):format(("ab"):rep(i % 5), i, i / 7, tostring(i))
  end
  local page, total = table.concat(words, "\n"), 0
  for line in page:gmatch("[^\n]+") do
    local name, number = line:match("^(%a*)%-(%d+)")
    total = total + #(name:upper() .. number):lower():sub(2) + tonumber(number) + line:byte(-1)
    total = total + #line:gsub("%s+", "_") + (line:find(".", 1, true) or 0) + utf8.len(line)
    total = total + string.unpack("<i4", string.pack("<i4", total % 1000)) + #string.char(65, 66)
  end
  return total
end

local function tables(n)
  local list, index, total = {}, {}, 0
  for i = 1, n do
    local item = { key = "k" .. i % 997, weight = math.random(1000), share = math.random() }
    table.insert(list, item)
    index[item.key], index[i * 31], index[item] = item, i, true
  end
  table.sort(list, function(a, b) return a.weight < b.weight end)
  for key, value in pairs(index) do
    if type(value) == "number" or key == value then index[key] = nil end
  end
  for _, item in ipairs(table.move(list, 1, n // 2, 1, {})) do
    total = total + select("#", table.unpack(table.pack(item, table.remove(list))))
  end
  return total
end

local Point = {}
Point.__index = Point
local function point(x, y) return setmetatable({ x = x, y = y }, Point) end
function Point.__add(a, b) return point(a.x + b.x, a.y + b.y) end
function Point:length() return math.sqrt(self.x * self.x + self.y ^ 2) end

local function fibonacci(n) return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2) end

local function numbers(n)
  local at, hash, grid = point(0.0, 0.0), 0, {}
  for i = 1, n do
    at = at + point(math.sin(i) * 0.5, math.abs(i % 3 - 1) / 4)
    hash = ((hash << 5) ~ (hash >> 3) | i) & 0xffffff
    grid[i % 64 + 1] = math.max(math.floor(at:length()), math.min(hash // 7, -i))
    if at.x > 1.5 or at.y <= at.x or hash >= i * i then at.y = at.y - grid[i % 64 + 1] % 2 end
  end
  return fibonacci(18)
end

local function control(n)
  local values = coroutine.wrap(function()
    for i = 1, n do
      coroutine.yield(i)
    end
  end)
  for i in values do
    pcall(i % 8 == 0 and error or assert, i)
    if i % 50 == 0 then assert(load("local a, b = ... return { a + b, 'x', f = print }"))(i, 1) end
  end
end

for _ = 1, 10 do
  text(10000)
  tables(10000)
  numbers(50000)
  control(20000)
end

-- Usage: nm -A -g build/obj/host/**/*.o | lua layers.lua
-- Holds the layers of host/README.md against the symbols of the object files: no file uses a higher
-- layer, the parts above the library use only its public names, and no circle is large.

-- stylua: ignore
local LAYERS = {
  "port", "core", "bind/base", "bind/work", "bind/promise", "bind/run", "bind/lib", "bind/api",
  "module", "kit", "state", "io", "cli",
}
local FIRST_OUTSIDE = "state"
local LARGEST_CIRCLE = 8

local rank = {}
for i, layer in ipairs(LAYERS) do
  rank[layer] = i
end

--- A file of the port that is named for a part, as port/posix/io_pipe is, belongs to that part.
---@param file string
---@return integer
local function rank_of(file)
  local part = file:match("^port/.-(%a+)_[^/]*$")
  return rank[part]
    or rank[file:match("^bind/%a+") or file:match("^%a+")]
    or error(file .. " is in no layer", 0)
end

local files, uses, defined_in = {}, {}, {}
for line in io.lines() do
  local file, kind, name = line:match("obj/host/(.-)%.o:%x*%s+(%a) (%S+)")
  if file then
    if not uses[file] then
      files[#files + 1], uses[file] = file, {}
    end
    if kind == "U" then
      table.insert(uses[file], name)
    else
      defined_in[name] = file
    end
  end
end
assert(#files > 0, "no symbols came in")

local faults = 0
local function fault(format, ...)
  faults = faults + 1
  print(format:format(...))
end

for _, file in ipairs(files) do
  for _, name in ipairs(uses[file]) do
    local from, to = rank_of(file), defined_in[name] and rank_of(defined_in[name]) or 1
    if to > from then
      fault("%s uses %s, of the higher %s", file, name, defined_in[name])
    elseif from >= rank[FIRST_OUTSIDE] and to < rank[FIRST_OUTSIDE] and to > rank.port then
      if name:find("^lh__") then fault("%s uses %s, which is not public", file, name) end
    end
  end
end

local function reach(file, seen)
  for _, name in ipairs(uses[file]) do
    local other = defined_in[name]
    if other and not seen[other] then
      seen[other] = true
      reach(other, seen)
    end
  end
  return seen
end

local reaches, largest = {}, 1
for _, file in ipairs(files) do
  reaches[file] = reach(file, {})
end
for _, file in ipairs(files) do
  local circle = {}
  for _, other in ipairs(files) do
    if reaches[file][other] and reaches[other][file] then circle[#circle + 1] = other end
  end
  largest = math.max(largest, #circle)
  if #circle > LARGEST_CIRCLE and circle[1] == file then
    fault("a circle of %d files: %s", #circle, table.concat(circle, " "))
  end
end

print(("%d files, %d faults; the largest circle has %d"):format(#files, faults, largest))
os.exit(faults == 0)

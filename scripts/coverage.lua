-- Usage: gcov --stdout FILES | lua5.4 scripts/coverage.lua MISSED
-- Prints the share of lines that ran in each folder of host, and lists the others in MISSED.
local BOUNDS = { ["host/core"] = 95, ["host/bind"] = 95 }
local OTHER_BOUND = 85

-- A header's lines come once for each file that includes it.
local ran, texts, places = {}, {}, {} ---@type table<string, boolean>, string[], string[]
local source ---@type string?
for line in io.lines() do
  local count, number, text = line:match("^%s*([%d#=*-]+):%s*(%d+):(.*)")
  if number == "0" then
    source = text:match("^Source:(.*)") or source
  elseif count and count ~= "-" then
    local place = ("%s:%4d"):format(source, number)
    if not texts[place] then places[#places + 1] = place end
    texts[place], ran[place] = text, ran[place] or count:find("%d") ~= nil
  end
end
table.sort(places)

local missed <close> = assert(io.open(arg[1], "w"))
local folders = {} ---@type { name: string, ran: integer, all: integer }[]
for _, place in ipairs(places) do
  local name, folder = place:match("^host/%w+"), folders[#folders]
  if name then
    if not folder or folder.name ~= name then
      folder = { name = name, ran = 0, all = 0 }
      folders[#folders + 1] = folder
    end
    folder.all, folder.ran = folder.all + 1, folder.ran + (ran[place] and 1 or 0)
    if not ran[place] then missed:write(place, ":", texts[place], "\n") end
  end
end

local passes = #folders > 0
for _, folder in ipairs(folders) do
  local share, bound = 100 * folder.ran / folder.all, BOUNDS[folder.name] or OTHER_BOUND
  print(
    ("%-10s %5.1f%% of %4d lines (at least %d%%)"):format(folder.name, share, folder.all, bound)
  )
  passes = passes and share >= bound
end
print("The lines that never ran are in " .. arg[1])
os.exit(passes, true)

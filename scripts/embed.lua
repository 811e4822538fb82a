-- Writes the C file that holds the library's Lua files.
-- usage: lua5.4 scripts/embed.lua ROOT > embedded.c     ROOT/loophost/a/b.lua is loophost.a.b

local root = assert(arg[1], "usage: embed.lua ROOT")
local listing = assert(io.popen(("cd %q && find loophost -name '*.lua'"):format(root)))
---@type string[]
local paths = {}
for path in listing:lines() do
  paths[#paths + 1] = path
end
assert(listing:close())
table.sort(paths)

print('#include "kit/embedded.h"')
---@type string[]
local entries = {}
for i, path in ipairs(paths) do
  local file <close> = assert(io.open(root .. "/" .. path, "rb"))
  local source = file:read("a")
  assert(load(source, "@" .. path))
  -- Bytes and not a string, which ISO C limits to 4,095 characters.
  local bytes = source:gsub(".", function(c) return c:byte() .. (c == "\n" and ",\n" or ",") end)
  print(("static const unsigned char file%d[] = {\n%s};"):format(i, bytes))
  local module = path:gsub("%.lua$", ""):gsub("/", ".")
  entries[i] = ('{"%s", "=%s", file%d, sizeof file%d},\n'):format(module, module, i, i)
end
print("const EmbeddedFile embedded_files[] = {\n" .. table.concat(entries) .. "{0}};")

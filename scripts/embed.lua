-- Writes a C file that holds some of the library's Lua files, in an array of EmbeddedFile.
-- usage: lua5.4 scripts/embed.lua ARRAY lua/FILE... > ARRAY.c
--
-- lua/a/b.lua is the module a.b. Any other file, such as lua/a/b.css, is a module a.b.css that
-- returns its text. host/CMakeLists.txt writes the same, since it may have no Lua to run.

print('#include "kit/embedded.h"')
---@type string[]
local entries = {}
local array = table.remove(arg, 1)
for i, path in ipairs(arg) do
  local file <close> = assert(io.open(path, "rb"))
  local source = file:read("a")
  if not path:find("%.lua$") then source = "return [=====[\n" .. source .. "]=====]" end
  assert(load(source, "@" .. path))
  -- Bytes and not a string, which ISO C limits to 4,095 characters.
  local bytes = source:gsub(".", function(c) return c:byte() .. (c == "\n" and ",\n" or ",") end)
  print(("static const unsigned char file%d[] = {\n%s};"):format(i, bytes))
  local module = path:gsub("^lua/", ""):gsub("%.lua$", ""):gsub("/", ".")
  entries[i] = ('{"%s", "=%s", file%d, sizeof file%d},\n'):format(module, module, i, i)
end
print(("const EmbeddedFile %s[] = {\n%s{0}};"):format(array, table.concat(entries)))

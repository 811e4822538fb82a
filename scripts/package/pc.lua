-- Usage: lua pc.lua VERSION LIBDIR INCLUDEDIR CFLAGS LIBS STATIC_LIBS > loophost.pc
-- Its paths start from where the file itself lies, in LIBDIR/pkgconfig, so that an installed tree
-- can be moved.

local version, libdir, includedir, cflags, libs, static_libs = table.unpack(arg)

---@param from string
---@param to string
---@return string
local function relative(from, to)
  local up = ""
  from, to = from:gsub("/*$", "/"), to:gsub("/*$", "/")
  while to:sub(1, #from) ~= from do
    from, up = from:gsub("[^/]*/+$", ""), up .. "../"
  end
  return (("/" .. up .. to:sub(#from + 1)):gsub("/$", ""))
end

-- pkg-config escapes the spaces in pcfiledir by itself.
local function path(to)
  return "${pcfiledir}" .. relative(libdir .. "/pkgconfig", to):gsub(" ", "\\ ")
end

print(([[
libdir=%s
includedir=%s

Name: loophost
Description: JavaScript's event loop for Lua
Version: %s
Cflags: -I${includedir} %s
Libs: -L${libdir} -lloophost %s
Libs.private: %s]]):format(path(libdir), path(includedir), version, cflags, libs, static_libs))

-- Finds the source files that a page shows.
local io, package = io, package -- a host may remove the globals once its trace has started

local sources = {}

--- Returns nothing for what cannot be read again, such as a pipe.
---@param name string
---@param code string[]? the command's -e
---@return string?
function sources.read(name, code)
  if code and name == "(command line)" then return #code == 1 and code[1] or nil end
  if code and name == "stdin" then return io.stdin:seek("set") and io.stdin:read("a") end
  if name:find("^/dev/") or name:find("^/proc/") then return nil end -- opening one may wait
  local file <close> = io.open(name, "rb")
  return file and file:seek("set") and file:read("a")
end

--- In errors, Lua cuts a long path to "..." and its end. This finds the file again: among those
--- that are `known`, in their folders, or where `require` looks.
---@param name string
---@param known string[]
---@return string
function sources.complete(name, known)
  local ending = name:match("^%.%.%.(.+)")
  if not ending then return name end
  ---@type string[]
  local folders = {}
  for _, path in ipairs(known) do
    if path:sub(-#ending) == ending then return path end
    folders[#folders + 1] = path:match("^.*[/\\]")
  end
  for folder in (package.path or ""):gmatch("([^;?]*)%?[^;]*") do
    folders[#folders + 1] = folder
  end
  for _, folder in ipairs(folders) do
    for length = 0, #folder do
      local path = folder:sub(1, length) .. ending
      if folder == path:sub(1, #folder) and sources.read(path) then return path end
    end
  end
  return name
end

return sources

-- Finds the source files of a trace, and reads from their lines what Lua cannot tell.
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

-- Lua knows no name for a function that C calls, so its first line is asked.
local NAMES = {
  "^%s*local%s+function%s+([%w_]+)",
  "^%s*function%s+([%w_.:]+)",
  "([%a_][%w_.]*)%s*=%s*function%s*%(",
  "([%a_][%w_.]*)%s*=%s*[%w_.]*async%s*%(%s*function%s*%(",
}
local LONGEST_LINE, LONGEST_AWAITED = 300, 60

--- The name of the function that starts on a line.
---@param line string
---@return string?
function sources.nameIn(line)
  for _, pattern in ipairs(NAMES) do
    local name = line:match(pattern)
    if name then return name end
  end
end

--- What a line awaits, as it is written there, unless it awaits twice.
---@param line string
---@return string?
local function awaitedIn(line)
  local rest = line:match("%f[%w_]await%s*([(,].*)")
  if rest and rest:find("%f[%w_]await%f[^%w_]") then return nil end
  local call = rest and "(" .. rest:sub(2) -- pcall(await, promise) reads as await(promise)
  local whole = call and (call:match("^%b()") or call:gsub("^(.[^({]*).*", "%1(...))"))
  local text = whole and whole:match("^%(%s*(.-)%s*%)$")
    or line:match("^%s*for%s.-%sin%s+(.-)%s+do%f[^%w_]")
  if not text or text == "" or text == "(...)" then return nil end
  if #text <= LONGEST_AWAITED then return text end
  return text:sub(1, LONGEST_AWAITED):gsub("[\194-\244][\128-\191]*$", "") .. "..."
end

--- Returns a function that tells what the line at "file:line" says. It reads each file once.
---@param code string[]? as for `read`
---@return fun(place: string?): { name: string?, awaited: string? }
function sources.lineReader(code)
  ---@type table<string, string[]>, table<string, table>
  local files, known = {}, {}
  return function(place)
    if not place or known[place] then return known[place] or {} end
    local name, number = place:match("^(.*):(%d+)$")
    if not files[name] then
      files[name] = {}
      for line in (sources.read(name, code) or ""):gsub("^\u{FEFF}", ""):gmatch("([^\n]*)\n?") do
        table.insert(files[name], line:sub(1, LONGEST_LINE))
      end
    end
    local line = files[name][tonumber(number)] or ""
    known[place] = { name = sources.nameIn(line), awaited = awaitedIn(line) }
    return known[place]
  end
end

return sources

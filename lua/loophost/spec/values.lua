-- Shows and compares the values that a scenario logs, with no help from a test runner.
local values = {}

-- `printable` sees to the other control characters, but leaves the one that begins a colour.
local ESCAPES = { ['"'] = '\\"', ["\\"] = "\\\\", ["\27"] = "\\027", ["\127"] = "\\127" }
ESCAPES["\n"], ESCAPES["\r"], ESCAPES["\t"] = "\\n", "\\r", "\\t"

--- Escapes the bytes that are no UTF-8, and those that no XML may hold, as Lua source would.
---@param text string
---@return string
function values.printable(text)
  local pieces, at = {}, 1
  repeat
    local _, broken = utf8.len(text, at)
    pieces[#pieces + 1] = text:sub(at, broken and broken - 1)
    pieces[#pieces + 1] = broken and "\\" .. text:byte(broken) or nil
    at = (broken or 0) + 1
  until not broken
  local function escape(byte) return ("\\%03d"):format(byte:byte()) end
  return (table.concat(pieces):gsub("[\0-\8\11\12\14-\26\28-\31]", escape))
end

---@param value any
---@param open table<table, true> the tables that it lies in
---@return string
local function show(value, open)
  if type(value) == "string" then return '"' .. value:gsub('[%c"\\]', ESCAPES) .. '"' end
  if type(value) ~= "table" or (debug.getmetatable(value) or {}).__tostring then
    return (tostring(value):gsub("\n *", " "))
  end
  if open[value] then return "{...}" end
  open[value] = true
  local listed, named = {}, {}
  while rawget(value, #listed + 1) ~= nil do
    listed[#listed + 1] = show(rawget(value, #listed + 1), open)
  end
  for key, element in pairs(value) do
    if not (math.type(key) == "integer" and listed[key]) then
      local isName = type(key) == "string" and key:find("^[%a_][%w_]*$")
      named[#named + 1] = (isName and key or "[" .. show(key, open) .. "]")
        .. "="
        .. show(element, open)
    end
  end
  table.sort(named)
  open[value] = nil
  return "{" .. table.concat(table.move(named, 1, #named, #listed + 1, listed), ", ") .. "}"
end

--- On one line. Tables are shown by content.
---@param value any
---@return string
function values.show(value) return values.printable(show(value, {})) end

---@param a any
---@param b any
---@param met table<table, table<table, true>> the pairs that are taken to be equal
---@return boolean
local function equal(a, b, met)
  if a == b then return true end
  if type(a) ~= "table" or type(b) ~= "table" then return false end
  met[a] = met[a] or {}
  if met[a][b] then return true end
  met[a][b] = true
  local unmatched = {}
  for key, element in pairs(b) do
    unmatched[key] = element
  end
  for key, element in pairs(a) do
    if not equal(element, unmatched[key], met) then return false end
    unmatched[key] = nil
  end
  return next(unmatched) == nil
end

--- Tables are compared by content.
---@param a any
---@param b any
---@return boolean
function values.equal(a, b) return a == b or equal(a, b, {}) end

return values

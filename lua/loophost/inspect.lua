-- Shows values by their content, for the command's REPL.
local loophost = require("loophost")

local inspect = {}

local MOST_DEPTH, MOST_FIELDS, MOST_VALUES, WIDTH = 4, 100, 2000, 80
local PROMISE = debug.getmetatable(loophost.Promise.resolve())

---@class loophost.Inspection
---@field canAwait boolean
---@field left integer how many more values it may show
---@field open table<any, boolean> the tables and promises that it is inside

---@param text string
---@return string
local function quote(text)
  local quoted = ("%q"):format(text):gsub("\\\n", "\\n")
  if utf8.len(text) then return quoted end
  return (quoted:gsub("[\128-\255]", function(byte) return "\\" .. byte:byte() end))
end

---@param value any
---@return string
local function plain(value)
  local ok, text = pcall(tostring, value)
  return ok and text or ("(a %s whose __tostring failed)"):format(type(value))
end

--- Numbers come first, then strings, then the rest.
---@param a any
---@param b any
---@return boolean
local function comesBefore(a, b)
  local ranks = { number = 1, string = 2 }
  local rankA, rankB = ranks[type(a)] or 3, ranks[type(b)] or 3
  if rankA ~= rankB then return rankA < rankB end
  return rankA < 3 and a < b
end

--- Puts the parts on one line if they fit, else short ones in rows, and long ones each on its own.
---@param parts string[]
---@param depth integer
---@return string
local function enclose(parts, depth)
  if #parts == 0 then return "{}" end
  local line = "{ " .. table.concat(parts, ", ") .. " }"
  local room = WIDTH - 2 * depth - 2
  if #line <= room and not line:find("\n") then return line end
  ---@type string[]
  local rows, fills = {}, false
  for _, part in ipairs(parts) do
    local isShort = #part <= 16 and not part:find("[\n=]")
    if fills and isShort and #rows[#rows] + #part + 2 <= room then
      rows[#rows] = rows[#rows] .. " " .. part .. ","
    else
      rows[#rows + 1] = part:gsub("\n", "\n  ") .. ","
    end
    fills = isShort
  end
  return "{\n  " .. table.concat(rows, "\n  ") .. "\n}"
end

---@type fun(value: any, depth: integer, inspection: loophost.Inspection): string
local show

---@param key any
---@return string
local function showKey(key)
  if type(key) ~= "string" then return "[" .. plain(key) .. "]" end
  return key:find("^[%a_][%w_]*$") and load("local " .. key) and key or "[" .. quote(key) .. "]"
end

--- It looks past metamethods, which could change the table or never end.
---@param value table
---@param depth integer
---@param inspection loophost.Inspection
---@return string
local function showTable(value, depth, inspection)
  local length, keys, parts = 0, {}, {}
  while rawget(value, length + 1) ~= nil do
    length = length + 1
  end
  for key in next, value do
    local isListed = math.type(key) == "integer" and key >= 1 and key <= length
    if not isListed then keys[#keys + 1] = key end
  end
  table.sort(keys, comesBefore)
  for i = 1, length + #keys do
    if i > MOST_FIELDS or inspection.left <= 0 then
      parts[i] = ("... %d more"):format(length + #keys - i + 1)
      break
    end
    local key = i <= length and i or keys[i - length]
    local text = show(rawget(value, key), depth + 1, inspection)
    parts[i] = i <= length and text or showKey(key) .. " = " .. text
  end
  return enclose(parts, depth)
end

---@param promise any
---@param depth integer
---@param inspection loophost.Inspection
---@return string
local function showPromise(promise, depth, inspection)
  local status = promise:status()
  local title = ("Promise (%s)"):format(status)
  if status == "pending" or not inspection.canAwait then return title end
  local results, parts = table.pack(pcall(loophost.await, promise)), {}
  for i = 2, math.min(results.n, MOST_FIELDS) do
    parts[i - 1] = show(results[i], depth + 1, inspection)
  end
  return #parts == 0 and title or title .. " " .. enclose(parts, depth)
end

function show(value, depth, inspection)
  inspection.left = inspection.left - 1
  if type(value) == "string" then return depth == 0 and value or quote(value) end
  local metatable = debug.getmetatable(value)
  local isPromise = metatable == PROMISE and type(value) == "userdata"
  if
    not isPromise and (type(value) ~= "table" or metatable and rawget(metatable, "__tostring"))
  then
    return plain(value)
  end
  if inspection.open[value] then return "(cycle)" end
  if depth >= MOST_DEPTH then return isPromise and "Promise {...}" or "{...}" end
  inspection.open[value] = true
  local text = (isPromise and showPromise or showTable)(value, depth, inspection)
  inspection.open[value] = nil
  return text
end

--- The values, between tabs. Call it in an async function: it awaits each settled promise.
---@param ... any
---@return string
function inspect.values(...)
  local texts = table.pack(...)
  for i = 1, texts.n do
    texts[i] = show(texts[i], 0, { canAwait = true, left = MOST_VALUES, open = {} })
  end
  return table.concat(texts, "\t")
end

--- The value of an error. It never awaits.
---@param reason any
---@return string
function inspect.reason(reason)
  return show(reason, 0, { canAwait = false, left = MOST_VALUES, open = {} })
end

return inspect

-- The parts of fetch that only shape values: the check of its options, and the table of a response.
-- host/io/http calls these two functions; scripts do not.
local find, gmatch, gsub = string.find, string.gmatch, string.gsub
local char, concat, tointeger = string.char, table.concat, math.tointeger
local error, next, rawget, setmetatable, type = error, next, rawget, setmetatable, type

local TOKEN = "^[a-zA-Z%-0-9!#$%%&'*+.^_`|~]+$"
local USUAL_METHODS = { get = "GET", head = "HEAD", post = "POST", put = "PUT", patch = "PATCH" }
USUAL_METHODS.delete, USUAL_METHODS.options = "DELETE", "OPTIONS"

-- The only encodings that fetch asks for, as `Packing` of unpack.h numbers them.
local PACKINGS = { gzip = 1, ["x-gzip"] = 1, deflate = 2 }

local LOWER = {}
for capital = 65, 90 do
  LOWER[char(capital)] = char(capital + 32)
end

--- Unlike string.lower, the same in every locale.
local function lower(text) return (gsub(text, "[A-Z]", LOWER)) end

local fetch = {}

-- ---- The request ----

---@return string? complaint
local function complainOfText(name, value)
  if value == nil then return end
  if type(value) ~= "string" then return "option '" .. name .. "' must be a string" end
  if find(value, "\0", 1, true) then return "option '" .. name .. "' contains a zero byte" end
end

---@return string? complaint
local function complainOfHeader(name, value)
  if type(name) ~= "string" then return "headers are given as { name = value }" end
  if not find(name, TOKEN) then return "'" .. name .. "' is not the name of a header" end
  if type(value) ~= "string" and type(value) ~= "number" then
    return "header '" .. name .. "' must be a string or a number"
  elseif find(value, "[\0\r\n]") then
    return "header '" .. name .. "' has a line break or a zero byte"
  elseif lower(name) == "transfer-encoding" then
    return "fetch sets '" .. name .. "' itself"
  end
end

--- Returns a complaint; or nil, the lines for libcurl with a zero byte after each, and the length.
---@param length integer Of the body, or -1 if only a header can tell.
local function checkHeaders(headers, length)
  if type(headers) ~= "table" then return "option 'headers' must be a table" end
  local lines = {}
  for name, value in next, headers do
    local complaint = complainOfHeader(name, value)
    if complaint then return complaint end
    if lower(name) == "content-length" then
      local stated = find(value, "^[0-9]+$") and tointeger(value + 0)
      if not stated or (length >= 0 and stated ~= length) then
        return "header '" .. name .. "' is not the length of the body"
      end
      length = stated
    else
      -- To libcurl, a colon with nothing after it means "do not send this".
      lines[#lines + 1] = find(value, "[^ \t]") and name .. ": " .. value .. "\0" or name .. ";\0"
    end
  end
  return nil, concat(lines), length
end

--- Returns a complaint; or nil, the method, `ca`, whether to follow redirects, and checkHeaders's.
---@param options table
---@param hasBody boolean
---@param length integer As for checkHeaders.
function fetch.check(options, hasBody, length)
  local method, ca, redirect, headers =
    options.method, options.ca, options.redirect, options.headers
  local complaint = complainOfText("ca", ca)
    or complainOfText("redirect", redirect)
    or complainOfText("method", method)
  if complaint then return complaint end
  if redirect and redirect ~= "follow" and redirect ~= "manual" then
    return 'option \'redirect\' is "follow" or "manual", not "' .. redirect .. '"'
  end
  method = method and (USUAL_METHODS[lower(method)] or method) or hasBody and "POST" or "GET"
  if not find(method, TOKEN) then return "'" .. method .. "' is not a method" end
  if hasBody and (method == "GET" or method == "HEAD") then
    return "a " .. method .. " request cannot have a body"
  end
  local wrong, lines, stated = checkHeaders(headers == nil and {} or headers, length)
  return wrong, method, ca, redirect ~= "manual", lines, stated
end

-- ---- The response ----

local function hintAtGet() error('headers is a plain table: write headers["content-type"]', 2) end

local Headers = {}

function Headers.__index(headers, name)
  if name == "get" then return hintAtGet end
  return type(name) == "string" and rawget(headers, lower(name)) or nil
end

---@param head string Names in lower case and their values, with a zero byte after each.
local function parseHeaders(head)
  local headers, repeated = {}, {}
  for name, value in gmatch(head, "([^\0]*)\0([^\0]*)\0") do
    if headers[name] then
      -- They are gathered first, as joining one by one takes quadratic time.
      local values = repeated[name] or { headers[name] }
      repeated[name], values[#values + 1] = values, value
    else
      headers[name] = value
    end
  end
  for name, values in next, repeated do
    headers[name] = concat(values, name == "set-cookie" and "\n" or ", ") -- a cookie has commas
  end
  return headers
end

local methods = {}
local Response = { __index = methods }

function methods.json()
  error('a response has no json(): write require("cjson").decode(await(response:text()))', 2)
end

--- Returns a response that has no body yet, and how that is packed. Any encoding that fetch did not
--- ask for, or a stack of them, stays as it is.
---@param status integer
---@param url string
---@param head string As for parseHeaders.
---@param text function The method of that name.
function fetch.respond(status, url, head, text)
  methods.text = text
  local headers = parseHeaders(head)
  local encoding = headers["content-encoding"]
  local response = { status = status, ok = status >= 200 and status < 300, url = url, body = false }
  response.headers = setmetatable(headers, Headers)
  return setmetatable(response, Response), encoding and PACKINGS[lower(encoding)]
end

return fetch

-- Hears what scripts write to standard output and error, by wrapping the functions that do so.
local pack, unpack, concat, tostring = table.pack, table.unpack, table.concat, tostring

--- Before Lua 5.5, `write` leaves out the ".0" that tostring gives a whole float.
---@param value string|number
---@return string
local function asWritten(value)
  if math.type(value) == "float" and _VERSION == "Lua 5.4" then return ("%.14g"):format(value) end
  return tostring(value)
end

--- What `write` writes before it comes to a value that it refuses.
---@param ... any
---@return string
local function textOf(...)
  local pieces = {}
  for i, value in ipairs({ ... }) do
    if type(value) ~= "string" and type(value) ~= "number" then break end
    pieces[i] = asWritten(value)
  end
  return concat(pieces)
end

--- Splits off a last UTF-8 character that still lacks some of its bytes.
---@param text string
---@return string whole, string rest
local function splitUnfinished(text)
  local rest = text:sub(-3):match("[\xC2-\xF4][\x80-\xBF]*$")
  local first = rest and rest:byte()
  if not first or #rest >= (first >= 0xF0 and 4 or first >= 0xE0 and 3 or 2) then
    return text, ""
  end
  return text:sub(1, -#rest - 1), rest
end

--- Calls `hear` with whole characters, before they are written; if it returns true, they are not.
--- Returns a function that stops this.
---@param hear fun(text: string, isError: boolean): boolean?
---@return fun()
return function(hear)
  local stdout, stderr, output, print = io.stdout, io.stderr, io.output, print
  ---@type { write: function }
  local methods = getmetatable(stdout).__index
  local write, unfinished, stopped = methods.write, { [false] = "", [true] = "" }, false

  ---@param text string
  ---@param isError boolean
  ---@return boolean?
  local function tell(text, isError)
    if stopped then return end -- a script may have kept a wrapper
    text, unfinished[isError] = splitUnfinished(unfinished[isError] .. text)
    return text ~= "" and hear(text, isError)
  end

  local function printAndTell(...)
    local values = pack(...)
    for i = 1, values.n do
      values[i] = tostring(values[i])
    end
    if not tell(concat(values, "\t") .. "\n", false) then print(unpack(values)) end
  end

  ---@param file file*
  local function writeTo(file, ...)
    if (file == stdout or file == stderr) and tell(textOf(...), file == stderr) then return file end
    local results = pack(pcall(write, file, ...))
    if results[1] then return unpack(results, 2, results.n) end
    if type(results[2]) ~= "string" then error(results[2], 0) end
    -- Lua counts the file as an argument, and knows no name, when pcall is the caller.
    error(
      results[2]:gsub("#(%d+) to '%?'", function(n) return "#" .. n - 1 .. " to 'write'" end),
      2
    )
  end

  ---@type { [1]: table, [2]: string, [3]: function, before: function? }[]
  local wrappers = {
    { _G, "print", printAndTell },
    { methods, "write", writeTo },
    { io, "write", function(...) return writeTo(output(), ...) end },
  }
  for _, wrapper in ipairs(wrappers) do
    wrapper.before = rawget(wrapper[1], wrapper[2])
    if wrapper.before then rawset(unpack(wrapper)) end
  end

  return function()
    stopped = true
    for _, isError in ipairs({ false, true }) do
      if unfinished[isError] ~= "" then hear(unfinished[isError], isError) end
    end
    for _, wrapper in ipairs(wrappers) do
      local owner, name = wrapper[1], wrapper[2]
      if rawget(owner, name) == wrapper[3] then rawset(owner, name, wrapper.before) end
    end
  end
end

-- Usage: lua amalgamate.lua host/FILE.c... > loophost.c
-- Joins the files into one that exports only the public names. What a header declares becomes
-- static, and what a file keeps to itself takes the file's number, so that no two names meet.

---@class Token
---@field text string
---@field before string the space and comments before it
---@field is_directive boolean

---@param path string
---@return string
local function read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

---@param source string
---@param at integer
---@return integer
local function token_end(source, at)
  local first = source:sub(at, at)
  if first ~= '"' and first ~= "'" then
    return source:match("^[%w_]+()", at) or source:match("^%->()", at) or at + 1
  end
  repeat
    at = at + 1
    while source:sub(at, at) == "\\" do
      at = at + 2
    end
  until source:sub(at, at) == first
  return at + 1
end

---@param source string
---@return Token[]
local function tokenize(source)
  local tokens, at, in_directive = {}, 1, false
  while at <= #source do
    local start = at
    while true do
      local past = source:match("^[%s\\]+()", at)
        or source:match("^//[^\n]*()", at)
        or source:match("^/%*.-%*/()", at)
      if not past then break end
      at = past
    end
    local before, past = source:sub(start, at - 1), token_end(source, at)
    local text = source:sub(at, past - 1)
    if before:gsub("\\\n", ""):find("\n") or start == 1 then in_directive = text == "#" end
    tokens[#tokens + 1] = { text = text, before = before, is_directive = in_directive }
    at = past
  end
  return tokens
end

local function set(words)
  local members = {}
  for word in words:gmatch("%S+") do
    members[word] = true
  end
  return members
end

local ENDS_NAME, OPENS, CLOSES = set("( [ = ; , : {"), set("( [ {"), set(") ] }")
local KEYWORDS = set("struct union enum void int bool char double const sizeof")

---@class Declaration
---@field first Token
---@field words table<string, boolean> those outside all brackets
---@field names string[]

--- Finds what the file declares at its top level, and the tokens that name a member of a struct.
---@param all Token[]
---@return Declaration[], table<Token, boolean>
local function parse(all)
  local tokens, members, declarations = {}, {}, {}
  for i, token in ipairs(all) do
    local before = i > 1 and all[i - 1].text
    members[token] = before == "." or before == "->"
    if not token.is_directive and token.text ~= "" then tokens[#tokens + 1] = token end
  end
  local function text(i) return tokens[i] and tokens[i].text end

  local open, current = {}, nil -- `open` holds "struct", "enum", "body", or the bracket itself
  for i, token in ipairs(tokens) do
    if not current then
      current = { first = token, words = {}, names = {} }
      declarations[#declarations + 1] = current
    end
    local word, inside = token.text, open[#open]
    if word:find("^%a") and not KEYWORDS[word] then
      local is_pointer = text(i - 2) == "(" and text(i - 1) == "*" and text(i + 1) == ")"
      local place = is_pointer and open[#open - 1] or not is_pointer and inside or nil
      local is_declared = is_pointer or ENDS_NAME[text(i + 1)] and text(i - 1) ~= "="
      if place == "struct" then
        members[token] = is_declared and text(i + 1) ~= "{"
      elseif place == "enum" and (text(i - 1) == "{" or text(i - 1) == ",") then
        table.insert(current.names, word)
      elseif not place and is_declared and (text(i + 1) ~= "(" or text(i + 2) ~= "*") then
        table.insert(current.names, word)
      end
    end
    if not inside then current.words[word] = true end

    if word == "{" then
      local kind = KEYWORDS[text(i - 1)] and text(i - 1) or text(i - 2)
      if not text(i - 1):find("^%a") then kind = nil end
      open[#open + 1] = kind == "enum" and "enum"
        or (kind == "struct" or kind == "union") and "struct"
        or text(i - 1) == ")" and not current.words["="] and "body"
        or word
    elseif OPENS[word] then
      open[#open + 1] = word
    elseif CLOSES[word] then
      open[#open] = nil
    end
    if #open == 0 and (word == ";" or word == "}" and inside == "body") then current = nil end
  end
  return declarations, members
end

local lent = {} -- the names that a header declares

---@param declaration Declaration
---@return boolean
local function is_external(declaration)
  local words, name = declaration.words, declaration.names[#declaration.names]
  local is_static = words.static or words.ALWAYS_INLINE or words.NEVER_INLINE
  if not name or is_static or words.typedef then return false end
  return not (words.struct or words.enum) or words["("] or words.extern or lent[name] == "object"
end

---@param source string
---@param suffix string? for the file's own names; a header has none
---@return string
local function make_private(source, suffix)
  local tokens, own = tokenize(source), {}
  local declarations, members = parse(tokens)
  for _, declaration in ipairs(declarations) do
    local first, name = declaration.first, declaration.names[#declaration.names]
    if not is_external(declaration) then
      for _, declared in ipairs(declaration.names) do
        if not suffix then lent[declared] = lent[declared] or true end
        own[declared] = suffix and not lent[declared] and not declared:find("^lh_")
      end
    elseif not name:find("^lh_") and not name:find("^luaopen_") then
      lent[name] = "object"
      first.text = first.text == "extern" and "static" or "static " .. first.text
    end
  end
  local pieces = {}
  for i, token in ipairs(tokens) do
    local is_renamed = own[token.text] and not members[token]
    pieces[i] = token.before .. token.text .. (is_renamed and suffix or "")
  end
  return table.concat(pieces)
end

local written = { ["loophost.h"] = true }

--- Writes the headers that the source includes, once each, and returns it without those lines.
---@param source string
---@return string
local function write_headers(source)
  return (
    source:gsub('#include "(.-)"[^\n]*\n', function(path)
      if not written[path] then
        written[path] = true
        local header = write_headers(read("host/" .. path))
        io.write("\n// ==== ", path, " ====\n\n", make_private(header))
      end
      return ""
    end)
  )
end

io.write([[
// loophost in one file: the loop, with no I/O and no kit. It needs C11 and Lua's headers.
// `make amalgamation` wrote it: change the files that it names, and not this one.

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "loophost.h"

// Some of these functions serve only the kit.
#ifdef __GNUC__
#pragma GCC diagnostic ignored "-Wunused-function"
#endif
]])

local sources = {}
for i, path in ipairs(arg) do
  sources[i] = write_headers(read(path))
end
for i, path in ipairs(arg) do
  local guard = path:find("/windows/") and "#ifdef _WIN32"
    or path:find("/posix/") and "#ifndef _WIN32"
  io.write("\n// ==== ", path:match("/(.*)"), " ====\n", guard or "", "\n")
  io.write(make_private(sources[i], "_" .. i))
  for macro in sources[i]:gmatch("#define ([%w_]+)") do
    io.write("#undef ", macro, "\n")
  end
  if guard then io.write("#endif\n") end
end

-- Makes any bytes a JSON string that is also safe inside a <script> element.
local ESCAPES = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["<"] = "\\u003c" }
for byte = 0, 31 do
  ESCAPES[string.char(byte)] = ESCAPES[string.char(byte)] or ("\\u%04x"):format(byte)
end

---@param text string?
---@return string
return function(text)
  if not text then return "null" end
  if not text:find('[\0-\31"\\<\128-\255]') then return '"' .. text .. '"' end
  local pieces, at = {}, 1
  repeat
    local _, broken = utf8.len(text, at)
    pieces[#pieces + 1] = text:sub(at, broken and broken - 1):gsub('[\0-\31"\\<]', ESCAPES)
    at = (broken or 0) + 1
  until not broken
  return '"' .. table.concat(pieces, "\u{FFFD}") .. '"'
end

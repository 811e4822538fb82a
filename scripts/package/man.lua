-- Usage: lua man.lua VERSION < host/cli/README.md > loophost.1
-- Makes the man page from the command's manual page. It knows the Markdown that is used there:
-- headings, paragraphs, lists, fenced blocks and tables of two columns.

---@param text string
---@return string
local function literal(text) return "\\&" .. text:gsub("\\", "\\e"):gsub("%-", "\\-") end

---@param text string
---@return string
local function inline(text)
  return (literal((text:gsub("%[(.-)%]%(.-%)", "%1"))):gsub("`(.-)`", "\\fB%1\\fR"))
end

print(('.TH LOOPHOST 1 "" "loophost %s"'):format(arg[1]))
print(".SH NAME\nloophost \\- run Lua scripts on JavaScript's event loop")

local fenced, rows = false, 0
for line in io.lines() do
  rows = line:find("^|") and rows + 1 or 0
  if line:find("^```") then
    fenced = not fenced
    print(fenced and ".RS 4\n.nf" or ".fi\n.RE")
  elseif fenced then
    print(literal(line))
  elseif line:find("^# ") then
    print(".SH SYNOPSIS")
  elseif line:find("^## ") then
    print(".SH " .. line:sub(4):upper())
  elseif rows > 2 then -- past a table's heading and rule
    local term, meaning = line:match("^| ?(.-) | (.*) |$")
    print(".TP\n" .. inline((term:gsub("\\|", "|"))) .. "\n" .. inline(meaning))
  elseif line:find("^%- ") then
    print(".IP \\(bu 2\n" .. inline(line:sub(3)))
  elseif rows == 0 then
    print(line == "" and ".PP" or inline(line:match("^%s*(.*)")))
  end
end

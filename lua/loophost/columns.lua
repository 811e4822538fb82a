-- Shows lists of text side by side, and marks the first row in which they differ.
local columns = {}

local TAB = 8

--- Text that takes as many cells as `width` says: no control character or broken byte is left.
---@param text string
---@return string
local function printable(text)
  local unfit = utf8.len(text) and "[%z\1-\8\10-\31\127]" or "[^\t -~]"
  text = text:gsub(unfit, function(byte) return ("\\%03d"):format(byte:byte()) end)
  return (text:gsub("([^\t]*)\t", function(s) return s .. (" "):rep(TAB - utf8.len(s) % TAB) end))
end

-- First and last code points, and their width on a terminal: accents, then CJK and emoji.
local WIDTHS = {
  { 0x300, 0x36F, 0 },
  { 0xFE00, 0xFE0F, 0 },
  { 0x2E80, 0xA4CF, 2 },
  { 0xAC00, 0xD7A3, 2 },
  { 0xFF01, 0xFF60, 2 },
  { 0x1F300, 0x1FAFF, 2 },
}

--- Cuts text into pieces of at most `most` cells, each with its width.
---@param text string
---@param most integer
---@return { text: string, width: integer }[]
local function wrap(text, most)
  local pieces, start, width = {}, 1, 0
  for at, code in utf8.codes(text) do
    local cells = 1
    for _, range in ipairs(code > 127 and WIDTHS or {}) do
      if code >= range[1] and code <= range[2] then cells = range[3] end
    end
    if width + cells > most then
      pieces[#pieces + 1] = { text = text:sub(start, at - 1), width = width }
      start, width = at, 0
    end
    width = width + cells
  end
  pieces[#pieces + 1] = { text = text:sub(start), width = width }
  return pieces
end

--- The first row in which the lists differ, if there is one.
---@param lists string[][]
---@return integer?
function columns.firstDifference(lists)
  for row = 1, math.maxinteger do
    for _, list in ipairs(lists) do
      if list[row] ~= lists[1][row] then return row end
    end
    if not lists[1][row] then return nil end
  end
end

---@class loophost.Layout
---@field mark integer? the row to mark
---@field width integer of one column, at most; longer text is wrapped
---@field context integer? how many rows to show on each side of the mark; default all
---@field colour boolean?

---@param titles string[]
---@param lists string[][]
---@param layout loophost.Layout
---@return string
function columns.format(titles, lists, layout)
  local count, widths, rows = 0, {}, {}
  for i, list in ipairs(lists) do
    count, widths[i] = math.max(count, #list), 0
  end
  local context, mark = layout.context or count, layout.mark or 1
  local first, last = math.max(1, mark - context), math.min(count, mark + context)

  ---@param label string|integer
  ---@param cell fun(column: integer): string?
  local function add(label, cell)
    local top = #rows
    for i = 1, #lists do
      for j, piece in ipairs(wrap(printable(cell(i) or ""), layout.width)) do
        rows[top + j] = rows[top + j] or { label = j == 1 and label or "", of = label }
        rows[top + j][i], widths[i] = piece, math.max(widths[i], piece.width)
      end
    end
  end
  add("", function(i) return titles[i] end)
  if first > 1 then add("", function() return "..." end) end
  for row = first, last do
    add(row, function(i) return lists[i][row] end)
  end
  if last < count then add("", function(i) return #lists[i] > last and "..." or "" end) end

  local lines = {}
  for number, row in ipairs(rows) do
    local marked, cells = row.of == layout.mark, {}
    for i, width in ipairs(widths) do
      local piece = row[i] or { text = "", width = 0 }
      cells[i] = piece.text .. (" "):rep(width - piece.width)
    end
    local line = ("%s %" .. #tostring(last) .. "s  %s")
      :format(marked and ">" or " ", row.label, table.concat(cells, " | "))
      :match("^(.*%S)") or ""
    local style = layout.colour and (marked and "1;33" or number == 1 and "1")
    lines[number] = style and ("\27[%sm%s\27[0m"):format(style, line) or line
  end
  return table.concat(lines, "\n")
end

return columns

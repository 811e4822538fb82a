-- Runs every ```lua block of the manual, as script.lua in an empty folder. A ```text block right
-- after it is what it must print, on both streams; with none, it must succeed.
local lu = require("luaunit")
local shell = require("spec.support.shell")

local function fenced_blocks(page)
  local blocks, open, number, adjoins = {}, nil, 0, false
  for line in io.lines(page, "L") do
    number = number + 1
    local indent, info = line:match("^( *)```(.-)%s*$")
    if open and info == "" then
      blocks[#blocks + 1], open = open, nil
      adjoins = true
    elseif open then
      open.text = open.text .. line:gsub("^" .. open.indent, "")
    elseif info then
      open = { info = info, indent = indent, line = number, text = "", adjoins = adjoins }
    elseif line:find("%S") then
      adjoins = false
    end
  end
  return blocks
end

local function needs_io(source)
  for _, name in ipairs({ "fs", "net", "process", "worker", "http" }) do
    if source:find("loophost." .. name, 1, true) then return true end
  end
end

local function check(source, expected)
  if source:find("process%.%a+%({") then shell.skip_on("windows", "it runs Unix's programs") end
  if source:find("loophost.http", 1, true) and source:find("fetch") then
    require("spec.io.http.servers").needFetch()
  end
  local folder = shell.tempdir()
  shell.write(folder .. "/script.lua", source)
  local out, _, status =
    shell.exec(shell.quote(shell.command) .. " script.lua 2>&1", { cwd = folder })
  if expected then lu.assertEquals(out, expected) end
  local shows_error = expected and expected:find("loophost: ", 1, true)
  lu.assertEquals(status, shows_error and 1 or 0, out)
end

TestPages = {}

for page in shell.exec("find *.md host lua scripts spec -name '*.md'"):gmatch("[^\n]+") do
  local blocks = fenced_blocks(page)
  for i, block in ipairs(blocks) do
    if block.info == "lua" and (shell.has_io or not needs_io(block.text)) then
      local after = blocks[i + 1]
      local expected = after and after.adjoins and after.info == "text" and after.text
      local name = ("test_%s_line_%d"):format(page:gsub("%W", "_"), block.line)
      TestPages[name] = function() check(block.text, expected) end
    end
  end
end

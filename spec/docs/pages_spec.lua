-- Runs every ```lua block of the manual, as script.lua in an empty folder. A ```text block right
-- after it is what it must print, on both streams; with none, it must succeed. A ```sh block
-- that opens with `$ loophost OPTIONS NAME.lua` runs the Lua block before it, and shows the output.
-- Also checks the links between the pages.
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

local function check(source, arguments, expected)
  if source:find("process%.%a+%({") then shell.skip_on("windows", "it runs Unix's programs") end
  if arguments:find("--compare", 1, true) then shell.skip_on("wasm", "it starts no process") end
  if source:find("loophost.http", 1, true) and source:find("fetch") then
    require("spec.io.http.servers").needFetch()
  end
  local folder = shell.tempdir()
  shell.write(folder .. "/" .. arguments:match("%S+$"), source)
  local out, _, status =
    shell.exec(("%s %s 2>&1"):format(shell.quote(shell.command), arguments), { cwd = folder })
  if expected then lu.assertEquals(out, expected) end
  local shows_error = expected and expected:find("loophost: ", 1, true)
  lu.assertEquals(status, shows_error and 1 or 0, out)
end

--- The names that GitHub gives to a page's headings, as a set.
local function anchors(page)
  local set = {}
  for heading in ("\n" .. shell.read(page)):gmatch("\n#+ ([^\n]+)") do
    set[heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-")] = true
  end
  return set
end

local function check_links(page)
  local prose, targets = shell.read(page):gsub("```.-```", ""), {}
  for path, anchor in prose:gmatch("%]%(([^)#]*)#?([^)]*)%)") do
    if not path:find("^https?:") then
      local target = path == "" and page or page:gsub("[^/]+$", "") .. path
      targets[#targets + 1] = shell.quote(target)
      if anchor ~= "" then lu.assertTrue(anchors(target)[anchor], target .. " lacks " .. anchor) end
    end
  end
  local _, err, status = shell.exec("ls -d " .. table.concat(targets, " "))
  lu.assertEquals(status, 0, err)
end

TestPages = {}

for page in shell.exec("find *.md host lua scripts spec -name '*.md'"):gmatch("[^\n]+") do
  local prefix, blocks, source = "test_" .. page:gsub("%W", "_"), fenced_blocks(page), nil
  for i, block in ipairs(blocks) do
    local arguments, expected
    if block.info == "lua" then
      local after = blocks[i + 1]
      source, arguments = block.text, "script.lua"
      expected = after and after.adjoins and after.info == "text" and after.text
    elseif block.info == "sh" then
      arguments, expected = block.text:match("^%$ loophost ([^\n]+%.lua)\n(.*)")
    end
    if arguments and (shell.has_io or not needs_io(source)) then
      local name, script = prefix .. "_line_" .. block.line, source
      TestPages[name] = function() check(script, arguments, expected) end
    end
  end
  TestPages[prefix .. "_links"] = function() check_links(page) end
end

-- Grows a program's tree from a seed, and writes it as Lua or as JavaScript.
local grammar = require("scripts.conformance.grammar")

local program = {}

---@alias conformance.Profile "node"|"node10"|"browser"

---@class conformance.Node
---@field kind string
---@field form conformance.Form? absent from labels and lists
---@field label integer?
---@field [integer] conformance.Node a list's items, or what fills the form's holes

local HOLE = "%$(%l+%d?)"
local MAX_DEPTH = 16

--- The names of a form's holes, in the order of its node's children; also each name's place.
---@param form conformance.Form
local function holes(form)
  if form.holes then return form.holes end
  local names = {}
  form.holes = names
  for name in form[1]:gmatch(HOLE) do
    if not names[name] then
      names[#names + 1] = name
      names[name] = #names
    end
  end
  return names
end

--- A generator of our own, so that a seed means the same under every Lua.
---@param seed integer
---@return fun(low: integer, high: integer): integer
local function randomFrom(seed)
  return function(low, high)
    seed = seed * 6364136223846793005 + 1442695040888963407
    return low + ((seed ~ seed >> 29) * 0x2545F4914F6CDD1D >> 33) % (high - low + 1)
  end
end

---@param profile conformance.Profile
---@param seed integer
---@param without table<string, boolean>? features to leave out
---@param withOurs boolean? adds the features that no real runtime has
---@return conformance.Node
function program.generate(profile, seed, without, withOurs)
  local random = randomFrom(seed)
  local fuel, labels = 2 ^ random(7, 13), 0

  -- A few features, used densely, meet each other more often than all of them used thinly.
  local emphasis, density = {}, random(1, 3)
  for _, feature in ipairs(grammar.features) do
    local name, profiles = table.unpack(feature)
    local share = random(1, 4) <= density and random(1, 3) or 0
    local isThere = profiles[profile] or withOurs and profiles.ours
    emphasis[name] = isThere and not (without and without[name]) and share or 0
  end
  if random(1, 4) > 1 then emphasis.frames = 0 end -- they take real time
  for _, name in ipairs(emphasis.frames > 0 and grammar.rivalsOfFrames or {}) do
    emphasis[name] = 0
  end

  local function choose(forms)
    local chosen, total = nil, 0
    for _, form in ipairs(forms) do
      local weight = (form.weight or 1) * (emphasis[form.feature] or 1)
      if form.without and emphasis[form.without] > 0 then weight = 0 end
      total = total + weight
      if weight > 0 and random(1, total) <= weight then chosen = form end
    end
    return chosen
  end

  local function grow(kind, depth, share)
    local node, list, forms = { kind = kind }, grammar.lists[kind], grammar.forms[kind]
    local spent = share < 1 or depth > MAX_DEPTH
    if kind == "label" then
      labels = labels + 1
      node.label = labels
    elseif list then
      local count = spent and list.min or random(list.min, list.max)
      for i = 1, count do
        node[i] = grow(list.of, depth + 1, share / count)
      end
    else
      local recursive = #holes(forms[1]) > 0
      node.form = spent and recursive and forms[1] or choose(forms)
      for i, name in ipairs(holes(node.form)) do
        node[i] = grow(name:match("%l+"), depth + 1, share * 0.7 - 0.5)
      end
    end
    return node
  end

  return grow("program", 0, fuel)
end

---@param node conformance.Node
---@param language 1|2 the place of its text in a form
---@return string
local function render(node, language)
  if node.label then return tostring(node.label) end
  local parts = {}
  for i, child in ipairs(node) do
    parts[i] = render(child, language)
  end
  if not node.form then return table.concat(parts, grammar.lists[node.kind].separator) end
  local places = holes(node.form)
  local text = node.form[language] or node.form[1]
  return (text:gsub(HOLE, function(name) return parts[places[name]] end))
end

---@param text string
local function indent(text)
  local lines, depth = {}, 0
  for line in text:gmatch("[^\n]+") do
    if line:find("^end") or line:find("^}") then depth = depth - 1 end
    lines[#lines + 1] = ("  "):rep(depth) .. line
    local opens = line:find("function ?%a*%b()$") or line:find("{$") or line:find("then$")
    if opens or line == "do" then depth = depth + 1 end
  end
  return table.concat(lines, "\n") .. "\n"
end

--- The statements alone; they use the names that play.lua gives them.
---@param tree conformance.Node
function program.lua(tree) return indent(render(tree, 1)) end

--- The statements alone; they use the names that harness/common.js defines.
---@param tree conformance.Node
function program.javascript(tree) return indent(render(tree, 2)) end

return program

-- Cuts a program down for as long as it keeps a property.

-- A real runtime is slow to start, so it gets many candidates at a time.
local BATCH = 200

--- A node, and what takes its place: one of its kind from inside it, or in a list, nothing.
---@alias conformance.Cut { [1]: conformance.Node, [2]: conformance.Node|false }

local function addHoists(cuts, outer, node)
  for _, child in ipairs(node) do
    if child.kind == outer.kind then
      cuts[#cuts + 1] = { outer, child }
    else
      addHoists(cuts, outer, child)
    end
  end
end

--- From the root down, as those cuts remove the most.
---@param tree conformance.Node
---@return conformance.Cut[]
local function allCuts(tree)
  local cuts, nodes = {}, { tree }
  for _, node in ipairs(nodes) do
    addHoists(cuts, node, node)
    for _, child in ipairs(node) do
      nodes[#nodes + 1] = child
      if not node.form then cuts[#cuts + 1] = { child, false } end
    end
  end
  return cuts
end

local function copy(node, replacements)
  local replacement = replacements[node]
  if replacement then return copy(replacement, replacements) end
  local result = { kind = node.kind, form = node.form, label = node.label }
  for _, child in ipairs(node) do
    if replacements[child] ~= false then result[#result + 1] = copy(child, replacements) end
  end
  return result
end

--- The tree after cuts[first] to cuts[last]. Of two cuts of one node, the earlier counts.
local function apply(tree, cuts, first, last)
  local replacements = {}
  for i = last, first, -1 do
    replacements[cuts[i][1]] = cuts[i][2]
  end
  return copy(tree, replacements)
end

--- Tries each cut alone, then as many of the harmless ones together as it can.
local function tryCuts(tree, cuts, test)
  local alone, harmless, together = {}, {}, {}
  for i = 1, #cuts do
    alone[i] = apply(tree, cuts, i, i)
  end
  for i, holds in ipairs(test(alone)) do
    if holds then
      harmless[#harmless + 1] = cuts[i]
      together[#harmless] = apply(tree, harmless, 1, #harmless)
    end
  end
  local holds = #together > 1 and test(together) or {}
  for i = #together, 2, -1 do
    if holds[i] then return together[i] end
  end
  return together[1]
end

---@param tree conformance.Node
---@param test fun(trees: conformance.Node[]): boolean[] which of the trees have the property
---@return conformance.Node
local function shrink(tree, test)
  local cuts = allCuts(tree)
  for first = 1, #cuts, BATCH do
    local smaller = tryCuts(tree, table.move(cuts, first, first + BATCH - 1, 1, {}), test)
    if smaller then return shrink(smaller, test) end
  end
  return tree
end

return shrink

-- Runs a program in loophost, with the names that harness/common.js gives to its twin.
local base = require("spec.support.base_loop")
local loophost = require("loophost")
local program = require("scripts.conformance.program")
local spec = require("loophost.spec")

---@param value any
---@return string
local function show(value)
  if type(value) == "number" or value == nil then return tostring(value) end
  if type(value) ~= "table" then return "error" end
  if value.errors then return "any" .. show(value.errors) end
  if value.status then return value.status .. ":" .. show(value.value or value.reason) end
  if not value.n then return "error" end
  local items = {}
  for i = 1, value.n do
    items[i] = show(value[i])
  end
  return "[" .. table.concat(items, ",") .. "]"
end

---@param source string from program.lua
---@param write fun(entry: string)
---@param on function
---@return table scopes
local function start(source, write, on)
  local seen = {}
  local function nothing() end
  local function onTimer(name)
    return function(id) return id and loophost[name](id) end
  end
  local names = {
    loophost = loophost,
    block = loophost.block,
    on = on,
    ref = onTimer("ref"),
    unref = onTimer("unref"),
    refresh = onTimer("refresh"),
    timers = {},
    immediates = {},
    frames = {},
    kept = {},
    resolvers = {},
    target = loophost.events(),
    listeners = { nothing, nothing },
    observed = { {}, {} },
    disconnect = { nothing, nothing },
    scopes = { loophost.scope({ name = "a" }), loophost.scope({ name = "b" }) },
    channel = loophost.channel(1),
  }
  function names.inScope(slot, fn)
    if names.scopes[slot]:status() == "cancelled" then
      names.scopes[slot] = loophost.unscoped(loophost.scope, { name = "c" })
    end
    return names.scopes[slot]:run(fn)
  end
  function names.file(call, name, text)
    -- Loaded late: it starts shells, which a child of the specs cannot do under Wine.
    local folder = require("scripts.conformance.runtimes").files
    return require("loophost.fs")[call](folder .. name, text):andThen(nothing, nothing)
  end
  function names.log(label, value)
    local scope = loophost.currentScope()
    local entry = value == nil and tostring(label) or label .. "=" .. show(value)
    write(scope and ("%s@%s"):format(entry, scope:name()) or entry)
  end
  function names.once(label)
    local first = not seen[label]
    seen[label] = true
    return first
  end
  for slot = 1, 2 do
    names.kept[slot], names.resolvers[slot] = loophost.Promise.withResolvers()
  end
  on("unhandledRejection", nothing)
  on("uncaughtException", nothing)
  loophost.install(names)
  assert(load(source, "=program", "t", setmetatable(names, { __index = _G })))()
  return names.scopes
end

--- What the program logs on the virtual clock, and then any error.
---@param profile conformance.Profile
---@param tree conformance.Node
---@param asScenario boolean? else it takes the path that scripts take
---@return string order
return function(profile, tree, asScenario)
  local on, test = asScenario and loophost.on or base.on, (asScenario and spec or base).async
  local entries, ended = {}, false
  local function write(entry) entries[#entries + 1] = not ended and entry or nil end
  local function main()
    local scopes = start(program.lua(tree), write, on)
    -- What is left of a scenario is then cancelled, which runs `finally` handlers.
    on("beforeExit", function()
      ended = true
      for _, scope in ipairs(scopes) do
        if scope:status() == "paused" then
          ended = false
          setImmediate(scope.resume, scope)
        end
      end
    end)
  end
  local ran, problem = pcall(test(main, { profile = profile, clock = "virtual" }))
  if not ran and not ended then table.insert(entries, tostring(problem)) end
  return table.concat(entries, " ")
end

-- Writes small racy programs, each as both Lua and JavaScript. A program is a list of statements
-- { kind, ms, body }, and every callback logs its number before it runs its body.
local programs = {}

---@alias races.Program { [1]: string, [2]: integer?, [3]: races.Program? }[]

-- The Lua and the JavaScript of each kind. @ is its number, # its time, and $ its callback's body.
local KINDS = {
  timeout = { "setTimeout(function() $ end, #)", "setTimeout(() => { $ }, #);" },
  immediate = { "setImmediate(function() $ end)", "setImmediate(() => { $ });" },
  tick = { "nextTick(function() $ end)", "process.nextTick(() => { $ });" },
  promise = {
    "Promise.resolve():andThen(function() $ end)",
    "Promise.resolve().then(() => { $ });",
  },
  twice = {
    "local n@, i@ = 0; i@ = setInterval(function() $ n@ = n@ + 1 "
      .. "if n@ == 2 then clearInterval(i@) end end, #)",
    "let n@ = 0, i@ = setInterval(() => { $ if (++n@ == 2) clearInterval(i@); }, #);",
  },
  -- An id is spent once its timer has fired, while Node's object could be refreshed even then.
  guard = {
    "guard = setTimeout(function() $ end, #)",
    "guard = setTimeout(() => { guard = null; $ }, #);",
  },
  clear = { "clearTimeout(guard)", "clearTimeout(guard);" },
  refresh = { "loophost.refresh(guard)", "if (guard) guard.refresh();" },
  block = { "loophost.block(#)", "block(#);" },
}

--- The races that people meet.
---@type races.Program[]
local KNOWN = {
  { { "timeout", 0 }, { "immediate" } },
  { { "timeout", 2 }, { "timeout", 1 } },
  { { "timeout", 0, { { "immediate" } } }, { "timeout", 0 } },
  { { "immediate", 0, { { "timeout", 0 }, { "immediate" } } } },
  { { "timeout", 5, { { "timeout", 5 } } }, { "timeout", 10 } },
  { { "twice", 5 }, { "timeout", 10 } },
  { { "guard", 6 }, { "timeout", 5, { { "clear" } } } },
  { { "guard", 6 }, { "timeout", 5, { { "refresh" } } }, { "timeout", 11 } },
  { { "timeout", 3 }, { "block", 2 }, { "timeout", 1 } },
  { { "timeout", 2 }, { "immediate", 0, { { "immediate", 0, { { "immediate" } } } } } },
}

local RANDOM_KINDS = { "timeout", "timeout", "timeout", "immediate", "immediate", "twice" }

---@param count integer of callbacks
---@return races.Program
local function generate(count)
  local bodies = { {} }
  for i = 1, count do
    local kind = RANDOM_KINDS[math.random(#RANDOM_KINDS)]
    if i > 2 and math.random(4) == 1 then kind = math.random(2) == 1 and "tick" or "promise" end
    local statement = { kind, math.random(0, 4), {} }
    table.insert(bodies[i <= 2 and 1 or math.random(#bodies)], statement)
    if kind ~= "twice" then bodies[#bodies + 1] = statement[3] end
  end
  return bodies[1]
end

--- The program of a number, from 1 on: its Lua and its JavaScript.
---@param number integer
---@return string, string
function programs.get(number)
  math.randomseed(number)
  local program, count = KNOWN[number] or generate(math.random(4, 6)), 0

  ---@param statements races.Program
  ---@param language 1|2
  ---@return string
  local function render(statements, language)
    local texts = {}
    for i, statement in ipairs(statements) do
      count = count + 1
      local parts = { ["@"] = count, ["#"] = statement[2] }
      parts["$"] = ("log(%d); "):format(count) .. render(statement[3] or {}, language)
      texts[i] = KINDS[statement[1]][language]:gsub("[@#$]", parts)
    end
    return table.concat(texts, " ")
  end
  local lua = render(program, 1)
  count = 0
  return lua, render(program, 2)
end

return programs

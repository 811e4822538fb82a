-- Runs a program of programs.lua on the model or on the real loop, and compares what they noted.
local outcome = {}

local new_loop = assert(loadfile("spec/scope/model/loop.lua"))
local new_api = assert(loadfile("spec/scope/model/api.lua"))

-- A scope's clock rounds to microseconds, and the model's does not.
local TOLERANCE_MS = 1

local function describe(value)
  if type(value) ~= "table" and type(value) ~= "userdata" then return tostring(value) end
  if getmetatable(value) and getmetatable(value).__close then return "permit" end
  if value.code then return value.code end
  local parts = {}
  for i, element in ipairs(value) do
    parts[i] = describe(element)
  end
  return "{" .. table.concat(parts, " ") .. "}"
end

--- Returns the program as a function to run asynchronously, and the table that gets its notes.
local function prepare(source, globals)
  local notes, now = {}, globals.loophost.now
  local chunk = assert(load(source, "=program", "t", setmetatable(globals, { __index = _G })))
  local function main()
    local start = now()
    chunk(function(number, what, value)
      assert(not notes[number], "a statement has run twice")
      notes[number] = { text = describe(what) .. " " .. describe(value), at = now() - start }
    end)
  end
  return main, notes
end

function outcome.of_model(source)
  local loop = new_loop()
  local main, notes = prepare(source, new_api(loop))
  loop.run(main)
  return notes
end

function outcome.prepare_real(source) return prepare(source, { loophost = require("loophost") }) end

local function show(note) return note and ("%s at %.0f"):format(note.text, note.at) or "nothing" end

--- The earliest difference in words, or nil.
function outcome.difference(model, real)
  local earliest, words = math.huge, nil
  for _, notes in ipairs({ model, real }) do
    for number, note in pairs(notes) do
      local a, b = model[number], real[number]
      local is_same = a and b and a.text == b.text and math.abs(a.at - b.at) <= TOLERANCE_MS
      if not is_same and note.at < earliest then
        earliest = note.at
        words = ("statement %s: the model has %s, the loop %s"):format(number, show(a), show(b))
      end
    end
  end
  return words
end

return outcome

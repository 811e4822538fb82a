-- For key.c: a key is refused in plain words, or it replays, and to the same order each time.
local spec = require("loophost.spec")

local JOBS = 9

local function racy(log)
  setTimeout(log, 0, "a")
  setImmediate(function()
    log("b")
    setTimeout(log, 2, "c")
    setImmediate(log, "d")
  end)
  setTimeout(log, 3, "e")
  setTimeout(requestAnimationFrame, 14, function() log("f") end)
  setTimeout(log, 17, "g")
  spec.anytime("h"):andThen(log)
  spec.anytime(spec.choose({ "i", "j" })):andThen(log)
end

-- The upper half of the bytes stands for pieces of keys, which chance would seldom spell.
local version = spec.explore(function() end)[1].key:match("^v%d+")
local pieces = { version .. "n", version .. "t", version .. "b", "-", ".", ".1", "-0.1", "99999" }
pieces[#pieces + 1] = "v1n"
for digit = 0, 7 do
  pieces[#pieces + 1] = tostring(digit)
  pieces[#pieces + 1] = ("-%d.%d"):format(digit + 1, digit % 3 + 1)
end

local function expand(byte) return pieces[byte:byte() % #pieces + 1] end

--- The order, or nil if the key is refused.
local function replay(key)
  local order = {}
  local ok, problem = pcall(spec.async(function()
    racy(function(entry) order[#order + 1] = entry end)
  end, { replay = key }))
  if ok then
    return assert(#order == JOBS, "a job was lost or ran twice") and table.concat(order)
  end
  for _, refusal in ipairs({ "is not a key", "is of another version", "does not fit" }) do
    if problem:find(refusal, 1, true) then return end
  end
  error(problem, 0)
end

return function(bytes)
  local key = bytes:gsub("[\128-\255]", expand)
  assert(replay(key) == replay(key), "one key gave two orders")
end

-- Counts the primes below each number on standard input. The host does the counting on its worker
-- thread, so input and timers go on meanwhile.
local input, countPrimes = ...

---@param limit integer
local answer = async(function(limit)
  local reminder = setInterval(function() io.stderr:write("still counting\n") end, 1000)
  local count = await(countPrimes(limit))
  clearInterval(reminder)
  print(("%d primes below %d"):format(count, limit))
end)

local unfinished = ""

---@param text string
local function take(text)
  unfinished = (unfinished .. text):gsub("(%d*)%D", function(digits)
    if digits ~= "" then answer(tonumber(digits)) end
    return ""
  end)
end

input:addEventListener("data", take)
input:addEventListener("end", function() take("\n") end)

-- Counts the primes up to a limit on two threads. This one file is the parent and the workers.
local worker = require("loophost.worker")

local function isPrime(n)
  for divisor = 2, math.floor(math.sqrt(n)) do
    if n % divisor == 0 then return false end
  end
  return n >= 2
end

if worker.parent then
  local first, last = ...
  local count = 0
  for n = first, last do
    if isPrime(n) then count = count + 1 end
  end
  worker.parent:postMessage(count)
  return
end

local function countPrimes(first, last)
  return Promise.new(function(resolve, reject)
    local counter = worker.new(arg[0], first, last)
    counter:addEventListener("message", resolve)
    counter:addEventListener("error", reject)
  end)
end

local limit = math.tointeger(arg[1] or 1000000)
local middle = limit * 5 // 8 -- larger numbers take longer
local counts = await(Promise.all({ countPrimes(1, middle), countPrimes(middle + 1, limit) }))
print(("%d primes up to %d"):format(counts[1] + counts[2], limit))

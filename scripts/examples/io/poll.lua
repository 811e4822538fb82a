-- Polls a JSON API, and prints one of its fields whenever that changes. It needs lua-cjson.
--
--   loophost poll.lua URL FIELD [SECONDS [TIMES]]
local cjson = require("cjson")
local http = require("loophost.http")
local loophost = require("loophost")

local url, field = arg[1], arg[2]
if not field then return print("usage: loophost poll.lua URL FIELD [SECONDS [TIMES]]") end
local interval, times = tonumber(arg[3] or 10) * 1000, tonumber(arg[4]) or math.huge
local ATTEMPTS, TIME_LIMIT = 5, 10000

local function get()
  local response = await(http.fetch(url, { headers = { accept = "application/json" } }))
  return response, await(response:text())
end

-- Tries again after what may pass: a failed connection, a time-out, a busy or broken server.
local function getWithRetries()
  for attempt = 1, ATTEMPTS do
    -- The group makes one time-out cover the headers and the body, and end the transfer.
    local answered, result, text = pcall(await, loophost.group(get):timeout(TIME_LIMIT))
    if answered and result.ok then return cjson.decode(text) end

    local problem = answered and "status " .. result.status or tostring(result)
    local mayPass = not answered or result.status == 429 or result.status >= 500
    if not mayPass or attempt == ATTEMPTS then error(problem, 0) end
    local asked = answered and tonumber(result.headers["retry-after"])
    local wait = asked and asked * 1000 or 100 * 2 ^ attempt * (0.5 + math.random())
    io.stderr:write(("%s; trying again in %.0f ms\n"):format(problem, wait))
    await(Promise.delay(wait))
  end
end

local last
for poll = 1, times do
  if poll > 1 then await(Promise.delay(interval)) end
  local value = cjson.encode(getWithRetries()[field])
  if value ~= last then print(field .. " = " .. value) end
  last = value
end

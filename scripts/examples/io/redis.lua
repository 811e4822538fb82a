-- A Redis client. Commands go out at once, and their replies come back in the same order.
--
--   loophost redis.lua PORT 'SET name Ada' 'GET name' ...
local net = require("loophost.net")

-- Returns a reply's value, and true if that is an error's message.
local function readReply(stream)
  local line = await(stream:readLine()) or error("the connection has ended", 0)
  local kind, rest = line:sub(1, 1), line:sub(2)
  if kind == "+" or kind == "-" then return rest, kind == "-" end
  local number = assert(math.tointeger(tonumber(rest)), "the server is not Redis")
  if kind == ":" then return number end
  if number < 0 then return false end
  if kind == "$" then
    local text = await(stream:read(number + 2)) or ""
    return #text == number + 2 and text:sub(1, number) or error("a reply was cut short", 0)
  end
  local list = {}
  for i = 1, number do
    list[i] = readReply(stream)
  end
  return list
end

-- Returns a function that sends a command, and gives a promise of its reply.
local function client(stream)
  local previous = Promise.resolve()
  return function(words)
    local parts = { "*" .. #words }
    for i, word in ipairs(words) do
      parts[i + 1] = "$" .. #word .. "\r\n" .. word
    end
    local turn = Promise.all({ previous, stream:write(table.concat(parts, "\r\n") .. "\r\n") })
    previous = turn:andThen(async(function() return readReply(stream) end))
    return previous:andThen(function(value, failed) return failed and error(value, 0) or value end)
  end
end

local function show(value)
  if type(value) ~= "table" then return tostring(value or "(nil)") end
  for i, item in ipairs(value) do
    value[i] = show(item)
  end
  return "[" .. table.concat(value, ", ") .. "]"
end

local stream <close> = await(net.connect("127.0.0.1", math.tointeger(arg[1]) or 6379))
local send, replies = client(stream), {}
for i = 2, #arg do
  local words = {}
  for word in arg[i]:gmatch("%S+") do
    words[#words + 1] = word
  end
  replies[i - 1] = send(words):timeout(5000)
end
for _, reply in ipairs(await(Promise.allSettled(replies))) do
  print(reply.status == "fulfilled" and show(reply.value) or "(error) " .. reply.reason)
end

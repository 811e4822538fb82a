-- Serves on loopback, and prints its port. For each line of input, it prints its CPU seconds.
local http = require("loophost.http")

local server <close> = await(http.serve("127.0.0.1", 0, function(request)
  if request.path == "/greet" then
    local body = '{"hello":"' .. request.query.name .. '"}'
    return { headers = { ["content-type"] = "application/json" }, body = body }
  end
  if request.path == "/count" then return #await(request:text()) .. " bytes" end
  return "hello, world"
end))

io.stdout:setvbuf("line")
print((select(2, server:address())))
for _ in require("loophost.process").stdin:lines() do
  print(os.clock())
end

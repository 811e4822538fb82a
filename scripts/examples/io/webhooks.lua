-- Receives webhooks, and passes each on to everyone who listens, as a server-sent event.
--
--   loophost webhooks.lua [PORT]
--   curl localhost:8080/events &
--   curl -d '{"pushed": "main"}' localhost:8080/hook
local http = require("loophost.http")
local loophost = require("loophost")

local listeners = {}

local function listen()
  local events
  events = loophost.channel(0, function() listeners[events] = nil end) -- closed if the client leaves
  listeners[events] = true
  return { headers = { ["content-type"] = "text/event-stream" }, body = events }
end

local function publish(text)
  local event = "data: " .. text:gsub("\r\n?", "\n"):gsub("\n", "\ndata: ") .. "\n\n"
  for events in pairs(listeners) do
    events:send(event):timeout(5000):catch(function() events:close() end) -- it is too slow
  end
end

local server = await(http.serve("127.0.0.1", math.tointeger(arg[1]) or 8080, function(request)
  local route = request.method .. " " .. request.path
  if route == "GET /events" then return listen() end
  if route ~= "POST /hook" then return { status = 404 } end
  publish(await(request:text()))
  return { status = 204 }
end))
print(("listening on http://%s:%d"):format(server:address()))
io.stdout:flush()

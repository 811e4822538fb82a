-- loophost chaos.lua URL SEED STEPS, in an empty folder, with the URL of server.js. Starts, reads,
-- times out, drops and cancels transfers and watches at random, from finalizers too. Then it prints
-- how many pending entries are left, and exits in the middle of a second round.
local fetch = require("loophost.http").fetch
local fs = require("loophost.fs")
local loophost = require("loophost")

math.randomseed(math.tointeger(arg[2]))
local function pick(list) return list[math.random(math.max(#list, 1))] end
local function ignore() end
local function into(list)
  return function(value) list[math.random(math.min(#list + 1, 8))] = value end
end

local routes = { "hello", "mirror", "echo", "refuse", "zeros/1e6", "packed/2", "drip", "hang" }
for _, route in ipairs({ "raw/x", "redirect/303/%2Fhello", "redirect/307/%2Fecho" }) do
  routes[#routes + 1] = route
end
local scopes, responses, watches, step = {}, {}, {}, nil

local function request(body)
  return fetch(arg[1] .. "/" .. pick(routes), { body = body }), into(responses)
end

local actions = {
  request,
  request,
  function() return request(("x"):rep(math.random(0, 200000))) end,
  function() return request(pick(responses).body) end,
  function() return pick(responses):text() end,
  function() return pick(responses).body:read() end,
  function() return pick(responses).body:close() end,
  function() return fs.watch(".", { recursive = true }), into(watches) end,
  function() return pick(watches):receive() end,
  function() pick(watches):close() end,
  function() return fs.mkdir(math.random(9) .. "/" .. math.random(99), { recursive = true }) end,
  function() return fs.writeFile("file", "text") end,
  function() setmetatable({}, { __gc = step }) end,
  function() into(scopes)(loophost.scope()) end,
  function()
    local scope = pick(scopes)
    scope[pick({ "cancel", "pause", "resume", "resume" })](scope)
  end,
}

local all

function step()
  local scope = math.random(4) > 1 and pick(scopes) or all
  if not all then return end
  local ok, result, keep = pcall(scope.run, scope, pick(actions))
  if not (ok and result) then return end
  if math.random(4) == 1 then result = result:timeout(math.random(0, 2)) end
  result:andThen(keep or (math.random(3) == 1 and step or nil), ignore)
end

local function round()
  all = loophost.scope()
  for i = 1, math.tointeger(arg[3]) do
    step()
    if i % 10 == 0 then await(Promise.delay(1)) end
    if i % 100 == 0 then collectgarbage() end
  end
end

loophost.on("unhandledRejection", ignore)
round()
local scope = all
all = nil
scope:cancel()
for _ = 1, 5000 do
  if #loophost.pending() == 0 then break end
  await(Promise.delay(1))
end
print(#loophost.pending())
round()
os.exit(0, true)

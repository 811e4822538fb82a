-- serve on the virtual clock: its default time limits, and under `check`.
local http = require("loophost.http")
local loophost = require("loophost")
local lu = require("luaunit")
local rig = require("spec.io.serve.rig")
local spec = require("loophost.spec")

local GET = rig.request("GET /")

TestServeTime = spec.suite({})

function TestServeTime:setUp()
  self.server = await(http.serve("127.0.0.1", 0, function(request)
    await(Promise.delay(tonumber(request.query.wait)))
    if request.path == "/big" then return ("x"):rep(32 << 20) end
    return tostring(#await(request:text()))
  end))
end

function TestServeTime:tearDown() await(self.server:close()) end

local function seconds() return math.floor(loophost.now() / 1000) end

--- Sends `piece` again and again, until the result is closed.
local function drip(client, ms, piece)
  local scope = loophost.scope()
  scope:run(setInterval, client.write, ms, client, piece)
  return scope
end

function TestServeTime:testSilentClient()
  lu.assertEquals({ rig.ask(self.server), seconds() }, { nil, 30 })
end

function TestServeTime:testIdleClient()
  local client <close> = rig.connect(self.server, GET)
  lu.assertEquals(rig.response(client), 200)
  lu.assertEquals({ rig.response(client), seconds() }, { nil, 75 })
end

function TestServeTime:testSlowHead()
  local client <close> = rig.connect(self.server, "GET /")
  local _ <close> = drip(client, 7000, "a")
  lu.assertEquals({ rig.response(client), seconds() }, { 408, 30 })
end

function TestServeTime:testSlowBody()
  local client <close> = rig.connect(self.server, rig.chunked)
  local _ <close> = drip(client, 7000, "1\r\na\r\n")
  lu.assertEquals({ rig.response(client), seconds() }, { 408, 60 })
end

function TestServeTime:testSteadyBodyAndSlowHandlerHaveNoLimit()
  local head = rig.request("POST /?wait=100000", "Content-Length: " .. 40 * 9000)
  local client <close> = rig.connect(self.server, head)
  local _ <close> = drip(client, 7000, ("x"):rep(9000))
  lu.assertEquals({ select(2, rig.response(client)), seconds() }, { "360000", 280 })
end

function TestServeTime:testClientThatTakesNothing()
  local client <close> = rig.connect(self.server, rig.request("GET /big"))
  await(client:read(1))
  await(self.server:close())
  lu.assertAlmostEquals(seconds(), 60, 1)
  lu.assertEquals(select(2, pcall(await, client:readAll())).code, "ECONNRESET")
end

TestServeCheck = {}

local BROKEN = { ECONNRESET = true, ECONNREFUSED = true, EPIPE = true }
local NO_TIMEOUTS = { headTimeout = math.huge, bodyTimeout = math.huge, idleTimeout = math.huge }

--- Checks that the answers to `text` are these. A reset or a time-out may end them early.
local function check(text, answers, handler)
  for _, case in ipairs({ { NO_TIMEOUTS, 0 }, { NO_TIMEOUTS, 1 }, { {}, 1 } }) do
    local options, resets, outcomes = case[1], case[2], {}
    spec.check(function()
      local server <close> = await(http.serve("127.0.0.1", 0, handler, options))
      local ok, result = pcall(function()
        local client <close> = rig.connect(server, text)
        for _, answer in ipairs(answers) do
          local status, body = rig.response(client)
          if status == 408 or not body then return "cut" end
          lu.assertEquals(body, answer)
        end
        return "whole"
      end)
      if not (ok or BROKEN[result.code]) then error(result) end
      outcomes[ok and result or "cut"] = true
      await(server:close())
    end, { resets = resets, runs = tonumber(os.getenv("SEEDS")) or 300 })
    lu.assertEquals(outcomes, { whole = true, cut = resets > 0 or nil })
  end
end

function TestServeCheck.testPipelinedRequests()
  local text = rig.post("/a", "one") .. rig.chunked .. "2\r\ntw\r\n1\r\no\r\n0\r\n\r\n" .. GET
  check(text, { "POST /a one", "POST / two", "GET / " }, rig.echo)
end

function TestServeCheck.testStreamedAndUnreadBodies()
  local text = rig.post("/unread", GET) .. rig.post("/echo", "one") .. "GET / HTTP/1.0\r\n\r\n"
  check(
    text,
    { "ab", "one", "ab" },
    function(request)
      return { body = request.path == "/echo" and request.body or rig.channel("a", "b") }
    end
  )
end

-- Damages valid requests at random, and has serve and Node's http read each: what serve accepts,
-- Node must read in the same way. SEEDS=200000 makes a long run.
local lu = require("luaunit")
local rig = require("spec.io.serve.rig")
local shell = require("spec.support.shell")

local request = rig.request
local VALID = {
  request("GET /a?b=c"),
  request("GET http://h:1/a?b"),
  request("OPTIONS *", "Cookie: a", "Cookie: b"),
  "POST / HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nab",
  rig.post("/", request("GET /inner")),
  rig.post("/", "0\r\n\r\n", "Expect: 100-continue"),
  rig.chunked .. "2\r\nab\r\n0\r\n\r\n",
  rig.chunked .. 'A;a=b;c="d e"\r\n0123456789\r\n1\r\n\n\r\n00\r\nA: b\r\n\r\n',
}
-- stylua: ignore
local PARTS = {
  "\r", "\n", "\r\n", " ", "\t", "\0", "\v", "\127", "\160", ":", ";", ",", "=", '"', "\\", "0",
  "1", "f", "-", "+", "%", "/", "?", "#", "@", "[", "]", "chunked", "identity", "0\r\n\r\n",
}
-- stylua: ignore
local LINES = {
  "Content-Length: 0", "Content-Length: 2", "Transfer-Encoding: chunked", "Host: i",
  "Connection: close", "Connection: keep-alive", "Connection: upgrade\r\nUpgrade: a",
  "Proxy-Connection: close", "Expect: 100-continue", "Transfer-Encoding: gzip", "",
  " folded",
}

local function any(list) return list[math.random(#list)] end

local function damage(text)
  local at, kind = math.random(#text), math.random(5)
  if kind == 1 then return text:sub(1, at - 1) .. text:sub(at + math.random(2)) end
  if kind == 2 then
    return text:sub(1, at - 1) .. string.char(math.random(0, 255)) .. text:sub(at + 1)
  end
  if kind == 3 then return text:sub(1, at) .. any(PARTS) .. text:sub(at + 1) end
  local lineEnd = text:find("\r\n", at, true) or #text
  return text:sub(1, lineEnd - 1)
    .. (kind == 4 and any(PARTS) or "\r\n" .. any(LINES))
    .. text:sub(lineEnd)
end

local function toHex(text)
  return (text:gsub(".", function(c) return ("%02x"):format(c:byte()) end))
end
local function fromHex(text)
  return (text:gsub("..", function(c) return string.char(tonumber(c, 16)) end))
end

--- A request in the form that reader.js gives.
local function describe(got)
  local lines, body = {}, await(got:text())
  if got.target:lower():find("^http") then got.headers.host = nil end
  for name, value in pairs(got.headers) do
    lines[#lines + 1] = name .. ": " .. value .. "\n"
  end
  table.sort(lines)
  return got.method .. " " .. got.target .. "\n" .. table.concat(lines) .. "\n" .. body
end

TestServeFuzz = {}

function TestServeFuzz.testBesideNode()
  lu.skipIf(select(3, shell.exec("node --version")) ~= 0, "it needs Node")
  local inputs, readings = {}, {}
  local server, errors, scope = rig.start(function(got)
    table.insert(readings[#inputs], describe(got))
    return ""
  end)
  local _ <close> = scope
  for seed = 1, tonumber(os.getenv("SEEDS")) or 1000 do
    math.randomseed(seed)
    local input = any(VALID) .. any(VALID)
    for _ = 1, math.random(3) do
      input = damage(input)
    end
    inputs[seed], readings[seed] = toHex(input), {}
    local cut = math.random(#input)
    local client <close> = rig.connect(server, input:sub(1, cut))
    await(
      Promise.allSettled({ client:write(input:sub(cut + 1)), client:shutdown(), client:readAll() })
    )
  end
  lu.assertEquals(errors, {})

  local path = shell.write(shell.tempdir() .. "/inputs", table.concat(inputs, "\n"))
  local out, err, status =
    shell.exec("node spec/io/serve/reader.js " .. shell.quote(path), { timeout = 600 })
  lu.assertEquals(status, 0, err)
  local nextLine, accepted = out:gmatch("(.-)\n"), 0
  local methods = " " .. nextLine() .. " "
  for seed, ours in ipairs(readings) do
    local nextOfNode = nextLine():gmatch("%x+")
    for _, reading in ipairs(ours) do
      -- Node takes only the methods on its list.
      if not methods:find(" " .. reading:match("%S+ "), 1, true) then break end
      local place = ("seed %d: %q"):format(seed, fromHex(inputs[seed]))
      lu.assertEquals(reading, fromHex(nextOfNode() or ""), place)
      accepted = accepted + 1
    end
  end
  lu.assertTrue(accepted > #inputs / 3 and accepted < #inputs, accepted)
end

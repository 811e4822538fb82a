-- What fetch makes of a response's headers and body, however they are framed and packed.
local lu = require("luaunit")
local net = require("loophost.net")
local servers = require("spec.io.http.servers")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local rejects = support.assertRejects

--- Fetches from a server that sends these headers and then the parts, each by itself, and closes.
local function fetchFrom(headers, parts, options)
  servers.needFetch()
  local server <close> = await(net.listen(support.host, 0, function(peer)
    repeat
    until await(peer:readLine()) == ""
    peer:write("HTTP/1.1 200 OK\r\nConnection: close\r\n" .. headers .. "\r\n\r\n")
    for i, part in ipairs(parts) do
      if i > 1 then await(Promise.delay(1)) end
      if not pcall(await, peer:write(part)) then break end
    end
    pcall(await, peer:close())
  end))
  local url = ("http://%s:%d/"):format(server:address())
  return await(require("loophost.http").fetch(url, options))
end

local function textFrom(...) return await(fetchFrom(...):text()) end
local attempt = async(textFrom)

local function gzip(text)
  local folder = shell.tempdir()
  shell.write(folder .. "/text", text)
  lu.assertEquals(select(3, shell.exec("gzip -n text", { cwd = folder })), 0)
  return shell.read(folder .. "/text.gz")
end

local function bareDeflate(text) return gzip(text):sub(11, -9) end

local function zlibDeflate(text)
  local low, high = 1, 0
  for i = 1, #text do
    low = (low + text:byte(i)) % 65521
    high = (high + low) % 65521
  end
  return "\x78\x9c" .. bareDeflate(text) .. (">I2I2"):pack(high, low)
end

local function numbers(count)
  local rows = {}
  for i = 1, count do
    rows[i] = i * i * 7919 % 1000003
  end
  return table.concat(rows, "\n")
end

local GZIP, DEFLATE = "Content-Encoding: gzip", "Content-Encoding: deflate"

TestIoHttpBodies = support.suite()

function TestIoHttpBodies.testEachPackingWhereverItIsSplit()
  local text = ("monday "):rep(3)
  for headers, packed in pairs({
    [GZIP] = gzip(text:sub(1, 9)) .. gzip("") .. gzip(text:sub(10)),
    ["Content-Encoding: X-GZIP"] = gzip(text),
    [DEFLATE] = zlibDeflate(text),
    ["content-encoding: Deflate"] = bareDeflate(text),
  }) do
    local bytes = {}
    for i = 1, #packed do
      bytes[i] = packed:sub(i, i)
    end
    lu.assertEquals(textFrom(headers, { packed }), text)
    lu.assertEquals(textFrom(headers, bytes), text)
  end
end

-- Sizes on both sides of those of the buffers, read at once and after all has arrived.
function TestIoHttpBodies.testNoByteIsLostAtTheEdgeOfABuffer()
  local mixed = numbers(60000)
  for _, size in ipairs({ 65535, 65536, 65537, 81920, 81921, 131072, #mixed }) do
    local zeros, text = ("\0"):rep(size), mixed:sub(1, size)
    for _, case in ipairs({
      { "A: b", text, text },
      { "Content-Length: " .. size, text, text },
      { GZIP, gzip(text), text },
      { DEFLATE, bareDeflate(zeros), zeros },
    }) do
      lu.assertTrue(textFrom(case[1], { case[2] }) == case[3], case[1])
      local response = fetchFrom(case[1], { case[2] })
      await(Promise.delay(3))
      lu.assertTrue(await(response:text()) == case[3], case[1])
    end
  end
end

function TestIoHttpBodies.testAPackedBodyThatIsCutAnywhereIsAnError()
  local first = gzip("monday ")
  local packed = first .. gzip("tuesday")
  for size = 1, #packed - 1 do
    if size ~= #first then rejects("EPROTO", attempt(GZIP, { packed:sub(1, size) })) end
  end
  rejects("EPROTO", attempt(DEFLATE, { bareDeflate(numbers(99)):sub(1, -2) }))
end

function TestIoHttpBodies.testWhatCameBeforeTheDamageCanBeRead()
  local text = numbers(40000)
  local packed = gzip(text)
  for _, damaged in ipairs({ packed .. "rubbish", packed:sub(1, -9) .. "bad sum!" }) do
    local body = fetchFrom(GZIP, { damaged }).body
    lu.assertTrue(await(body:read(#text)) == text)
    lu.assertStrContains(rejects("EPROTO", body:read()).message, "damaged")
  end
  rejects("EPROTO", attempt(GZIP, { "never packed" }))
end

function TestIoHttpBodies.testNoBodyNeedsNoUnpacking()
  lu.assertEquals(textFrom(GZIP, {}), "")
  lu.assertEquals(textFrom(GZIP .. "\r\nContent-Length: 99", {}, { method = "HEAD" }), "")
end

function TestIoHttpBodies.testAnEncodingThatWasNotAskedForStays()
  local twice = gzip(gzip("text"))
  for _, name in ipairs({ "br", "zstd", "UTF-8", "", "gzip, gzip", "gzip\r\n" .. GZIP }) do
    lu.assertEquals(textFrom("Content-Encoding: " .. name, { twice }), twice)
  end
end

function TestIoHttpBodies.testUnpackingGoesNoFurtherThanTheReads()
  local member = gzip(("\0"):rep(1 << 20))
  local body = fetchFrom(GZIP, { member:rep(40) }).body
  for _ = 1, 3 do
    await(Promise.delay(5))
    lu.assertTrue(#await(body:read()) <= 128 << 10)
  end
end

function TestIoHttpBodies.testALengthThatIsUnclearIsAnError()
  for _, length in ipairs({ "5\r\nContent-Length: 2", "2, 5", "2x", "+2", "", ("9"):rep(30) }) do
    rejects("EPROTO", attempt("Content-Length: " .. length, { "hello" }))
  end
  rejects("EPROTO", attempt("Transfer-Encoding: gzip, chunked", { "2\r\nok\r\n0\r\n\r\n" }))
  for _, length in ipairs({ "5\r\nContent-Length: 5", "5, 5", "005" }) do
    lu.assertEquals(textFrom("Content-Length: " .. length, { "hello" }), "hello")
  end
end

function TestIoHttpBodies.testTheLimitsOnHeaders()
  local function repeated(count) return ("a:b\n"):rep(count) .. "c:d" end
  lu.assertEquals(fetchFrom(repeated(4900), {}).headers.a, ("b"):rep(4900, ", "))
  lu.assertEquals(#fetchFrom("A: " .. ("b"):rep(99000), {}).headers.a, 99000)
  rejects("EMSGSIZE", attempt("A: " .. ("b"):rep(110000), {}))
  rejects("EMSGSIZE", attempt(repeated(70000), {}))
end

function TestIoHttpBodies.testAHeaderIsFoundInAnyLetterCase()
  local headers = fetchFrom("content-TYPE: text/csv", {}).headers
  lu.assertEquals(headers, { ["content-type"] = "text/csv", connection = "close" })
  lu.assertEquals(headers["Content-Type"], "text/csv")
  lu.assertEquals({ headers["Content-Type\0"], headers.Missing, headers[1], headers[true] }, {})
end

function TestIoHttpBodies.testTheHabitsOfJavaScriptGetAHint()
  local response = fetchFrom("A: b", { "{}" })
  lu.assertErrorMsgContains("decode(await(response:text()))", response.json, response)
  lu.assertErrorMsgContains('headers["', response.headers.get, response.headers, "a")
  lu.assertEquals(fetchFrom("Get: this", {}).headers.get, "this")
end

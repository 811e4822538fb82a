local fs = require("loophost.fs")
local loophost = require("loophost")
local lu = require("luaunit")
local servers = require("spec.io.http.servers")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local rejects = support.assertRejects

local function fetch(...) return require("loophost.http").fetch(...) end
local function text(...) return await(await(fetch(...)):text()) end
local function seen(server, name) return tonumber(text(server.other .. "/seen/" .. name)) end

local function escape(part)
  return (part:gsub("%W", function(c) return ("%%%02X"):format(c:byte()) end))
end

local function redirect(server, status, to)
  return ("%s/redirect/%d/%s"):format(server.url, status, escape(to))
end

local function raw(server, reply) return server.url .. "/raw/" .. escape(reply) end

local function awaitOpen(server, count)
  while seen(server, "open") ~= count do
    await(Promise.delay(5))
  end
end

local function fileOf(content)
  local path = shell.write(shell.tempdir() .. "/file", content)
  return await(fs.open(path))
end

TestIoHttp = support.suite()

function TestIoHttp.testAResponse()
  local server <close> = servers.node()
  local response = await(fetch(server.url .. "/hello#part"))
  lu.assertEquals({ response.status, response.ok }, { 200, true })
  lu.assertEquals(response.url, server.url .. "/hello")
  lu.assertEquals(response.headers["content-length"], "5")
  lu.assertEquals(await(response.body:read(2)), "he")
  lu.assertEquals(await(response:text()), "llo")

  response = await(fetch(server.url .. "/missing"))
  lu.assertEquals({ response.status, response.ok }, { 404, false })
  lu.assertEquals(await(response:text()), "no such page")
  lu.assertEquals(text(server.url .. "/hello", { method = "head" }), "")
  lu.assertEquals(text(server.url .. "/url/é x?q=é%20"):lower(), "/url/%c3%a9%20x?q=%c3%a9%20")
end

function TestIoHttp.testHeadersAsServersSendThem()
  local server <close> = servers.node()
  local lines = {
    "HTTP/1.1 103 Early Hints\r\nLink: early\r\n",
    "HTTP/1.1 200 OK: fine\r\nX-Twice: a\r\nx-twice:b \r\nX-Empty:\r\nX-Folded: a\r\n\tb",
    "Set-Cookie: a=1, 2\r\nSet-Cookie: b=3\r\nTransfer-Encoding: chunked\r\n",
    "2\r\nok\r\n0\r\nX-Trailer: late\r\n\r\n",
  }
  local response = await(fetch(raw(server, table.concat(lines, "\r\n"))))
  lu.assertEquals(await(response:text()), "ok")
  lu.assertEquals(response.headers, {
    ["x-twice"] = "a, b",
    ["x-empty"] = "",
    ["x-folded"] = "a b",
    ["set-cookie"] = "a=1, 2\nb=3",
    ["transfer-encoding"] = "chunked",
  })
end

function TestIoHttp.testMethodsHeadersAndBodies()
  local server <close> = servers.node()
  local function echo(options)
    local response = await(fetch(server.url .. "/echo", options))
    local got = response.headers
    return { got["got-method"], got["got-content-type"] or false, await(response:text()) }, got
  end
  lu.assertEquals(echo({ body = "a\0b" }), { "POST", "text/plain;charset=UTF-8", "a\0b" })
  lu.assertEquals(echo({ method = "DELETE" }), { "DELETE", false, "" })
  lu.assertEquals(select(2, echo({ method = "POST" }))["got-content-length"], "0")
  local headers = { ["Content-Type"] = "a/b", ["x-number"] = 7, ["x-empty"] = "" }
  local result, got = echo({ method = "patch", body = "", headers = headers })
  lu.assertEquals(result, { "PATCH", "a/b", "" })
  lu.assertEquals({ got["got-x-number"], got["got-x-empty"] }, { "7", "" })
  lu.assertEquals(got["got-accept-encoding"], "gzip, deflate")
  lu.assertNil(select(2, echo({ headers = { Range = "bytes=5-" } }))["got-accept-encoding"])
end

function TestIoHttp.testWrongArgumentsRaiseAtOnce()
  local server <close> = servers.node()
  local function refuses(words, ...) lu.assertErrorMsgContains(words, fetch, server.url, ...) end
  lu.assertErrorMsgContains("line break", fetch, server.url .. "/\r\nHost: x")
  refuses("line break", { headers = { a = "b\nc: d" } })
  refuses("zero byte", { headers = { a = "b\0" } })
  refuses("not the name of a header", { headers = { ["a\r\nb"] = "c" } })
  refuses("name = value", { headers = { "Accept: */*" } })
  refuses("string or a number", { headers = { a = true } })
  refuses("not the length", { body = "abc", headers = { ["content-length"] = 2 } })
  refuses("not a method", { method = "GET / HTTP/1.1\r\n" })
  refuses("cannot have a body", { method = "get", body = "x" })
  refuses("string or a stream", { body = {} })
  refuses("unknown option 'timeout'", { timeout = 1 })
  refuses('"follow" or "manual"', { redirect = "error" })
  refuses("promise", print)
  refuses("promise", {}, print)
  lu.assertEquals(seen(server, "connections"), 1)
end

function TestIoHttp.testFailuresHaveACode()
  local server <close> = servers.node()
  local closed = "127.0.0.1:" .. servers.freePort() .. "/"
  local err = rejects("ECONNREFUSED", fetch("http://user:secret@" .. closed))
  lu.assertStrContains(err.message, "fetch 'http://" .. closed .. "'")
  rejects("EINVAL", fetch("no scheme"))
  local file = "file://" .. shell.write(shell.tempdir() .. "/file", "private")
  rejects("EPROTONOSUPPORT", fetch(file))
  rejects("EPROTONOSUPPORT", fetch(redirect(server, 302, file)))
  rejects("EPROTONOSUPPORT", fetch(redirect(server, 302, "ftp://" .. closed)))
  rejects("ELOOP", fetch(server.url .. "/loop"))
  rejects("ECONNRESET", fetch(raw(server, "")))
  rejects("ECONNRESET", fetch(raw(server, "HTTP/1.1 200 OK\r\nA: b\r\n")))
  rejects("EPROTO", fetch(raw(server, "this is not HTTP\r\n\r\n")))
end

function TestIoHttp.testABodyCutShortNeverLooksWhole()
  local server <close> = servers.node()
  for _, rest in ipairs({
    "Content-Length: 9\r\n\r\npart",
    "Transfer-Encoding: chunked\r\n\r\n4\r\npart\r\n",
  }) do
    local url = raw(server, "HTTP/1.1 200 OK\r\n" .. rest)
    rejects("ECONNRESET", await(fetch(url)):text())
    local body = await(fetch(url)).body
    lu.assertEquals(await(body:read()), "part")
    rejects("ECONNRESET", body:read())
  end
end

function TestIoHttp.testRedirectsChangeTheMethodAsInJavaScript()
  local server <close> = servers.node()
  for case, expected in pairs({
    ["301 POST"] = "GET ",
    ["302 PUT"] = "PUT data",
    ["303 PUT"] = "GET ",
    ["307 POST"] = "POST data",
    ["308 PUT"] = "PUT data",
  }) do
    local status, method = case:match("(%d+) (%a+)")
    local response =
      await(fetch(redirect(server, status, "/echo"), { method = method, body = "data" }))
    lu.assertEquals(response.headers["got-method"] .. " " .. await(response:text()), expected)
    lu.assertEquals(response.url, server.url .. "/echo")
  end
  local response = await(fetch(redirect(server, 302, "/echo"), { redirect = "manual" }))
  lu.assertEquals({ response.status, response.headers.location }, { 302, "/echo" })
  rejects("ENOTSUP", fetch(redirect(server, 307, "/echo"), { body = fileOf("data") }))
end

function TestIoHttp.testCredentialsStayWithTheirOrigin()
  local server <close> = servers.node()
  local headers = { Authorization = "a", cookie = "b", ["Proxy-Authorization"] = "c", other = "d" }
  local function arriving(url, sent)
    local got, values = await(fetch(url, { headers = sent, ca = server.ca })).headers, ""
    for _, name in ipairs({ "authorization", "cookie", "proxy-authorization", "other" }) do
      values = values .. (got["got-" .. name] or "")
    end
    return values
  end
  lu.assertEquals(arriving(redirect(server, 302, server.url .. "/echo"), headers), "abcd")
  local back = redirect({ url = server.other }, 302, server.url .. "/echo")
  for _, to in ipairs({ server.other .. "/echo", server.secure .. "/echo", back }) do
    lu.assertEquals(arriving(redirect(server, 302, to), headers), "d")
  end
  local login = { url = server.url:gsub("//", "//u:p@") }
  lu.assertEquals(arriving(redirect(login, 302, "/echo")), "Basic dTpw")
  lu.assertEquals(arriving(redirect(login, 302, server.other .. "/echo")), "")
  lu.assertEquals(arriving(redirect(login, 302, server.other:match("//.*") .. "/echo")), "")
end

function TestIoHttp.testCertificatesAreChecked()
  local server <close> = servers.node()
  local url = server.secure .. "/hello"
  lu.assertEquals(text(url, { ca = server.ca }), "hello")
  -- Though a connection to it is at hand. Wine, which would have the say here, trusts anyone.
  if shell.system ~= "windows" then rejects("ECERT", fetch(url)) end
  rejects("ECERT", fetch(url, { ca = servers.certificates() .. "/other.pem" }))
  rejects("ECERT", fetch(url, { ca = "missing.pem" }))
  rejects("ECERT", fetch(url:gsub("127.0.0.1", "localhost"), { ca = server.ca }))
end

function TestIoHttp.testNginxWithCompressionAndOneConnection()
  local server <close> = servers.nginx()
  local lines = {}
  for i = 1, 200000 do
    lines[i] = ("line %d\n"):format(i * 7919)
  end
  local content, url = table.concat(lines), server.secure .. "/lines.txt"
  local put = await(fetch(url, { method = "PUT", body = fileOf(content), ca = server.ca }))
  lu.assertEquals({ put.status, await(put:text()) }, { 201, "" })
  lu.assertTrue(shell.read(server.folder .. "/lines.txt") == content)
  for count, encoding in ipairs({ "gzip", "identity" }) do
    local headers = encoding == "identity" and { ["accept-encoding"] = encoding } or nil
    local response, read = await(fetch(url, { ca = server.ca, headers = headers })), 0
    lu.assertEquals(response.headers["content-encoding"] or "identity", encoding)
    lu.assertEquals(tonumber(response.headers["x-requests"]), count + 1)
    for line in response.body:lines() do
      read = read + 1
      assert(line .. "\n" == lines[read])
      if read % 20000 == 0 then await(Promise.delay(2)) end
    end
    lu.assertEquals(read, #lines)
  end
end

function TestIoHttp.testConnectionsAreKeptEvenIfSmallBodiesAreNotRead()
  local server <close> = servers.node()
  for _ = 1, 5 do
    local batch = {}
    for i = 1, 40 do
      batch[i] = fetch(server.url .. "/hello")
    end
    await(Promise.all(batch))
  end
  lu.assertEquals(seen(server, "connections"), 41)
end

function TestIoHttp.testUploadsAStream()
  local server <close> = servers.node()
  local content = ("0123456789"):rep(300000)
  lu.assertTrue(text(server.url .. "/mirror", { body = fileOf(content) }) == content)
  lu.assertEquals(text(server.url .. "/count", { body = fileOf("") }), "0")
  local function sized(length)
    local headers = { ["content-length"] = length }
    return fetch(server.url .. "/echo", { body = fileOf(content), headers = headers })
  end
  lu.assertEquals(await(sized(#content)).headers["got-content-length"], tostring(#content))
  for _, wrong in ipairs({ 0, 256 << 10, #content - 1, #content + 1 }) do
    rejects("EINVAL", sized(wrong))
  end
  local cut = await(fetch(raw(server, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart")))
  rejects("ECONNRESET", fetch(server.url .. "/count", { body = cut.body }))
end

function TestIoHttp.testAnEarlyAnswerEndsTheUpload()
  local server <close> = servers.node()
  local endless = await(fetch(server.url .. "/drip")).body
  lu.assertEquals(text(server.url .. "/refuse", { body = endless }), "too much")
  awaitOpen(server, 0)
end

-- Some versions of libcurl go on reading during a pause, or spin while an upload waits.
function TestIoHttp.testATransferThatWaitsForTheScriptRestsAndHoldsBackTheServer()
  local server <close> = servers.node()
  local source = [[
    local fetch, url = require("loophost.http").fetch, ...
    local download = await(fetch(url .. "/zeros/1e9"))
    local silent = await(fetch(url .. "/drip")).body
    await(silent:read(5))
    fetch(url .. "/hang", { body = silent })
    await(Promise.delay(100))
    local before = os.clock()
    await(Promise.delay(400))
    print(os.clock() - before)
    os.exit(await(download.body:read()) ~= nil)]]
  local seconds = tonumber((support.run({ source = source, args = { server.url } })))
  -- On Windows, os.clock counts the time of day.
  lu.assertTrue(seconds < 0.04 or shell.system == "windows", seconds .. " s of CPU")
  lu.assertTrue(seen(server, "sent") < 50e6)
end

function TestIoHttp.testLargeBodiesPassInFlatMemory()
  shell.skip_on("windows", "it reads the peak of memory from /proc")
  local server <close> = servers.node()
  local source = [[
    local fetch, url = require("loophost.http").fetch, ...
    local function peak() return io.open("/proc/self/status"):read("a"):match("VmHWM:%s*(%d+)") end
    local before, source = peak(), await(fetch(url .. "/zeros/6e8"))
    print(await(await(fetch(url .. "/count", { body = source.body })):text()))
    local body, size = await(fetch(url .. "/packed/600")).body, 0
    repeat local chunk = await(body:read()) size = size + #(chunk or "") until not chunk
    print(size >> 20, (peak() - before) >> 10)]]
  local out = support.run({
    source = source,
    args = { server.url },
    env = { ASAN_OPTIONS = "quarantine_size_mb=1" },
  })
  local uploaded, unpacked, growth = out:match("(%d+)%s(%d+)%s(%d+)")
  lu.assertEquals({ uploaded, unpacked }, { "600000000", "600" })
  lu.assertTrue(tonumber(growth) < 200, growth .. " MB")
end

function TestIoHttp.testTextHasALimitAfterUnpacking()
  local server <close> = servers.node()
  lu.assertEquals(#text(server.url .. "/packed/3"), 3 << 20)
  rejects("EMSGSIZE", await(fetch(server.url .. "/packed/4000")):text())
end

function TestIoHttp.testEveryWayOfGivingUpEndsTheTransfer()
  local server <close> = servers.node()
  local function drip() return await(fetch(server.url .. "/drip")) end
  local function cancelled(start)
    local scope <close> = loophost.scope()
    scope:run(async(start))
    awaitOpen(server, 1)
  end
  for _, giveUp in ipairs({
    function()
      local waiting = fetch(server.url .. "/hang")
      awaitOpen(server, 1)
      rejects("ETIMEDOUT", waiting:timeout(1))
    end,
    function()
      rejects("ETIMEDOUT", fetch(server.url .. "/hang", { body = drip().body }):timeout(20))
    end,
    function() rejects("ETIMEDOUT", drip():text():timeout(1)) end,
    function() await(drip().body:close()) end,
    function()
      cancelled(function() await(fetch(server.url .. "/hang")) end)
    end,
    function()
      cancelled(function() await(drip():text()) end)
    end,
    function()
      await(async(function() drip() end)())
      collectgarbage()
    end,
  }) do
    giveUp()
    awaitOpen(server, 0)
  end
end

function TestIoHttp.testAReadThatTimesOutLosesNothing()
  local server <close> = servers.node()
  local body = await(fetch(server.url .. "/drip")).body
  rejects("ETIMEDOUT", body:read(6):timeout(20))
  lu.assertEquals(await(body:read(5)), "first")
end

function TestIoHttp.testABodyThatNobodyReadsHoldsNeitherTheLoopNorADescriptor()
  shell.skip_on("windows", "it sets a limit on descriptors")
  local server <close> = servers.node()
  local command = support.command([[
    local live = {}
    for i = 1, 100000 do live[i] = { i } end
    for _ = 1, 300 do KEPT = await(require("loophost.http").fetch(... .. "/drip")) end
    print("done")]])
  lu.assertEquals(
    { shell.exec("ulimit -n 64; " .. command .. " " .. server.url) },
    { "done\n", "", 0 }
  )
end

function TestIoHttp.testRunsUnderStockLuaInWorkersAndUpToAnExit()
  local server <close> = servers.node()
  local source = [[
    local loophost, http, url = require("loophost"), require("loophost.http"), ...
    loophost.run(function()
      local worker = require("loophost.worker")
      if not worker.parent then loophost.await(worker.new(arg[0], url):wait()) end
      http.fetch(url .. "/hang")
      loophost.await(http.fetch(url .. "/drip")):text()
      print(loophost.await(loophost.await(http.fetch(url .. "/hello")):text()))
      os.exit(0)
    end)]]
  for _, stock in ipairs({ false, true }) do
    lu.assertEquals(
      support.run({ source = source, args = { server.url }, stock = stock }),
      "hello\nhello\n"
    )
  end
end

function TestIoHttp.testTheExplorerSeesRepliesRace()
  local server <close> = servers.node()
  local spec = require("loophost.spec")
  spec.assertDeterministic(function(log)
    local both = Promise.map(
      { "/hello", "/missing" },
      function(path) return text(server.url .. path) end
    )
    setTimeout(function() end, 1)
    log(table.concat(await(both)))
  end)
  lu.assertErrorMsgContains("a race allows", spec.assertDeterministic, function(log)
    for _, name in ipairs({ "hello", "missing" }) do
      fetch(server.url .. "/" .. name):andThen(function() log(name) end)
    end
    setTimeout(log, 1, "timer")
  end)
end

function TestIoHttp.testVirtualTimeJumpsWhileAServerOfTheSameScenarioTakesItsTime()
  servers.certificates()
  require("loophost.spec").async(function()
    local server <close> = await(require("loophost.net").listen(support.host, 0, function(peer)
      for line in peer:lines() do
        if line == "" then
          await(Promise.delay(1e5))
          peer:write("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\no")
          await(Promise.delay(1e5))
          peer:write("k")
        end
      end
    end))
    for _ = 1, 2 do
      lu.assertEquals(
        await(loophost.group(text, ("http://%s:%d/"):format(server:address())):timeout(200500)),
        "ok"
      )
      await(Promise.delay(1e5)) -- with the connection kept
    end
    lu.assertAlmostEquals(loophost.now(), 6e5, 1000)
  end)()
end

function TestIoHttp.testLibcurlIsLoadedOnlyOnRequest()
  shell.skip_on("windows", "it reads the loaded libraries from /proc")
  servers.certificates()
  local out = support.run([[
    local function loaded() print(io.open("/proc/self/maps"):read("a"):find("libcurl") ~= nil) end
    local http = require("loophost.http") loaded() pcall(http.fetch) loaded()]])
  lu.assertEquals(out, "false\ntrue\n")
end

function TestIoHttp.testRandomUseLeavesNothingBehind()
  local server <close> = servers.node()
  local source = shell.read("spec/io/http/chaos.lua")
  for seed = 1, 3 do
    local run = { source = source, args = { server.url, seed, 1000 }, cwd = shell.tempdir() }
    lu.assertEquals({ shell.run(run) }, { "0\n", "", 0 }, seed)
  end
end

function TestIoHttp.testThePollerExample()
  local server <close> = servers.node()
  lu.skipIf(not pcall(require, "cjson"), "lua-cjson is not installed")
  local script = "scripts/examples/io/poll.lua"
  local out, err =
    support.run({ script = script, args = { server.url .. "/flaky", "version", 0.01, 4 } })
  lu.assertEquals(out, "version = 1\nversion = 2\n")
  lu.assertStrMatches(err, "ECONNRESET.*\nstatus 503.*\n")
  local _, failure, status =
    shell.run({ script = script, args = { server.url .. "/missing", "x" } })
  lu.assertEquals(status, 1)
  lu.assertStrContains(failure, "status 404")
end

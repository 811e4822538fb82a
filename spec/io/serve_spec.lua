-- serve, as a client sees it on the wire.
local fs = require("loophost.fs")
local http = require("loophost.http")
local loophost = require("loophost")
local lu = require("luaunit")
local net = require("loophost.net")
local rig = require("spec.io.serve.rig")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local request, post = rig.request, rig.post
local GET = request("GET /")

local function assertNext(client, status, body)
  local gotStatus, gotBody, headers = rig.response(client)
  lu.assertEquals({ gotStatus, gotBody }, { status, body })
  return headers
end

local function assertEnds(client) lu.assertEquals(await(client:readAll()), "") end

--- The request that the handler gets for this text.
local function parse(text)
  local seen
  local server <close> = rig.start(function(got)
    seen = got
    return ""
  end)
  lu.assertEquals(rig.ask(server, text), 200)
  return seen
end

TestServeRequests = support.suite()

function TestServeRequests.testFields()
  local target = "/caf%C3%A9/a+b%2Fc?q=x+y%26z&q=second&flag&&%3D=%zz&empty="
  local got =
    parse(request("PUT " .. target, "X-A:\t 1 \t", "x-a: é", "Cookie: a", "COOKIE: b", "E:"))
  lu.assertEquals({ got.method, got.path, got.target }, { "PUT", "/café/a+b/c", target })
  lu.assertEquals(got.query, { q = "x y&z", flag = "", ["="] = "%zz", empty = "" })
  lu.assertEquals(got.headers, { host = "h", ["x-a"] = "1, é", cookie = "a; b", e = "" })
  lu.assertEquals(got.headers["X-A"], "1, é")
  lu.assertEquals(got:remoteAddress(), "127.0.0.1")
  lu.assertIsNumber(select(2, got:remoteAddress()))
end

function TestServeRequests.testOtherTargets()
  local got = parse(request("GET http://there:80?a=1"))
  lu.assertEquals({ got.path, got.query, got.headers.host }, { "/", { a = "1" }, "there:80" })
  lu.assertEquals(parse(request("OPTIONS *")).path, "*")
  lu.assertEquals(parse("\r\n" .. request("GET /.a/..b/c..")).path, "/.a/..b/c..")
end

function TestServeRequests.testRequestsShareNothing()
  local server <close> = rig.start(function(got)
    local answer = got.query.a .. got.headers.host
    got.query.a, got.headers.host, got.method = "changed", "changed", "HEAD"
    return answer
  end)
  local client <close> = rig.connect(server, request("GET /?a=1"):rep(2))
  assertNext(client, 200, "1h")
  assertNext(client, 200, "1h")
end

function TestServeRequests.testPipeliningKeepsTheOrder()
  local server <close> = rig.start(async(function(got)
    await(Promise.delay(got.path == "/1" and 10 or 0))
    return rig.echo(got)
  end))
  local chunks = '2;a;b=c;d="e f"\r\nab\r\n00A\r\n0123456789\r\n0\r\nTrailer: x\r\n\r\n'
  local all = post("/1", "one") .. "\r\n" .. rig.chunked .. chunks .. request("GET /3")
  for _, size in ipairs({ #all, 1 }) do
    local client <close> = rig.connect(server)
    for at = 1, #all, size do
      await(client:write(all:sub(at, at + size - 1)))
    end
    client:shutdown()
    assertNext(client, 200, "POST /1 one")
    assertNext(client, 200, "POST / ab0123456789")
    assertNext(client, 200, "GET /3 ")
    assertEnds(client)
  end
end

function TestServeRequests.testWhatIsRefused()
  local paths = {}
  local server <close>, errors = rig.start(function(got)
    await(got:text())
    paths[#paths + 1] = got.path
    return ""
  end)
  local TE, END = "Transfer-Encoding: ", "0\r\n\r\n"
  -- stylua: ignore
  local malformed = {
    "GET / HTTP/1.1\nHost: h\n\n", "GET / HTTP/1.1\r\nHost: h\r\n\n", "GET / HTTP/1.1\r\n\r\n",
    "GET /\r\n\r\n", "GET / HTTP/2.0\r\n\r\n", "\r\n\r\n" .. GET, " " .. GET,
    request("get /"), request("GET  /"), request("GET / "), request("GET /a b"), request("GET a"),
    request("GET *"), request("GET /#a"), request("GET /é"), request("GET /%"), request("GET /%00"),
    request("GET /a/../b"), request("GET /%2e%2E"), request("GET /..%5Ca"), request("GET /./a"),
    request("CONNECT h:80"), request("GET http://u@h/"), request("GET /", "Host: h"),
    "GET / HTTP/1.1\r\nHost: a/b\r\n\r\n", request("GET /", "A : b"), request("GET /", ": b"),
    request("GET /", "A: b", " c"), request("GET /", "A: b\rc"), request("GET /", "A: \0"),
    request("GET /", "A"), post("/", "a", "Content-Length: 1"), post("/", END, TE .. "chunked"),
    request("POST /", "Content-Length: +1") .. "a", request("POST /", "Content-Length: 0x1") .. "a",
    request("POST /", "Content-Length:"), request("POST /", "Content-Length: 18446744073709551617"),
    request("POST /", TE .. "chunked, gzip") .. END,
    request("POST /", TE .. "gzip, chunked") .. END,
    request("POST /", TE .. "chunked", TE .. "chunked") .. END, request("POST /", TE) .. END,
    "POST / HTTP/1.0\r\n" .. TE .. "chunked\r\n\r\n" .. END,
    request("POST /", TE .. "chunked\t") .. END,
  }
  -- stylua: ignore
  for _, chunks in ipairs({
    "1\na\r\n", "1\r\na\n", "1\r\nab\r\n", " 1\r\na\r\n", "1 \r\na\r\n", "0x1\r\na\r\n",
    "10000000000000001\r\na\r\n", "1;\r\na\r\n", '1;a="\r\na\r\n', "1;a\rb\r\na\r\n", "0\r\nA\r\n",
    "0\r\nContent-Length: 5\r\n\r\n", "-1\r\n", "\r\n",
  }) do
    malformed[#malformed + 1] = rig.chunked .. chunks .. END
  end
  local function assertRefused(text, status)
    local client <close> = rig.connect(server, text .. GET)
    local got, _, headers = rig.response(client)
    lu.assertEquals(
      { got, headers.connection },
      { status, "close" },
      ("%q"):format(text:sub(1, 200))
    )
    assertEnds(client)
  end
  for _, text in ipairs(malformed) do
    assertRefused(text, 400)
  end
  assertRefused(request("GET /", "Expect: more"), 417)
  assertRefused(request("GET /", "A: " .. (" "):rep(16 << 10)), 431)
  assertRefused(request("GET /", ("A: b\r\n"):rep(99) .. "A: b"), 431)
  assertRefused(rig.chunked .. "1;" .. ("a"):rep(16 << 10), 431)
  lu.assertEquals({ paths, errors }, { {}, {} })
end

function TestServeRequests.testLimitsAreExact()
  local server <close>, errors = rig.start(rig.echo, { maxHeadSize = 100, maxTextSize = 5 })
  local padding = ("x"):rep(100 - #GET)
  lu.assertEquals(rig.ask(server, request("GET /" .. padding)), 200)
  lu.assertEquals(rig.ask(server, request("GET /x" .. padding)), 431)
  lu.assertEquals(rig.ask(server, post("/", "12345")), 200)
  lu.assertEquals(rig.ask(server, post("/", "123456")), 413)
  lu.assertEquals(rig.ask(server, rig.chunked .. "5\r\n12345\r\n0\r\n\r\n"), 200)
  lu.assertEquals(rig.ask(server, rig.chunked .. "5\r\n12345\r\n1\r\n6\r\n0\r\n\r\n"), 413)
  lu.assertEquals(errors, {})
end

function TestServeRequests.testRefusalReachesAClientThatStillSends()
  local server <close> = rig.start(rig.echo)
  lu.assertEquals(rig.ask(server, post("/", ("x"):rep(8 << 20))), 413)
end

function TestServeRequests.testUnreadBodyIsNoRequest()
  local server <close> = rig.start(function(got)
    if got.path == "/some" then await(got.body:read(2)) end
    return got.path
  end)
  local inner = request("GET /inner")
  local client <close> =
    rig.connect(server, post("/some", inner) .. post("/none", inner):sub(1, -5))
  assertNext(client, 200, "/some")
  assertNext(client, 200, "/none")
  client:write("\r\n\r\n" .. GET)
  assertNext(client, 200, "/")
  local framed = ("%x\r\n%s\r\n0\r\n\r\n"):format(#inner, inner)
  for _, text in ipairs({ post("/", inner:rep(3000)), rig.chunked .. framed }) do
    local other <close> = rig.connect(server, text)
    lu.assertEquals(assertNext(other, 200, "/").connection, "close")
    assertEnds(other)
  end
end

function TestServeRequests.testContinueComesWhenTheBodyIsRead()
  local server <close> = rig.start(function(got)
    if got.path == "/stream" then return { body = got.body } end
    return got.path == "/no" and { status = 403 } or rig.echo(got)
  end, { maxTextSize = 2 })
  local function expecting(path, length)
    return request("POST " .. path, "Expect: 100-Continue", "Content-Length: " .. length)
  end
  local client <close> = rig.connect(server)
  for path, answer in pairs({ ["/"] = "POST / hi", ["/stream"] = "hi" }) do
    client:write(expecting(path, 2))
    lu.assertEquals(rig.head(client), 100)
    client:write("hi")
    assertNext(client, 200, answer)
  end
  client:write(expecting("/no", 2))
  assertNext(client, 403, "")
  assertEnds(client)
  lu.assertEquals(rig.ask(server, expecting("/", 3)), 413)
end

function TestServeRequests.testWhenAConnectionEnds()
  local server <close> = rig.start(function(got)
    local body = got.path == "/channel" and rig.channel("a", "b") or "ab"
    return { body = body, headers = { Connection = got.query.wish } }
  end)
  local client <close> = rig.connect(server, "GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n")
  lu.assertEquals(assertNext(client, 200, "ab").connection, "keep-alive")
  client:write(GET)
  lu.assertNil(assertNext(client, 200, "ab").connection)
  for _, last in ipairs({
    "GET / HTTP/1.0\r\n\r\n",
    "GET /channel HTTP/1.0\r\nConnection: keep-alive\r\n\r\n",
    request("GET /", "Connection: TE, Close"),
    request("GET /", "Connection: upgrade", "Upgrade: h2c"),
    request("GET /?wish=close"),
  }) do
    local other <close> = rig.connect(server, last .. GET)
    lu.assertEquals(assertNext(other, 200, "ab").connection, "close")
    assertEnds(other)
  end
end

TestServeBodies = support.suite()

--- Returns a client that has sent the head of a chunked request, and that request's body.
local function upload(options)
  local arrived, arrive = Promise.withResolvers()
  local server = rig.start(function(got)
    arrive(got.body)
    return Promise.new(function() end)
  end, options)
  local client = rig.connect(server, rig.chunked)
  return function(text) return client:write(("%x\r\n%s\r\n"):format(#text, text)) end,
    await(arrived),
    client
end

function TestServeBodies.testItReadsAsAStreamDoes()
  local send, body = upload()
  for _, text in ipairs({ "ab", "cd\r", "\n\nlong", " line\nx\ny", "\nrest", "" }) do
    send(text)
  end
  local early = Promise.all({ body:read(), body:read(0), body:readLine(2), body:readLine() })
  lu.assertEquals({ table.unpack(await(early)) }, { "ab", "", "cd", "" })
  support.assertRejects("EMSGSIZE", body:readLine(3))
  lu.assertEquals(await(body:read(6)), "long l")
  local nextLine = body:lines()
  lu.assertEquals({ nextLine(), nextLine(), nextLine() }, { "ine", "x", "y" })
  lu.assertEquals(await(body:read(9)), "rest")
  lu.assertEquals(
    { await(body:read()), await(body:readLine()), await(body:readAll()) },
    { nil, nil, "" }
  )
  lu.assertErrorMsgContains("a number of bytes", function() await(body:read("a")) end)
  await(body:close())
  support.assertRejects("EBADF", body:read())
end

function TestServeBodies.testReadThatIsGivenUpTakesNothing()
  local _, body, client = upload()
  local all = "3\r\nab\n\r\n2;x\r\ncd\r\n0\r\nA: b\r\n\r\n"
  for at = 1, #all - 1 do
    client:write(all:sub(at, at))
    support.assertRejects("ETIMEDOUT", (at % 2 == 0 and body:readAll() or body:read(9)):timeout(1))
  end
  lu.assertEquals(await(body:readLine()), "ab")
  client:write("\n")
  lu.assertEquals(await(body:readAll()), "cd")
end

function TestServeBodies.testReadThatLosesARaceTakesNothing()
  local send, body = upload()
  local kept = body:readLine()
  for _, read in ipairs({ kept, body:read(2), body:readLine() }) do
    lu.assertEquals(await(Promise.race({ read, Promise.delay(1, "nothing") })), "nothing")
  end
  await(send("one\ntwo\n"))
  await(Promise.delay(10))
  lu.assertEquals(await(body:readLine()), "one")
  lu.assertEquals(await(kept), "two")
end

function TestServeBodies.testBodyThatIsCutShortFails()
  local send, body, client = upload()
  send("part")
  client:close()
  support.assertRejects("ECONNRESET", body:readAll())
end

function TestServeBodies.testBodyEndsWithItsAnswer()
  local kept, begun = {}, nil
  local server <close> = rig.start(function(got)
    kept[#kept + 1] = got
    begun = begun or got:text()
    return #kept == 3 and rig.echo(got) or ""
  end)
  local client <close> = rig.connect(server, post("/", "one"):sub(1, -2))
  assertNext(client, 200, "")
  client:write("e" .. post("/", "two") .. post("/", "three"):sub(1, -2))
  assertNext(client, 200, "")
  lu.assertEquals(await(begun), "one")
  support.assertRejects("EBADF", kept[2]:text())
  client:write("e")
  assertNext(client, 200, "POST / three")
end

function TestServeBodies.testBackPressureBothWays()
  local server <close> = rig.start(function(got) return { body = got.body } end)
  local piece, count, sent = ("x"):rep(1 << 20), 128, 0
  local client <close> = rig.connect(server, request("PUT /", "Content-Length: " .. (count << 20)))
  async(function()
    while sent < count do
      await(client:write(piece))
      sent = sent + 1
    end
  end)()
  repeat
    local before = sent
    await(Promise.delay(100))
  until sent == before
  lu.assertTrue(sent < count / 2, sent)
  local got = 0
  lu.assertEquals(rig.head(client), 200)
  repeat
    local chunk = rig.chunk(client)
    got = got + #chunk
  until chunk == ""
  lu.assertEquals(got, count << 20)
end

TestServeResponses = support.suite()

function TestServeResponses.testHeaders()
  local server <close> = rig.start(function(got)
    if got.path == "/" then return "text" end
    local headers =
      { ["Set-Cookie"] = { "a=1", "b=2" }, Age = 2.0, ["Content-Type"] = "a/b", Date = "d" }
    headers["Transfer-Encoding"] = "chunked"
    return Promise.resolve({ status = 299, headers = headers, body = ("x"):rep(200000) })
  end)
  local client <close> = rig.connect(server, GET .. request("GET /more"))
  local headers = assertNext(client, 200, "text")
  lu.assertEquals(headers["content-type"], "text/plain; charset=utf-8")
  lu.assertStrMatches(headers.date, "%u%l%l, %d%d %u%l%l %d%d%d%d %d%d:%d%d:%d%d GMT")
  lu.assertEquals(assertNext(client, 299, ("x"):rep(200000)), {
    ["set-cookie"] = "a=1\nb=2",
    ["content-type"] = "a/b",
    ["content-length"] = "200000",
    age = "2",
    date = "d",
  })
end

function TestServeResponses.testThoseWithNoBody()
  local channel = loophost.channel()
  local server <close> = rig.start(
    function(got)
      return {
        status = tonumber(got.query.status),
        body = got.path == "/channel" and channel or "text",
      }
    end
  )
  local client <close> = rig.connect(server)
  local function lengthOf(start)
    client:write(request(start))
    return select(2, rig.head(client))["content-length"]
  end
  lu.assertEquals(lengthOf("HEAD /"), "4")
  lu.assertNil(lengthOf("HEAD /channel"))
  lu.assertNil(lengthOf("GET /?status=204"))
  lu.assertNil(lengthOf("GET /?status=304"))
  client:write(GET)
  assertNext(client, 200, "text")
  support.assertRejects("ECLOSED", channel:send("more"))
end

function TestServeResponses.testFileIsSentAndClosed()
  local path, file = shell.write(shell.tempdir() .. "/file", ("0123456789"):rep(30000)), nil
  local server <close> = rig.start(function(got)
    file = await(fs.open(path))
    return { headers = { ["content-length"] = got.query.length }, body = file }
  end)
  local client <close> = rig.connect(server, GET .. request("GET /?length=300000"))
  lu.assertEquals(assertNext(client, 200, shell.read(path))["transfer-encoding"], "chunked")
  lu.assertNil(assertNext(client, 200, shell.read(path))["transfer-encoding"])
  await(server:close())
  support.assertRejects("EBADF", file:read())
end

function TestServeResponses.testChunksLeaveAsTheyCome()
  local channel = loophost.channel()
  local server <close> = rig.start(function() return { body = channel } end)
  local client <close> = rig.connect(server, GET)
  lu.assertEquals(rig.head(client), 200)
  channel:send("")
  channel:send("one")
  lu.assertEquals(rig.chunk(client), "one")
  client:write(GET) -- arrives while the server watches for the client's leaving
  channel:send("two")
  lu.assertEquals(rig.chunk(client), "two")
  channel:close()
  lu.assertEquals(rig.chunk(client), "")
  assertNext(client, 200, "")
end

function TestServeResponses.testFailureIsA500ThatTellsNothing()
  local secret, answer = { code = "ESECRET" }, nil
  local server <close>, errors = rig.start(function() return answer() end)
  local function failure(fn)
    answer = fn
    local client <close> = rig.connect(server, GET)
    assertNext(client, 500, "")
    assertEnds(client)
    support.eventually(function() return errors[1] end)
    return table.remove(errors)
  end
  local function failsHere() error(secret) end
  local err = failure(function() return nil, failsHere() end)
  lu.assertEquals({ err.code, err.cause }, { "ESECRET", secret })
  lu.assertStrContains(err.traceback, "failsHere")
  lu.assertEquals(failure(function() return Promise.reject("no") end).code, "EHANDLER")
  lu.assertStrContains(failure(function() end).message, "type is nil.*, for GET /$", true)
  for response, complaint in pairs({
    [{ headers = { a = "b\r\nc: d" } }] = "line break",
    [{ headers = { a = { "b", "c\n" } } }] = "line break",
    [{ headers = { a = "b\r" } }] = "line break",
    [{ headers = { a = true } }] = "must be text",
    [{ headers = { ["a\r\nb"] = "c" } }] = "the name",
    [{ headers = { ["a:b"] = "c" } }] = "the name",
    [{ headers = { "a: b" } }] = "the name",
    [{ headers = "a: b" }] = "no table",
    [{ headers = { ["content-length"] = 1 }, body = "ab" }] = "content-length",
    [{ headers = { ["content-length"] = "x" }, body = "ab" }] = "content-length",
    [{ status = 101 }] = "status",
    [{ status = "200 OK\r\n" }] = "status",
    [{ body = {} }] = "body is no",
    [{ body = io.stdin }] = "body is no",
    [{ name = "Ada" }] = "not 'name'",
  }) do
    lu.assertStrContains(failure(function() return response end).message, complaint)
  end
end

function TestServeResponses.testBodyThatFailsNeverLooksWhole()
  local response
  local server <close>, errors, scope = rig.start(function() return response() end)
  local function assertCut(text, complaint, make, stop)
    response = make
    local client <close> = rig.connect(server, text)
    if stop then
      await(client:read(1))
      stop()
      return support.assertRejects("ECONNRESET", client:readAll())
    end
    local ok, status, body = pcall(rig.response, client)
    lu.assertTrue(ok and not body or not ok and status.code == "ECONNRESET", complaint)
    support.eventually(function() return errors[1] end)
    lu.assertStrContains(table.remove(errors).message, complaint)
  end
  local function stating(length, ...)
    local body = rig.channel(...)
    return function() return { headers = { ["content-length"] = length }, body = body } end
  end
  local OLD = "GET / HTTP/1.0\r\n\r\n"
  for _, text in ipairs({ GET, OLD }) do
    assertCut(text, "chunk cannot be a table", stating(nil, "a", {}))
    assertCut(text, "content-length", stating(2, "a"))
    assertCut(text, "content-length", stating(2, "ab", "c"))
    assertCut(text, "content-length", stating(0, "a"))
    assertCut(text, "no more", function()
      local channel = loophost.channel()
      channel:send("a"):andThen(function() channel:send(Promise.reject("no more")) end)
      return { body = channel }
    end)
    assertCut(text, "EBADF", function()
      local source, other = support.pair()
      other:write("a"):andThen(function() setTimeout(source.close, 20, source) end)
      return { body = source }
    end)
  end
  assertCut(
    OLD,
    nil,
    function() return { body = loophost.channel() } end,
    function() scope:cancel() end
  )
end

TestServeEndings = support.suite()

function TestServeEndings.testClientThatLeavesCancelsNoHandler()
  local client, finished
  local server <close>, errors = rig.start(function(got)
    client:abort()
    await(Promise.delay(20))
    finished = got:remoteAddress()
    return ("x"):rep(1 << 20)
  end)
  client = rig.connect(server)
  client:write(GET):catch(function() end)
  support.eventually(function() return finished end)
  await(server:close())
  lu.assertEquals({ finished, errors }, { "127.0.0.1", {} })
end

function TestServeEndings.testClientThatLeavesClosesItsChannel()
  for _, text in ipairs({ GET, post("/", "unread") }) do
    local closed, onClose = Promise.withResolvers()
    local server <close>, errors = rig.start(
      function() return { body = loophost.channel(0, onClose) } end
    )
    local client = rig.connect(server, text)
    lu.assertEquals(rig.head(client), 200)
    client:close()
    await(closed)
    await(server:close())
    lu.assertEquals(errors, {})
  end
end

function TestServeEndings.testCloseLetsRequestsFinish()
  local arrived, arrive = Promise.withResolvers()
  local answer, give = Promise.withResolvers()
  local server = rig.start(function(got)
    if got.path == "/" then return "" end
    arrive()
    return answer
  end)
  local silent, idle = rig.connect(server), rig.connect(server, post("/", "a") .. "\r\n")
  assertNext(idle, 200, "")
  local busy = rig.connect(server, request("GET /slow") .. GET)
  await(arrived)
  local closed = server:close()
  assertEnds(silent)
  assertEnds(idle)
  support.assertRejects("ECONNREFUSED", net.connect(server:address()))
  lu.assertEquals(closed:status(), "pending")
  give("at last")
  lu.assertEquals(assertNext(busy, 200, "at last").connection, "close")
  assertEnds(busy)
  await(closed)
  await(server:close())
end

function TestServeEndings.testCancelStopsEverything()
  local arrived, arrive = Promise.withResolvers()
  local hasCleanedUp
  local server, errors, scope = rig.start(function(got)
    local _ <close> = loophost.defer(function() hasCleanedUp = true end)
    arrive()
    return got:text()
  end)
  local client <close> = rig.connect(server, rig.chunked)
  await(arrived)
  await(scope:cancel())
  lu.assertTrue(hasCleanedUp)
  assertEnds(client)
  await(server:close())
  lu.assertEquals(errors, {})
end

function TestServeEndings.testPathAndWrongArguments()
  local server <close> =
    await(http.serve(shell.tempdir() .. "/socket", rig.echo, { maxTextSize = math.huge }))
  lu.assertEquals(select(2, rig.ask(server, post("/", "a"))), "POST / a")
  local function assertWrong(text, ...) lu.assertErrorMsgContains(text, http.serve, ...) end
  assertWrong("expected serve(host, port, handler", "127.0.0.1", 0)
  assertWrong("expected serve(host, port, handler", 8080, "handler")
  assertWrong("to 'serve' (expected a host", 8080, print)
  assertWrong("unknown option 'timeout'", "127.0.0.1", 0, print, { timeout = 1 })
  assertWrong("idleTimeout must be", "127.0.0.1", 0, print, { idleTimeout = 0 / 0 })
  local taken <close> = rig.start(print)
  support.assertRejects("EADDRINUSE", http.serve("127.0.0.1", select(2, taken:address()), print))
end

function TestServeEndings.testUnderTheStockInterpreterAndInAWorker()
  local source = [[
    local loophost = require("loophost").install()
    loophost.run(function()
      local serve = require("loophost.http").serve
      local server <close> = await(serve("127.0.0.1", 0, function() return "hi" end))
      local client <close> = await(require("loophost.net").connect(server:address()))
      client:write("GET / HTTP/1.0\r\n\r\n")
      print(await(client:readAll()):match("%a+$"))
    end)
  ]]
  lu.assertEquals(support.run({ source = source, stock = true }), "hi\n")
  local parent = ("require('loophost.worker').new(%q)"):format(support.script(source))
  lu.assertEquals(support.run(parent), "hi\n")
end

-- Requests that are cut short, against servers that the tests write byte by byte.
local loophost = require("loophost")
local lu = require("luaunit")
local net = require("loophost.net")
local servers = require("spec.io.http.servers")
local support = require("spec.io.support")

local OK = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

local function fetch(...) return require("loophost.http").fetch(...) end
local function text(url) return await(await(fetch(url)):text()) end

--- Calls `answer(peer, method)` after the head of each request, and returns the server's URL.
local function serve(answer, onEnd)
  servers.needFetch()
  local server = await(net.listen(support.host, 0, function(peer)
    local method
    for line in peer:lines() do
      method = method or line:match("^%u+")
      if line == "" then
        if answer(peer, method) == "close" then return peer:close() end
        method = nil
      end
    end
    if onEnd then onEnd() end
  end))
  return ("http://%s:%d/"):format(server:address())
end

TestIoHttpEdges = support.suite()

function TestIoHttpEdges.testAKeptConnectionClosesThoughAnotherIsInUse()
  local ended, onEnd = Promise.withResolvers()
  local url = serve(function(peer) peer:write(OK) end, onEnd)
  local _ <close> = await(fetch(serve(function(peer) peer:write(OK:sub(1, -2)) end))).body
  lu.assertEquals(text(url), "ok")
  await(ended)
  lu.assertEquals(text(url), "ok")
end

function TestIoHttpEdges.testAPostThatGetsNoAnswerIsNotSentAgain()
  local posts = 0
  local url = serve(function(peer, method)
    if method == "GET" then return peer:write(OK) end
    posts = posts + 1
    return "close"
  end)
  await(Promise.map({ url, url, url }, async(text)))
  support.assertRejects("ECONNRESET", fetch(url, { body = "" }))
  lu.assertEquals(posts, 1)
end

function TestIoHttpEdges.testAnUploadWhoseStreamIsClosedDoesNotLookWhole()
  local body, source = support.pair()
  local received, resolve = Promise.withResolvers()
  local url = serve(function(peer)
    lu.assertEquals(await(peer:read(9)), "4\r\nhalf\r\n")
    await(Promise.delay(20)) -- until the next read waits
    body:close()
    resolve(select(2, pcall(await, peer:read())))
    return "close"
  end)
  source:write("half")
  support.assertRejects("EBADF", fetch(url, { body = body }))
  lu.assertNotEquals(await(received), "0\r\n\r\n")
end

function TestIoHttpEdges.testTheTextOfABodyThatIsClosedMeanwhileRejects()
  local response = await(fetch(serve(function(peer) peer:write(OK:sub(1, -2)) end)))
  local whole = response:text()
  setImmediate(response.body.close, response.body)
  support.assertRejects("EBADF", whole)
end

function TestIoHttpEdges.testABodyEndsWithTheCallOfMapThatFetchedIt()
  local response = await(Promise.map({ serve(function(peer) peer:write(OK) end) }, fetch))[1]
  lu.assertEquals(response.status, 200)
  lu.assertStrContains(support.assertRejects("EBADF", response:text()).message, "scope has ended")
end

function TestIoHttpEdges.testAGetWhoseKeptConnectionsAreAllDeadGetsANewOne()
  local hasAnswered, arrived, everyone = {}, 0, { Promise.withResolvers() }
  local url = serve(function(peer)
    if hasAnswered[peer] then return "close" end
    hasAnswered[peer], arrived = true, arrived + 1
    if arrived == 10 then everyone[2]() end
    await(everyone[1])
    peer:write(OK)
  end)
  await(Promise.map({ url, url, url, url, url, url, url, url, url, url }, async(text)))
  lu.assertEquals(text(url), "ok")
end

function TestIoHttpEdges.testAnEmptyLocationOrAFragmentMeansTheSameAddress()
  for _, location in ipairs({ "", "#part" }) do
    local moved = "HTTP/1.1 302 Found\r\nContent-Length: 0\r\nLocation: " .. location .. "\r\n\r\n"
    local replies = { OK, moved }
    local url = serve(function(peer) peer:write(table.remove(replies)) end) .. "a/b?c"
    lu.assertEquals(await(fetch(url .. "#d/e")).url, url)
    lu.assertEquals(replies, {})
  end
end

function TestIoHttpEdges.testCleanUpCanReadABodyToItsEnd()
  local asked, ask = Promise.withResolvers()
  local url = serve(function(peer)
    peer:write(OK:sub(1, -2))
    await(asked)
    peer:write(OK:sub(-1))
  end)
  local scope, body = loophost.scope(), nil
  local response = await(scope:run(fetch, url))
  scope:run(async(function()
    local _ <close> = loophost.defer(function()
      ask()
      body = await(response:text())
    end)
    await(Promise.delay(math.huge))
  end))
  await(scope:cancel(5000))
  lu.assertEquals(body, "ok")
end

-- serve with real clients, and behind nginx.
local child = require("spec.support.child")
local http = require("loophost.http")
local lu = require("luaunit")
local process = require("loophost.process")
local rig = require("spec.io.serve.rig")
local servers = require("spec.io.http.servers")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local BIG = ("0123456789"):rep(300000)

local function route(request)
  if request.path == "/port" then return select(2, request:remoteAddress()) .. "\n" end
  if request.path == "/echo" then return { body = rig.channel(await(request.body:read(#BIG))) } end
  if request.path == "/broken" then return { body = rig.channel("part", {}) } end
  return rig.echo(request)
end

local function need(program)
  local path = shell.exec("PATH=$PATH:/usr/sbin command -v " .. program):match("[^\n]+")
  lu.skipIf(not path, program .. " is not installed")
  return path
end

--- Returns what a program prints, and its status. It goes through sh, which the specs for Windows
--- can reach as process.run cannot, and in the background, so that the server can answer.
local function run(program, ...)
  local line, folder = shell.quote(need(program)), shell.tempdir()
  for _, word in ipairs({ ... }) do
    line = line .. " " .. shell.quote(word)
  end
  local out, status = folder .. "/out", shell.write(folder .. "/status", "")
  local job = "(%s %d %s >%s; echo $? >%s) >/dev/null 2>&1 &"
  shell.exec(job:format(shell.limit, shell.time_limit, line, shell.quote(out), shell.quote(status)))
  support.eventually(function() return shell.read(status) ~= "" end)
  return shell.read(out), tonumber(shell.read(status))
end

local function curl(...) return run("curl", "--disable", "--silent", "--noproxy", "*", ...) end

TestServeClients = support.suite()

function TestServeClients.testCurl()
  local server <close> = rig.start(route)
  local url, file = rig.url(server), shell.write(shell.tempdir() .. "/big", BIG)
  local first, second = curl(url .. "/port", url .. "/port"):match("(%d+)\n(%d+)")
  lu.assertEquals(assert(first), second)
  lu.assertEquals(curl("--http1.0", "-d", "a=1", url .. "/caf%C3%A9"), "POST /café a=1")
  lu.assertStrContains(curl("--head", url), "content-length: 7\r\n")
  for _, header in ipairs({ "Expect: 100-continue", "Transfer-Encoding: chunked" }) do
    lu.assertTrue(
      curl("--expect100-timeout", "600", "-H", header, "-T", file, url .. "/echo") == BIG
    )
    lu.assertEquals(curl("-H", header, "-T", file, "-w", "%{http_code}", url .. "/text"), "413")
  end
  lu.assertNotEquals(select(2, curl(url .. "/broken")), 0)
  lu.assertNotEquals(select(2, curl("--http1.0", url .. "/broken")), 0)
end

function TestServeClients.testNode()
  local server <close> = rig.start(route)
  local out = run("node", "spec/io/serve/client.js", rig.url(server))
  lu.assertEquals(out, "true\nPUT /a one, two\ntrue\nECONNRESET\nPOST /b é\nTypeError\n")
end

function TestServeClients.testFetch()
  servers.needFetch()
  local server <close> = rig.start(route)
  local function text(path, options)
    return await(http.fetch(rig.url(server) .. path, options)):text()
  end
  lu.assertEquals(await(text("/port")), await(text("/port")))
  local file = await(require("loophost.fs").open(shell.write(shell.tempdir() .. "/big", BIG)))
  lu.assertTrue(await(text("/echo", { body = file })) == BIG)
  lu.assertEquals(await(text("/", { method = "HEAD" })), "")
  support.assertRejects("ECONNRESET", async(text)("/broken"))
end

local NGINX = [[
daemon off; master_process off; pid nginx.pid; error_log stderr notice;
events {}
http {
  access_log off; client_max_body_size 0; proxy_buffering off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  upstream app { server 127.0.0.1:%d; keepalive 4; }
  server {
    listen 127.0.0.1:%d;
    location /old/ { proxy_pass http://app/; }
    location / { proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection ""; }
  }
}]]

function TestServeClients.testBehindNginx()
  local server <close> = rig.start(route)
  local folder, port = shell.tempdir(), servers.freePort()
  shell.write(folder .. "/nginx.conf", NGINX:format(select(2, server:address()), port))
  local line = ("%s -e stderr -p %s -c nginx.conf"):format(need("nginx"), shell.quote(folder))
  local nginx <close> = child.start(line)
  nginx:expect("RLIMIT_NOFILE") -- its port is open by then
  local url, file = "http://127.0.0.1:" .. port, shell.write(folder .. "/big", BIG)
  lu.assertEquals(curl(url .. "/port"), (curl(url .. "/port")))
  for _, base in ipairs({ url, url .. "/old" }) do
    lu.assertEquals(curl("-d", "a=1", base .. "/form"), "POST /form a=1")
    lu.assertTrue(curl("-T", file, base .. "/echo") == BIG)
    local out, status = curl("--fail", base .. "/broken")
    lu.assertNotEquals(status, 0, out)
  end
end

function TestServeClients.testTenThousandIdleOrSlow()
  shell.skip_on("windows macos", "it allows too few descriptors")
  local raise = "ulimit -n 10200 && exec "
  lu.skipIf(select(3, shell.exec(raise .. "true")) ~= 0, "it needs 10,200 descriptors")
  local function start(source, ...)
    local argv = { "sh", "-c", raise .. '"$@"', "sh", table.unpack(support.program(source, ...)) }
    return await(process.spawn(argv, { stdout = "pipe" }))
  end
  local server <close> = start(
    [[
    local path = ...
    await(require("loophost.http").serve(path, function(request)
      await(request:text())
      collectgarbage(request.query.collect or "count")
      return tostring(collectgarbage("count"))
    end, { headTimeout = math.huge }))
    print(path)
    io.stdout:flush()
  ]],
    shell.tempdir() .. "/socket"
  )
  local crowd <close> = start(
    [[
    local net, path, clients = require("loophost.net"), ..., {}
    local HEAD = "POST / HTTP/1.1\r\nHost: h\r\n"
    local begun = { "", HEAD .. "\r\n", HEAD .. "A: b", HEAD .. "Content-Length: 999\r\n\r\nab" }
    for i = 1, 10000 do
      repeat -- the server's queue may be full
        clients[i] = select(2, pcall(await, net.connect(path)))
      until clients[i].write
      await(clients[i]:write(begun[i % 4 + 1]))
    end
    local last = await(net.connect(path))
    last:write("GET /?collect=collect HTTP/1.0\r\n\r\n")
    print(await(last:readAll()):match("[%d.]+$"))
  ]],
    await(server.stdout:readLine())
  )
  lu.assertTrue(tonumber(await(crowd.stdout:readLine())) < 10000 * 12, "more than 12 KB for each")
end

function TestServeClients.testTheWebhookExample()
  local argv = { shell.executable, "scripts/examples/io/webhooks.lua", "0" }
  local example <close> = await(process.spawn(argv, { stdout = "pipe" }))
  local host, port = await(example.stdout:readLine()):match("//(.*):(%d+)")
  local server = { address = function() return host, port end }
  local first = rig.connect(server, rig.request("GET /events"))
  lu.assertEquals(select(2, rig.head(first))["content-type"], "text/event-stream")
  local second = rig.connect(server, rig.request("GET /events"))
  rig.head(second)
  for _, leaver in ipairs({ first, second }) do
    lu.assertEquals(rig.head(rig.connect(server, rig.post("/hook", "a\r\n\revent: b"))), 204)
    lu.assertEquals(rig.chunk(second), "data: a\ndata: \ndata: event: b\n\n")
    leaver:close()
  end
  lu.assertEquals(rig.ask(server, rig.request("GET /hook")), 404)
end

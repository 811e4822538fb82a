-- fetch among the system's things: the resolver, the authorities, and descriptors. No name
-- is looked up but with the stand-in of http/stand_ins.c.
local lu = require("luaunit")
local servers = require("spec.io.http.servers")
local shell = require("spec.support.shell")
local support = require("spec.io.support")

local PRELUDE = [[
  local fetch, url = require("loophost.http").fetch, ...
  local function text(...) return await(await(fetch(...)):text()) end
  local function at(name, path) return (url:gsub("127.0.0.1", name)) .. path end
]]

local library

--- Runs a script under the stand-ins, and returns its standard output and error.
local function runWithStandIns(source, url, env)
  shell.skip_on("windows macos", "it needs LD_PRELOAD")
  if not library then
    local path = shell.tempdir() .. "/stand_ins.so"
    local build = "cc -D_GNU_SOURCE -shared -fPIC spec/io/http/stand_ins.c -ldl -o "
    local _, err, status = shell.exec(build .. shell.quote(path))
    lu.assertEquals(status, 0, err)
    library = path
  end
  local settings = "LD_PRELOAD=" .. shell.quote(library) .. " ASAN_OPTIONS=verify_asan_link_order=0"
  local line = ("ulimit -n 200; %s %s %s"):format(settings, support.command(PRELUDE .. source), url)
  local out, err, status = shell.exec(line, { env = env })
  lu.assertEquals(status, 0, err)
  return out, err
end

TestIoHttpSystem = support.suite()

function TestIoHttpSystem.testLookupsThatAreGivenUpHoldUpNothing()
  local server <close> = servers.node()
  local source = [[
    for i = 1, 30 do assert(not pcall(await, fetch(at("slow" .. i, "/hello")):timeout(3))) end
    print(text(at("quick", "/hello")))]]
  lu.assertEquals(runWithStandIns(source, server.url, { SLOW_MS = 600000 }), "hello\n")
end

function TestIoHttpSystem.testALookupThatEndsAfterItWasGivenUpConnectsToNobody()
  local server <close> = servers.node()
  local source = [[
    assert(not pcall(await, fetch(at("slow", "/hello")):timeout(1)))
    text(at("slower", "/hello"))
    text(at("slowest", "/hello"))
    print(text(url .. "/seen/connections"))]]
  lu.assertEquals(runWithStandIns(source, server.url, { SLOW_MS = 200 }), "3\n")
end

function TestIoHttpSystem.testAnInternationalHostName()
  local server <close> = servers.node()
  local source = [[
    local host = await(fetch(at("bücher.test", "/echo"))).headers["got-host"]
    print(host:match("^[^:]*"), io.open("/proc/self/maps"):read("a"):find("libidn") ~= nil)]]
  local name, knowsThem =
    runWithStandIns(source, server.url, { LC_ALL = "C" }):match("(%S+)%s(%a+)")
  lu.skipIf(knowsThem == "false", "this libcurl was built without international names")
  lu.assertEquals(name, "xn--bcher-kva.test")
end

-- Reading the file of authorities is what takes the time.
function TestIoHttpSystem.testTheSystemsAuthoritiesAreNotReadForEachConnection()
  local server <close> = servers.node()
  local keys = servers.certificates()
  local source = [[
    local function burst()
      local all = {}
      for i = 1, 5 do all[i] = fetch(url .. "/drip") end
      return Promise.all(all)
    end
    local ok, err = pcall(text, url .. "/echo", { body = "posted" })
    print(ok and err or err.code, (pcall(await, burst())))]]
  local function run(inFile, inFolder)
    local folder = shell.tempdir()
    shell.write(folder .. "/one.pem", shell.read(keys .. "/" .. inFolder))
    shell.exec("env -u LD_LIBRARY_PATH openssl rehash .", { cwd = folder })
    shell.write(folder .. "/ca-certificates.crt", shell.read(keys .. "/" .. inFile))
    local out, err = runWithStandIns(source, server.secure, { AUTHORITIES = folder })
    return out, select(2, err:gsub("ca%-certificates.crt", ""))
  end
  local out, reads = run("other.pem", "other.pem")
  lu.assertEquals(out, "ECERT\tfalse\n")
  lu.skipIf(reads == 0, "this libcurl has its authorities elsewhere")
  lu.assertEquals({ run("other.pem", "ca.pem") }, { "posted\ttrue\n", 0 })
  lu.assertEquals({ run("ca.pem", "other.pem") }, { "posted\ttrue\n", 1 })
end

function TestIoHttpSystem.testKeptConnectionsGiveWayWhenDescriptorsAreShort()
  local server <close> = servers.node()
  local source = [[
    local fs, net = require("loophost.fs"), require("loophost.net")
    local busy = await(fetch(url .. "/drip"))
    -- Leaves connections kept, and takes the other descriptors behind the loop's back.
    local function withLeft(count, use, ...)
      local all, files = {}, {}
      for i = 1, 30 do all[i] = fetch(url .. "/hello") end
      await(Promise.all(all))
      repeat local file = io.open(arg[0]) files[#files + 1] = file until not file
      for _ = 1, count do table.remove(files):close() end
      await(use(...))
      for _, file in ipairs(files) do file:close() end
    end
    withLeft(0, fetch, os.getenv("OTHER") .. "/hello")
    withLeft(0, fetch, at("name", "/hello"))
    withLeft(1, fetch, os.getenv("SECURE") .. "/hello", { ca = os.getenv("CA") })
    withLeft(0, net.connect, "127.0.0.1", tonumber(url:match("%d+$")))
    withLeft(0, fs.open, arg[0])
    print(await(busy.body:read()))]]
  local env = { OTHER = server.other, SECURE = server.secure, CA = server.ca }
  lu.assertEquals(runWithStandIns(source, server.url, env), "first\n")
end

function TestIoHttpSystem.testKeptConnectionsTakeAQuarterOfTheDescriptorsAtMost()
  shell.skip_on("windows", "it sets a limit on descriptors")
  local server <close> = servers.node()
  local command = support.command(PRELUDE .. [[
    local all, files = {}, {}
    for i = 1, 200 do all[i] = fetch(url .. "/hello") end
    await(Promise.all(all))
    for i = 1, 160 do files[i] = assert(io.open(arg[0])) end]])
  lu.assertEquals({ shell.exec("ulimit -n 256; " .. command .. " " .. server.url) }, { "", "", 0 })
end

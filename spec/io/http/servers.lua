-- Real servers on loopback, for one test each. Both results are closed with <close>.
local child = require("spec.support.child")
local lu = require("luaunit")
local net = require("loophost.net")
local shell = require("spec.support.shell")

local servers = {}

--- Skips the test unless fetch works.
function servers.needFetch()
  local _, complaint = pcall(require("loophost.http").fetch)
  lu.skipIf(tostring(complaint):find("needs libcurl"), "there is no libcurl")
end

--- The start of a command line for that program. The folder of the libcurl under test has other
--- libraries too, which the program must not pick up.
local function need(program)
  servers.needFetch()
  local path = shell.exec("PATH=$PATH:/usr/sbin command -v " .. program):match("[^\n]+")
  lu.skipIf(not path, program .. " is not installed")
  return "env -u LD_LIBRARY_PATH " .. shell.quote(path)
end

local certificates

--- A folder with an authority, ca.pem; its certificate for 127.0.0.1; and a stranger, other.pem.
function servers.certificates()
  if certificates then return certificates end
  local new = need("openssl") .. " req -x509 -days 2 -nodes -newkey ec -pkeyopt group:P-256 "
  local version = shell.exec(need("openssl") .. " version")
  lu.skipIf(not version:find("^OpenSSL [3-9]"), "it needs OpenSSL 3, where macOS has LibreSSL")
  local folder = shell.tempdir()
  -- An older libcurl on Windows looks for an address only among the names.
  local _, err, status = shell.exec(table.concat({
    new .. "-subj /CN=authority -keyout ca.key -out ca.pem",
    new .. "-subj /CN=stranger -keyout other.key -out other.pem",
    new .. "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key",
  }, " && ") .. " -addext subjectAltName=IP:127.0.0.1,DNS:127.0.0.1", { cwd = folder })
  lu.assertEquals(status, 0, err)
  certificates = folder
  return folder
end

--- A port that nothing listens on.
function servers.freePort()
  local server = await(net.listen("127.0.0.1", 0, function() end))
  local _, port = server:address()
  await(server:close())
  return port
end

--- Has the fields `url`, `other`, `secure` and `ca`.
function servers.node()
  local folder = servers.certificates()
  local server = child.start(need("node") .. " spec/io/http/server.js " .. shell.quote(folder))
  local first, second, third = server:expect("ready"):match("(%d+) (%d+) (%d+)")
  server.url, server.other = "http://127.0.0.1:" .. first, "http://127.0.0.1:" .. second
  server.secure, server.ca = "https://127.0.0.1:" .. third, folder .. "/ca.pem"
  return server
end

local NGINX = [[
daemon off; master_process off; pid nginx.pid; error_log stderr notice;
events {}
http {
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {
    listen 127.0.0.1:%d ssl http2;
    ssl_certificate %s/server.pem; ssl_certificate_key %s/server.key;
    root .; gzip on; gzip_types *; dav_methods PUT; client_max_body_size 0;
    add_header x-requests $connection_requests;
  }
}]]

--- Serves, and takes by PUT, the files in its `folder`. It also has `secure` and `ca`.
function servers.nginx()
  local keys, folder, port = servers.certificates(), shell.tempdir(), servers.freePort()
  shell.write(folder .. "/nginx.conf", NGINX:format(port, keys, keys))
  local line = "%s -e stderr -p %s -c nginx.conf"
  local server = child.start(line:format(need("nginx"), shell.quote(folder)))
  server:expect("RLIMIT_NOFILE") -- its port is open by then
  server.secure, server.ca, server.folder = "https://127.0.0.1:" .. port, keys .. "/ca.pem", folder
  return server
end

return servers

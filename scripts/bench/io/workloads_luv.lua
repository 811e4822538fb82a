-- The workloads of workloads.lua, on luv. It has no promises and no messages between threads, so it
-- prints nothing for those.
local uv = require("luv")

local name, count, path = arg[1], math.tointeger(arg[2]), arg[3]
local RESPONSE = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhello\n"

-- `talk` makes the function that gets each chunk of a connection.
local function serve(talk)
  local server = uv.new_tcp()
  server:bind("127.0.0.1", 0)
  server:listen(4096, function()
    local peer = uv.new_tcp()
    server:accept(peer)
    peer:nodelay(true)
    local onChunk = talk(peer)
    peer:read_start(function(_, chunk)
      if chunk then return onChunk(chunk) end
      peer:close()
      count = count - 1
      if count == 0 then server:close() end
    end)
  end)
  print(server:getsockname().port)
end

local function readChunks(onChunk)
  uv.fs_open(path, "r", 0, function(_, fd)
    local function onRead(_, chunk)
      if chunk == "" then return assert(count == 0) end
      onChunk(chunk)
      uv.fs_read(fd, 256 << 10, -1, onRead)
    end
    uv.fs_read(fd, 256 << 10, -1, onRead)
  end)
end

local workloads = {}

function workloads.echo()
  serve(function(peer)
    return function(chunk) peer:write(chunk) end
  end)
end

function workloads.http()
  uv.new_signal():start("sigpipe", function() end)
  uv.walk(uv.unref)
  serve(function(peer)
    local input = ""
    return function(chunk)
      input = input .. chunk
      while true do
        local _, last = input:find("\r\n\r\n", 1, true)
        if not last then return end
        input = input:sub(last + 1)
        peer:write(RESPONSE)
      end
    end
  end)
end

function workloads.files(i)
  i = i or 1
  uv.fs_open(path .. "/" .. i, "r", 0, function(_, fd)
    uv.fs_fstat(fd, function(_, stat)
      uv.fs_read(fd, stat.size, 0, function(_, content)
        assert(#content == 1000)
        uv.fs_close(fd, function() return i < count and workloads.files(i + 1) end)
      end)
    end)
  end)
end

function workloads.chunks()
  readChunks(function(chunk) count = count - #chunk end)
end

function workloads.lines()
  local rest = ""
  local function onLine() count = count - 1 end
  readChunks(function(chunk)
    local text, first = rest .. chunk, 1
    while true do
      local newline = text:find("\n", first, true)
      if not newline then break end
      onLine(text:sub(first, newline - 1))
      first = newline + 1
    end
    rest = text:sub(first)
  end)
end

if workloads[name] then
  local start = os.clock()
  workloads[name]()
  uv.run()
  print(os.clock() - start)
end

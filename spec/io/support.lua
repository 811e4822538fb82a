local loophost = require("loophost")
local lu = require("luaunit")
local net = require("loophost.net")
local shell = require("spec.support.shell")

local support = { host = "127.0.0.1" }

--- A suite whose tests may await. Each runs in a scope of its own, which takes its I/O with it.
function support.suite()
  return setmetatable({}, {
    __newindex = function(suite, name, test)
      rawset(suite, name, function()
        local scope <close> = loophost.scope()
        await(scope:run(async(test)):timeout(1000 * shell.time_limit))
      end)
    end,
  })
end

--- Returns the error.
function support.assertRejects(code, promise)
  local ok, err = pcall(await, promise)
  lu.assertFalse(ok, "expected " .. code)
  lu.assertEquals(type(err) == "table" and err.code or err, code)
  return err
end

--- Returns the two ends of a connection: the client's, then the server's.
function support.pair()
  local accepted, accept = Promise.withResolvers()
  local server <close> = await(net.listen(support.host, 0, accept))
  return await(net.connect(server:address())), await(accepted)
end

--- Runs a script that must succeed, and returns its standard output and error.
function support.run(options)
  local out, err, status = shell.run(options)
  lu.assertEquals(status, 0, err)
  return out, err
end

--- Saves a script, and returns its path.
function support.script(source) return shell.write(shell.tempdir() .. "/script.lua", source) end

--- The command line that runs a script, for sh.
function support.command(source)
  return shell.quote(shell.command) .. " " .. shell.quote(support.script(source))
end

--- The arguments with which process.spawn runs a script, on any system.
function support.program(source, ...) return { shell.executable, support.script(source), ... } end

--- Skips the test unless the command can load these C modules.
function support.needs(...)
  for _, name in ipairs({ ... }) do
    local _, _, status = shell.run(("require(%q)"):format(name))
    lu.skipIf(status ~= 0, "it needs the module " .. name)
  end
end

--- Waits until `holds` returns true.
function support.eventually(holds)
  while not holds() do
    await(Promise.delay(2))
  end
end

local DESCRIPTORS = shell.system == "macos" and "/dev/fd" or "/proc/self/fd"

local function descriptors() return await(require("loophost.fs").readdir(DESCRIPTORS)) end

function support.descriptors() return #descriptors() end

--- Returns a function that lists the descriptors that are open then, and are not now. A count would
--- not do among the specs, since what earlier ones left may close at any moment.
function support.watchDescriptors()
  collectgarbage()
  local wasOpen = {}
  for _, number in ipairs(descriptors()) do
    wasOpen[number] = true
  end
  return function()
    local new = {}
    for _, number in ipairs(descriptors()) do
      if not wasOpen[number] then new[#new + 1] = number end
    end
    return new
  end
end

return support

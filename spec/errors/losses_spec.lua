-- An error that has happened is reported, whatever comes before a handler could run.
local loophost = require("loophost")
local lu = require("luaunit")
local s = require("spec.support.scenario")
local shell = require("spec.support.shell")

-- Each leaves the error "boom" on its way to somebody, or to nobody.
local ON_ITS_WAY = [[
local function fail() return async(error)("boom", 0) end
local function never() return Promise.new(function() end) end
local function long() return Promise.delay(20) end
local function hang() await(long()) end
return {
  Nobody = fail,
  Await = function() async(await)(fail()) end,
  Return = function() async(fail)() end,
  Resolve = function() Promise.new(function(resolve) resolve(fail()) end) end,
  Handler = function() fail():andThen(print):andThen(print) end,
  TimeOut = function() fail():timeout(1000) end,
  Finally = function() fail():finally(function() end) end,
  FinallyThatWaits = function() fail():finally(long) end,
  All = function() Promise.all({ never(), fail() }) end,
  Race = function() Promise.race({ never(), fail() }) end,
  Group = function() require("loophost").group(error, "boom", 0) end,
  GroupChild = function() require("loophost").group(function() fail() end) end,
  GroupInAGroup = function()
    local loophost = require("loophost")
    loophost.group(function() loophost.scope():run(loophost.group, loophost.group, fail) end)
  end,
  Map = function() Promise.map({ 1 }, fail) end,
  CleanUp = function()
    async(function()
      local _ <close> = require("loophost").defer(function() await(Promise.delay(20)) end)
      error("boom", 0)
    end)()
  end,
  Closer = function()
    async(function()
      local _ <close> = setmetatable({}, { __close = hang })
      error("boom", 0)
    end)()
  end,
}
]]
local onItsWay = assert(load(ON_ITS_WAY))()

TestErrorsBeforeACancel = {}
TestErrorsBeforeTheEnd = {}

for name, start in pairs(onItsWay) do
  TestErrorsBeforeACancel["test" .. name] = function()
    for microtasks = 0, 7 do
      for _, pauses in ipairs({ false, true }) do
        s.order({ "boom" }, function(log)
          local scope = loophost.scope({ onError = log })
          scope:run(start)
          for _ = 1, microtasks do
            await(nil)
          end
          if pauses then s.sleep(5, scope:pause()) end
          scope:cancel()
        end)()
      end
    end
  end

  local function check(ending, options, status)
    options.source = ([[
      local loophost = require("loophost")
      loophost.install()
      local start = (function() %s end)().%s
      local scope = loophost.scope()
      local function soon(fn) Promise.resolve():andThen(start):andThen():andThen(fn) end
      %s]]):format(ON_ITS_WAY, name, ending)
    local _, err, got = shell.run(options)
    local about = ending .. " " .. table.concat(options.options or {}) .. "\n" .. err
    lu.assertEquals({ select(2, err:gsub("boom", "")), got }, { 1, status or 1 }, about)
  end

  TestErrorsBeforeTheEnd["test" .. name] = function()
    for _, profile in ipairs(s.profiles) do
      local options = { "--profile=" .. profile }
      check("start() os.exit()", { options = options })
      check("soon(os.exit)", { options = options })
      check("scope:run(start) scope:pause()", { options = options })
    end
    check("start() os.exit(0, true)", {})
    check("loophost.on('exit', start)", {})
    check("start()", { stock = true }, 0)
    check("loophost.run(function() start() os.exit(true) end)", { stock = true })
  end
end

-- The parts of the specs' own support on which other systems depend.
local linux = require("spec.support.linux")
local lu = require("luaunit")
local shell = require("spec.support.shell")

local FULL = "/dev/" .. "full"

local function fill() return "echo >" .. FULL end

TestSupport = {}

function TestSupport.testANeedOfLinuxIsFoundThroughHelpers()
  lu.assertEquals(linux.needed_by(function() return fill() end), FULL)
  lu.assertEquals(linux.needed_by(function() return "/proc/self" end), "/proc")
  lu.assertNil(linux.needed_by(function() return shell.system == "macos" or "/proc/self" end))
  lu.assertNil(linux.needed_by(function() return shell.exec("true") end))
end

function TestSupport.testALineThatHangsIsEndedWithItsChildren()
  lu.assertEquals({ shell.exec("echo a; sleep 60; echo b", { timeout = 1 }) }, { "a\n", "", 124 })
  lu.assertEquals(select(3, shell.exec("kill -s KILL $$")), 128 + 9)
end

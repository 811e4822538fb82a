-- A real runtime that does not get through its programs.
local lu = require("luaunit")
local shell = require("spec.support.shell")

TestConformanceHang = {}

-- It stands in for Node, and starts three programs.
local RUNTIME = [[#!/bin/sh
[ "$1" = --version ] && exec echo v26.10.0
printf 'next program\nnext program\nnext program\nlast words\n' >&2
exit %d]]

-- Runs the comparison in this process, and returns what it complains of and its status.
local function compare(variables)
  local getenv, complaint, status = os.getenv, "", nil
  local stderr = { write = function(_, ...) complaint = table.concat({ ... }) end }
  local globals = {
    arg = { "compare" },
    io = { stdout = { setvbuf = type }, stderr = stderr },
    os = setmetatable({ exit = function(code) status = code end }, { __index = os }),
  }
  setmetatable(globals, { __index = _G })
  local main = assert(loadfile("scripts/conformance/main.lua", "t", globals))
  rawset(os, "getenv", function(name) return variables[name] end)
  local ran, problem = pcall(main)
  rawset(os, "getenv", getenv)
  assert(ran, problem)
  return complaint, status
end

function TestConformanceHang.testTheErrorNamesTheSeed()
  for status, verb in pairs({ [124] = "hangs", [7] = "ends with status 7" }) do
    local runtime = shell.write(shell.tempdir() .. "/node", RUNTIME:format(status))
    shell.exec("chmod +x " .. shell.quote(runtime))
    local err, result = compare({ NODE = runtime, PROFILES = "node", SEED = "500", COUNT = "5" })
    lu.assertStrContains(err, ("the real runtime of node %s on seed 502"):format(verb))
    lu.assertStrContains(err, "last words")
    lu.assertNotStrContains(err, "next program")
    lu.assertEquals(result, 2)
  end
end

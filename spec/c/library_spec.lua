-- What the built libraries give a program that links them.
local lu = require("luaunit")
local shell = require("spec.support.shell")

local function names_in(arguments)
  shell.skip_on("wasm", "nm cannot read WebAssembly")
  local names, err, status = shell.exec("nm " .. arguments, { cwd = shell.build })
  lu.assertEquals(status, 0, err)
  return names
end

TestLibraries = {}

function TestLibraries:testEveryGlobalNameHasOurPrefix()
  local files = { "-g libloophost.a" }
  if shell.system ~= "windows" and shell.exec("uname") ~= "Darwin\n" then
    files[2], files[3] = "-D libloophost*.so.*", "-D loophost.so"
  end
  for i, arguments in ipairs(files) do
    local names = names_in("--defined-only " .. arguments)
    lu.assertStrContains(names, "lh_attach\n")
    -- Names with a dot, and _init and _fini, are the compiler's.
    for name in names:gmatch("%x %u _?([%w_]+)\n") do
      local is_ours = name:find("^lh_") or name:find("^luaopen_loophost")
      lu.assertTrue(is_ours ~= nil or name == "init" or name == "fini", name)
      lu.assertFalse(i > 1 and name:find("^lh__") ~= nil, name)
    end
  end
end

function TestLibraries:testTheSmallestExampleHoldsNoKitAndNoIo()
  local program = shell.system == "windows" and "examples/minimal.exe" or "examples/minimal"
  local names = names_in(program)
  lu.assertStrContains(names, "lh_attach\n")
  for _, part in ipairs({ "lh_open_kit", "embedded_files", "scenario_open", "tracer", " uv_" }) do
    lu.assertNotStrContains(names, part)
  end
  lu.assertNotStrContains(shell.read(shell.build .. "/" .. program), "assertOrder")
end

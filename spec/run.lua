-- Runs the specs, from the project's root:
--
--   build/loophost spec/run.lua [spec/AREA/NAME_spec.lua ...] [LuaUnit's options and test names]
--
-- With no file named, it runs spec/*/*_spec.lua.
local shell = require("spec.support.shell")

local files, options = {}, {}
for _, word in ipairs(arg) do
  table.insert(word:find("%.lua$") and files or options, word)
end
if #files == 0 then files = shell.list("spec/*/*_spec.lua") end

arg = options -- LuaUnit takes its options from here as it loads
local lu = require("luaunit")

-- LuaUnit finds suites among the globals, where a second use of a name would hide the first.
local suites = {}
for _, file in ipairs(files) do
  assert(loadfile(file))()
  for name, value in pairs(_G) do
    if type(name) == "string" and lu.LuaUnit.isTestName(name) then
      suites[name] = suites[name] or { file = file, value = value }
      if suites[name].value ~= value then
        error(("%s and %s both define %s"):format(suites[name].file, file, name), 0)
      end
    end
  end
end

-- Replaces each test that cannot hold on macOS by its skip.
local function skip_what_needs_linux(name, suite)
  for key, test in pairs(type(suite) == "table" and suite or {}) do
    local need = name:find("^TestIoWatch") and "a watch that starts at once, as FSEvents' does not"
      or require("spec.support.linux").needed_by(test)
    if need and type(key) == "string" and lu.LuaUnit.isMethodTestName(key) then
      suite[key] = function() lu.skip("it needs " .. need) end
    end
  end
end

for name, suite in pairs(shell.system == "macos" and suites or {}) do
  skip_what_needs_linux(name, suite.value)
end

local runner = lu.LuaUnit.new()
local failed = runner:runSuite()

local tests, skipped = runner.result.allTests, 0
for _, test in ipairs(tests) do
  if test:isSkipped() then
    skipped = skipped + 1
    print(("skipped: %s: %s"):format(test.testName, test.msg:match(".*SKIP: (.*)") or test.msg))
  end
end
-- Last and one line each, for a reader who has only the end of the output.
for _, test in ipairs(tests) do
  if test:isFailure() or test:isError() then
    print(("FAILED: %s: %s"):format(test.testName, test.msg:gsub("%s*\n%s*", " | "):sub(1, 600)))
  end
end
-- Set where every spec runs on another system, so that skips cannot pile up unseen.
local limit = tonumber(os.getenv("MAX_SKIPPED_PERCENT") or "")
if limit and 100 * skipped >= limit * #tests then
  print(("FAILED: %d of %d are skipped, which is not under %s%%"):format(skipped, #tests, limit))
  failed = failed + 1
end
print(("%d passed, %d failed"):format(runner.result.successCount, failed))
os.exit(failed == 0 and runner.result.selectedCount > 0, true)

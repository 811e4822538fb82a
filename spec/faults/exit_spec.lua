-- os.exit(code, true) closes the state in the middle of whatever is running.
local lu = require("luaunit")
local shell = require("spec.support.shell")

TestClosingMidway = {}

function TestClosingMidway:testCleanUpFindsTheLoopClosed()
  local out, err, status = shell.run([[
    local function cleanUp()
      collectgarbage() -- takes the async function, which only the unwound stack held
      print(pcall(require("loophost").run))
    end
    setImmediate(function()
      local _ <close> = setmetatable({}, { __close = cleanUp })
      async(os.exit)(7, true)
    end)]])
  lu.assertEquals({ out, err, status }, { "false\tthe event loop has been closed\n", "", 7 })
end

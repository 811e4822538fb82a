-- Runs a command, and again whenever something in a folder changes. A change stops a run that is
-- still under way. Keep the command's own output out of that folder.
--
--   loophost rebuild.lua FOLDER COMMAND [ARGUMENT...]
local fs = require("loophost.fs")
local loophost = require("loophost")
local process = require("loophost.process")

local folder, argv = arg[1], { table.unpack(arg, 2) }
if #argv == 0 then return print("usage: loophost rebuild.lua FOLDER COMMAND [ARGUMENT...]") end
local QUIET = 50 -- one save is often several changes

-- Hidden files and folders, such as .git, and the backups that editors make.
local function isIgnored(path)
  local inside = "/" .. path:sub(#folder + 1)
  return inside:find("/%.") or inside:find("~$")
end

local build = async(function(reason)
  await(Promise.delay(QUIET))
  print("[" .. reason .. "]")
  local exit = await(await(process.spawn(argv)):wait())
  print(exit.status == 0 and "[ok]" or ("[failed: %s]"):format(exit.signal or exit.status))
end)

local changes <close> = await(fs.watch(folder, { recursive = true }))
local run = loophost.scope()
run:run(build, "started")

for change in changes:values() do
  if not isIgnored(change.path) then
    await(run:cancel()) -- takes the wait, or the command and its children, with it
    run = loophost.scope()
    run:run(build, change.path .. " changed")
  end
end

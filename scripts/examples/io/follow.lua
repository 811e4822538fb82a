-- Copies what is appended to a log, across its rotations to LOG.1, LOG.2 and so on. Kill it at any
-- moment and start it again: COPY loses nothing, and has nothing twice.
local fs = require("loophost.fs")
if #arg ~= 2 then return print("usage: loophost follow.lua LOG COPY") end
local log, markPath, copy = arg[1], arg[2] .. ".mark", await(fs.open(arg[2], "a"))
local function unlessMissing(err) return err.code ~= "ENOENT" and error(err) end

-- The mark has the inode of the file that is being copied, and where that file starts in COPY.
local mark = await(fs.readFile(markPath):catch(unlessMissing))
local ino, start = string.unpack("jj", mark or string.pack("jj", 0, 0))
local function turnTo(stat)
  await(copy:sync())
  ino, start = stat.ino, await(copy:stat()).size
  await(fs.writeFile(markPath, string.pack("jj", ino, start), { atomic = true }))
end

-- Copies the rest of the marked file, and returns the file that comes after it, if any. It looks
-- from new to old, as rotations move files, and so skips none. A gap may be a rotation under way.
local function catchUp(tries)
  local newer -- the last one seen that has content, so the writer has left all older ones
  for age = 0, math.maxinteger do
    local file <close> = await(fs.open(age == 0 and log or log .. "." .. age):catch(unlessMissing))
    if not file and age > 0 then break end
    local stat = file and await(file:stat())
    if stat and stat.ino == ino then
      local offset = await(copy:stat()).size - start
      if stat.size < offset then return stat end -- it was truncated
      file:seek("set", offset)
      repeat
        local chunk = await(file:read())
        await(copy:write(chunk or ""))
      until not chunk
      return newer
    end
    newer = stat and stat.size > 0 and stat or newer
  end
  if ino == 0 then return newer end
  assert(tries > 0, "the marked file is gone; to start anew, remove " .. markPath)
  await(Promise.delay(50))
  return catchUp(tries - 1)
end

local changes <close> = await(fs.watch(log))
repeat
  local following = catchUp(100)
  if following then turnTo(following) end
until not (following or await(changes:receive()))

---@meta loophost.fs

---@class loophost.Stat
---@field type "file"|"directory"|"link"|"fifo"|"socket"|"device"
---@field size integer
---@field mode integer The permission bits.
---@field mtimeMs number When it last changed, in milliseconds since 1970.

---@class loophost.fs
local fs = {}

---@param path string
---@return loophost.Promise # Of the content.
function fs.readFile(path) end

---Replaces the content, or leaves it whole and rejects.
---@param path string
---@param text string
---@return loophost.Promise
function fs.writeFile(path, text) end

---@param path string
---@param text string
---@return loophost.Promise
function fs.appendFile(path, text) end

---@param path string
---@param mode? "r"|"w"|"a"|"wx" Default `"r"`. `"wx"` refuses a file that exists.
---@return loophost.Promise # Of a `loophost.Stream`.
function fs.open(path, mode) end

---Follows symbolic links.
---@param path string
---@return loophost.Promise # Of a `loophost.Stat`.
function fs.stat(path) end

---As `stat`, but a symbolic link has the type `"link"`.
---@param path string
---@return loophost.Promise # Of a `loophost.Stat`.
function fs.lstat(path) end

---@class loophost.Change
---@field path string What was made, changed or removed. It starts with the path that is watched.

---Follows a file, or a folder and its entries, until the channel is closed.
---@param path string
---@param options? { recursive: boolean? } Follows the folders inside it too, and those made later.
---@return loophost.Promise # Of a `loophost.Channel` of `loophost.Change`.
function fs.watch(path, options) end

---@param path string
---@return loophost.Promise # Of the list of names, in byte order.
function fs.readdir(path) end

---@param path string
---@param options? { recursive: boolean? } Makes the parents too, and accepts a folder that exists.
---@return loophost.Promise
function fs.mkdir(path, options) end

---Removes a file, a link or an empty folder.
---@param path string
---@param options? { recursive: boolean? } Removes a folder with all that is in it.
---@return loophost.Promise
function fs.remove(path, options) end

---@param from string
---@param to string
---@return loophost.Promise
function fs.rename(from, to) end

return fs

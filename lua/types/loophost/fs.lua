---@meta loophost.fs

---@class loophost.Stat
---@field type "file"|"directory"|"link"|"fifo"|"socket"|"device"
---@field size integer
---@field mode integer The permission bits.
---@field mtimeMs number When it last changed, in milliseconds since 1970.
---@field dev integer The device that holds it.
---@field ino integer With `dev`, it identifies the file under any name.

---Permissions: octal digits as text, such as `"600"`, or the number that they stand for.
---@alias loophost.Mode string|integer

---@class loophost.fs
local fs = {}

---@param path string
---@return loophost.Promise # Of the content.
function fs.readFile(path) end

---Replaces the content, or leaves it whole and rejects. With `atomic`, it writes beside the file,
---syncs and renames.
---@param path string
---@param text string
---@param options? { mode: loophost.Mode?, atomic: boolean? }
---@return loophost.Promise
function fs.writeFile(path, text, options) end

---@param path string
---@param text string
---@param options? { mode: loophost.Mode? } For a new file.
---@return loophost.Promise
function fs.appendFile(path, text, options) end

---@param path string
---@param mode? "r"|"r+"|"w"|"a"|"wx" Default `"r"`. `"wx"` refuses a file that exists.
---@param options? { mode: loophost.Mode? } For a new file.
---@return loophost.Promise # Of a `loophost.Stream`.
function fs.open(path, mode, options) end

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
---A path that is missing is waited for.
---@param path string
---@param options? { recursive: boolean? } Follows the folders inside it too, and those made later.
---@return loophost.Promise # Of a `loophost.Channel` of `loophost.Change`.
function fs.watch(path, options) end

---@param path string
---@param options? { recursive: boolean? } Lists the paths of all that is below, following no link.
---@return loophost.Promise # Of the list of names, in byte order.
function fs.readdir(path, options) end

---With `recursive`, it makes the parents too, and accepts a folder that exists.
---@param path string
---@param options? { recursive: boolean?, mode: loophost.Mode? }
---@return loophost.Promise
function fs.mkdir(path, options) end

---Removes a file, a link or an empty folder; with `recursive`, a folder and all that is in it.
---With `force`, it accepts a path that is missing.
---@param path string
---@param options? { recursive: boolean?, force: boolean? }
---@return loophost.Promise
function fs.remove(path, options) end

---@param from string
---@param to string
---@return loophost.Promise
function fs.rename(from, to) end

---@param from string A regular file.
---@param to string
---@param flags? integer As in Node: 1 refuses a `to` that exists; 2 tries a clone; 4 needs one.
---@return loophost.Promise
function fs.copyFile(from, to, flags) end

---@param path string
---@param mode loophost.Mode
---@return loophost.Promise
function fs.chmod(path, mode) end

---Makes a symbolic link at `path`.
---@param target string If relative, it is so to the link's folder.
---@param path string
---@param kind? "file"|"dir"|"junction" For Windows. Default: what the target is now.
---@return loophost.Promise
function fs.symlink(target, path, kind) end

---@param path string
---@return loophost.Promise # Of the link's target, as it was given.
function fs.readlink(path) end

---@param path string
---@return loophost.Promise # Of the absolute path, with no link in it.
function fs.realpath(path) end

---Makes a private folder, whose path is `prefix` and six random characters.
---@param prefix string
---@return loophost.Promise # Of that path.
function fs.mkdtemp(prefix) end

return fs

---@meta loophost.process

---@alias loophost.Redirection "inherit"|"pipe"|"ignore"

---@class loophost.SpawnOptions
---@field cwd? string
---@field env? table<string, string|number> The child's whole environment.
---@field stdin? loophost.Redirection Default `"inherit"`, as for the other two.
---@field stdout? loophost.Redirection
---@field stderr? loophost.Redirection|"stdout"

---It has one of the two fields.
---@class loophost.Exit
---@field status? integer
---@field signal? string Such as `"SIGTERM"`.

---It is killed on `<close>`, and with its scope.
---@class loophost.Child
---@field pid integer
---@field stdin? loophost.Stream Each is set if its option was `"pipe"`.
---@field stdout? loophost.Stream
---@field stderr? loophost.Stream
local child = {}

---@return loophost.Promise # Of a `loophost.Exit`.
function child:wait() end

---@param signal? string Default `"SIGTERM"`.
---@return boolean sent False once the child has exited.
function child:kill(signal) end

---@class loophost.process
---@field stdin loophost.Stream
---@field pid integer
local process = {}

---Runs a program, with no shell.
---@param argv (string|number)[] The program, which is looked for in `PATH`, and its arguments.
---@param options? loophost.SpawnOptions
---@return loophost.Promise # Of a `loophost.Child`.
function process.spawn(argv, options) end

return process

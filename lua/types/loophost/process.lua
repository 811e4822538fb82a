---@meta loophost.process

---@alias loophost.Redirection "inherit"|"pipe"|"ignore"|loophost.Stream|file*

---@class loophost.ChildOptions
---@field cwd? string
---@field env? table<string, string|number> The child's whole environment.
---@field stdin? loophost.Redirection Default `"inherit"`, as for the other two.
---@field stdout? loophost.Redirection
---@field stderr? loophost.Redirection|"stdout"

---@class loophost.SpawnOptions: loophost.ChildOptions
---@field detached? boolean No stop or exit touches it, and its streams default to `"ignore"`.

---By default the child gets no input, and both its outputs are gathered.
---@class loophost.RunOptions: loophost.ChildOptions
---@field input? string Text for its standard input.

---It has one of the two fields.
---@class loophost.Exit
---@field status? integer
---@field signal? string Such as `"SIGTERM"`.

---@class loophost.RunResult: loophost.Exit
---@field stdout? string Each is set unless its option sent it elsewhere.
---@field stderr? string

---It and its descendants are stopped on `<close>`, and with its scope.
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
---@field cores integer How many processors this program may use.
local process = {}

---A copy of the environment, to change and give as `env`.
---@return table<string, string>
function process.environ() end

---Runs a program, with no shell.
---@param argv (string|number)[] The program, which is looked for in `PATH`, and its arguments.
---@param options? loophost.SpawnOptions
---@return loophost.Promise # Of a `loophost.Child`.
function process.spawn(argv, options) end

---Runs a program to its end. A time-out on the promise stops it and its descendants.
---@param argv (string|number)[]
---@param options? loophost.RunOptions
---@return loophost.Promise # Of a `loophost.RunResult`.
function process.run(argv, options) end

return process

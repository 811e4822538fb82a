---@meta loophost

---@alias loophost.Profile "node"|"node10"|"browser"

---@class loophost.Options
---@field profile? loophost.Profile
---@field clock? "real"|"virtual"

---@class loophost.Pending
---@field kind string Such as `"timeout"`, `"interval"`, `"immediate"` or `"frame"`.
---@field id? integer Missing for the work of `Promise.delay`, `p:timeout` and `nextFrame`.
---@field due? number A timer's deadline, on the clock of `now`.
---@field origin? string The line that scheduled it, while origins are being kept.

---@class loophost.Change
---@field key any
---@field old any
---@field new any

---Owns whatever is scheduled within `run`, directly or by later callbacks. Cancels on `<close>`.
---@class loophost.Scope
local scope = {}

---Calls `fn(...)` in the scope, and returns its values. An error if the scope is cancelled.
---@param fn loophost.Callback
---@param ... any
---@return any ...
function scope:run(fn, ...) end

---Drops the scope's work, closes its async functions and rejects its pending promises.
---@return loophost.Promise # Fulfils when its deferred clean-up has ended.
function scope:cancel() end

---Stops the scope's callbacks and its clock.
function scope:pause() end

function scope:resume() end

---Its timers and the `dt` of its frames follow. Speeds multiply from the outer scopes inward.
---@param speed number From 0 to 1,000,000.
function scope:setSpeed(speed) end

---@return number ms The scope's own clock, from 0.
---@nodiscard
function scope:now() end

---@return string?
---@nodiscard
function scope:name() end

---@return "active"|"paused"|"cancelled"
---@nodiscard
function scope:status() end

---Needs the option `measure`. The scopes inside it are included.
---@return { jobs: integer, ms: number }
---@nodiscard
function scope:usage() end

---@class loophost.ScopeOptions
---@field name? string
---@field onError? fun(err: any, traceback: string) Takes what nothing in the scope has handled.
---@field measure? boolean Turns on `usage`.
---@field budget? number Milliseconds of a step, after which the scope is paused until the next.

---Steps the loop from a program that has a main loop of its own.
---@class loophost.Driver
local driver = {}

---Runs the work that is ready. With no `onError`, it raises what was uncaught.
---@param ms? number The budget.
---@return "idle"|"waiting"|"busy"
function driver:step(ms) end

---@return integer? ms Until the next step is due.
function driver:timeout() end

---@return integer? descriptor Readable when a step is due sooner than `timeout` has said.
function driver:pollfd() end

---Moves the clock `"host"` on.
---@param ms number
function driver:advance(ms) end

---Makes a frame.
function driver:frame() end

---Cancels all work, and runs the loop until its clean-up has ended.
---@param graceMs? number Default: 5,000.
---@return boolean ended In that time.
function driver:shutdown(graceMs) end

---@class loophost.DriverOptions
---@field profile? "node"|"node10"|"browser"
---@field clock? "real"|"virtual"|"host"
---@field watchdog? number Stops a callback after this many milliseconds.
---@field onError? fun(err: any, traceback: string)

---@class loophost.Task
---@field scope? loophost.Scope
---@field where string Such as `"file.lua:12"`.
---@field traceback string

---Messages in order, from any senders to any receivers. Closes on `<close>`.
---@class loophost.Channel
local channel = {}

---@param ... any
---@return loophost.Promise # Fulfils when the message is taken or stored.
function channel:send(...) end

---@return loophost.Promise # Of the next message's values, or of nil at the end.
---@nodiscard
function channel:receive() end

---@return async fun(): ...: any
---@nodiscard
function channel:values() end

---What was sent is still received. A later `send` rejects with the code `"ECLOSED"`.
function channel:close() end

---@class loophost.Semaphore
local semaphore = {}

---@return loophost.Promise # Of a permit, for a `<close>` variable.
---@nodiscard
function semaphore:acquire() end

---@class loophost.EventTarget
local target = {}

---@param type string
---@param fn loophost.Callback
---@param options? { once: boolean?, whilePaused: "wait"|"drop"? }
function target:addEventListener(type, fn, options) end

---@param type string
---@param fn loophost.Callback
function target:removeEventListener(type, fn) end

---A time-out or a cancel removes its listener.
---@param type string
---@param options? { whilePaused: "wait"|"drop"? }
---@return loophost.Promise # Of the next event's values.
---@nodiscard
function target:wait(type, options) end

---Calls the listeners now: with the extra values, or with `event` if that is a table.
---@param event string|{ type: string }
---@param ... any
function target:dispatchEvent(event, ...) end

---@class loophost
---@field version string
---@field exitCode? integer The exit status of the command, unless an error went unhandled.
local loophost = {
  Promise = Promise,
  async = async,
  await = await,
  cancelAnimationFrame = cancelAnimationFrame,
  clearImmediate = clearImmediate,
  clearInterval = clearInterval,
  clearTimeout = clearTimeout,
  nextTick = nextTick,
  queueMicrotask = queueMicrotask,
  requestAnimationFrame = requestAnimationFrame,
  setImmediate = setImmediate,
  setInterval = setInterval,
  setTimeout = setTimeout,
}

---Sets the globals.
---@param env? table Default: `_G`.
function loophost.install(env) end

---Calls `main` as an async function and runs the loop until no work is left. Returns `main`'s
---values, or raises the first value that was uncaught. A callback cannot call this.
---@param main? (async fun(): ...: any)|loophost.Callback
---@param options? loophost.Options
---@return any ...
function loophost.run(main, options) end

---Returns the one driver of this Lua state. An error where the program itself drives the loop.
---@param options? loophost.DriverOptions
---@return loophost.Driver
function loophost.driver(options) end

---@return number ms The loop's clock.
---@nodiscard
function loophost.now() end

---Holds the thread, as heavy work would. On the virtual clock it only moves time.
---@param ms number
function loophost.block(ms) end

---Callers share the promise, and no scope owns it.
---@return loophost.Promise # Of the next frame's time, and the time since the frame before.
---@nodiscard
function loophost.nextFrame() end

---Lets a timer keep the loop alive, as it does at first.
---@param id integer
---@return boolean # False if the id is spent.
function loophost.ref(id) end

---Lets the loop end while this timer is pending.
---@param id integer
---@return boolean # False if the id is spent.
function loophost.unref(id) end

---Starts a timer's delay again from now.
---@param id integer
---@return boolean # False if the id is spent.
function loophost.refresh(id) end

---@return loophost.Pending[] # What keeps the loop alive.
---@nodiscard
function loophost.pending() end

---@param event string
---| "uncaughtException" # fn(err, origin)
---| "unhandledRejection" # fn(reason, promise)
---| "rejectionHandled" # fn(promise)
---| "beforeExit" # fn(status)
---| "exit" # fn(status)
---| "SIGINT" # or the name of another signal
---@param fn loophost.Callback
---@return fun() remove
function loophost.on(event, fn) end

---Makes a scope inside the current one.
---@param options? loophost.ScopeOptions
---@return loophost.Scope
---@nodiscard
function loophost.scope(options) end

---@return loophost.Scope? # The one that is running.
---@nodiscard
function loophost.currentScope() end

---Calls `fn(...)` as an async function in a new scope. The first failure there cancels the rest.
---@param fn (async fun(...: any): ...: any)|loophost.Callback
---@param ... any
---@return loophost.Promise # Of its values, once all that it started has ended.
function loophost.group(fn, ...) end

---@param fn (async fun())|loophost.Callback Runs to its end, even after a cancel.
---@return any # For a `<close>` variable.
---@nodiscard
function loophost.defer(fn) end

---@param capacity? number How many messages it stores. Default: 0.
---@param onClose? loophost.Callback
---@return loophost.Channel
---@nodiscard
function loophost.channel(capacity, onClose) end

---@param count integer
---@return loophost.Semaphore
---@nodiscard
function loophost.semaphore(count) end

---@return loophost.Task[] # The suspended async functions, the oldest first.
---@nodiscard
function loophost.tasks() end

---The text of an error, with the async functions that awaited it.
---@param err any A rejected promise, or the error as this is the message handler of `xpcall`.
---@return string
---@nodiscard
function loophost.traceback(err) end

---Calls `fn(...)` outside every scope, and returns its values.
---@param fn loophost.Callback
---@param ... any
---@return any ...
function loophost.unscoped(fn, ...) end

---Tells the reason that a cancelled scope gives from a failure.
---@param reason any
---@return boolean
---@nodiscard
function loophost.isCancelled(reason) end

---@return loophost.EventTarget
---@nodiscard
function loophost.events() end

---Writes through the proxy go to `t`, and reach `fn` in batches, in a microtask.
---@generic T: table
---@param t T
---@param fn fun(changes: loophost.Change[])|loophost.Callback
---@return T proxy
---@return fun() disconnect
function loophost.observe(t, fn) end

return loophost

---@meta _

---A function, or any value with `__call`.
---@alias loophost.Callback function|table|userdata

---@alias loophost.Resolve fun(...: any)
---@alias loophost.Reject fun(reason: any)
---@alias loophost.OnCancel fun(takeBack: loophost.Callback)
---@alias loophost.Executor
---| fun(resolve: loophost.Resolve, reject: loophost.Reject, onCancel: loophost.OnCancel)

---A failure that the library made. It reads well under `tostring`.
---@class loophost.Error
---@field code string Such as `"ETIMEDOUT"`.
---@field message string
---@field errors? any[] The reasons, from `Promise.any`.

---Any number of values, or one reason, that will be known later.
---@class loophost.Promise
local promise = {}

---JavaScript's `then`. A missing handler passes the outcome on.
---@param onFulfilled? loophost.Callback Gets the values.
---@param onRejected? loophost.Callback Gets the reason.
---@return loophost.Promise # Of what the handler returns or raises.
function promise:andThen(onFulfilled, onRejected) end

---@param onRejected loophost.Callback Gets the reason.
---@return loophost.Promise
function promise:catch(onRejected) end

---Calls `fn` with no arguments on either outcome, and keeps that outcome unless `fn` fails.
---@param fn? loophost.Callback
---@return loophost.Promise
function promise:finally(fn) end

---Gives the same outcome, or rejects with the code `"ETIMEDOUT"` if `ms` pass first. Right on a
---group or an operation, it stops that first. An async function goes on.
---@param ms number
---@return loophost.Promise
function promise:timeout(ms) end

---@return "pending"|"fulfilled"|"rejected"
---@nodiscard
function promise:status() end

---@class loophost.PromiseLibrary
Promise = {}

---Calls `executor` at once. An error in it rejects the promise.
---@param executor loophost.Executor|loophost.Callback
---@return loophost.Promise
function Promise.new(executor) end

---@return loophost.Promise promise
---@return loophost.Resolve resolve
---@return loophost.Reject reject
function Promise.withResolvers() end

---If the first value is a promise or a thenable, it is adopted.
---@param ... any
---@return loophost.Promise
function Promise.resolve(...) end

---@param reason any
---@return loophost.Promise
function Promise.reject(reason) end

---Calls `fn(...)` at once.
---@param fn loophost.Callback
---@param ... any
---@return loophost.Promise # Of what it returns or raises.
function Promise.try(fn, ...) end

---Fulfils with the extra values after `ms` milliseconds.
---@param ms? number
---@param ... any
---@return loophost.Promise
function Promise.delay(ms, ...) end

---Fulfils with a list of each promise's first value, or takes the earliest rejection.
---@param list any[] Promises and plain values; `list.n` is honoured.
---@return loophost.Promise
function Promise.all(list) end

---Fulfils with a list of `{ status =, value = }` and `{ status =, reason = }`.
---@param list any[] Promises and plain values; `list.n` is honoured.
---@return loophost.Promise
function Promise.allSettled(list) end

---Takes the earliest fulfilment, or rejects with an error whose `errors` lists every reason.
---@param list any[] Promises and plain values; `list.n` is honoured.
---@return loophost.Promise
function Promise.any(list) end

---Takes the earliest outcome.
---@param list any[] Promises and plain values; `list.n` is honoured.
---@return loophost.Promise
function Promise.race(list) end

---Runs each function in a group. Takes the earliest outcome, once the others have been stopped.
---@param functions ((async fun(): ...: any)|loophost.Callback)[]
---@return loophost.Promise
function Promise.first(functions) end

---Calls `fn` as an async function for each element, in a group.
---@param list any[]
---@param fn (async fun(value: any, index: integer): any)|loophost.Callback
---@param limit? number How many run at a time. Default: all.
---@return loophost.Promise # Of the list of results, in order.
function Promise.map(list, fn, limit) end

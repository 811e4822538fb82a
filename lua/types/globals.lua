---@meta _

---Calls `fn(...)` once, after `ms` milliseconds.
---@param fn loophost.Callback
---@param ms? number Nil, negative or NaN is 0.
---@param ... any
---@return integer id
function setTimeout(fn, ms, ...) end

---Calls `fn(...)` every `ms` milliseconds.
---@param fn loophost.Callback
---@param ms? number Nil, negative or NaN is 0.
---@param ... any
---@return integer id
function setInterval(fn, ms, ...) end

---Calls `fn(...)` once the loop has looked for I/O.
---@param fn loophost.Callback
---@param ... any
---@return integer id
function setImmediate(fn, ...) end

---Calls `fn` in the next frame, with the frame's time and the time since the frame before.
---@param fn fun(time: number, dt: number)|loophost.Callback
---@return integer id
function requestAnimationFrame(fn) end

---@param id? integer Nil or a spent id does nothing.
function clearTimeout(id) end

---@param id? integer Nil or a spent id does nothing.
function clearInterval(id) end

---@param id? integer Nil or a spent id does nothing.
function clearImmediate(id) end

---@param id? integer Nil or a spent id does nothing.
function cancelAnimationFrame(id) end

---Calls `fn(...)` when the running callback has returned, before microtasks.
---@param fn loophost.Callback
---@param ... any
function nextTick(fn, ...) end

---Puts `fn` in the queue of promise handlers.
---@param fn loophost.Callback
function queueMicrotask(fn) end

---Makes a function that runs `fn` at once, up to its first `await`, and returns a promise.
---@param fn (async fun(...: any): ...: any)|loophost.Callback
---@return fun(...: any): loophost.Promise
---@nodiscard
function async(fn) end

---Suspends until `x` settles, then returns its values or raises its reason.
---@async
---@param x any
---@return any ...
function await(x) end

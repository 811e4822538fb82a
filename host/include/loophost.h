// loophost: JavaScript's event loop for Lua 5.4. This header is the manual of the C API.
//
//     static lh_config config; // all zero, in C and in C++
//     config.clock = LH_CLOCK_HOST;
//     config.on_error = log_error;
//     lh_loop *loop = lh_attach(L, &config);
//     lh_budget two_ms = {2, 0};
//     if (luaL_loadfile(L, "game.lua") == LUA_OK) lh_main(loop, L, 0);
//     while (playing) {
//         lh_advance(loop, frame_ms);
//         lh_frame(loop);
//         lh_step(loop, &two_ms);
//     }
//     lh_free(loop);
//
// What holds for every function here:
// - It never exits, prints or raises a Lua error. It fails by returning false, 0 or NULL. If a
//   result or an event is lost for want of memory, the loop also reports an uncaught error.
// - It belongs to the thread that runs the Lua state, but for lh_post and lh_interrupt. Loops share
//   nothing, so each thread can have its own.
// - Where it takes `L`, that is the Lua thread whose stack holds the values: the main one, or the
//   one that your C function was given. It pops what it says it pops even when it fails.
// - Keep no `L` beyond the call that gave it to you, but lh_state's and that of lh_main's script.
//   Any other may be a coroutine that is collected, or that goes on to run another async function.
// - Times are milliseconds.
//
// In C++, no exception may leave a callback, or a C function that a script calls: neither Lua nor
// the loop can clean up behind one, whichever language Lua was compiled as. Catch std::exception,
// copy its message to a char array, and call luaL_error after the catch block. Do not catch (...)
// around a call into a Lua that was compiled as C++, since its errors and yields are exceptions.
#ifndef LOOPHOST_H
#define LOOPHOST_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

#define LH_VERSION "0.3.0"

#ifdef __GNUC__
#define LH_API __attribute__((visibility("default")))
#else
#define LH_API
#endif

typedef struct lh_loop lh_loop;

// A scope owns work: see "Scopes" below.
typedef struct lh_scope lh_scope;

// Names a timer, a task, a hold or a promise; scripts see the same numbers. An id is positive and
// never used again in its Lua state, so a spent one is harmless. 0 means failure.
typedef int64_t lh_id;

// ---- Making and freeing a loop ----

typedef enum lh_profile { LH_PROFILE_NODE, LH_PROFILE_NODE10, LH_PROFILE_BROWSER } lh_profile;

typedef enum lh_clock {
    LH_CLOCK_REAL,    // the system's monotonic clock
    LH_CLOCK_VIRTUAL, // jumps to the next deadline instead of waiting
    LH_CLOCK_HOST     // moves only as far as lh_advance and lh_jump allow
} lh_clock;

typedef enum lh_error_kind {
    LH_UNCAUGHT_ERROR,
    LH_UNHANDLED_REJECTION,
    LH_CONTAINED_ERROR, // either of those, for a value with the metafield __nonfatal, such as the
                        // failure of one peer of a server: worth a line in the log, and no more
    LH_STALLED,         // no work is left, and the function given to lh_main still awaits
    LH_WATCHDOG,        // a callback ran past lh_config.watchdog_ms
    LH_INTERRUPTED      // by lh_interrupt
} lh_error_kind;

typedef struct lh_error {
    lh_error_kind kind;
    bool fatal;            // the runtime that the profile follows would exit here
    const char *message;   // the error value as text
    const char *traceback; // lines with no final newline; "" if there is no place to show
    lh_scope *scope;       // whose work failed; NULL outside every scope
} lh_error;

// Zero is the default of every field.
typedef struct lh_config {
    lh_profile profile;
    lh_clock clock;

    // Leaves the globals alone; scripts then reach everything through require "loophost".
    bool no_globals;

    // Stops any one callback that runs longer than this, with an LH_WATCHDOG error that no pcall
    // can swallow; lh_call and lh_main count as callbacks. It is a Lua count hook, which slows
    // tight loops, and calls your own hook too. lua/limits.md lists what it cannot reach. It also
    // stops ticks and microtasks that go on queueing each other for this long, across steps, as one
    // error, and clears an interval that it has stopped three times in a row. Default: no limit,
    // and no hook.
    double watchdog_ms;

    // Gets each error that no script handled, after which the loop goes on. The strings last for
    // the call. Default: lh_step returns LH_ERROR for each.
    void (*on_error)(void *user, const lh_error *error);

    // Says that lh_post has made work, or that I/O has since you last asked lh_timeout, so that
    // another loop in charge can stop sleeping and call lh_step. It runs on the posting thread, or
    // on one that watches the I/O.
    void (*on_wake)(void *user);

    void *user;

    // How much of the C stack nested async calls may take before they raise an error. The thread
    // needs about 400 KiB more, for Lua's own nesting. Default: 512 KiB.
    size_t stack_bytes;
} lh_config;

// Optional: as luaL_newstate, but with the allocator of the loophost command, which is far quicker
// than malloc for promises, closures and small tables. lua_close frees it. It takes memory from the
// system 2 MiB at a time, keeps up to 16 MiB that is unused, and aligns blocks to 8 bytes. An
// allocator that you set later must pass its calls on to the one from lua_getallocf.
LH_API lua_State *lh_new_state(void);

// Gives a Lua state its loop, the module "loophost" and the globals. `config` may be NULL.
// Returns NULL if memory ran out, the config is invalid, or the state already has a loop or is
// still inside a step of one that was freed.
LH_API lh_loop *lh_attach(lua_State *L, const lh_config *config);

// The loop of a Lua state, or NULL.
LH_API lh_loop *lh_get(lua_State *L);

// The main thread of the loop's Lua state.
LH_API lua_State *lh_state(const lh_loop *loop);

// The profile in force.
LH_API lh_profile lh_get_profile(const lh_loop *loop);

// As users write it, such as "node10"; NULL past the last.
LH_API const char *lh_profile_name(lh_profile profile);

// Drops all pending work without running any script, and releases every callback's data. A script
// that uses the loop afterwards gets a Lua error. It may be called from a callback. lua_close does
// the same, so call this before it or not at all; stop your posting threads before either.
LH_API void lh_free(lh_loop *loop);

// ---- Running ----

typedef enum lh_status {
    LH_IDLE,    // nothing keeps the loop alive
    LH_WAITING, // work is pending, but none is ready: see lh_timeout
    LH_BUSY,    // the budget ran out or the step was stopped: step again
    LH_ERROR    // see lh_last_error; the next step goes on from here
} lh_status;

// A step ends at whichever limit comes first. A job is one callback, microtasks included.
typedef struct lh_budget {
    double ms;    // checked between jobs; default: no limit
    int64_t jobs; // default: a million, so that a step always ends
} lh_budget;

// Runs the work that is ready, and never waits. `budget` may be NULL. The next step resumes at the
// very job where this one stopped, so budgets do not change the order. Once work has kept the loop
// busy for 32 turns in a row, as an endless setImmediate chain does, it gets one turn a step, or on
// LH_CLOCK_HOST one a millisecond. From inside a callback this does nothing and returns LH_BUSY.
LH_API lh_status lh_step(lh_loop *loop, const lh_budget *budget);

// Steps and sleeps until no work is left, with "beforeExit" handlers given their chance to make
// more. Returns LH_IDLE; LH_ERROR; LH_BUSY after lh_stop, an interrupt or a lack of memory; or
// LH_WAITING if there is no hold to wait for and LH_CLOCK_HOST must move first.
LH_API lh_status lh_run(lh_loop *loop);

// From a callback, on_error included: makes the step or run return after the current job.
LH_API void lh_stop(lh_loop *loop);

// Stops the running script and the step, with an LH_INTERRUPTED error that shows where it was; it
// has the watchdog's blind spots. Safe in a signal handler on the loop's thread, and from another
// thread. To reach running Lua code from another thread, or in a plain coroutine, it needs the loop
// to have a watchdog (INFINITY will do). The <close> variables of async functions get a second to
// close, unless you call this again; at a `defer`, the rest waits for later steps or lh_shutdown.
LH_API void lh_interrupt(lh_loop *loop);

// As lh_interrupt, but it lets the running task and its checkpoint end first, as a signal should.
// Called again before they have, it interrupts them after all, unless clean-up is running.
LH_API void lh_interrupt_soon(lh_loop *loop);

// The error for which a step last returned LH_ERROR; valid until the next step.
LH_API const lh_error *lh_last_error(const lh_loop *loop);

// Ends the scripts in good order, as after Ctrl-C or a fatal error: cancels all work, closes every
// suspended async function, and runs the loop until their deferred clean-up has ended. False if
// it was interrupted, or took more than `grace_ms` of real time: each clean-up then ends at its
// next await, and an error names them. Holds that belong to no scope stay.
LH_API bool lh_shutdown(lh_loop *loop, double grace_ms);

// Reports the errors that have happened and were not yet handled or reported, and drops the ticks
// and microtasks that are queued. Calls the "exit" handlers, once, and returns the status for the
// process: `status` if that is not 0, else what a script put in loophost.exitCode, else 0. With no
// on_error, an error in a handler turns that 0 into 1, and lh_last_error describes it.
LH_API int lh_finish(lh_loop *loop, int status);

// ---- Time and frames ----

// What scripts see as loophost.now().
LH_API double lh_now(lh_loop *loop);

// How long you may sleep before the next step: 0 if one is due, negative if nothing is due at
// any time. Ask again after any call into Lua, which may have set a timer.
LH_API double lh_timeout(lh_loop *loop);

// Lets LH_CLOCK_HOST move on by `ms`. Steps then pass through each deadline in turn, so the order
// and count of timers do not depend on the frame rate. Fractions add up without drift.
LH_API void lh_advance(lh_loop *loop, double ms);

// How far the scripts' time is behind LH_CLOCK_HOST. It grows while they need more than their
// budget; lh_jump(loop, 0) ends it.
LH_API double lh_lag(lh_loop *loop);

// Moves LH_CLOCK_HOST on by `ms` at once, as after a load screen: each overdue timer fires once,
// and overdue frames become one.
LH_API void lh_jump(lh_loop *loop, double ms);

// Makes a frame: the next step runs the requestAnimationFrame callbacks, after the timers that are
// due. On LH_CLOCK_HOST each frame keeps its time, so scripts that lag run every frame, in slow
// motion. Until the first call, a loop on the real or virtual clock makes 60 frames a second
// itself.
LH_API void lh_frame(lh_loop *loop);

// ---- Work from C ----
// It belongs to the scope that is current, as work from Lua does.

typedef struct lh_callback {
    // Runs protected, with a stack of its own; a Lua error that it raises is an uncaught error.
    void (*run)(lua_State *L, void *data);
    // Optional. Called exactly once, when the loop is done with `data`: whether `run` was called or
    // not, and also when the function that was given the callback fails. It must not call into Lua
    // or the loop.
    void (*release)(void *data);
    void *data;
} lh_callback;

typedef enum lh_queue_kind {
    LH_TICK,
    LH_MICROTASK,
    LH_PENDING, // results that were known when they were asked for
    LH_POLL,    // results that came from outside
    LH_IMMEDIATE,
    LH_CLOSE,
    LH_FRAME
} lh_queue_kind;

// Queues a callback. Ticks and microtasks cannot be cleared: their id only says that this worked.
LH_API lh_id lh_queue(lh_loop *loop, lh_queue_kind queue, lh_callback callback);

// As lh_queue, but in the scope of the hold or promise `owner`. Fails if that is spent.
LH_API lh_id lh_queue_as(lh_loop *loop, lh_id owner, lh_queue_kind queue, lh_callback callback);

// Says that a task of LH_POLL cannot overtake the others of `source`, as two reads of one socket
// cannot; the race explorer then keeps them in order. lh_queue_as makes its owner the source.
LH_API bool lh_set_source(lh_loop *loop, lh_id task, lh_id source);

LH_API lh_id lh_set_timeout(lh_loop *loop, double ms, lh_callback callback);
LH_API lh_id lh_set_interval(lh_loop *loop, double ms, lh_callback callback);

// Drops a timer, task or hold. A promise is let go, and stays pending. False if the id is spent.
LH_API bool lh_clear(lh_loop *loop, lh_id id);

// Says whether `id` keeps the loop alive, as it does at first. False if the id is spent.
LH_API bool lh_set_ref(lh_loop *loop, lh_id id, bool keeps_alive);

// True until `id` is spent.
LH_API bool lh_is_pending(const lh_loop *loop, lh_id id);

// From any thread: queues a callback for the poll phase, outside every scope. Each thread's posts
// run in order, and none is lost or merged. Take a hold to keep lh_run waiting for them.
LH_API bool lh_post(lh_loop *loop, lh_callback callback);

// Stands for something outside, such as a socket or a thread, until lh_clear. It keeps the loop
// alive, and the virtual clock at real speed. loophost.pending() lists it as `what`, a string that
// must outlive it. If its scope is cancelled, the id is spent and `on_cancel.run`, if any, is
// called, once the scope's clean-up has ended. It finds on its stack a text such as "the group at
// a.lua:3", or nil. In a scope that is cancelled already, it is called before this returns.
LH_API lh_id lh_hold(lh_loop *loop, const char *what, lh_callback on_cancel);

// Pushes a new promise, which is also a hold until you settle it; on failure, pushes nothing.
// With an `on_cancel.run`, the work counts as one that can be taken back: it is also cancelled when
// p:timeout(ms) expires and nothing else waits for it.
LH_API lh_id lh_promise(lh_loop *loop, lua_State *L, const char *what, lh_callback on_cancel);

// Pops `count` values, or one reason, and settles the promise. False if the id is spent.
LH_API bool lh_resolve(lh_loop *loop, lua_State *L, lh_id promise, int count);
LH_API bool lh_reject(lh_loop *loop, lua_State *L, lh_id promise);

// Whether all that waited for the promise has given up, as after a time-out or a cancel. A
// rejection would then reach nobody, so a failure that matters needs lh_report.
LH_API bool lh_is_forsaken(lh_loop *loop, lh_id promise);

// Says that the work of a hold or promise takes time to end, as a child process does. When a stop
// or a time-out ends it, `on_cancel.run` only asks it to, and the id stays valid. That stop is over
// when you spend the id: with lh_clear or lh_resolve, or with lh_reject for a failure. Until then
// lh_queue_as still works, and its tasks run outside every scope. A grace time that runs out spends
// the id. With `outlasts_timeouts`, only a stop of its scope asks it to end.
LH_API bool lh_set_lingering(lh_loop *loop, lh_id id, bool outlasts_timeouts);

// For a __close handler: runs the callback now, or during a stop when the scope's holds close, so
// that clean-up can use the object until then.
LH_API bool lh_close_last(lh_loop *loop, lh_callback callback);

// Replaces the function on top with a __close metamethod that calls it with the closed value, as a
// `defer` would. So it may return a promise, and the block waits for that. On failure, pops it.
LH_API bool lh_push_deferred_close(lh_loop *loop, lua_State *L);

// A request is a promise for a value that must not be lost, such as a line of input. Keep the value
// until the loop asks for it. Both functions are optional, and get the `data` of `on_cancel`.
typedef struct lh_request {
    // Hears that the request is no longer wanted, as after a lost race or in a pause, or that it is
    // again. It may call the loop, but not Lua. An unwanted request keeps nothing alive, and its id
    // is spent once its promise is garbage.
    void (*on_wanted)(void *data, bool is_wanted);
    // After lh_offer, once no tick or microtask is queued: takes the value from its source and
    // settles the promise, or does nothing if there is none after all.
    void (*take)(lua_State *L, void *data);
} lh_request;

// Makes a new promise a request, which is wanted at first. `functions` must outlive it.
LH_API bool lh_set_request(lh_loop *loop, lh_id promise, const lh_request *functions);

// Says that there is a value for the request. The oldest wanted request that has one is served
// first. The offer is good for one `take`, and lapses if the request is or becomes unwanted.
LH_API bool lh_offer(lh_loop *loop, lh_id request);

// As lh_resolve, for values that you have taken already and that must not be lost. In a scope, the
// promise gets them as a request would: once something waits for it and the microtasks have
// drained. If the scope is cancelled before that, `give_back.run` finds them on its stack.
LH_API bool lh_lend(lh_loop *loop, lua_State *L, lh_id promise, int count, lh_callback give_back);

// Pops a function and its `count` arguments, and calls it as an async function: it runs now, up to
// its first await. When it has settled, `done.run` finds on its stack `true` and the values, or
// `false`, the reason and a traceback. With no `done.run`, a failure is an unhandled rejection.
LH_API bool lh_call(lh_loop *loop, lua_State *L, int count, lh_callback done);

// As lh_call, for a main script: a failure is an uncaught error at once, the script may call
// loophost.run, and lh_run reports an await in it that can never finish. Its coroutine lasts as
// long as the loop, and runs nothing else.
LH_API bool lh_main(lh_loop *loop, lua_State *L, int count);

// Pushes a new event target, as loophost.events() does; on failure, pushes nothing.
LH_API bool lh_push_events(lh_loop *loop, lua_State *L);

// Pops `count` arguments, and delivers them as an event of `type` to the target at stack index
// `target`: a task of the poll phase, with a checkpoint after each listener. With `target` 0, the
// listeners are the handlers set with loophost.on.
// On LH_CLOCK_HOST it keeps its time, as a frame does, unless a callback of the loop sends it.
LH_API bool lh_dispatch(lh_loop *loop, lua_State *L, int target, const char *type, int count);

// Whether lh_dispatch would find a listener.
LH_API bool lh_has_listeners(lh_loop *loop, lua_State *L, int target, const char *type);

// ---- Scopes ----
// A scope is a Lua value, and its address is valid while that is alive. One that you have only from
// lh_current_scope or an lh_error may be entered, paused or cancelled only for that time.

// Pushes a new scope inside the current one; on failure, pushes nothing. `name` is copied, and may
// be NULL.
LH_API lh_scope *lh_push_scope(lh_loop *loop, lua_State *L, const char *name, void *data);

// The scope at a stack index, or NULL.
LH_API lh_scope *lh_to_scope(lh_loop *loop, lua_State *L, int index);

// The scope that is running, or NULL. This and the next two only read a field or two, so a Lua
// allocator may call them.
LH_API lh_scope *lh_current_scope(const lh_loop *loop);

// Its name or data, or else that of the nearest scope around it that has one. They take NULL.
LH_API const char *lh_scope_name(const lh_scope *scope);
LH_API void *lh_scope_data(const lh_scope *scope);

// Runs the callback now, in the scope, so that all it starts belongs to that: lh_main for a mod's
// script, say. With NULL, it runs outside every scope. False if the scope is cancelled.
LH_API bool lh_enter(lh_loop *loop, lh_scope *scope, lh_callback callback);

// As scope:pause() or scope:resume(), and scope:cancel(), which runs the scripts' clean-up.
LH_API bool lh_set_paused(lh_loop *loop, lh_scope *scope, bool is_paused);
LH_API bool lh_cancel(lh_loop *loop, lh_scope *scope);

// As scope:cancel(graceMs): clean-up that is still running after that time on the loop's clock is
// cut short, and reported as an error of the scope.
LH_API bool lh_cancel_within(lh_loop *loop, lh_scope *scope, double grace_ms);

// As scope:setSpeed(). False for a speed that is not from 0 to a million.
LH_API bool lh_set_speed(lh_loop *loop, lh_scope *scope, double speed);

// Measures the scope from now on. Once it has used `ms` of a step, it is paused until the next, so
// that only its own time runs slow; INFINITY only measures. False unless `ms` is above 0.
LH_API bool lh_set_budget(lh_loop *loop, lh_scope *scope, double ms);

// As scope:usage(): the time and the jobs that a measured scope has used in all.
LH_API lh_budget lh_usage(lh_loop *loop, const lh_scope *scope);

// ---- Parts that you ask for ----

// Lets scripts require loophost.spec, with the race explorer and the traces. A program that links
// statically and never calls this holds none of them.
LH_API bool lh_open_kit(lh_loop *loop);

// Traces the loop's scripts to `path`, a .html page or a .json file, as the command's --trace does.
// NULL ends the trace and completes its file, as a new path or lua_close also does. On failure,
// on_error is told why. Needs lh_open_kit.
LH_API bool lh_trace(lh_loop *loop, const char *path);

// Lets scripts require loophost.fs, .net, .process and .worker, and handle signals. This is the
// only function that needs libuv; a library built without it lacks the function.
// Free the loop before the process exits, or a file call that waits on a pipe holds that up.
LH_API bool lh_open_io(lh_loop *loop);

// What the poll phase waits on. lh_open_io sets one; write your own for another kind of I/O.
typedef struct lh_backend {
    // Waits up to `ms` (0: not at all; negative: with no limit), and queues what has completed,
    // with lh_queue_as. It must not run Lua code or raise. Called only while there is a hold.
    void (*poll)(void *data, double ms);
    // Makes `poll` return, now or at its next call. Called from any thread or a signal handler.
    void (*wake)(void *data);
    // Optional. Told when loophost.on gets its first handler for the signal `name`, and when the
    // last is removed. Returns false for a name that it cannot watch.
    bool (*watch)(void *data, const char *name, bool wanted);
    // Optional. Called once as the loop is freed, after every callback has been released.
    void (*close)(void *data);
    // Optional. Called from lh_timeout, for a host with an on_wake: has that called once, when
    // `poll` would find something. Returns how long the host may sleep at most; negative: no limit.
    double (*stand_by)(void *data, void (*on_wake)(void *user), void *user);
    void *data;
    // Optional. Tells of each hold that can end only through something that a script of this state
    // has yet to do, such as a read whose other end is also here. A scenario's virtual clock jumps
    // when all its holds are such.
    void (*list_idle)(void *data, void (*tell)(void *user, lh_id hold), void *user);
} lh_backend;

// Fails if the loop already has a back end.
LH_API bool lh_set_backend(lh_loop *loop, const lh_backend *backend);

// For a back end: whether reading or writing a whole file takes a turn for each system call, as in
// Node 10 and in a replay key of version 1.
LH_API bool lh_splits_file_calls(const lh_loop *loop);

// Gives on_error a failure that no script can hear of any more. It leaves Lua alone, so a back end
// may call it from `close`.
LH_API void lh_report(lh_loop *loop, const char *message);

// What require "loophost" calls. If the state has no loop, it attaches one with no globals, which
// scripts drive with loophost.run or loophost.driver.
LH_API int luaopen_loophost(lua_State *L);

#ifdef __cplusplus
}
#endif

#endif

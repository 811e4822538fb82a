#include "bind/failure.h"

#include "bind/async.h"
#include "bind/events.h"
#include "bind/traceback.h"

#include <string.h>

#define NO_MEMORY "not enough memory"

// The kind is kept with this added if the failure stops even a profile that would go on.
#define ALWAYS_FATAL 0x100

#define CALLS_FOR_A_REPORT 10
#define MOST_SHOWN_FIELDS 8

static int push_raw_field(lua_State *L, int index, const char *name) {
    lua_pushstring(L, name);
    return lua_rawget(L, index);
}

static int error_to_string(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 1);
    push_raw_field(L, 1, "code");
    push_raw_field(L, 1, "message");
    const char *code = luaL_tolstring(L, 2, NULL);
    lua_pushfstring(L, "%s: %s", code, luaL_tolstring(L, 3, NULL));
    if (push_raw_field(L, 1, "errors") == LUA_TTABLE && lua_rawgeti(L, -1, 1) != LUA_TNIL)
        lua_pushfstring(L, "%s; the first with: %s", lua_tostring(L, 6),
                        luaL_tolstring(L, -1, NULL));
    else
        lua_settop(L, 6);
    return 1;
}

void push_error(Runtime *rt, lua_State *L, const char *code, const char *message) {
    lua_createtable(L, 0, 2);
    lua_pushstring(L, code);
    lua_setfield(L, -2, "code");
    lua_pushstring(L, message);
    lua_setfield(L, -2, "message");
    shelf_set_metatable(rt, L, SHELF_ERROR_META);
}

// Lua makes these strings outside any protected call. If memory ran out there, the error would go
// to the main thread, past every frame of ours. A short string that exists needs no memory.
static void keep_lua_messages(Runtime *rt, lua_State *L) {
    static const char *const messages[] = {"cannot resume dead coroutine",
                                           "cannot resume non-suspended coroutine",
                                           "C stack overflow", "error in error handling"};
    int count = sizeof messages / sizeof *messages;
    for (int i = 0; i < count; i++) lua_pushstring(L, messages[i]);
    pack_values(L, count);
    shelf_set(rt, L, SHELF_LUA_MESSAGES);
}

void failures_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__tostring", error_to_string}, {NULL, NULL}};
    runtime_add_class(rt, L, SHELF_ERROR_META, "Error", NULL, metamethods);
    push_error(rt, L, "ECANCELED", "the work was cancelled");
    shelf_set(rt, L, SHELF_CANCELLATION);
    // Made now, because reporting an error must not allocate.
    lua_pushliteral(L, "__nonfatal");
    shelf_set(rt, L, SHELF_NONFATAL);
    lua_pushliteral(L, NO_MEMORY);
    shelf_set(rt, L, SHELF_NO_MEMORY);
    keep_lua_messages(rt, L);
}

// An address says nothing, so a table that has no text of its own is shown by its first fields.
static int fields_to_text(lua_State *L) {
    enum { TABLE = 1, TEXT, KEY, VALUE };
    lua_settop(L, TABLE);
    lua_pushliteral(L, "a table {");
    lua_pushnil(L);
    for (int count = 0; lua_next(L, TABLE); count++) {
        const char *key = luaL_tolstring(L, KEY, NULL), *value = luaL_tolstring(L, VALUE, NULL);
        lua_pushfstring(L, count < MOST_SHOWN_FIELDS ? "%s%s %s = %s" : "%s%s ...",
                        lua_tostring(L, TEXT), count ? "," : "", key, value);
        lua_replace(L, TEXT);
        if (count == MOST_SHOWN_FIELDS) break;
        lua_settop(L, KEY);
    }
    lua_pushfstring(L, "%s }", lua_tostring(L, TEXT));
    return 1;
}

static int value_to_text(lua_State *L) {
    if (lua_istable(L, 1) && luaL_getmetafield(L, 1, "__tostring") == LUA_TNIL)
        return push_raw_field(L, 1, "message") == LUA_TSTRING ? 1 : fields_to_text(L);
    luaL_tolstring(L, 1, NULL);
    return 1;
}

void trace_to_text(lua_State *L) {
    bool is_empty = lua_rawlen(L, -1) == 0;
    lua_pushfstring(L, "%s%s",
                    is_empty ? "" : "stack traceback:", is_empty ? "" : lua_tostring(L, -1));
    lua_remove(L, -2);
}

// value, trace -> message, traceback
static int failure_to_text(lua_State *L) {
    lua_pushcfunction(L, value_to_text);
    lua_pushvalue(L, 1);
    int status = lua_pcall(L, 1, 1, 0);
    if (status != LUA_OK && status != LUA_ERRMEM)
        lua_pushfstring(L, "(a %s value whose __tostring failed)", luaL_typename(L, 1));
    int message = lua_gettop(L);
    // An error that stands for another, as a worker's does, brings that one's traceback.
    if (!lua_istable(L, 1) || push_raw_field(L, 1, "traceback") != LUA_TSTRING) {
        lua_settop(L, message);
        lua_pushvalue(L, 2);
        trace_to_text(L);
    }
    return 2;
}

// Pops a failure, and leaves the two strings that the result points to.
static lh_error describe(lua_State *L, const Profile *profile, int kind) {
    lh_error error = {.kind = kind & ~ALWAYS_FATAL, .message = NO_MEMORY, .traceback = ""};
    lua_pushcfunction(L, failure_to_text);
    lua_insert(L, -3);
    if (lua_pcall(L, 2, 2, 0) == LUA_OK) {
        error.message = lua_tostring(L, -2);
        error.traceback = lua_tostring(L, -1);
    } else {
        lua_pushnil(L);
    }
    error.fatal = (kind & ALWAYS_FATAL) || strcmp(error.message, NO_MEMORY) == 0 ||
                  (kind == LH_UNCAUGHT_ERROR && profile->stops_on_error) ||
                  (kind == LH_UNHANDLED_REJECTION && profile->stops_on_rejection) ||
                  kind == LH_STALLED || kind == LH_INTERRUPTED;
    return error;
}

static Loop *failing_loop(Runtime *rt) {
    Loop *loop = current_loop(rt);
    return loop->schedule.batch ? loop : &rt->base; // a scenario's loop may be gone
}

void report_no_memory(Runtime *rt) {
    failing_loop(rt)->out_of_memory = true;
    call_attention(rt);
}

// Lua keeps one copy of so short a string.
static bool is_no_memory(Runtime *rt, lua_State *L, int index) {
    return lua_topointer(L, index) == lua_topointer(rt->shelf, SHELF_NO_MEMORY);
}

void ignore_failure(Runtime *rt, lua_State *L) {
    if (is_no_memory(rt, L, -2)) report_no_memory(rt);
    lua_pop(L, 2);
}

// value, trace, kind, runtime
static int enqueue_failure(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 4);
    Loop *loop = failing_loop(rt);
    lua_pop(L, 1);
    values_reserve(rt, L, &loop->failures, 3);
    values_add(L, &loop->failures, 3);
    loop->failure_count++;
    return 0;
}

static void deliver(Runtime *rt, lua_State *L, int kind) {
    Loop *loop = failing_loop(rt);
    if (rt->closed || rt->abort) { // an abort is reported once, when it has unwound
        lua_pop(L, 2);
        return;
    }
    if (kind <= LH_UNHANDLED_REJECTION && lua_getmetatable(L, -2)) {
        shelf_push(rt, L, SHELF_NONFATAL);
        if (lua_rawget(L, -2) != LUA_TNIL) kind = LH_CONTAINED_ERROR;
        lua_pop(L, 2);
    }
    if (rt->config.on_error && (!loop->raises || kind == LH_CONTAINED_ERROR)) {
        lh_error error = describe(L, &loop->schedule.profile, kind);
        if (!rt->closed) rt->config.on_error(rt->config.user, &error);
        lua_pop(L, 2);
        return;
    }
    lua_pushcfunction(L, enqueue_failure);
    lua_insert(L, -3);
    lua_pushinteger(L, kind);
    lua_pushlightuserdata(L, rt);
    if (lua_pcall(L, 4, 0, 0) != LUA_OK) {
        lua_pop(L, 1);
        loop->out_of_memory = true;
    }
    call_attention(rt);
}

void report_directly(Runtime *rt, lua_State *L, lh_error_kind kind) { deliver(rt, L, (int)kind); }

// value, trace, promise or nil, runtime -> whether a handler took it
static int offer_to_handlers(lua_State *L) {
    Runtime *rt = lua_touserdata(L, 4);
    bool is_rejection = !lua_isnil(L, 3);
    lua_pushvalue(L, 1);
    lua_pushvalue(L, 3);
    bool taken = is_rejection && handlers_call(rt, L, "unhandledRejection", 2, true);
    // Where a rejection would stop the process, Node makes an uncaught error of it.
    if (!taken && (!is_rejection || current_loop(rt)->schedule.profile.stops_on_rejection)) {
        lua_pushvalue(L, 1);
        lua_pushstring(L, is_rejection ? "unhandledRejection" : "uncaughtException");
        taken = handlers_call(rt, L, "uncaughtException", 2, false);
    }
    lua_pushboolean(L, taken);
    return 1;
}

// Pops value, trace, promise or nil.
static void report(Runtime *rt, lua_State *L, lh_error_kind kind) {
    if (!lua_checkstack(L, LUA_MINSTACK)) {
        lua_pop(L, 3);
        report_no_memory(rt);
        return;
    }
    // No handler may take a lack of memory, or an endless queue would collect garbage for ever.
    if (rt->closed || rt->abort || is_no_memory(rt, L, -3)) {
        lua_pop(L, 1);
        deliver(rt, L, (int)kind);
        return;
    }
    lua_pushcfunction(L, offer_to_handlers);
    for (int i = 0; i < 3; i++) lua_pushvalue(L, -4);
    lua_pushlightuserdata(L, rt);
    if (call_traced(rt, L, 4, 1)) {
        bool taken = lua_toboolean(L, -1);
        lua_pop(L, taken ? 4 : 2);
        if (!taken) deliver(rt, L, (int)kind);
        return;
    }
    // The handler itself failed. Both errors are told, in the order in which they happened.
    lua_remove(L, -3);
    lua_rotate(L, -4, 2);
    deliver(rt, L, (int)kind);
    deliver(rt, L, LH_UNCAUGHT_ERROR | ALWAYS_FATAL);
}

void report_uncaught_now(Runtime *rt, lua_State *L) {
    lua_pushnil(L);
    report(rt, L, LH_UNCAUGHT_ERROR);
}

static int nest_calls(lua_State *L) {
    lua_Integer more = lua_tointeger(L, 1);
    lua_pushcfunction(L, nest_calls);
    lua_pushinteger(L, more - 1);
    if (more) lua_call(L, 1, 0);
    return 0;
}

// An overflow of the C stack is caught where there is no room to report it, so that waits for a
// job.
void report_uncaught(Runtime *rt, lua_State *L) {
    luaL_checkstack(L, 2, NULL);
    lua_pushcfunction(L, nest_calls);
    lua_pushinteger(L, CALLS_FOR_A_REPORT);
    if (lua_pcall(L, 1, 0, 0) == LUA_OK) {
        report_uncaught_now(rt, L);
        return;
    }
    lua_pop(L, 1);
    Loop *loop = failing_loop(rt);
    job_add(rt, L, &loop->root, schedule_tick_queue(&loop->schedule), ACTION_REPORT, 2, 0);
}

void report_unhandled(Runtime *rt, lua_State *L, int promise_index) {
    lua_pushvalue(L, promise_index);
    report(rt, L, LH_UNHANDLED_REJECTION);
}

void report_if_stalled(Runtime *rt, lua_State *L, int index) {
    Promise *promise = to_promise(rt, L, index);
    if (!promise || promise->state != PENDING || !promise->is_main) return;
    promise->is_main = false;
    lua_State *thread = async_thread(promise);
    lua_Debug frame = {.currentline = -1};
    for (int level = 1; thread && frame.currentline < 0 && lua_getstack(thread, level, &frame);
         level++)
        lua_getinfo(thread, "Sl", &frame);
    if (frame.currentline < 0) {
        lua_pushliteral(
            L, "the main script waits for a promise that can never settle: no work is left");
        lua_pushnil(L);
    } else {
        lua_pushfstring(L,
                        "%s:%d: this await can never finish: no work is left that could settle it",
                        frame.short_src, frame.currentline);
        trace_push(L, thread, 1);
    }
    report_directly(rt, L, LH_STALLED);
}

static int take(Runtime *rt, lua_State *L, Loop *loop) {
    if (!loop->failure_count) {
        loop->out_of_memory = false;
        shelf_push(rt, L, SHELF_NO_MEMORY);
        lua_pushnil(L);
        return LH_UNCAUGHT_ERROR;
    }
    loop->failure_count--;
    values_take(rt, L, &loop->failures, 3);
    int kind = (int)lua_tointeger(L, -1);
    lua_pop(L, 1);
    return kind;
}

lh_error_kind failure_take(Runtime *rt, lua_State *L, Loop *loop) {
    return take(rt, L, loop) & ~ALWAYS_FATAL;
}

void failure_publish(Runtime *rt, lua_State *L) {
    int kind = take(rt, L, &rt->base);
    rt->last_error = describe(L, &rt->base.schedule.profile, kind);
    shelf_set(rt, L, SHELF_ERROR_TRACEBACK);
    shelf_set(rt, L, SHELF_ERROR_MESSAGE);
}

// Builds tracebacks, and carries each beside its error: see traceback.h.
#include "bind/base/traceback.h"

#include "bind/base/hints.h"

#include <stdlib.h>

#define MOST_LEVELS 30
// A chain of awaits can be a million long; its traceback stops growing here.
#define MOST_CHAIN_BYTES 4096

// Their addresses mark the stack of a function that is passing a failure on.
static const char passed_on, passed_on_by_await;

static void add_integer(luaL_Buffer *text, int number) {
    char digits[16], *end = digits + sizeof digits, *start = end;
    do {
        *--start = (char)('0' + number % 10);
    } while (number /= 10);
    luaL_addlstring(text, start, (size_t)(end - start));
}

static void add_place(luaL_Buffer *text, const char *source, int line) {
    luaL_addstring(text, source);
    if (line <= 0) return;
    luaL_addchar(text, ':');
    add_integer(text, line);
}

int traceback_boundary(lua_State *L) {
    lua_call(L, lua_gettop(L) - 1, LUA_MULTRET);
    return lua_gettop(L);
}

static bool is_boundary(lua_State *thread, lua_Debug *call) {
    if (!lua_checkstack(thread, 1)) return false;
    lua_getinfo(thread, "f", call);
    bool matches = lua_tocfunction(thread, -1) == traceback_boundary;
    lua_pop(thread, 1);
    return matches;
}

// Adds one line of a traceback, in the words of luaL_traceback.
static void add_call(luaL_Buffer *text, const lua_Debug *call) {
    luaL_addstring(text, "\n\t");
    add_place(text, call->short_src, call->currentline);
    if (call->name) {
        luaL_addstring(text, ": in function '");
        luaL_addstring(text, call->name);
        luaL_addchar(text, '\'');
    } else if (*call->what == 'm') {
        luaL_addstring(text, ": in main chunk");
    } else {
        luaL_addstring(text, ": in function <");
        add_place(text, call->short_src, call->linedefined);
        luaL_addchar(text, '>');
    }
}

// luaL_traceback searches every loaded module for each function's name, which is too slow for
// something that each rejection pays.
void traceback_push(lua_State *L, lua_State *thread, int level) {
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    lua_Debug call;
    // Lua finds a name by reading the caller's code from its start. The calls that led to
    // loophost.run are mostly in a long main chunk, and go without.
    bool is_outside = false;
    for (int last = level + MOST_LEVELS; lua_getstack(thread, level, &call); level++) {
        if (level == last) {
            luaL_addstring(&text, "\n\t...");
            break;
        }
        call.name = NULL;
        lua_getinfo(thread, is_outside ? "Sl" : "Sln", &call);
        if (*call.what != 'C' || call.name) // else it is the loop's own
            add_call(&text, &call);
        else if (!is_outside)
            is_outside = is_boundary(thread, &call);
    }
    luaL_pushresult(&text);
}

static bool find_caller(lua_State *L, lua_Debug *call) {
    return lua_getstack(L, 1, call) && lua_getinfo(L, "Sl", call) && call->currentline >= 0;
}

void traceback_push_line(lua_State *L, const char *source, int line, const char *remark) {
    if (!source) {
        lua_pushnil(L);
        return;
    }
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    luaL_addstring(&text, "\n\t");
    add_place(&text, source, line);
    luaL_addstring(&text, ": ");
    luaL_addstring(&text, remark);
    luaL_pushresult(&text);
}

void traceback_push_caller(lua_State *L, const char *remark) {
    lua_Debug call;
    if (find_caller(L, &call))
        traceback_push_line(L, call.short_src, call.currentline, remark);
    else
        lua_pushnil(L);
}

int traceback_push_source(lua_State *L) {
    lua_Debug call;
    bool is_found = find_caller(L, &call);
    lua_pushstring(L, is_found ? call.short_src : NULL);
    return is_found ? call.currentline : 0;
}

void raise_failure(lua_State *L, bool awaited) {
    lua_pushlightuserdata(L, (void *)(awaited ? &passed_on_by_await : &passed_on));
    lua_rotate(L, 1, 3);
    lua_settop(L, 3); // value, traceback, mark
    lua_pushvalue(L, 1);
    lua_error(L);
    abort();
}

void traceback_push_raised(lua_State *L) {
    lua_Debug raiser;
    const void *mark = NULL;
    if (lua_getstack(L, 1, &raiser) && lua_getlocal(L, &raiser, 3)) {
        mark = lua_touserdata(L, -1);
        lua_pop(L, 1);
    }
    if (mark != &passed_on && mark != &passed_on_by_await) {
        traceback_push(L, L, 1);
        hint_add(L);
        return;
    }
    lua_getlocal(L, &raiser, 2);
    if (lua_isnil(L, -1)) {
        lua_pop(L, 1);
        traceback_push(L, L, 2);
    } else if (mark == &passed_on_by_await && lua_rawlen(L, -1) < MOST_CHAIN_BYTES) {
        lua_pushliteral(L, "\nawaited by:");
        traceback_push(L, L, 2);
        lua_concat(L, 3);
        if (lua_rawlen(L, -1) < MOST_CHAIN_BYTES) return;
        lua_pushliteral(L, "\n\t...");
        lua_concat(L, 2);
    }
}

// The tracebacks are stacked, since a <close> handler may fail and recover while an error unwinds.
int traceback_handler(lua_State *L) {
    Runtime *rt = runtime_push(L);
    if (rt && is_ending_runaway(&rt->watchdog))
        lua_pushnil(L);
    else
        traceback_push_raised(L);
    if (rt && lua_checkstack(rt->shelf, LUA_MINSTACK)) {
        lua_xmove(L, rt->shelf, 1);
        rt->tracebacks_in_flight++;
    }
    lua_settop(L, 1);
    return 1;
}

bool call_failed(Runtime *rt, lua_State *L, int status, int tracebacks_before) {
    if (status != LUA_OK) {
        bool has_traceback = status == LUA_ERRRUN && rt->tracebacks_in_flight > tracebacks_before;
        if (has_traceback)
            lua_xmove(rt->shelf, L, 1);
        else
            lua_pushnil(L);
    }
    rt->tracebacks_in_flight = tracebacks_before;
    lua_settop(rt->shelf, SHELF_SLOTS + tracebacks_before);
    return status != LUA_OK;
}

bool call_guarded(Runtime *rt, lua_State *L, int count, int results) {
    int handler = lua_gettop(L) - count;
    lua_pushcfunction(L, traceback_handler);
    lua_insert(L, handler);
    bool succeeded = call_under(rt, L, count, results, handler);
    lua_remove(L, handler);
    return succeeded;
}

void traceback_to_text(lua_State *L) {
    bool is_empty = lua_rawlen(L, -1) == 0;
    lua_pushfstring(L, "%s%s",
                    is_empty ? "" : "stack traceback:", is_empty ? "" : lua_tostring(L, -1));
    lua_remove(L, -2);
}

int stack_depth(lua_State *thread) {
    lua_Debug call;
    int low = 0, high = 1;
    for (; lua_getstack(thread, high, &call); high *= 2) low = high;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        *(lua_getstack(thread, middle, &call) ? &low : &high) = middle;
    }
    return high;
}

bool find_script_line(lua_State *thread, lua_Debug *call) {
    for (int level = 1; lua_getstack(thread, level, call); level++)
        if (lua_getinfo(thread, "Sl", call) && call->currentline >= 0) return true;
    return false;
}

void raise_at_script_line(lua_State *L) {
    lua_Debug call;
    if (find_script_line(L, &call))
        lua_pushfstring(L, "%s:%d: %s", call.short_src, call.currentline, lua_tostring(L, -1));
    lua_error(L);
    abort();
}

// The hook that raises an error again whenever a pcall has caught it: see unwind.h.
#include "bind/base/unwind.h"

#include "bind/base/runtime.h"
#include "bind/base/traceback.h"

#include <stdlib.h>

// The calls that were under way at the error lie at the activation's floor or below it, and those
// of <close> handlers above. So a return from the floor is a pcall that has caught the error.

static bool is_above(lua_State *L, int depth) {
    lua_Debug call;
    return lua_getstack(L, depth, &call);
}

static void on_call(Activation *activation, lua_State *L) {
    if (is_above(L, activation->floor)) return;
    activation->floor = stack_depth(L) - 1;
    activation->in_message_handler = false;
}

// Raises the error again if this return is that of a pcall which has caught it.
static void on_return(Runtime *rt, Activation *activation, lua_State *L, lua_Debug *event) {
    if (is_above(L, activation->floor + 1) || !is_above(L, 1)) return;
    lua_getinfo(L, "r", event);
    if (!is_above(L, activation->floor)) {
        // What it has caught may be the error of a handler, which must not be lost.
        if (event->ntransfer != 2 || !lua_getlocal(L, event, event->ftransfer + 1))
            shelf_push(rt, L, SHELF_UNWINDING);
        unwind_raise(rt, L);
    }
    if (!activation->in_message_handler || !event->ntransfer) return;
    // An xpcall's message handler must not make a failure of a cancel.
    shelf_push(rt, L, SHELF_UNWINDING);
    lua_setlocal(L, event, event->ftransfer);
}

// A debugger or a coverage tool still hears of the lines that <close> handlers run.
static int line_mask(const Runtime *rt) { return lua_gethookmask(rt->main) & LUA_MASKLINE; }

static void on_line(const Runtime *rt, lua_State *L, lua_Debug *event) {
    lua_Hook other = lua_gethook(rt->main); // an interrupt may replace it at any moment
    if (other && line_mask(rt)) other(L, event);
}

// The hook of a function that is unwinding. It also serves the watchdog and a tool's line events.
static void hook(lua_State *L, lua_Debug *event) {
    Runtime *rt = runtime_push(L);
    lua_pop(L, 1);
    Activation *activation = rt->activation;
    if (rt->closed || !activation || activation->thread != L || !activation->floor)
        watchdog_alert(L); // a coroutine that has only inherited this hook
    else if (event->event == LUA_HOOKCOUNT)
        watchdog_check(rt, L);
    else if (event->event == LUA_HOOKLINE)
        on_line(rt, L, event);
    else if (event->event == LUA_HOOKRET)
        on_return(rt, activation, L, event);
    else
        on_call(activation, L);
}

void unwind_raise(Runtime *rt, lua_State *L) {
    Activation *activation = rt->activation;
    REQUIRE(activation->thread == L);
    activation->floor = stack_depth(L);
    activation->in_message_handler = true;
    lua_pushvalue(L, -1);
    shelf_set(rt, L, SHELF_UNWINDING);
    lua_sethook(L, hook, LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT | line_mask(rt),
                INSTRUCTIONS_PER_CHECK);
    lua_error(L);
    abort();
}

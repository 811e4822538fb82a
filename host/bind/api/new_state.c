// The C API: a Lua state with the allocator of core/allocator.h.
#include "core/allocator.h"
#include "loophost.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// What such a state keeps outside Lua. The allocator frees it, at the end of lua_close.
typedef struct StateExtras {
    Allocator allocator;
    bool has_warnings_on, is_in_warning;
} StateExtras;

// Lua does not lend out the two handlers that luaL_newstate sets, so these do what they do.

static void write_warning(void *user, const char *piece, int goes_on) {
    StateExtras *extras = user;
    if (!extras->is_in_warning && !goes_on && piece[0] == '@') {
        if (strcmp(piece, "@on") == 0) extras->has_warnings_on = true;
        if (strcmp(piece, "@off") == 0) extras->has_warnings_on = false;
        return;
    }
    if (extras->has_warnings_on)
        (void)fprintf(stderr, "%s%s%s", extras->is_in_warning ? "" : "Lua warning: ", piece,
                      goes_on ? "" : "\n");
    extras->is_in_warning = goes_on;
}

static int write_panic(lua_State *L) {
    (void)fprintf(stderr, "Lua panic: an error outside every protected call: %s\n",
                  lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : luaL_typename(L, -1));
    return 0;
}

lua_State *lh_new_state(void) {
    StateExtras *extras = calloc(1, sizeof *extras);
    if (!extras) return NULL;
#if LUA_VERSION_NUM >= 505
    lua_State *L = lua_newstate(allocator_resize, &extras->allocator, luaL_makeseed(NULL));
#else
    lua_State *L = lua_newstate(allocator_resize, &extras->allocator);
#endif
    if (!L) {
        allocator_free(&extras->allocator);
        return NULL;
    }
    extras->allocator.owner = L;
    lua_setwarnf(L, write_warning, extras);
    lua_atpanic(L, write_panic);
    return L;
}

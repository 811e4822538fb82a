#include "cli/state.h"

#include <lauxlib.h>
#include <stdio.h>
#include <string.h>

// Warnings start on, since that is how Lua tells of an error in a finalizer.
static void write_warning(void *user, const char *piece, int goes_on) {
    StateSupport *support = user;
    if (!support->in_warning && !goes_on && piece[0] == '@') {
        if (strcmp(piece, "@on") == 0) support->warnings_off = false;
        if (strcmp(piece, "@off") == 0) support->warnings_off = true;
        return;
    }
    if (!support->warnings_off)
        fprintf(stderr, "%s%s%s", support->in_warning ? "" : "Lua warning: ", piece,
                goes_on ? "" : "\n");
    support->in_warning = goes_on;
}

lua_State *state_new(StateSupport *support) {
#ifdef SANITIZED
    lua_State *L = luaL_newstate(); // a sanitizer must see each block
#else
    lua_State *L = lua_newstate(allocator_resize, &support->allocator);
#endif
    if (L) lua_setwarnf(L, write_warning, support);
    return L;
}

#include "state/state.h"

#include "state/allocator.h"
#include "state/open_files.h"
#include "state/print.h"
#include "state/resume.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct State {
    Allocator allocator;
    Resumer resumer;
    bool warnings_off, in_warning;
} State;

static State **state_of(lua_State *L) { return (State **)lua_getextraspace(L); }
// Warnings start on, since that is how Lua tells of an error in a finalizer.
static void write_warning(void *user, const char *piece, int goes_on) {
    State *state = user;
    if (!state->in_warning && !goes_on && piece[0] == '@') {
        if (strcmp(piece, "@on") == 0) state->warnings_off = false;
        if (strcmp(piece, "@off") == 0) state->warnings_off = true;
        return;
    }
    if (!state->warnings_off)
        fprintf(stderr, "%s%s%s", state->in_warning ? "" : "Lua warning: ", piece,
                goes_on ? "" : "\n");
    state->in_warning = goes_on;
}

static void state_free(State *state) {
    allocator_close(&state->allocator);
    free(state);
}

lua_State *state_new(void) {
    State *state = calloc(1, sizeof *state);
    if (!state) return NULL;
#if defined(SANITIZED)
    lua_State *L = luaL_newstate(); // a sanitizer must see each block
#elif LUA_VERSION_NUM >= 505
    lua_State *L = lua_newstate(allocator_resize, &state->allocator, luaL_makeseed(NULL));
#else
    lua_State *L = lua_newstate(allocator_resize, &state->allocator);
#endif
    if (!L) {
        state_free(state);
        return NULL;
    }
    *state_of(L) = state;
    lua_setwarnf(L, write_warning, state);
    return L;
}

void state_open_libraries(lua_State *L) {
    luaL_openlibs(L);
    resume_open(L, &(*state_of(L))->resumer);
    print_open(L);
    open_files_wrap(L);
}

// Passes an interrupt that has reached the main thread on to the coroutine that is running.
static void reach_coroutines(lua_State *L) { resume_interrupt(&(*state_of(L))->resumer, L); }

void state_interrupt(lh_loop *loop) {
    lh_interrupt(loop);
    reach_coroutines(lh_state(loop));
}

void state_interrupt_soon(lh_loop *loop) {
    lh_interrupt_soon(loop);
    reach_coroutines(lh_state(loop));
}

void state_close(lua_State *L) {
    State *state = *state_of(L);
    lua_close(L);
    state_free(state);
}

#ifdef SANITIZED
void state_close_at_exit(lua_State *L) { state_close(L); }
#else
static void *resize_but_keep(void *allocator, void *block, size_t old_size, size_t new_size) {
    return new_size ? allocator_resize(allocator, block, old_size, new_size) : NULL;
}

void state_close_at_exit(lua_State *L) {
    // A C module may have put its own allocator in front of ours.
    void *allocator;
    if (lua_getallocf(L, &allocator) == allocator_resize)
        lua_setallocf(L, resize_but_keep, allocator);
    lua_close(L);
}
#endif

#include "state/state.h"

#include "state/open_files.h"
#include "state/print.h"
#include "state/resume.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdlib.h>

typedef struct State {
    Resumer resumer;
    lua_Alloc resize; // with `allocator`: those of lh_new_state
    void *allocator;
} State;

static State **state_of(lua_State *L) { return (State **)lua_getextraspace(L); }

lua_State *state_new(void) {
    State *state = calloc(1, sizeof *state);
    lua_State *L = state ? lh_new_state() : NULL;
    if (!L) {
        free(state);
        return NULL;
    }
    *state_of(L) = state;
    state->resize = lua_getallocf(L, &state->allocator);
    lua_warning(L, "@on", false); // that is how Lua tells of an error in a finalizer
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
    free(state);
}

#ifdef SANITIZED
void state_close_at_exit(lua_State *L) { state_close(L); }
#else
static void *resize_but_keep(void *user, void *block, size_t old_size, size_t new_size) {
    const State *state = user;
    return new_size ? state->resize(state->allocator, block, old_size, new_size) : NULL;
}

void state_close_at_exit(lua_State *L) {
    State *state = *state_of(L);
    // A C module may have put its own allocator in front of ours, and may be unloaded.
    if (lua_getallocf(L, NULL) == state->resize) lua_setallocf(L, resize_but_keep, state);
    state_close(L);
}
#endif

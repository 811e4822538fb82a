// The coroutines in which async functions run. A finished coroutine is pooled and used again.
#ifndef BIND_BASE_COROUTINES_H
#define BIND_BASE_COROUTINES_H

#include "bind/base/common.h"

typedef struct Coroutines {
    lua_State *spare; // a thread that never runs, with the pooled coroutines on its stack
    int spare_count, capacity;
    int least_spare; // since the last cycle of the collector
    bool is_trimmed; // the collector will look at the pool
    uint32_t calls;  // numbers the async functions
} Coroutines;

void coroutines_open(Runtime *rt, lua_State *L);

// Pushes a coroutine that has not started, with the hook that its function should have.
lua_State *coroutine_take(Runtime *rt, lua_State *L);

// Pools a coroutine that has returned, and that nothing else will use. Cannot raise.
void coroutine_give_back(Runtime *rt, lua_State *thread);

// Closes the thread's <close> variables. Returns Lua's status, and leaves an error on that stack.
int coroutine_close(lua_State *thread, lua_State *from);

void copy_hook(lua_State *from, lua_State *to);

#endif

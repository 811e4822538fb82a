// Ends an async function by an error that no pcall in it can hold on to. Unlike closing its
// coroutine, this lets a <close> handler yield on the way.
#ifndef BIND_BASE_UNWIND_H
#define BIND_BASE_UNWIND_H

#include "bind/base/activation.h"

// Raises the value on top, in the function of the innermost activation, whose coroutine is L. That
// keeps a hook, and must not be used again.
_Noreturn void unwind_raise(Runtime *rt, lua_State *L);

#endif

// Brackets a call from the host into scripts: the watchdog applies, and an abort ends here.
#ifndef BIND_RUN_ENTRY_H
#define BIND_RUN_ENTRY_H

#include "bind/base/runtime.h"

void entry_begin(Runtime *rt);
void entry_end(Runtime *rt, lua_State *L);

// Reports an abort that has unwound, and ends it. Cannot raise.
void abort_finish(Runtime *rt, lua_State *L);

#endif

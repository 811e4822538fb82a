// What stands in for a host under the stock interpreter, where only loophost.run drives the loop.
#ifndef BIND_API_STOCK_H
#define BIND_API_STOCK_H

#include "bind/base/runtime.h"

// An on_error.
void stock_write_error(void *user, const lh_error *error);

// Sees to it that no error is lost when the script ends, by os.exit or with its state.
void stock_watch_exit(Runtime *rt, lua_State *L);

#endif

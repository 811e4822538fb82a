// What stands in for a host where a script has made the loop, as under the stock interpreter.
#ifndef MODULE_STOCK_H
#define MODULE_STOCK_H

#include "bind/base/runtime.h"

// An on_error that writes to standard error, where the interpreter's own errors go.
void stock_write_error(void *user, const lh_error *error);

// Sees to it that no error is lost when the script ends, by os.exit or with its state.
void stock_watch_exit(Runtime *rt, lua_State *L);

#endif

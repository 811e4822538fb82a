// Changes to observed tables, which are delivered in batches as by a MutationObserver.
#ifndef BIND_WORK_CHANGES_H
#define BIND_WORK_CHANGES_H

#include "bind/work/listener.h"

// Pops a change for the listener at `index`, which is `observer`.
void change_record(Runtime *rt, lua_State *L, int index, Listener *observer);

// The microjob, whose value is at `first`.
void run_notification(Runtime *rt, lua_State *L, int first);

#endif

// Signals, as events of loophost.on.
#ifndef IO_SIGNALS_H
#define IO_SIGNALS_H

#include "io/backend.h"

// lh_backend.watch, once libuv has started.
bool signals_watch(Backend *io, const char *name, bool wanted);

// SIGINT for "SIGINT"; 0 for no signal's name.
int signal_number(const char *name);

#endif

// The system's signals by name, and handles for them that leave the process as they found it.
#ifndef PORT_SIGNALS_H
#define PORT_SIGNALS_H

#include <stdbool.h>
#include <uv.h>

// "SIGINT" for SIGINT; NULL for what has no name. No number reaches SIGNAL_LIMIT.
enum { SIGNAL_LIMIT = 65 };
const char *signal_name(int number);

// Returns a handle from malloc that has started, or NULL if the signal cannot be handled. libuv
// alone would miss a signal that came blocked, and would leave the default action behind.
uv_signal_t *signal_catch(uv_loop_t *uv, int number, uv_signal_cb on_signal);

// Closes and frees it.
void signal_release(uv_signal_t *handle);

#endif

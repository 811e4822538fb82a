#include "port/signals.h"

#include "port/events.h"

#include <stdlib.h>

const char *signal_name(int number) {
    switch (number) {
    case SIGHUP: return "SIGHUP";
    case SIGINT: return "SIGINT";
    case SIGKILL: return "SIGKILL";
    case SIGTERM: return "SIGTERM";
    case SIGBREAK: return "SIGBREAK";
    case SIGWINCH: return "SIGWINCH";
    default: return NULL;
    }
}

uv_signal_t *signal_catch(uv_loop_t *uv, int number, uv_signal_cb on_signal) {
    uv_signal_t *handle = number == SIGKILL ? NULL : malloc(sizeof *handle);
    if (!handle) return NULL;
    uv_signal_init(uv, handle);
    if (uv_signal_start(handle, on_signal, number) == 0) return handle;
    signal_release(handle);
    return NULL;
}

void signal_release(uv_signal_t *handle) { handle_close(handle); }

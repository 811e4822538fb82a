#include "port/state_output.h"

#include <io.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <windows.h>

void output_lock(FILE *stream) { _lock_file(stream); }

// Windows itself never raises SIGTERM.
void output_unlock(FILE *stream) {
    bool has_lost_reader =
        ferror(stream) && GetFileType((HANDLE)_get_osfhandle(_fileno(stream))) == FILE_TYPE_PIPE;
    _unlock_file(stream);
    if (has_lost_reader) raise(SIGTERM);
}

// The standard streams always block here. To a console, stdio would write byte by byte.
size_t output_write(FILE *stream, const char *text, size_t size) {
    int written = _write(_fileno(stream), text, size < INT_MAX ? (unsigned)size : INT_MAX);
    return written < 0 ? 0 : (size_t)written;
}

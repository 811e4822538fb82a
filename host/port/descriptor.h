// What libuv lacks for plain descriptors. Failures are its negative codes.
#ifndef PORT_DESCRIPTOR_H
#define PORT_DESCRIPTOR_H

#include <stdatomic.h>
#include <stdbool.h>
#include <uv.h>

// Closes `*fd` unless it is -1, as it is afterwards.
int descriptor_close(uv_file *fd);

// Returns a copy that no child inherits.
uv_file descriptor_copy(uv_file fd);

// These two block, so they run in the thread pool. If the descriptor is a pipe or a device that
// does not block, they wait for it, and give up soon after `abandoned` is set.
ssize_t descriptor_read(uv_file fd, char *space, size_t size, const atomic_bool *abandoned);
int descriptor_write_all(uv_file fd, const char *data, size_t size, const atomic_bool *abandoned);

// Opens those of 0, 1 and 2 that are closed: libuv aborts when it closes one of them.
void descriptors_fill_standard(void);

// How many the process may have.
int descriptors_limit(void);

// Between these, a write on this thread fails with EPIPE or EFBIG, and raises no signal. The
// process's own setting is left alone, so that `print` into a closed pipe still ends it.
int quiet_writes_begin(void);
void quiet_writes_end(int begun, bool may_have_failed);

#endif

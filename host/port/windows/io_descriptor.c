#include "port/descriptor.h"

#include <fcntl.h>
#include <io.h>

enum { LARGEST_TRANSFER = 1 << 30, RUNTIME_DESCRIPTORS = 2048 };

int descriptor_close(uv_file *fd) {
    uv_fs_t call;
    int error = *fd < 0 ? 0 : uv_fs_close(NULL, &call, *fd, NULL);
    *fd = -1;
    return error;
}

uv_file descriptor_copy(uv_file fd) {
    HANDLE self = GetCurrentProcess(), handle;
    if (!DuplicateHandle(self, uv_get_osfhandle(fd), self, &handle, 0, false,
                         DUPLICATE_SAME_ACCESS))
        return uv_translate_sys_error((int)GetLastError());
    uv_file copy = _open_osfhandle((intptr_t)handle, _O_NOINHERIT);
    if (copy < 0) CloseHandle(handle);
    return copy < 0 ? UV_EMFILE : copy;
}

static uv_buf_t buffer_of(const char *data, size_t size) {
    return uv_buf_init((char *)data, size < LARGEST_TRANSFER ? (unsigned)size : LARGEST_TRANSFER);
}

ssize_t descriptor_read(uv_file fd, char *space, size_t size, const atomic_bool *abandoned) {
    (void)abandoned;
    uv_fs_t call;
    uv_buf_t buffer = buffer_of(space, size);
    int got = uv_fs_read(NULL, &call, fd, &buffer, 1, -1, NULL);
    return got == UV_EOF ? 0 : got;
}

int descriptor_write_all(uv_file fd, const char *data, size_t size, const atomic_bool *abandoned) {
    (void)abandoned;
    for (size_t done = 0; done < size;) {
        uv_fs_t call;
        uv_buf_t buffer = buffer_of(data + done, size - done);
        int written = uv_fs_write(NULL, &call, fd, &buffer, 1, -1, NULL);
        if (written < 0) return written == UV_EOF ? UV_EPIPE : written;
        done += (size_t)written;
    }
    return 0;
}

// The C runtime keeps 0, 1 and 2 for the standard streams, even if there are none.
void descriptors_fill_standard(void) {}

int descriptors_limit(void) { return RUNTIME_DESCRIPTORS; }

// No write raises a signal here.
int quiet_writes_begin(void) { return 0; }
void quiet_writes_end(int begun, bool may_have_failed) { (void)begun, (void)may_have_failed; }

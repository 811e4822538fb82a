#include "port/file.h"

#include "port/descriptor.h"

#include <io.h>
#include <stdio.h>
#include <string.h>

uv_file file_copy_named_descriptor(const char *path, bool writes) {
    static const char standard[][12] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
    if (writes) fflush(stdout); // what io.write has buffered comes first
    for (int fd = 0; fd < (int)(sizeof standard / sizeof *standard); fd++) {
        if (strcmp(path, standard[fd]) == 0) return descriptor_copy(fd);
    }
    return -1;
}

// Here a read does its own waiting.
bool file_wait_for_input(uv_file file, int ms) {
    (void)file, (void)ms;
    return true;
}

int64_t file_seek(uv_file file, int64_t offset, int whence) {
    if (GetFileType(uv_get_osfhandle(file)) != FILE_TYPE_DISK) return UV_ESPIPE;
    int64_t position = _lseeki64(file, offset, whence);
    return position < 0 ? UV_EINVAL : position;
}

// A stat would connect to a named pipe, so the name must tell.
bool file_may_wait(const char *path, int64_t *size) {
    *size = INT64_MAX;
    bool is_device = strspn(path, FILE_SEPARATORS) == 2 && path[2] == '.';
    return is_device || strncmp(path, "/dev/std", strlen("/dev/std")) == 0;
}

// The lock is on one byte far past any content, so it stops nobody's reads or writes.
void file_take_turn(uv_file file, bool writes) {
    OVERLAPPED place = {.OffsetHigh = 1U << 30};
    LockFileEx(uv_get_osfhandle(file), writes ? LOCKFILE_EXCLUSIVE_LOCK : 0, 0, 1, 0, &place);
}

bool file_stat_cached(const char *path, bool follows_links, uv_stat_t *status) {
    (void)path, (void)follows_links, (void)status;
    return false;
}

size_t file_read_cached(const char *path, char *into, size_t room) {
    (void)path, (void)into, (void)room;
    return 0;
}

// Calls on files. They know no Lua and may block, so they run in the thread pool. Each returns one
// of libuv's negative codes when it fails. Those that take `abandoned` may wait on a pipe or a
// terminal, and give up soon after it is set.
#ifndef IO_FILES_H
#define IO_FILES_H

#include "io/bytes.h"

#include <stdatomic.h>
#include <uv.h>

// The type bits of a mode. They are the same on every system, but not all have names for them.
typedef enum FileType {
    TYPE_FIFO = 1,
    TYPE_DIRECTORY = 4,
    TYPE_REGULAR = 8,
    TYPE_LINK = 10,
    TYPE_SOCKET = 12
} FileType;

static inline FileType file_type(uint64_t mode) { return (FileType)(mode >> 12 & 15); }

// Returns the length of `path` without the separators at its end, and finds its last part.
size_t path_last_part(const char *path, size_t *start);

int file_stat(const char *path, bool follows_links, uv_stat_t *status);
bool file_has_type(const char *path, bool follows_links, FileType type);

// Returns a descriptor, which is no folder's. It is `shared` if other programs may use the same
// open file, as with /dev/stdout.
uv_file file_open(const char *path, int flags, bool *shared, const atomic_bool *abandoned);

int file_read(const char *path, Bytes *content, const atomic_bool *abandoned);
int file_append(const char *path, const Bytes *content, const atomic_bool *abandoned);

// Writes into the file itself, and puts the old content back if that fails.
int file_replace(const char *path, const Bytes *content, const atomic_bool *abandoned);

// Appends the names in byte order, each with a zero byte after it.
int directory_list(const char *path, Bytes *names);

int directory_make(const char *path);

// Makes the missing parents too, and counts the system calls. It cuts `path`, and puts it back.
int directory_make_all(char *path, int *calls);

int file_rename(const char *from, const char *to);

// Follows no symbolic link. `path` holds its zero byte; it may lose the separators at its end.
int file_remove(Bytes *path, bool recursive);

#endif

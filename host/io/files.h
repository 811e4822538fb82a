// Calls on files. They know no Lua and may block, so they run in the thread pool. Each returns one
// of libuv's negative codes when it fails. Those that take a FilePlace may wait on a pipe or a
// terminal, and give up soon after its `abandoned` is set.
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

bool path_is_absolute(const char *path);

// Makes `target` the path, with its zero byte, to which the symbolic link at `path` leads.
int path_follow_link(const char *path, Bytes *target);

// These append a path and its zero byte: the text of a link; the path with no link in it.
int path_read_link(const char *path, Bytes *result);
int path_resolve(const char *path, Bytes *result);

int file_stat(const char *path, bool follows_links, uv_stat_t *status);
int file_status(uv_file file, uv_stat_t *status);
bool file_has_type(const char *path, bool follows_links, FileType type);

// A file to be opened, and the permissions that it gets if it is made.
typedef struct FilePlace {
    const char *path;
    int mode;
    const atomic_bool *abandoned;
} FilePlace;

// Returns a descriptor, which is no folder's. It is `shared` if other programs may use the same
// open file, as with /dev/stdout.
uv_file file_open(FilePlace place, int flags, bool *shared);

int file_read(FilePlace place, Bytes *content);
int file_append(FilePlace place, const Bytes *content);

// Writes into the file itself, and puts the old content back if that fails. If `is_atomic`, writes
// a new file beside it instead, which takes its name once it is on the disk.
int file_replace(FilePlace place, const Bytes *content, bool is_atomic);

// `flags` are those of uv_fs_copyfile.
int file_copy(const char *from, const char *to, int flags);

int file_sync(uv_file file);
int file_set_mode(const char *path, int mode);
int file_rename(const char *from, const char *to);

// `flags` are those of uv_fs_symlink; with -1, what the target is now decides.
int file_link(const char *target, const char *path, int flags);

// Follows no symbolic link. `path` holds its zero byte; it may lose the separators at its end.
int file_remove(Bytes *path, bool recursive);

// Appends the names in byte order, each with a zero byte after it. If `recursive`, they are the
// paths of all that is below, and no link is followed.
int directory_list(const char *path, bool recursive, Bytes *names);

int directory_make(const char *path, int mode);

// Makes the missing parents too, and counts the system calls. It cuts `path`, and puts it back.
int directory_make_all(char *path, int mode, int *calls);

// Makes a folder whose path is `prefix` and six random characters, and makes `made` that path.
int directory_make_unique(const char *prefix, Bytes *made);

#endif

// Calls on files and descriptors. They know no Lua, and those from write_all on may block, so they
// run in the thread pool. Each returns a negative error code when it fails. Those that take
// `abandoned` may wait on a pipe or a terminal, and give up soon after it is set.
#ifndef IO_FILES_H
#define IO_FILES_H

#include "io/bytes.h"

#include <stdatomic.h>
#include <sys/types.h>

// A system call's result, with -errno in place of -1.
ssize_t or_errno(ssize_t result);

// Closes `*fd` unless it is -1, as it is afterwards.
int close_descriptor(int *fd);

// write(), with EPIPE and EFBIG in place of the signals that would kill the process.
ssize_t write_once(int fd, const char *data, size_t size);

// Reads a small file if that needs no wait for a disk. If not, `content` stays empty.
bool file_read_cached(const char *path, Bytes *content);

int write_all(int fd, const char *data, size_t size, const atomic_bool *abandoned);

// Appends up to `count` bytes, and returns how many: 0 at the end.
ssize_t read_some(int fd, Bytes *into, size_t count);

// Returns a descriptor. A name for one of our standard streams, such as /dev/stdout, gives a copy
// of it and sets `shared`: opened anew, a redirected file would lose its place, and a socket fail.
int file_open(const char *path, int flags, bool *shared, const atomic_bool *abandoned);

int file_read(const char *path, Bytes *content, const atomic_bool *abandoned);
int file_append(const char *path, const Bytes *content, const atomic_bool *abandoned);

// Leaves the old content whole if it fails.
int file_replace(const char *path, const Bytes *content, const atomic_bool *abandoned);

// Appends the names in byte order, each with a zero byte after it.
int directory_list(const char *path, Bytes *names);

// Makes the missing parents too. It cuts `path` as it goes, and puts it back.
int directory_make_all(char *path);

// Follows no symbolic link.
int tree_remove(const char *path);

#endif

// What files need of the system, and libuv does not offer.
#ifndef PORT_FILE_H
#define PORT_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <uv.h>

#ifdef _WIN32
#define FILE_SEPARATORS "/\\"
#define FILE_HAS_DRIVES true
#else
#define FILE_SEPARATORS "/"
#define FILE_HAS_DRIVES false
#endif

// How many symbolic links one path may pass through.
enum { MAX_LINKS = 40 };

// Whether UV_FS_EVENT_RECURSIVE works; whether a file has names that differ in letter case.
#if defined _WIN32 || defined __APPLE__
#define SYSTEM_WATCHES_TREES 1
#define FILE_NAMES_MAY_VARY true
#else
#define SYSTEM_WATCHES_TREES 0
#define FILE_NAMES_MAY_VARY false
#endif

// How long a new watch may be deaf, and whether it tells of the folder itself by its base name
// rather than by ".". FSEvents does, and starts its stream later, on another thread.
#ifdef __APPLE__
#define WATCH_DELAY_MS 100
#define WATCH_NAMES_ITSELF true
#else
#define WATCH_DELAY_MS 0
#define WATCH_NAMES_ITSELF false
#endif

// If `path` names a descriptor of this process, as /dev/stdout and /dev/fd/3 do, returns a copy of
// it; else a negative number. Opened anew, a redirected file would lose its place, and a socket
// would fail.
uv_file file_copy_named_descriptor(const char *path, bool writes);

// Waits up to `ms` for a pipe or a terminal, and says whether it is ready. A named pipe that has
// had no writer yet is not, though a read would find its end.
bool file_wait_for_input(uv_file file, int ms);

// As lseek, but a failure is one of libuv's negative codes.
int64_t file_seek(uv_file file, int64_t offset, int whence);

// Whether `path` is a pipe, a terminal or another device, for which a call may wait without end.
// It does not open the path, as the other end would notice. `size` gets the size of a file, or
// INT64_MAX if that is not known.
bool file_may_wait(const char *path, int64_t *size);

// Keeps a writeFile apart from the other whole-file calls on that file, in any thread or process,
// until `file` is closed. It never waits for the locks of other programs.
void file_take_turn(uv_file file, bool writes);

// As stat or lstat, if that cannot block; else false. It fills only what scripts are given.
bool file_stat_cached(const char *path, bool follows_links, uv_stat_t *status);

// Reads a file of up to `room` bytes if that cannot block, and returns its size; else 0. That
// spares it the trip to the thread pool, which costs several times as much as the read. Even a
// turn costs a fifth more, so it only looks for a writer afterwards.
size_t file_read_cached(const char *path, char *into, size_t room);

#endif

#include "port/file.h"

#include "port/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#if defined __GLIBC__ && __has_include(<linux/openat2.h>)
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#endif

static int descriptor_named(const char *path) {
    static const char standard[][12] = {"/dev/stdin", "/dev/stdout", "/dev/stderr"};
    static const char folders[][16] = {"/dev/fd/", "/proc/self/fd/"};
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (strcmp(path, standard[fd]) == 0) return fd;
    }
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        size_t length = strlen(folders[i]);
        if (strncmp(path, folders[i], length) != 0) continue;
        char *end;
        long fd = strtol(path + length, &end, 10);
        if (end > path + length && !*end && fd >= 0 && fd <= INT_MAX) return (int)fd;
    }
    return -1;
}

// Containers link their logs to /dev/stdout. realpath would go past that name.
static int descriptor_linked(const char *path) {
    char target[PATH_MAX] = "", link[PATH_MAX];
    for (int links = 0; links < MAX_LINKS; links++) {
        const char *slash = strrchr(target, '/');
        size_t kept = slash && path[0] != '/' ? (size_t)(slash - target) + 1 : 0;
        if (kept + strlen(path) >= sizeof target) break;
        memcpy(target + kept, path, strlen(path) + 1);
        int fd = descriptor_named(target);
        ssize_t length = fd < 0 ? readlink(target, link, sizeof link - 1) : -1;
        if (length < 0) return fd;
        link[length] = '\0';
        path = link;
    }
    return -1;
}

uv_file file_copy_named_descriptor(const char *path, bool writes) {
    int fd = writes ? descriptor_linked(path) : descriptor_named(path);
    if (fd < 0) return -1;
    if (fd > STDERR_FILENO && (!writes || (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)) return -1;
    if (fd == STDOUT_FILENO) fflush(stdout); // what io.write has buffered comes first
    return descriptor_copy(fd);
}

bool file_wait_for_input(uv_file file, int ms) {
    return poll(&(struct pollfd){.fd = file, .events = POLLIN}, 1, ms) > 0;
}

int64_t file_seek(uv_file file, int64_t offset, int whence) {
    off_t position = lseek(file, (off_t)offset, whence);
    return position < 0 ? -errno : position;
}

bool file_may_wait(const char *path, int64_t *size) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    *size = exists ? status.st_size : 0;
    return exists && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

#ifdef F_OFD_SETLK
// The lock is on one byte far past any content, which tells it from those of other programs.
static struct flock turn(bool writes) {
    off_t place = (off_t)1 << (sizeof(off_t) * CHAR_BIT - 2);
    return (struct flock){
        .l_type = writes ? F_WRLCK : F_RDLCK, .l_whence = SEEK_SET, .l_start = place, .l_len = 1};
}

void file_take_turn(uv_file file, bool writes) {
    struct flock ours = turn(writes), holder = ours;
    if (fcntl(file, F_OFD_SETLK, &ours) == 0 || fcntl(file, F_OFD_GETLK, &holder) != 0) return;
    if (holder.l_start != ours.l_start) return;
    while (fcntl(file, F_OFD_SETLKW, &ours) != 0 && errno == EINTR) continue;
}
#else
void file_take_turn(uv_file file, bool writes) { (void)file, (void)writes; }
#endif

#ifdef RESOLVE_CACHED
// Only for a file on a local disk, whose name is in the kernel's cache. Anything else may have to
// wait for a network.
bool file_stat_cached(const char *path, bool follows_links, uv_stat_t *status) {
    struct open_how how = {.flags = O_PATH | O_CLOEXEC | (follows_links ? 0 : O_NOFOLLOW),
                           .resolve = RESOLVE_CACHED};
    int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    if (fd < 0) return false;
    struct statx file;
    int error = statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &file);
    close(fd);
    if (error || file.stx_dev_major == 0) return false;
    *status = (uv_stat_t){.st_dev = makedev(file.stx_dev_major, file.stx_dev_minor),
                          .st_mode = file.stx_mode,
                          .st_ino = file.stx_ino,
                          .st_size = file.stx_size,
                          .st_mtim = {(long)file.stx_mtime.tv_sec, file.stx_mtime.tv_nsec}};
    return true;
}

// It opens nothing but a regular file, so it cannot wake the writer of a pipe.
size_t file_read_cached(const char *path, char *into, size_t room) {
    uv_stat_t status;
    bool is_regular = descriptor_named(path) < 0 && file_stat_cached(path, true, &status) &&
                      S_ISREG(status.st_mode);
    size_t size = is_regular && status.st_size <= room ? (size_t)status.st_size : 0;
    int fd = size > 0 ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd < 0) return 0;
    struct flock ours = turn(false);
    char more; // shows if it has grown
    struct iovec space[] = {{into, size}, {&more, 1}};
    bool is_whole = preadv2(fd, space, 2, 0, RWF_NOWAIT) == (ssize_t)size &&
                    fcntl(fd, F_OFD_GETLK, &ours) == 0 && ours.l_type == F_UNLCK;
    close(fd);
    return is_whole ? size : 0;
}
#else
bool file_stat_cached(const char *path, bool follows_links, uv_stat_t *status) {
    (void)path, (void)follows_links, (void)status;
    return false;
}

size_t file_read_cached(const char *path, char *into, size_t room) {
    (void)path, (void)into, (void)room;
    return 0;
}
#endif

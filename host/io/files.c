#include "io/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/openat2.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#include <uv.h>

enum { ABANDON_CHECK_MS = 20, MAX_LINKS = 40, PIPE_CHUNK = 64 * 1024, SMALL_FILE = 64 * 1024 };

#define MAX_FILE_SIZE ((size_t)1 << 31)

ssize_t or_errno(ssize_t result) { return result < 0 ? -errno : result; }

int close_descriptor(int *fd) {
    int error = *fd < 0 ? 0 : (int)or_errno(close(*fd));
    *fd = -1;
    return error;
}

ssize_t write_once(int fd, const char *data, size_t size) {
    sigset_t fatal, before;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);
    ssize_t written = or_errno(write(fd, data, size));
    // A write that was cut short may have raised one too.
    if (written != (ssize_t)size && written != -EAGAIN) {
        sigtimedwait(&fatal, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return written;
}

static int wait_until_ready(int fd, short events, const atomic_bool *abandoned) {
    while (!*abandoned) {
        if (poll(&(struct pollfd){.fd = fd, .events = events}, 1, ABANDON_CHECK_MS) > 0) return 0;
    }
    return -ECANCELED;
}

int write_all(int fd, const char *data, size_t size, const atomic_bool *abandoned) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write_once(fd, data + done, size - done);
        if (written == -EAGAIN) written = wait_until_ready(fd, POLLOUT, abandoned);
        if (written >= 0)
            done += (size_t)written;
        else if (written != -EINTR)
            return (int)written;
    }
    return 0;
}

ssize_t read_some(int fd, Bytes *into, size_t count) {
    char *space = bytes_reserve(into, count);
    if (!space) return -ENOMEM;
    ssize_t got = or_errno(TEMP_FAILURE_RETRY(read(fd, space, count)));
    if (got > 0) into->size += (size_t)got;
    return got;
}

static int standard_descriptor(const char *path) {
    static const char names[][16] = {"/dev/stdin",      "/dev/stdout",     "/dev/stderr",
                                     "/dev/fd/0",       "/dev/fd/1",       "/dev/fd/2",
                                     "/proc/self/fd/0", "/proc/self/fd/1", "/proc/self/fd/2"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strcmp(path, names[i]) == 0) return (int)(i % (STDERR_FILENO + 1));
    }
    return -1;
}

int file_open(const char *path, int flags, bool *shared, const atomic_bool *abandoned) {
    int standard = standard_descriptor(path);
    *shared = standard >= 0;
    if (standard == STDOUT_FILENO) fflush(stdout); // what io.write has buffered comes first
    if (*shared) return (int)or_errno(fcntl(standard, F_DUPFD_CLOEXEC, 0));
    for (;;) {
        int fd = (int)or_errno(open(path, flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666));
        struct stat file;
        if (fd != -ENXIO || stat(path, &file) != 0 || !S_ISFIFO(file.st_mode)) return fd;
        if (*abandoned) return -ECANCELED;
        uv_sleep(ABANDON_CHECK_MS); // the named pipe has no reader yet
    }
}

// Returns `error`, or else close's own: some file systems report a full disk only then.
static int close_after(int fd, int error) {
    int closed = (int)or_errno(close(fd));
    return error ? error : closed;
}

static int read_all(int fd, Bytes *content, const atomic_bool *abandoned) {
    struct stat file;
    if (fstat(fd, &file) != 0) return -errno;
    // Pipes and the files of /proc do not know their size.
    size_t expected = S_ISREG(file.st_mode) ? (size_t)file.st_size : 0;
    while (expected <= MAX_FILE_SIZE && content->size <= MAX_FILE_SIZE) {
        int error = expected ? 0 : wait_until_ready(fd, POLLIN, abandoned);
        if (error) return error;
        ssize_t got = read_some(fd, content, expected ? expected - content->size : PIPE_CHUNK);
        if (got == -EAGAIN) continue;
        if (got <= 0) return (int)got;
        if (content->size == expected) return 0;
    }
    return -EFBIG;
}

int file_read(const char *path, Bytes *content, const atomic_bool *abandoned) {
    bool shared;
    int fd = file_open(path, O_RDONLY, &shared, abandoned);
    return fd < 0 ? fd : close_after(fd, read_all(fd, content, abandoned));
}

// The size of a file on a local disk, if its name is in the kernel's cache; else 0. Anything else
// must not be opened here: that may wait for a network, or wake the writer of a pipe.
static size_t cached_size(const char *path) {
#ifdef RESOLVE_CACHED
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_CACHED};
    int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    if (fd < 0) return 0;
    struct statx file;
    int error = statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_SIZE, &file);
    close(fd);
    if (!error && S_ISREG(file.stx_mode) && file.stx_dev_major != 0) return file.stx_size;
#endif
    (void)path;
    return 0;
}

bool file_read_cached(const char *path, Bytes *content) {
    size_t size = standard_descriptor(path) < 0 ? cached_size(path) : 0;
    if (size == 0 || size > SMALL_FILE) return false;
    struct iovec space = {bytes_reserve(content, size + 1), size + 1}; // shows if it has grown
    int fd = space.iov_base ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd < 0) return false;
    bool is_whole = preadv2(fd, &space, 1, 0, RWF_NOWAIT) == (ssize_t)size;
    close(fd);
    if (is_whole) content->size = size;
    return is_whole;
}

static int write_to(const char *path, int flags, const Bytes *content,
                    const atomic_bool *abandoned) {
    bool shared;
    int fd = file_open(path, O_WRONLY | flags, &shared, abandoned);
    if (fd < 0) return fd;
    return close_after(fd, write_all(fd, bytes_data(content), content->size, abandoned));
}

int file_append(const char *path, const Bytes *content, const atomic_bool *abandoned) {
    return write_to(path, O_CREAT | O_APPEND, content, abandoned);
}

// Replaces the last part of `path`, which has room for PATH_MAX bytes.
static int set_last_part(char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    size_t kept = slash && name[0] != '/' ? (size_t)(slash - path) + 1 : 0;
    size_t length = strlen(name);
    if (kept + length >= PATH_MAX) return -ENAMETOOLONG;
    memcpy(path + kept, name, length + 1);
    return 0;
}

// Unlike realpath, this follows a link to a file that does not exist yet, and stops at a name for
// one of our standard streams.
static int follow_links(const char *path, char *target) {
    target[0] = '\0';
    int error = set_last_part(target, path);
    for (int links = 0; !error && links < MAX_LINKS; links++) {
        char link[PATH_MAX];
        ssize_t length = readlink(target, link, sizeof link - 1);
        if (length < 0 || standard_descriptor(target) >= 0) return 0;
        link[length] = '\0';
        error = set_last_part(target, link);
    }
    return error ? error : -ELOOP;
}

// Writes a new file beside the target, and renames it. `old` is NULL if there is no target yet.
static int replace_by_rename(const char *target, const struct stat *old, const Bytes *content,
                             const atomic_bool *abandoned) {
    char temporary[PATH_MAX], name[64];
    memcpy(temporary, target, strlen(target) + 1);
    snprintf(name, sizeof name, ".loophost-%x-%x-%llx", (unsigned)getpid(), (unsigned)gettid(),
             (unsigned long long)uv_hrtime());
    int error = set_last_part(temporary, name);
    if (error) return error;

    int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? 0600 : 0666);
    if (fd < 0) return -errno;
    if (old) error = (int)or_errno(fchown(fd, old->st_uid, old->st_gid));
    if (!error) error = write_all(fd, bytes_data(content), content->size, abandoned);
    if (!error && old) error = (int)or_errno(fchmod(fd, old->st_mode & ALLPERMS));
    error = close_after(fd, error);
    if (!error) error = (int)or_errno(rename(temporary, target));
    if (error) unlink(temporary);
    return error;
}

// Writes the part that needs new space first, since that can be undone.
static int replace_in_place(int fd, off_t old_size, const Bytes *content,
                            const atomic_bool *abandoned) {
    size_t overlap = (size_t)old_size < content->size ? (size_t)old_size : content->size;
    if (overlap < content->size) {
        lseek(fd, old_size, SEEK_SET);
        int error =
            write_all(fd, bytes_data(content) + overlap, content->size - overlap, abandoned);
        if (error) return ftruncate(fd, old_size) == 0 ? error : -errno;
        lseek(fd, 0, SEEK_SET);
    }
    int error = write_all(fd, bytes_data(content), overlap, abandoned);
    if (error || overlap == (size_t)old_size) return error;
    return (int)or_errno(ftruncate(fd, (off_t)overlap));
}

int file_replace(const char *path, const Bytes *content, const atomic_bool *abandoned) {
    char target[PATH_MAX];
    int error = follow_links(path, target);
    if (error) return error;
    if (standard_descriptor(target) >= 0) return write_to(target, 0, content, abandoned);
    struct stat old;
    if (stat(path, &old) != 0) {
        return errno == ENOENT ? replace_by_rename(target, NULL, content, abandoned) : -errno;
    }
    if (!S_ISREG(old.st_mode)) return write_to(path, 0, content, abandoned);

    // Opening it also refuses a read-only file, which a rename would not.
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0) return -errno;
    // A rename would part a file from its hard links. It also fails in a folder that is closed to
    // us, for another's file, and for one that is mounted or belongs to /proc.
    error = old.st_nlink == 1 ? replace_by_rename(target, &old, content, abandoned) : -EMLINK;
    if (error == -EMLINK || error == -EACCES || error == -EPERM || error == -EROFS ||
        error == -EBUSY || error == -ENOENT || error == -EINVAL) {
        error = replace_in_place(fd, old.st_size, content, abandoned);
    }
    return close_after(fd, error);
}

static int is_child(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int by_name(const struct dirent **left, const struct dirent **right) {
    return strcmp((*left)->d_name, (*right)->d_name);
}

int directory_list(const char *path, Bytes *names) {
    struct dirent **entries;
    int count = scandir(path, &entries, is_child, by_name);
    if (count < 0) return -errno;
    int error = 0;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (!bytes_append(names, name, strlen(name) + 1)) error = -ENOMEM;
        free(entries[i]);
    }
    free(entries);
    return error;
}

int directory_make_all(char *path) {
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        int error = slash == path ? 0 : (int)or_errno(mkdir(path, 0777));
        *slash = '/';
        if (error && error != -EEXIST) return error;
    }
    int error = (int)or_errno(mkdir(path, 0777));
    struct stat file;
    return error == -EEXIST && stat(path, &file) == 0 && S_ISDIR(file.st_mode) ? 0 : error;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place) {
    (void)file, (void)kind, (void)place;
    return remove(path);
}

int tree_remove(const char *path) {
    enum { OPEN_DIRECTORIES = 16 };
    // The root, "." and ".." cannot be removed, so they must not be emptied first.
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/') end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/') start--;
    if (path[0] && end - start <= 2 && strspn(path + start, ".") == end - start) return -EINVAL;
    return (int)or_errno(nftw(path, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS));
}

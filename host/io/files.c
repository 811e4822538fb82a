#include "io/files.h"

#include "port/descriptor.h"
#include "port/file.h"

#include <stdlib.h>
#include <string.h>

enum { ABANDON_CHECK_MS = 20, PIPE_CHUNK = 64 * 1024 };

#define MAX_FILE_SIZE ((uint64_t)1 << 31)

// Takes the result of a call that was made with no callback, and so is over.
static int done(uv_fs_t *request, int result) {
    uv_fs_req_cleanup(request);
    return result;
}

int file_stat(const char *path, bool follows_links, uv_stat_t *status) {
    uv_fs_t request;
    int error = (follows_links ? uv_fs_stat : uv_fs_lstat)(NULL, &request, path, NULL);
    *status = error ? (uv_stat_t){0} : request.statbuf;
    return done(&request, error);
}

bool file_has_type(const char *path, bool follows_links, FileType type) {
    uv_stat_t status;
    return file_stat(path, follows_links, &status) == 0 && file_type(status.st_mode) == type;
}

static uv_stat_t status_of(uv_file file) {
    uv_fs_t request;
    int error = done(&request, uv_fs_fstat(NULL, &request, file, NULL));
    return error ? (uv_stat_t){0} : request.statbuf;
}

// Takes the turn at a regular file, and returns its size then; -1 for any other kind.
static int64_t size_in_turn(uv_file file, bool writes) {
    if (file_type(status_of(file).st_mode) != TYPE_REGULAR) return -1;
    file_take_turn(file, writes);
    return (int64_t)status_of(file).st_size;
}

// Returns `error`, or else close's own: some file systems report a full disk only then.
static int close_after(uv_file file, int error) {
    int closed = descriptor_close(&file);
    return error ? error : closed;
}

// It does not block, so that a wait for the other end of a pipe can be given up.
static uv_file open_path(const char *path, int flags) {
    uv_fs_t request;
    flags |= UV_FS_O_NOCTTY | UV_FS_O_NONBLOCK;
    return done(&request, uv_fs_open(NULL, &request, path, flags, 0666, NULL));
}

uv_file file_open(const char *path, int flags, bool *shared, const atomic_bool *abandoned) {
    uv_file file = file_copy_named_descriptor(path, flags != UV_FS_O_RDONLY);
    *shared = file >= 0;
    if (*shared) return file;
    while ((file = open_path(path, flags)) == UV_ENXIO && file_has_type(path, true, TYPE_FIFO)) {
        if (*abandoned) return UV_ECANCELED;
        uv_sleep(ABANDON_CHECK_MS); // it has no reader yet
    }
    bool is_directory = file >= 0 && file_type(status_of(file).st_mode) == TYPE_DIRECTORY;
    return is_directory ? close_after(file, UV_EISDIR) : file;
}

// ---- Reading ----

// Appends up to `count` bytes, and returns how many: 0 at the end.
static ssize_t read_some(uv_file file, Bytes *into, size_t count, const atomic_bool *abandoned) {
    char *space = bytes_reserve(into, count);
    ssize_t got = space ? descriptor_read(file, space, count, abandoned) : UV_ENOMEM;
    if (got > 0) into->size += (size_t)got;
    return got;
}

// Reads until it has `count` bytes, or the file ends.
static int read_up_to(uv_file file, Bytes *into, size_t count, const atomic_bool *abandoned) {
    while (into->size < count) {
        ssize_t got = read_some(file, into, count - into->size, abandoned);
        if (got <= 0) return (int)got;
    }
    return 0;
}

static int read_all(uv_file file, Bytes *content, const atomic_bool *abandoned) {
    int64_t size = size_in_turn(file, false);
    if (size > (int64_t)MAX_FILE_SIZE) return UV_EFBIG;
    if (size > 0) return read_up_to(file, content, (size_t)size, abandoned);
    // Pipes and the files of /proc do not know their size.
    while (content->size <= MAX_FILE_SIZE) {
        while (!*abandoned && !file_wait_for_input(file, ABANDON_CHECK_MS)) continue;
        ssize_t got = *abandoned ? UV_ECANCELED : read_some(file, content, PIPE_CHUNK, abandoned);
        if (got <= 0) return (int)got;
    }
    return UV_EFBIG;
}

int file_read(const char *path, Bytes *content, const atomic_bool *abandoned) {
    bool shared;
    uv_file file = file_open(path, UV_FS_O_RDONLY, &shared, abandoned);
    return file < 0 ? file : close_after(file, read_all(file, content, abandoned));
}

// ---- Writing ----

static int write_whole(uv_file file, const Bytes *content, const atomic_bool *abandoned) {
    return descriptor_write_all(file, bytes_data(content), content->size, abandoned);
}

int file_append(const char *path, const Bytes *content, const atomic_bool *abandoned) {
    bool shared;
    uv_file file =
        file_open(path, UV_FS_O_WRONLY | UV_FS_O_CREAT | UV_FS_O_APPEND, &shared, abandoned);
    if (file < 0) return file;
    return close_after(file, write_whole(file, content, abandoned));
}

static int set_size(uv_file file, int64_t size) {
    uv_fs_t request;
    return done(&request, uv_fs_ftruncate(NULL, &request, file, size, NULL));
}

// The part that needs new space goes first, so a full disk is mostly met before a byte is lost.
// Holes, snapshots and limits on size can fail the rest too, and then `old` goes back.
static int overwrite(uv_file file, const char *path, int64_t old_size, const Bytes *content,
                     const atomic_bool *abandoned) {
    const char *data = bytes_data(content);
    bool grows = old_size > 0 && (uint64_t)old_size < content->size;
    size_t head = grows ? (size_t)old_size : content->size;
    Bytes old = {0};
    uv_file reader = old_size > 0 && head > 0 ? open_path(path, UV_FS_O_RDONLY) : UV_EACCES;
    // A file that can be written but not read has nothing that we could put back.
    int error = reader < 0 && reader != UV_EACCES ? reader : 0;
    if (reader >= 0 && close_after(reader, read_up_to(reader, &old, head, abandoned)) == UV_ENOMEM)
        error = UV_ENOMEM;

    if (!error && grows) {
        file_seek(file, old_size);
        error = descriptor_write_all(file, data + head, content->size - head, abandoned);
        file_seek(file, 0);
    }
    if (error) old.size = 0;
    if (!error) error = descriptor_write_all(file, data, head, abandoned);
    // Like O_TRUNC, this gives a new time even to a file that stays empty.
    if (!error && (uint64_t)old_size >= content->size) error = set_size(file, (int64_t)head);
    if (error) {
        set_size(file, old_size);
        file_seek(file, 0);
        write_whole(file, &old, abandoned);
    }
    bytes_free(&old);
    return error;
}

static int remove_name(const char *path, bool is_directory) {
    uv_fs_t request;
    return done(&request, (is_directory ? uv_fs_rmdir : uv_fs_unlink)(NULL, &request, path, NULL));
}

// The path may be a link that led nowhere, and that stays.
static void remove_target(const char *path) {
    uv_fs_t request;
    if (uv_fs_realpath(NULL, &request, path, NULL) == 0) remove_name(request.ptr, false);
    uv_fs_req_cleanup(&request);
}

int file_replace(const char *path, const Bytes *content, const atomic_bool *abandoned) {
    bool shared;
    uv_file file = file_open(path, UV_FS_O_WRONLY, &shared, abandoned);
    bool is_new = file == UV_ENOENT;
    if (is_new) file = open_path(path, UV_FS_O_WRONLY | UV_FS_O_CREAT);
    if (file < 0) return file;
    int64_t size = shared ? -1 : size_in_turn(file, true);
    int error = size < 0 ? write_whole(file, content, abandoned)
                         : overwrite(file, path, size, content, abandoned);
    error = close_after(file, error);
    if (error && is_new && size == 0) remove_target(path);
    return error;
}

// ---- Names and folders ----

int file_rename(const char *from, const char *to) {
    uv_fs_t request;
    return done(&request, uv_fs_rename(NULL, &request, from, to, NULL));
}

static int by_bytes(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

// libuv sorts the names on some systems only.
static int append_sorted(const Bytes *unsorted, size_t count, Bytes *names) {
    const char **order = calloc(count, sizeof *order);
    if (!order) return UV_ENOMEM;
    for (size_t i = 0, at = 0; i < count; i++) at += strlen(order[i] = unsorted->memory + at) + 1;
    qsort((void *)order, count, sizeof *order, by_bytes);
    bool fits = true;
    for (size_t i = 0; fits && i < count; i++)
        fits = bytes_append(names, order[i], strlen(order[i]) + 1);
    free((void *)order);
    return fits ? 0 : UV_ENOMEM;
}

int directory_list(const char *path, Bytes *names) {
    uv_fs_t request;
    Bytes unsorted = {0};
    int count = uv_fs_scandir(NULL, &request, path, 0, NULL);
    for (uv_dirent_t entry; count > 0 && uv_fs_scandir_next(&request, &entry) == 0;) {
        if (!bytes_append(&unsorted, entry.name, strlen(entry.name) + 1)) count = UV_ENOMEM;
    }
    int error =
        count <= 0 || !unsorted.memory ? count : append_sorted(&unsorted, (size_t)count, names);
    bytes_free(&unsorted);
    return done(&request, error);
}

int directory_make(const char *path) {
    uv_fs_t request;
    return done(&request, uv_fs_mkdir(NULL, &request, path, 0777, NULL));
}

size_t path_last_part(const char *path, size_t *start) {
    size_t end = strlen(path);
    while (end > 0 && strchr(FILE_SEPARATORS, path[end - 1])) end--;
    for (*start = end; *start > 0 && !strchr(FILE_SEPARATORS, path[*start - 1]);) --*start;
    return end;
}

int directory_make_all(char *path, int *calls) {
    int error = directory_make(path);
    ++*calls;
    size_t start;
    path_last_part(path, &start);
    if (error == UV_ENOENT && start > 0) {
        char first = path[start];
        path[start] = '\0';
        error = directory_make_all(path, calls);
        path[start] = first;
        if (error) return error;
        error = directory_make(path);
        ++*calls;
    }
    if (!error) return 0;
    ++*calls;
    return file_has_type(path, true, TYPE_DIRECTORY) ? 0 : error;
}

static int remove_tree(Bytes *path) {
    if (!file_has_type(path->memory, false, TYPE_DIRECTORY))
        return remove_name(path->memory, false);
    Bytes names = {0};
    size_t size = path->size;
    int unlisted = directory_list(path->memory, &names), error = 0;
    for (size_t at = 0, length; !error && at < names.size; at += length) {
        length = strlen(names.memory + at) + 1;
        path->memory[size - 1] = '/';
        error = bytes_append(path, names.memory + at, length) ? remove_tree(path) : UV_ENOMEM;
        if (error == UV_ENOENT) error = 0; // someone else was faster
        path->size = size;
        path->memory[size - 1] = '\0';
    }
    bytes_free(&names);
    if (!error) error = remove_name(path->memory, true);
    return error && unlisted ? unlisted : error;
}

int file_remove(Bytes *path, bool recursive) {
    char *name = path->memory;
    if (!recursive || !*name) return remove_name(name, file_has_type(name, false, TYPE_DIRECTORY));
    // A root, "." and ".." cannot be removed, so they must not be emptied first.
    size_t start, end = path_last_part(name, &start);
    if (end - start <= 2 && strspn(name + start, ".") == end - start) return UV_EINVAL;
    if (FILE_HAS_DRIVES && name[end - 1] == ':') return UV_EINVAL;
    name[end] = '\0'; // with a separator after it, a link would be followed
    path->size = end + 1;
    return remove_tree(path);
}

#include "io/files.h"

#include "port/descriptor.h"
#include "port/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ABANDON_CHECK_MS = 20, PIPE_CHUNK = 64 * 1024 };

#define MAX_FILE_SIZE ((uint64_t)1 << 31)

// Takes the result of a call that was made with no callback, and so is over.
static int done(uv_fs_t *request, int result) {
    uv_fs_req_cleanup(request);
    return result;
}

// Appends a text and its zero byte.
static int append_text(Bytes *bytes, const char *text) {
    return bytes_append(bytes, text, strlen(text) + 1) ? 0 : UV_ENOMEM;
}

// Makes `joined` the path of `name` in the folder that holds `path`.
static int path_beside(const char *path, const char *name, Bytes *joined) {
    size_t start;
    path_last_part(path, &start);
    return bytes_append(joined, path, start) ? append_text(joined, name) : UV_ENOMEM;
}

int path_read_link(const char *path, Bytes *result) {
    uv_fs_t request;
    int error = uv_fs_readlink(NULL, &request, path, NULL);
    return done(&request, error ? error : append_text(result, request.ptr));
}

int path_resolve(const char *path, Bytes *result) {
    uv_fs_t request;
    int error = uv_fs_realpath(NULL, &request, path, NULL);
    return done(&request, error ? error : append_text(result, request.ptr));
}

// The path of what a link at `path` leads to, if `text` is in it.
static int path_of_target(const char *path, const char *text, Bytes *target) {
    return path_beside(path_is_absolute(text) ? "" : path, text, target);
}

int path_follow_link(const char *path, Bytes *target) {
    Bytes text = {0};
    int error = path_read_link(path, &text);
    if (!error) error = path_of_target(path, text.memory, target);
    bytes_free(&text);
    return error;
}

bool path_is_absolute(const char *path) {
    return *path && (strchr(FILE_SEPARATORS, *path) || (FILE_HAS_DRIVES && path[1] == ':'));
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

int file_status(uv_file file, uv_stat_t *status) {
    uv_fs_t request;
    int error = uv_fs_fstat(NULL, &request, file, NULL);
    *status = error ? (uv_stat_t){0} : request.statbuf;
    return done(&request, error);
}

static uv_stat_t status_of(uv_file file) {
    uv_stat_t status;
    file_status(file, &status);
    return status;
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
static uv_file open_path(const char *path, int flags, int mode) {
    uv_fs_t request;
    flags |= UV_FS_O_NOCTTY | UV_FS_O_NONBLOCK;
    return done(&request, uv_fs_open(NULL, &request, path, flags, mode, NULL));
}

uv_file file_open(FilePlace place, int flags, bool *shared) {
    const char *path = place.path;
    uv_file file = file_copy_named_descriptor(path, flags != UV_FS_O_RDONLY);
    *shared = file >= 0;
    if (*shared) return file;
    while ((file = open_path(path, flags, place.mode)) == UV_ENXIO &&
           file_has_type(path, true, TYPE_FIFO)) {
        if (*place.abandoned) return UV_ECANCELED;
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

int file_read(FilePlace place, Bytes *content) {
    bool shared;
    uv_file file = file_open(place, UV_FS_O_RDONLY, &shared);
    return file < 0 ? file : close_after(file, read_all(file, content, place.abandoned));
}

// ---- Writing ----

static int write_whole(uv_file file, const Bytes *content, const atomic_bool *abandoned) {
    return descriptor_write_all(file, bytes_data(content), content->size, abandoned);
}

int file_append(FilePlace place, const Bytes *content) {
    bool shared;
    uv_file file = file_open(place, UV_FS_O_WRONLY | UV_FS_O_CREAT | UV_FS_O_APPEND, &shared);
    if (file < 0) return file;
    return close_after(file, write_whole(file, content, place.abandoned));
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
    uv_file reader = old_size > 0 && head > 0 ? open_path(path, UV_FS_O_RDONLY, 0) : UV_EACCES;
    // A file that can be written but not read has nothing that we could put back.
    int error = reader < 0 && reader != UV_EACCES ? reader : 0;
    if (reader >= 0 && close_after(reader, read_up_to(reader, &old, head, abandoned)) == UV_ENOMEM)
        error = UV_ENOMEM;

    if (!error && grows) {
        file_seek(file, old_size, SEEK_SET);
        error = descriptor_write_all(file, data + head, content->size - head, abandoned);
        file_seek(file, 0, SEEK_SET);
    }
    if (error) old.size = 0;
    if (!error) error = descriptor_write_all(file, data, head, abandoned);
    // Like O_TRUNC, this gives a new time even to a file that stays empty.
    if (!error && (uint64_t)old_size >= content->size) error = set_size(file, (int64_t)head);
    if (error) {
        set_size(file, old_size);
        file_seek(file, 0, SEEK_SET);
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

int file_sync(uv_file file) {
    uv_fs_t request;
    return done(&request, uv_fs_fsync(NULL, &request, file, NULL));
}

// Makes a hidden file beside `path`, and returns its descriptor. `name` gets its path.
static uv_file open_beside(const char *path, int mode, Bytes *name) {
    unsigned long long number = 0;
    char last[sizeof ".loophost-" + 2 * sizeof number];
    int error = uv_random(NULL, NULL, &number, sizeof number, 0, NULL);
    snprintf(last, sizeof last, ".loophost-%llx", number);
    if (!error) error = path_beside(path, last, name);
    int flags = UV_FS_O_WRONLY | UV_FS_O_CREAT | UV_FS_O_EXCL;
    return error ? error : open_path(name->memory, flags, mode);
}

// Only root may give a file away, and some file systems have no permissions; the group may be ours.
static void copy_owner_and_mode(uv_file file, const uv_stat_t *old) {
    uv_fs_t request;
    done(&request, uv_fs_fchown(NULL, &request, file, (uv_uid_t)-1, (uv_gid_t)old->st_gid, NULL));
    done(&request, uv_fs_fchown(NULL, &request, file, (uv_uid_t)old->st_uid, (uv_gid_t)-1, NULL));
    done(&request, uv_fs_fchmod(NULL, &request, file, (int)(old->st_mode & 07777), NULL));
}

// A new name outlasts a power cut only once its folder is synced. Not every system can do that.
static void sync_folder_of(const char *path) {
    Bytes name = {0};
    uv_file folder = path_beside(path, ".", &name) ? -1 : open_path(name.memory, UV_FS_O_RDONLY, 0);
    if (folder >= 0) close_after(folder, file_sync(folder));
    bytes_free(&name);
}

// `old` is the status of the file that is replaced, or NULL. Links stay, and lead to the new file.
static int replace_by_renaming(FilePlace place, const uv_stat_t *old, const Bytes *content) {
    Bytes target = {0}, draft = {0};
    for (int links = 0; links < MAX_LINKS; links++) {
        Bytes next = {0};
        if (path_follow_link(place.path, &next) != 0) break;
        bytes_free(&target);
        target = next;
        place.path = target.memory;
    }
    uv_file file = open_beside(place.path, old ? 0600 : place.mode, &draft);
    int error = file < 0 ? file : write_whole(file, content, place.abandoned);
    if (file >= 0) {
        if (old) copy_owner_and_mode(file, old);
        error = close_after(file, error ? error : file_sync(file));
        if (!error) error = file_rename(draft.memory, place.path);
        if (error) remove_name(draft.memory, false);
    }
    if (!error) sync_folder_of(place.path);
    bytes_free(&draft);
    bytes_free(&target);
    return error;
}

int file_replace(FilePlace place, const Bytes *content, bool is_atomic) {
    bool shared;
    uv_file file = file_open(place, UV_FS_O_WRONLY, &shared);
    bool is_new = file == UV_ENOENT;
    if (is_new && is_atomic) return replace_by_renaming(place, NULL, content);
    if (is_new) file = open_path(place.path, UV_FS_O_WRONLY | UV_FS_O_CREAT, place.mode);
    if (file < 0) return file;
    int64_t size = shared ? -1 : size_in_turn(file, true);
    if (size >= 0 && is_atomic) {
        uv_stat_t old = status_of(file);
        descriptor_close(&file);
        return replace_by_renaming(place, &old, content);
    }
    int error = size < 0 ? write_whole(file, content, place.abandoned)
                         : overwrite(file, place.path, size, content, place.abandoned);
    error = close_after(file, error);
    if (error && is_new && size == 0) remove_target(place.path);
    return error;
}

// libuv empties `to` before it reads `from`, and removes it after any failure, even a device.
int file_copy(const char *from, const char *to, int flags) {
    if (file_has_type(from, true, TYPE_DIRECTORY)) return UV_EISDIR;
    int64_t size;
    if (file_may_wait(from, &size) || file_may_wait(to, &size)) return UV_ENOTSUP;
    uv_fs_t request;
    int quiet = quiet_writes_begin();
    int error = done(&request, uv_fs_copyfile(NULL, &request, from, to, flags, NULL));
    quiet_writes_end(quiet, error != 0);
    return error;
}

// ---- Names and folders ----

int file_set_mode(const char *path, int mode) {
    uv_fs_t request;
    return done(&request, uv_fs_chmod(NULL, &request, path, mode, NULL));
}

int file_rename(const char *from, const char *to) {
    uv_fs_t request;
    return done(&request, uv_fs_rename(NULL, &request, from, to, NULL));
}

int file_link(const char *target, const char *path, int flags) {
    Bytes place = {0};
    bool is_folder = flags < 0 && path_of_target(path, target, &place) == 0 &&
                     file_has_type(place.memory, true, TYPE_DIRECTORY);
    bytes_free(&place);
    if (flags < 0) flags = is_folder ? UV_FS_SYMLINK_DIR : 0;
    uv_fs_t request;
    return done(&request, uv_fs_symlink(NULL, &request, target, path, flags, NULL));
}

static int by_bytes(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

// libuv sorts the names on some systems only.
static int append_sorted(const Bytes *unsorted, size_t count, Bytes *names) {
    const char **order = calloc(count, sizeof *order);
    if (!order) return UV_ENOMEM;
    bool is_sorted = true;
    for (size_t i = 0, at = 0; i < count; i++) {
        at += strlen(order[i] = unsorted->memory + at) + 1;
        is_sorted = is_sorted && (i == 0 || strcmp(order[i - 1], order[i]) < 0);
    }
    if (!is_sorted) qsort((void *)order, count, sizeof *order, by_bytes);
    bool fits = true;
    for (size_t i = 0; fits && i < count; i++)
        fits = bytes_append(names, order[i], strlen(order[i]) + 1);
    free((void *)order);
    return fits ? 0 : UV_ENOMEM;
}

typedef struct Listing {
    Bytes path;  // of the folder that is being read, with its zero byte
    size_t root; // the paths in `names` leave out this much of it
    Bytes names;
    size_t count;
    bool recursive;
} Listing;

static int list_folder(Listing *listing) {
    uv_fs_t request;
    Bytes *path = &listing->path;
    size_t size = path->size;
    int found = uv_fs_scandir(NULL, &request, path->memory, 0, NULL), error = found < 0 ? found : 0;
    if (error == UV_ENOENT && size > listing->root) error = 0; // removed since it was seen
    for (uv_dirent_t entry; !error && found > 0 && uv_fs_scandir_next(&request, &entry) == 0;) {
        path->size = size;
        path->memory[size - 1] = '/';
        error = append_text(path, entry.name);
        if (!error) error = append_text(&listing->names, path->memory + listing->root);
        listing->count++;
        bool may_be_folder = entry.type == UV_DIRENT_DIR || entry.type == UV_DIRENT_UNKNOWN;
        if (!error && listing->recursive && may_be_folder &&
            file_has_type(path->memory, false, TYPE_DIRECTORY))
            error = list_folder(listing);
    }
    return done(&request, error);
}

int directory_list(const char *path, bool recursive, Bytes *names) {
    Listing listing = {.root = strlen(path) + 1, .recursive = recursive};
    int error = append_text(&listing.path, path);
    if (!error) error = list_folder(&listing);
    if (!error && listing.names.memory) error = append_sorted(&listing.names, listing.count, names);
    bytes_free(&listing.path);
    bytes_free(&listing.names);
    return error;
}

int directory_make(const char *path, int mode) {
    uv_fs_t request;
    return done(&request, uv_fs_mkdir(NULL, &request, path, mode, NULL));
}

int directory_make_unique(const char *prefix, Bytes *made) {
    Bytes pattern = {0};
    if (!bytes_append(&pattern, prefix, strlen(prefix)) || append_text(&pattern, "XXXXXX") != 0) {
        bytes_free(&pattern);
        return UV_ENOMEM;
    }
    uv_fs_t request;
    int error = uv_fs_mkdtemp(NULL, &request, pattern.memory, NULL);
    if (!error) memcpy(pattern.memory, request.path, pattern.size);
    *made = pattern;
    return done(&request, error);
}

size_t path_last_part(const char *path, size_t *start) {
    size_t end = strlen(path);
    while (end > 0 && strchr(FILE_SEPARATORS, path[end - 1])) end--;
    for (*start = end; *start > 0 && !strchr(FILE_SEPARATORS, path[*start - 1]);) --*start;
    return end;
}

int directory_make_all(char *path, int mode, int *calls) {
    int error = directory_make(path, mode);
    ++*calls;
    size_t start;
    path_last_part(path, &start);
    if (error == UV_ENOENT && start > 0) {
        char first = path[start];
        path[start] = '\0';
        error = directory_make_all(path, mode, calls);
        path[start] = first;
        if (error) return error;
        error = directory_make(path, mode);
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
    int unlisted = directory_list(path->memory, false, &names), error = 0;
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

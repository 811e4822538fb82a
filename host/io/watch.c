// A watch follows a name, and not the file that has it now: editors and build tools replace files,
// and deployments swap links. So it watches the *way* to its path, which is each folder that the
// system passes through to resolve it, and starts over when a name on that way changes. If the path
// is a folder, it also watches that, and each folder below that the system cannot cover.
#include "io/watch.h"

#include "io/files.h"
#include "io/opening.h"
#include "io/values.h"
#include "port/file.h"

#include <string.h>

#if !SYSTEM_WATCHES_TREES
#include <search.h>
#endif

// Linux queues 16,384 events, and libuv does not tell when it has dropped more.
enum { FLOOD = 8192 };

typedef struct Watch Watch;

typedef struct Folder {
    // First, so that a pointer to a name is a key among `children`. It is the folder's own name, or
    // on the way, that of the entry at which the way goes on.
    const char *name;
    Watch *watch;
    void *children;      // a tree of tsearch
    struct Folder *next; // on the way
    uv_fs_event_t events;
    uv_fs_t listing;
    int users;   // the handle, and a listing under way
    bool is_new; // what it holds is news
    bool is_end; // of the way: `name` is the watched file, or a link to it
    char path[]; // with "/." at its end, which Linux then gives as the name of the folder itself
} Folder;

struct Watch {
    Opening opening; // its anchor is the set of paths that wait in the channel
    Bytes given;     // the path, as the script wrote it
    Bytes absolute;  // the same, from the top of the file system
    Bytes root;      // its real path; empty while nothing is there
    Bytes changes;   // paths, each with a zero byte after it
    Bytes failed;    // the path that job.error is about
    Folder *way;
    Folder *tree;        // the root, if that is a folder
    uv_timer_t *warm_up; // where the system's watches start late
    int channel;         // a reference in the registry, until the channel is closed
    int listings;
    int links_left; // while the way is being found
    List link;
    bool recursive;
};

static void fail(Watch *watch, int error, const char *path) {
    if (watch->opening.job.error) return;
    watch->opening.job.error = error;
    bytes_append(&watch->failed, path, strlen(path) + 1);
    job_queue(&watch->opening.job, LH_POLL);
}

// Returns a path to be freed, or NULL.
static char *join(const Folder *folder, const char *name) {
    size_t kept = strlen(folder->path) - 1, length = strlen(name) + 1;
    char *path = malloc(kept + length);
    if (path) snprintf(path, kept + length, "%.*s%s", (int)kept, folder->path, name);
    if (!path) fail(folder->watch, UV_ENOMEM, folder->path);
    return path;
}

// Notes a change at a real path below the root, or with NULL at the root, in the script's words.
static void note(Watch *watch, const char *path) {
    const char *given = watch->given.memory, *rest = path ? path + watch->root.size - 1 : "";
    rest += strspn(rest, FILE_SEPARATORS);
    size_t length = strlen(given), size = length + 1 + strlen(rest) + 1;
    char *space = bytes_reserve(&watch->changes, size);
    if (!space) {
        fail(watch, UV_ENOMEM, given);
        return;
    }
    bool needs_slash = *rest && !strchr(FILE_SEPARATORS, given[length - 1]);
    watch->changes.size +=
        (size_t)snprintf(space, size, "%s%s%s", given, needs_slash ? "/" : "", rest) + 1;
    for (char *at = space + length; (at = strpbrk(at, FILE_SEPARATORS)); at++) *at = '/';
    if (!watch->opening.promise) job_queue(&watch->opening.job, LH_POLL);
}

// ---- Folders ----

// Where the system watches whole trees, a folder has no children. That spares Windows a tsearch.
#if SYSTEM_WATCHES_TREES
static Folder *find_child(Folder *folder, const char *name) {
    return (void)folder, (void)name, NULL;
}
static bool add_child(Folder *folder, Folder *child) { return (void)folder, (void)child, false; }
static void remove_child(Folder *folder, Folder *child) { (void)folder, (void)child; }
#else
static int by_name(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static Folder *find_child(Folder *folder, const char *name) {
    Folder **found = (Folder **)tfind((const void *)&name, &folder->children, by_name);
    return found ? *found : NULL;
}

static bool add_child(Folder *folder, Folder *child) {
    return tsearch(child, &folder->children, by_name) != NULL;
}

static void remove_child(Folder *folder, Folder *child) {
    tdelete(child, &folder->children, by_name);
}
#endif

static void folder_release(Folder *folder) {
    if (--folder->users > 0) return;
    job_unref(folder->watch);
    free(folder);
}

static void on_closed(uv_handle_t *handle) { folder_release(handle->data); }

// Stops watching the folder and those below it. `parent` may be NULL.
static void drop(Folder *parent, Folder *folder) {
    if (!folder) return;
    if (parent) remove_child(parent, folder);
    while (folder->children) drop(folder, *(Folder **)folder->children);
    uv_close((uv_handle_t *)&folder->events, on_closed);
}

// The folder is the first `length` bytes of `path`. It is not watched yet.
static Folder *folder_new(Watch *watch, const char *path, size_t length, const char *name) {
    size_t size = length + sizeof "/." + strlen(name) + 1;
    Folder *folder = calloc(1, sizeof *folder + size);
    if (!folder) {
        fail(watch, UV_ENOMEM, path);
        return NULL;
    }
    snprintf(folder->path, size, "%.*s/.%c%s", (int)length, path, '\0', name);
    folder->name = folder->path + length + sizeof "/.";
    folder->watch = job_ref(&watch->opening.job);
    folder->users = 1;
    uv_fs_event_init(&watch->opening.job.io->uv, &folder->events);
    folder->events.data = folder->listing.data = folder;
    return folder;
}

static bool is_missing(int error) { return error == UV_ENOENT || error == UV_ENOTDIR; }

// A folder that is gone again, or closed to us, has nothing that a script could read. Only the
// folder that a script has just named must be open to it.
static void check(const Folder *folder, int error) {
    Watch *watch = folder->watch;
    bool is_root = folder == watch->tree;
    bool is_harmless = is_missing(error) || (error == UV_EACCES && (!is_root || folder->is_new));
    if (error < 0 && !is_harmless) fail(watch, error, is_root ? watch->given.memory : folder->path);
}

static void on_tree_event(uv_fs_event_t *handle, const char *name, int events, int error);
static void on_listed(uv_fs_t *listing);

static bool follows_children(const Watch *watch) {
    return watch->recursive && !SYSTEM_WATCHES_TREES;
}

// The listing comes second, so that nothing can slip in between the two.
static void folder_start(Folder *folder, bool is_new) {
    Watch *watch = folder->watch;
    unsigned flags = watch->recursive && SYSTEM_WATCHES_TREES ? UV_FS_EVENT_RECURSIVE : 0;
    folder->is_new = is_new;
    int error = uv_fs_event_start(&folder->events, on_tree_event, folder->path, flags);
    if (!error && (is_new || follows_children(watch))) {
        error = uv_fs_scandir(folder->events.loop, &folder->listing, folder->path, 0, on_listed);
        folder->users += !error;
        watch->listings += !error;
    }
    check(folder, error);
}

// The name may mean another thing than it did. Links are not followed.
static void visit(Folder *folder, const char *name, const char *path, bool is_new) {
    drop(folder, find_child(folder, name));
    if (!file_has_type(path, false, TYPE_DIRECTORY)) return;
    Folder *child = folder_new(folder->watch, path, strlen(path), name);
    if (!child) return;
    if (add_child(folder, child)) {
        folder_start(child, is_new);
    } else {
        fail(folder->watch, UV_ENOMEM, path);
        drop(NULL, child);
    }
}

// Settles the promise of fs.watch, once no later change can be missed.
static void announce_if_ready(Watch *watch) {
    bool is_warming = watch->warm_up && uv_is_active((uv_handle_t *)watch->warm_up);
    if (watch->opening.promise && watch->listings == 0 && !is_warming)
        job_queue(&watch->opening.job, LH_POLL);
}

static void on_listed(uv_fs_t *listing) {
    Folder *folder = listing->data;
    Watch *watch = folder->watch;
    if (!uv_is_closing((uv_handle_t *)&folder->events)) {
        check(folder, (int)listing->result);
        uv_dirent_t entry;
        for (char *path; uv_fs_scandir_next(listing, &entry) == 0; free(path)) {
            if (!(path = join(folder, entry.name))) break;
            if (folder->is_new) note(watch, path);
            bool may_be_folder = entry.type == UV_DIRENT_DIR || entry.type == UV_DIRENT_UNKNOWN;
            if (may_be_folder && follows_children(watch) && !find_child(folder, entry.name))
                visit(folder, entry.name, path, folder->is_new);
        }
    }
    uv_fs_req_cleanup(listing);
    watch->listings--;
    announce_if_ready(watch);
    folder_release(folder);
}

// ---- The way ----

static void on_way_event(uv_fs_event_t *handle, const char *name, int events, int error);

// Watches the entry that starts at `start` in `path`, and is its last part.
static void watch_entry(Watch *watch, const char *path, size_t start, bool is_end) {
    bool is_dots = strcmp(path + start, ".") == 0 || strcmp(path + start, "..") == 0;
    // On macOS, a watch on "/" would have to sift the changes of the whole disk.
    if (is_dots || start == 0 || (SYSTEM_WATCHES_TREES && start == 1 && !is_end)) return;
    Folder *folder = folder_new(watch, path, start - 1, path + start);
    if (!folder) return;
    folder->is_end = is_end;
    folder->next = watch->way;
    watch->way = folder;
    int error = uv_fs_event_start(&folder->events, on_way_event, folder->path, 0);
    // A folder above that we may not read is passed over, unless only it can tell of the file.
    bool is_needed = is_end && !file_has_type(path, true, TYPE_DIRECTORY) && error == UV_EACCES;
    bool is_scarce = error == UV_ENOSPC || error == UV_EMFILE || error == UV_ENOMEM;
    if (is_scarce || (is_needed && watch->opening.promise)) fail(watch, error, watch->given.memory);
}

// Watches each entry of `path` after its first `known` bytes, and the way of each that is a link.
// An entry is looked at only once it is watched, so no change slips in between. `is_whole` says
// that the watched path ends where this one does.
static void watch_way(Watch *watch, char *path, size_t known, bool is_whole) {
    for (size_t end = known;;) {
        size_t start = end + strspn(path + end, FILE_SEPARATORS);
        end = start + strcspn(path + start, FILE_SEPARATORS);
        if (start == end) return;
        bool is_end = is_whole && !path[end + strspn(path + end, FILE_SEPARATORS)];
        char separator = path[end];
        path[end] = '\0';
        watch_entry(watch, path, start, is_end);
        Bytes target = {0};
        int error = watch->links_left > 0 ? path_follow_link(path, &target) : UV_ELOOP;
        if (!error) {
            watch->links_left--;
            watch_way(watch, target.memory, strncmp(target.memory, path, start) ? 0 : start,
                      is_end);
        }
        bytes_free(&target);
        path[end] = separator;
        if (error == UV_ENOENT && !FILE_HAS_DRIVES) return; // a network share's server is no file
    }
}

static void drop_all(Watch *watch) {
    for (; watch->way; watch->way = watch->way->next) drop(NULL, watch->way);
    drop(NULL, watch->tree);
    watch->tree = NULL;
    bytes_free(&watch->root);
}

static void on_warm(uv_timer_t *timer) {
    Watch *watch = timer->data;
    if (!watch->opening.promise) note(watch, NULL); // it may have changed unheard
    announce_if_ready(watch);
}

// Watches what the path means now.
static void find_all(Watch *watch, bool is_new) {
    drop_all(watch);
    watch->links_left = MAX_LINKS;
    watch_way(watch, watch->absolute.memory, 0, true);
    if (watch->warm_up) uv_timer_start(watch->warm_up, on_warm, WATCH_DELAY_MS, 0);
    int error = path_resolve(watch->absolute.memory, &watch->root);
    if (error == UV_ENOMEM) fail(watch, error, watch->given.memory);
    if (error) return;
    char *root = watch->root.memory;
    // Where letter case does not count, events spell names as the real path does.
    if (FILE_NAMES_MAY_VARY) watch_way(watch, root, 0, true);
    if (!file_has_type(root, true, TYPE_DIRECTORY)) return;
    watch->tree = folder_new(watch, root, strlen(root), "");
    if (watch->tree) folder_start(watch->tree, is_new);
}

// The way has changed, or events may have been lost.
static void start_over(Watch *watch) {
    bool was_there = watch->root.size > 0;
    find_all(watch, true);
    if (was_there || watch->root.size > 0) note(watch, NULL);
}

// ---- Events ----

// Starts over if the event does not say what has changed, and then returns true.
static bool is_vague(Watch *watch, const char *name, int error) {
    Backend *io = watch->opening.job.io;
    if (++io->watch_events == FLOOD) {
        for (List *link = io->watches.next; link != &io->watches; link = link->next)
            start_over(LINKED(Watch, link));
        return true;
    }
    // Windows may keep a removed folder until its watch is closed. By its version, libuv then gives
    // an error, or the whole path as the name.
    bool is_removed =
        FILE_HAS_DRIVES && (error == UV_EPERM || (name && (*name == '\\' || strstr(name, ":\\"))));
    if (!is_removed && (name || error)) return false;
    start_over(watch);
    return true;
}

static void on_way_event(uv_fs_event_t *handle, const char *name, int events, int error) {
    const Folder *folder = handle->data;
    Watch *watch = folder->watch;
    if (is_vague(watch, name, error)) return;
    if (error) uv_fs_event_stop(handle);
    if (error || strcmp(name, folder->name) != 0) return;
    if (events == UV_RENAME)
        start_over(watch);
    else if (folder->is_end && !watch->tree) // of a folder, only the time has changed
        note(watch, NULL);
}

static void on_tree_event(uv_fs_event_t *handle, const char *name, int events, int error) {
    Folder *folder = handle->data;
    Watch *watch = folder->watch;
    if (is_vague(watch, name, error)) return;
    check(folder, error);
    // What happens to the folder itself is heard by the one above it.
    char *path = error || strcmp(name, ".") == 0 ? NULL : join(folder, name);
    if (!path) return;
    // A name that may mean the folder is told as a change of the folder, which covers both.
    uv_stat_t status;
    bool may_be_itself = WATCH_NAMES_ITSELF && file_stat(path, false, &status) != 0 &&
                         strcmp(name, strrchr(watch->root.memory, '/') + 1) == 0;
    note(watch, may_be_itself ? NULL : path);
    if (events == UV_RENAME && follows_children(watch)) visit(folder, name, path, true);
    free(path);
}

// ---- The channel ----

static void call_method(lua_State *L, int object, const char *name, int arguments, int results) {
    lua_getfield(L, object, name);
    lua_pushvalue(L, object);
    lua_rotate(L, -arguments - 2, 2);
    lua_call(L, arguments + 1, results);
}

// The upvalues are the set of paths that wait in the channel, and one of them.
static int on_taken(lua_State *L) {
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_pushnil(L);
    lua_rawset(L, lua_upvalueindex(1));
    return 0;
}

// A path that still waits in the channel is not sent again, so a slow reader costs little memory.
static void send_changes(lua_State *L, void *data) {
    enum { CHANNEL = 1, UNTAKEN, PATH, SENT };
    Watch *watch = data;
    lua_rawgeti(L, LUA_REGISTRYINDEX, watch->channel);
    lua_rawgeti(L, LUA_REGISTRYINDEX, watch->opening.job.anchor);
    while (watch->changes.size > 0) {
        lua_settop(L, UNTAKEN);
        bytes_consume(&watch->changes, strlen(lua_pushstring(L, bytes_data(&watch->changes))) + 1);
        if (lua_getfield(L, UNTAKEN, lua_tostring(L, PATH)) != LUA_TNIL) continue;
        lua_pop(L, 1);
        lua_pushboolean(L, true);
        lua_setfield(L, UNTAKEN, lua_tostring(L, PATH));
        lua_createtable(L, 0, 1);
        lua_pushvalue(L, PATH);
        lua_setfield(L, -2, "path");
        call_method(L, CHANNEL, "send", 1, 1);
        lua_pushvalue(L, UNTAKEN);
        lua_pushvalue(L, PATH);
        lua_pushcclosure(L, on_taken, 2);
        lua_pushvalue(L, -1);
        call_method(L, SENT, "andThen", 2, 0);
    }
}

static void close_channel(lua_State *L, void *data) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, ((Watch *)data)->channel);
    call_method(L, lua_gettop(L), "close", 0, 0);
    lua_pop(L, 1);
}

static void watch_run(lua_State *L, IoJob *job) {
    Watch *watch = (Watch *)job;
    if (job->error) {
        push_system_error(L, job->error, "watch", watch->failed.memory);
        bool is_opening = watch->opening.promise;
        if (is_opening) opening_reject(L, &watch->opening);
        close_channel(L, watch);
        if (!is_opening) lua_error(L);
        return;
    }
    if (watch->opening.promise) {
        lh_set_ref(job->io->loop, job->id, true);
        lua_rawgeti(L, LUA_REGISTRYINDEX, watch->channel);
        opening_resolve(L, &watch->opening);
    }
    // Outside every scope, so that a stop takes no change back from the clean-up.
    lh_enter(job->io->loop, NULL, (lh_callback){send_changes, NULL, watch});
}

static const luaL_Reg no_methods[] = {{NULL, NULL}};
static const ObjectClass watch_class = {.name = "loophost.watch", .methods = no_methods};

// The upvalue is an object that stands for the watch.
static int on_channel_closed(lua_State *L) {
    lua_settop(L, 0);
    lua_pushvalue(L, lua_upvalueindex(1));
    Watch *watch = object_check(L, &watch_class);
    luaL_unref(L, LUA_REGISTRYINDEX, watch->channel);
    watch->channel = LUA_NOREF;
    job_clear(L, &watch->opening.job);
    return 0;
}

// A receiver in another scope must hear of the end.
static void watch_cancel(IoJob *job) {
    if (((Watch *)job)->channel > 0)
        lh_enter(job->io->loop, NULL, (lh_callback){close_channel, NULL, job});
}

static void watch_stop(IoJob *job) {
    Watch *watch = (Watch *)job;
    list_leave(&watch->link);
    drop_all(watch);
    handle_close(watch->warm_up);
    watch->warm_up = NULL;
    bytes_free(&watch->changes);
}

static void watch_destroy(IoJob *job) {
    Watch *watch = (Watch *)job;
    bytes_free(&watch->given);
    bytes_free(&watch->absolute);
    bytes_free(&watch->failed);
}

// A path that is missing is waited for; one that cannot come to be, such as "", is an error.
static int take_path(Watch *watch, const char *path) {
    uv_stat_t status;
    int error = file_stat(path, true, &status);
    if (error && (error != UV_ENOENT || !*path)) return error;
    if (!bytes_append(&watch->given, path, strlen(path) + 1)) return UV_ENOMEM;
    if (WATCH_DELAY_MS > 0) {
        watch->warm_up = timer_new(watch->opening.job.io, watch);
        if (!watch->warm_up) return UV_ENOMEM;
    }
    Bytes *absolute = &watch->absolute;
    if (!path_is_absolute(path)) {
        error = path_resolve(".", absolute);
        if (error) return error;
        absolute->memory[absolute->size - 1] = '/';
    }
    return bytes_append(absolute, path, strlen(path) + 1) ? 0 : UV_ENOMEM;
}

void watch_start(lua_State *L, Backend *io, const char *path, bool recursive) {
    static const IoJobType type = {.what = "watch",
                                   .size = sizeof(Watch),
                                   .is_hold = true,
                                   .run = watch_run,
                                   .cancel = watch_cancel,
                                   .stop = watch_stop,
                                   .destroy = watch_destroy};
    IoJob **slot = object_new(L, &watch_class);
    int object = lua_gettop(L);
    lua_newtable(L);
    Watch *watch = opening_new(L, io, &type);
    if (!watch) return;
    *slot = job_ref(&watch->opening.job);
    luaL_requiref(L, "loophost", luaopen_loophost, false);
    lua_getfield(L, -1, "channel");
    lua_pushinteger(L, 0);
    lua_pushvalue(L, object);
    lua_pushcclosure(L, on_channel_closed, 1);
    lua_call(L, 2, 1);
    watch->channel = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_pop(L, 1);

    if (!watch->opening.job.id) return; // a finalizer has cancelled it
    watch->recursive = recursive;
    int error = take_path(watch, path);
    if (error) {
        fail(watch, error, path);
        return;
    }
    list_add_before(&io->watches, &watch->link);
    find_all(watch, false);
    announce_if_ready(watch);
}

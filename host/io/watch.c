// A watch follows a name, and not the file that has it now: editors and build tools replace those.
// So it starts at the folder above, and from there at each folder that the system cannot cover.
#include "io/watch.h"

#include "io/files.h"
#include "io/opening.h"
#include "io/values.h"
#include "port/file.h"

#include <search.h>
#include <string.h>

// Linux queues 16,384 events, and libuv does not tell when it has dropped more.
enum { FLOOD = 8192 };

typedef struct Watch Watch;

typedef struct Folder {
    const char *name; // first, so that a pointer to a name is a key among `children`
    Watch *watch;
    void *children; // a tree of tsearch
    uv_fs_event_t events;
    uv_fs_t listing;
    int users;   // the handle, and a listing under way
    bool is_new; // what it holds is news
    char path[]; // with "/." at its end, which libuv then gives as the name of the folder itself
} Folder;

struct Watch {
    Opening opening;  // its anchor is the set of paths that wait in the channel
    Bytes given;      // the path, as the script wrote it
    Bytes root;       // its real path
    Bytes changes;    // paths, each with a zero byte after it
    Bytes failed;     // the path that job.error is about
    Folder *top;      // the nearest folder above the root, or the root if there is none
    Folder *guard;    // the one above that, if only it can tell that `top` is gone; or NULL
    const char *name; // in `top`, of the root or the way to it; or NULL
    int channel;      // a reference in the registry, until the channel is closed
    int listings;
    List link;
    bool recursive;
    bool is_far; // the root's own folder is gone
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

// Notes a change at a real path, in the script's own words.
static void note(Watch *watch, const char *path) {
    const char *given = watch->given.memory, *rest = path + strlen(watch->root.memory);
    rest += strspn(rest, FILE_SEPARATORS);
    size_t length = strlen(given), size = length + 1 + strlen(rest) + 1;
    char *space = bytes_reserve(&watch->changes, size);
    if (!space) {
        fail(watch, UV_ENOMEM, path);
        return;
    }
    bool needs_slash = *rest && !strchr(FILE_SEPARATORS, given[length - 1]);
    watch->changes.size +=
        (size_t)snprintf(space, size, "%s%s%s", given, needs_slash ? "/" : "", rest) + 1;
    for (char *at = space + length; (at = strpbrk(at, FILE_SEPARATORS)); at++) *at = '/';
    if (!watch->opening.promise) job_queue(&watch->opening.job, LH_POLL);
}

// ---- Folders ----

static int by_name(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void folder_release(Folder *folder) {
    if (--folder->users > 0) return;
    job_unref(folder->watch);
    free(folder);
}

static void on_closed(uv_handle_t *handle) { folder_release(handle->data); }

static void drop_child(Folder *folder, const char *name);

static void drop(Folder *folder) {
    while (folder->children) drop_child(folder, (*(Folder **)folder->children)->name);
    uv_close((uv_handle_t *)&folder->events, on_closed);
}

static void drop_child(Folder *folder, const char *name) {
    Folder **found = (Folder **)tfind((const void *)&name, &folder->children, by_name);
    if (!found) return;
    Folder *child = *found;
    tdelete(child, &folder->children, by_name);
    drop(child);
}

static void on_event(uv_fs_event_t *handle, const char *name, int events, int error);
static void on_listed(uv_fs_t *listing);

static bool is_above(const Folder *folder) {
    return folder == folder->watch->top && folder->watch->name;
}

static bool follows_children(const Folder *folder) {
    return is_above(folder) || (folder->watch->recursive && !SYSTEM_WATCHES_TREES);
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

// Below the root, a folder that is gone again, or closed to us, has nothing that a script could
// read.
static void check(const Folder *folder, int error) {
    const Watch *watch = folder->watch;
    bool is_root = strlen(folder->path) <= watch->root.size + 1 && !is_above(folder);
    bool is_harmless = error == UV_ENOENT || error == UV_ENOTDIR || error == UV_EACCES;
    if (error < 0 && (!is_harmless || (is_root && !folder->is_new)))
        fail(folder->watch, error, is_root ? watch->given.memory : folder->path);
}

// The listing comes second, so that nothing can slip in between the two.
static int folder_start(Folder *folder) {
    Watch *watch = folder->watch;
    unsigned flags = watch->recursive && !follows_children(folder) ? UV_FS_EVENT_RECURSIVE : 0;
    int error = uv_fs_event_start(&folder->events, on_event, folder->path, flags);
    if (!error && !is_above(folder) && (folder->is_new || follows_children(folder))) {
        error = uv_fs_scandir(folder->events.loop, &folder->listing, folder->path, 0, on_listed);
        folder->users += !error;
        watch->listings += !error;
    }
    check(folder, error);
    return error;
}

// The name may mean another thing than it did. Links are not followed.
static void visit(Folder *folder, const char *name, const char *path, bool is_new) {
    drop_child(folder, name);
    if (!file_has_type(path, false, TYPE_DIRECTORY)) return;
    Folder *child = folder_new(folder->watch, path, strlen(path), name);
    if (!child) return;
    child->is_new = is_new;
    if (tsearch(child, &folder->children, by_name)) {
        folder_start(child);
    } else {
        fail(folder->watch, UV_ENOMEM, path);
        drop(child);
    }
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
            if (may_be_folder && follows_children(folder) &&
                !tfind((const void *)&entry.name, &folder->children, by_name))
                visit(folder, entry.name, path, folder->is_new);
        }
    }
    uv_fs_req_cleanup(listing);
    if (--watch->listings == 0 && watch->opening.promise) job_queue(&watch->opening.job, LH_POLL);
    folder_release(folder);
}

// Shortens `path` until the folder that holds it exists. Returns as path_last_part does.
static size_t climb(char *path, size_t *start) {
    for (;;) {
        size_t end = path_last_part(path, start);
        if (*start <= 1) return end;
        char separator = path[*start - 1];
        path[*start - 1] = '\0';
        if (!file_has_type(path, true, TYPE_DIRECTORY)) continue;
        path[*start - 1] = separator;
        return end;
    }
}

static void drop_all(Watch *watch) {
    if (watch->top) drop(watch->top);
    if (watch->guard) drop(watch->guard);
    watch->top = watch->guard = NULL;
}

static void on_guard_event(uv_fs_event_t *handle, const char *name, int events, int error);

// `top` is the first `length` bytes of `way`. The watch can do without a guard.
static void start_guard(Watch *watch, char *way, size_t length) {
    char separator = way[length];
    way[length] = '\0';
    size_t start;
    path_last_part(way, &start);
    watch->guard = start > 0 ? folder_new(watch, way, start - 1, way + start) : NULL;
    if (watch->guard)
        uv_fs_event_start(&watch->guard->events, on_guard_event, watch->guard->path, 0);
    way[length] = separator;
}

static int start_at_top(Watch *watch, bool is_new) {
    drop_all(watch);
    char *way = strdup(watch->root.memory);
    size_t start = 0, end = way ? climb(way, &start) : 0;
    watch->top = way ? folder_new(watch, way, start > 0 ? start - 1 : end, way + start) : NULL;
    watch->name = watch->top && start > 0 ? watch->top->name : NULL;
    watch->is_far = way && strcmp(way, watch->root.memory) != 0;
    if (watch->name && !WATCH_HEARS_OF_ITSELF) start_guard(watch, way, start - 1);
    int error = watch->top ? folder_start(watch->top) : UV_ENOMEM;
    // The way may have changed while nothing watched it.
    bool is_stale = watch->name && ((is_new && error == UV_ENOENT) ||
                                    (watch->is_far && file_has_type(way, true, TYPE_DIRECTORY)));
    free(way);
    if (is_stale) return start_at_top(watch, is_new);
    if (watch->name && !watch->is_far) visit(watch->top, watch->name, watch->root.memory, is_new);
    return watch->top && watch->top->children ? 0 : error; // a folder can do without the one above
}

// Events may have been lost, or the way to the root has changed.
static void start_over(Watch *watch) {
    note(watch, watch->root.memory);
    if (watch->name && start_at_top(watch, true) == UV_ENOMEM)
        fail(watch, UV_ENOMEM, watch->given.memory);
}

// Windows may keep a removed folder until its watch is closed. By its version, libuv then gives an
// error, or the whole path as the name.
static bool tells_of_removal(const char *name, int error) {
    return FILE_HAS_DRIVES &&
           (error == UV_EPERM || (name && (*name == '\\' || strstr(name, ":\\"))));
}

static void on_guard_event(uv_fs_event_t *handle, const char *name, int events, int error) {
    Folder *guard = handle->data;
    bool is_removed = tells_of_removal(name, error);
    if (error && !is_removed)
        uv_fs_event_stop(handle);
    else if (is_removed || !name || (events == UV_RENAME && strcmp(name, guard->name) == 0))
        start_over(guard->watch);
}

static void on_event(uv_fs_event_t *handle, const char *name, int events, int error) {
    Folder *folder = handle->data;
    Watch *watch = folder->watch;
    if (watch->name && tells_of_removal(name, error)) {
        start_over(watch);
        return;
    }
    if (error) {
        check(folder, error);
        return;
    }
    Backend *io = watch->opening.job.io;
    if (++io->watch_events == FLOOD) {
        for (List *link = io->watches.next; link != &io->watches; link = link->next)
            start_over(LINKED(Watch, link));
        return;
    }
    bool is_itself = name && strcmp(name, ".") == 0;
    bool is_on_way = name && is_above(folder) && strcmp(name, watch->name) == 0;
    if (!name ||
        (is_above(folder) && events == UV_RENAME && (is_itself || (is_on_way && watch->is_far)))) {
        start_over(watch);
        return;
    }
    if (is_above(folder) ? !is_on_way || watch->is_far : is_itself) return;
    if (is_above(folder) && folder->children && events != UV_RENAME) return; // only its time
    char *path = join(folder, name);
    if (!path) return;
    note(watch, path);
    if (events == UV_RENAME && follows_children(folder)) visit(folder, name, path, true);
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
static void send_changes(lua_State *L, Watch *watch) {
    enum { CHANNEL = 1, UNTAKEN, PATH, SENT };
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
    lua_rawgeti(L, LUA_REGISTRYINDEX, watch->channel);
    if (watch->opening.promise) {
        lh_set_ref(job->io->loop, job->id, true);
        lua_pushvalue(L, 1);
        opening_resolve(L, &watch->opening);
    }
    send_changes(L, watch);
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
    bytes_free(&watch->changes);
}

static void watch_destroy(IoJob *job) {
    Watch *watch = (Watch *)job;
    bytes_free(&watch->given);
    bytes_free(&watch->root);
    bytes_free(&watch->failed);
}

static int find_root(Watch *watch, const char *path) {
    uv_fs_t request;
    int error = uv_fs_realpath(NULL, &request, path, NULL);
    if (!error && !(bytes_append(&watch->root, request.ptr, strlen(request.ptr) + 1) &&
                    bytes_append(&watch->given, path, strlen(path) + 1)))
        error = UV_ENOMEM;
    uv_fs_req_cleanup(&request);
    return error;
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
    int error = find_root(watch, path);
    if (!error) list_add_before(&io->watches, &watch->link);
    if (!error) error = start_at_top(watch, false);
    if (error) fail(watch, error, path);
    if (watch->listings == 0) job_queue(&watch->opening.job, LH_POLL);
}

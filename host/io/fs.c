// loophost.fs. Each call is one trip to the thread pool, however many system calls it takes.
#include "io/files.h"
#include "io/stream.h"
#include "io/values.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct call call;

typedef struct call_type {
    job_type job;
    int (*work)(call *c);                // in the pool; returns 0 or an error
    void (*push)(lua_State *L, call *c); // the result, if there is one
} call_type;

struct call {
    job job;
    uv_work_t work;
    bytes path;
    bytes data; // the second argument, or the result
    int flags;
    int fd;
    bool opened, shared;
    struct stat file;
    atomic_bool abandoned;
};

static const call_type *type_of(const call *c) { return (const call_type *)c->job.type; }

static void call_work(uv_work_t *work) {
    call *c = work->data;
    // A call that changes something runs to its end, even if nobody waits for it any more.
    bool skipped = c->abandoned && c->job.type->cancel;
    c->job.error = skipped ? UV_ECANCELED : type_of(c)->work(c);
}

static void call_done(uv_work_t *work, int status) {
    (void)status;
    job_queue(work->data, LH_POLL);
    job_unref(work->data);
}

static void call_settle(lua_State *L, job *j) {
    call *c = (call *)j;
    if (j->error) {
        job_fail(L, j, c->path.memory);
        return;
    }
    if (type_of(c)->push) type_of(c)->push(L, c);
    job_resolve(L, j, type_of(c)->push != NULL);
}

static void call_stop(job *j) { ((call *)j)->abandoned = true; }

static void call_destroy(job *j) {
    call *c = (call *)j;
    if (c->opened) close_descriptor(&c->fd);
    bytes_free(&c->path);
    bytes_free(&c->data);
}

// Starts a call on the path that is the first argument.
static int start(lua_State *L, const call_type *type, int flags, const char *data, size_t size) {
    const char *path = check_text(L, 1);
    call *c = job_new(L, backend_get(L), &type->job);
    if (!c && type->job.cancel) return 1;
    // The clean-up of a cancelled scope can still remove its files.
    c = c ? job_ref(&c->job) : job_new_unowned(L, backend_get(L), &type->job);
    c->flags = flags;
    c->work.data = c;
    if (bytes_append(&c->path, path, strlen(path) + 1) && bytes_append(&c->data, data, size)) {
        uv_queue_work(&c->job.io->uv, &c->work, call_work, call_done);
    } else {
        c->job.error = UV_ENOMEM;
        call_done(&c->work, 0);
    }
    return 1;
}

#define CALL_TYPE(name, on_cancel, work, push)                                                     \
    {                                                                                              \
        {.what = (name),                                                                           \
         .size = sizeof(call),                                                                     \
         .run = call_settle,                                                                       \
         .cancel = (on_cancel),                                                                    \
         .stop = call_stop,                                                                        \
         .destroy = call_destroy},                                                                 \
            (work), (push)                                                                         \
    }

// ---- Whole files ----

static int read_work(call *c) { return file_read(c->path.memory, &c->data, &c->abandoned); }
static int write_work(call *c) { return file_replace(c->path.memory, &c->data, &c->abandoned); }
static int append_work(call *c) { return file_append(c->path.memory, &c->data, &c->abandoned); }

static void push_content(lua_State *L, call *c) {
    lua_pushlstring(L, c->data.memory, c->data.size);
}

static int fs_read_file(lua_State *L) {
    static const call_type type = CALL_TYPE("readFile", job_abandon, read_work, push_content);
    return start(L, &type, 0, NULL, 0);
}

static int start_with_content(lua_State *L, const call_type *type) {
    size_t size;
    const char *content = luaL_checklstring(L, 2, &size);
    return start(L, type, 0, content, size);
}

static int fs_write_file(lua_State *L) {
    static const call_type type = CALL_TYPE("writeFile", NULL, write_work, NULL);
    return start_with_content(L, &type);
}

static int fs_append_file(lua_State *L) {
    static const call_type type = CALL_TYPE("appendFile", NULL, append_work, NULL);
    return start_with_content(L, &type);
}

// ---- Streams ----

static int open_work(call *c) {
    c->fd = file_open(c->path.memory, c->flags, &c->shared, &c->abandoned);
    if (c->fd < 0) return c->fd;
    c->opened = true;
    return fstat(c->fd, &c->file) == 0 && S_ISDIR(c->file.st_mode) ? UV_EISDIR : 0;
}

static void push_stream(lua_State *L, call *c) {
    int direction = c->flags == O_RDONLY ? STREAM_READS : STREAM_WRITES;
    stream_push(L, c->job.io, &c->fd, direction | (c->shared ? STREAM_SHARED : 0));
}

static int fs_open(lua_State *L) {
    static const call_type type = CALL_TYPE("open", job_abandon, open_work, push_stream);
    static const char *const modes[] = {"r", "w", "a", "wx", NULL};
    static const int flags[] = {O_RDONLY, O_WRONLY | O_CREAT | O_TRUNC,
                                O_WRONLY | O_CREAT | O_APPEND, O_WRONLY | O_CREAT | O_EXCL};
    return start(L, &type, flags[luaL_checkoption(L, 2, "r", modes)], NULL, 0);
}

// ---- Names and folders ----

static int stat_work(call *c) { return (int)or_errno(stat(c->path.memory, &c->file)); }

static const char *file_type(mode_t mode) {
    switch (mode & S_IFMT) {
    case S_IFREG: return "file";
    case S_IFDIR: return "directory";
    case S_IFIFO: return "fifo";
    case S_IFSOCK: return "socket";
    default: return "device";
    }
}

static void push_stat(lua_State *L, call *c) {
    lua_createtable(L, 0, 4);
    lua_pushstring(L, file_type(c->file.st_mode));
    lua_setfield(L, -2, "type");
    lua_pushinteger(L, c->file.st_size);
    lua_setfield(L, -2, "size");
    lua_pushinteger(L, c->file.st_mode & ALLPERMS);
    lua_setfield(L, -2, "mode");
    lua_pushnumber(L, (double)c->file.st_mtim.tv_sec * 1e3 + (double)c->file.st_mtim.tv_nsec / 1e6);
    lua_setfield(L, -2, "mtimeMs");
}

static int fs_stat(lua_State *L) {
    static const call_type type = CALL_TYPE("stat", job_abandon, stat_work, push_stat);
    return start(L, &type, 0, NULL, 0);
}

static int readdir_work(call *c) { return directory_list(c->path.memory, &c->data); }

static void push_names(lua_State *L, call *c) {
    lua_newtable(L);
    lua_Integer count = 0;
    for (size_t at = 0; at < c->data.size;) {
        at += strlen(lua_pushstring(L, c->data.memory + at)) + 1;
        lua_rawseti(L, -2, ++count);
    }
}

static int fs_readdir(lua_State *L) {
    static const call_type type = CALL_TYPE("readdir", job_abandon, readdir_work, push_names);
    return start(L, &type, 0, NULL, 0);
}

static int start_with_recursion(lua_State *L, const call_type *type) {
    lua_settop(L, 2);
    check_options(L, 2, (const char *const[]){"recursive", NULL});
    get_option(L, 2, "recursive", LUA_TBOOLEAN);
    return start(L, type, lua_toboolean(L, -1), NULL, 0);
}

static int mkdir_work(call *c) {
    char *path = c->path.memory;
    return c->flags ? directory_make_all(path) : (int)or_errno(mkdir(path, 0777));
}

static int fs_mkdir(lua_State *L) {
    static const call_type type = CALL_TYPE("mkdir", NULL, mkdir_work, NULL);
    return start_with_recursion(L, &type);
}

static int remove_work(call *c) {
    return c->flags ? tree_remove(c->path.memory) : (int)or_errno(remove(c->path.memory));
}

static int fs_remove(lua_State *L) {
    static const call_type type = CALL_TYPE("remove", NULL, remove_work, NULL);
    return start_with_recursion(L, &type);
}

static int rename_work(call *c) { return (int)or_errno(rename(c->path.memory, c->data.memory)); }

static int fs_rename(lua_State *L) {
    static const call_type type = CALL_TYPE("rename", NULL, rename_work, NULL);
    const char *to = check_text(L, 2);
    return start(L, &type, 0, to, strlen(to) + 1);
}

int luaopen_loophost_fs(lua_State *L) {
    static const luaL_Reg functions[] = {{"readFile", fs_read_file},
                                         {"writeFile", fs_write_file},
                                         {"appendFile", fs_append_file},
                                         {"open", fs_open},
                                         {"stat", fs_stat},
                                         {"readdir", fs_readdir},
                                         {"mkdir", fs_mkdir},
                                         {"remove", fs_remove},
                                         {"rename", fs_rename},
                                         {NULL, NULL}};
    backend_new_module(L, functions);
    return 1;
}

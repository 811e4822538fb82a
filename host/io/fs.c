// loophost.fs. A call is one trip to the thread pool at most, however many system calls it takes.
#include "io/files.h"
#include "io/stream.h"
#include "io/values.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct Call Call;

typedef struct CallType {
    IoJobType job;
    int (*work)(Call *call);                // in the pool; returns 0 or an error
    void (*push)(lua_State *L, Call *call); // the result, if there is one
    bool (*try_now)(Call *call);            // optional: does the work at once, if that cannot block
    // Node takes a turn for each system call, and a result must not overtake what it would there.
    int extra_turns;
    bool has_two_paths; // the second is its `data`
} CallType;

struct Call {
    IoJob job;
    uv_work_t work;
    Bytes path;
    Bytes data; // the second argument, or the result
    int flags;
    int fd;
    int turns_waited;
    bool opened, shared;
    struct stat file;
    atomic_bool abandoned;
};

static const CallType *type_of(const Call *call) { return (const CallType *)call->job.type; }

static void call_work(uv_work_t *work) {
    Call *call = work->data;
    // A call that changes something runs to its end, even if nobody waits for it any more.
    bool skipped = call->abandoned && call->job.type->cancel;
    call->job.error = skipped ? UV_ECANCELED : type_of(call)->work(call);
}

static void call_done(uv_work_t *work, int status) {
    (void)status;
    job_queue(work->data, LH_POLL);
    job_unref(work->data);
}

static void call_settle(lua_State *L, IoJob *job) {
    Call *call = (Call *)job;
    if (job->error) {
        bool has_two = type_of(call)->has_two_paths && call->data.memory;
        const char *path = call->path.memory;
        job_fail(L, job,
                 has_two ? lua_pushfstring(L, "%s' to '%s", path, call->data.memory) : path);
        return;
    }
    if (call->turns_waited++ < type_of(call)->extra_turns) {
        job_queue(job, LH_POLL);
        return;
    }
    if (type_of(call)->push) type_of(call)->push(L, call);
    job_resolve(L, job, type_of(call)->push != NULL);
}

static void call_stop(IoJob *job) { ((Call *)job)->abandoned = true; }

static void call_destroy(IoJob *job) {
    Call *call = (Call *)job;
    if (call->opened) close_descriptor(&call->fd);
    bytes_free(&call->path);
    bytes_free(&call->data);
}

// Starts a call on the path that is the first argument.
static int start(lua_State *L, const CallType *type, int flags, const char *data, size_t size) {
    const char *path = check_text(L, 1);
    Call *call = job_new(L, backend_get(L), &type->job);
    if (!call && type->job.cancel) return 1;
    // The clean-up of a cancelled scope can still remove its files.
    call = call ? job_ref(&call->job) : job_new_unowned(L, backend_get(L), &type->job);
    call->flags = flags;
    call->work.data = call;
    if (!bytes_append(&call->path, path, strlen(path) + 1) ||
        !bytes_append(&call->data, data, size))
        call->job.error = UV_ENOMEM;
    if (call->job.error || (type->try_now && type->try_now(call)))
        call_done(&call->work, 0);
    else
        uv_queue_work(&call->job.io->uv, &call->work, call_work, call_done);
    return 1;
}

#define CALL_TYPE(name, on_cancel, ...)                                                            \
    {                                                                                              \
        {.what = (name),                                                                           \
         .size = sizeof(Call),                                                                     \
         .run = call_settle,                                                                       \
         .cancel = (on_cancel),                                                                    \
         .stop = call_stop,                                                                        \
         .destroy = call_destroy},                                                                 \
            __VA_ARGS__                                                                            \
    }

// ---- Whole files ----

static bool read_now(Call *call) { return file_read_cached(call->path.memory, &call->data); }
static int read_work(Call *call) {
    return file_read(call->path.memory, &call->data, &call->abandoned);
}
static int write_work(Call *call) {
    return file_replace(call->path.memory, &call->data, &call->abandoned);
}
static int append_work(Call *call) {
    return file_append(call->path.memory, &call->data, &call->abandoned);
}

static void push_content(lua_State *L, Call *call) {
    lua_pushlstring(L, call->data.memory, call->data.size);
}

static int fs_read_file(lua_State *L) {
    static const CallType type =
        CALL_TYPE("readFile", job_abandon, .work = read_work, .push = push_content,
                  .try_now = read_now, .extra_turns = 3);
    return start(L, &type, 0, NULL, 0);
}

static int start_with_content(lua_State *L, const CallType *type) {
    size_t size;
    const char *content = luaL_checklstring(L, 2, &size);
    return start(L, type, 0, content, size);
}

static int fs_write_file(lua_State *L) {
    static const CallType type = CALL_TYPE("writeFile", NULL, .work = write_work, .extra_turns = 2);
    return start_with_content(L, &type);
}

static int fs_append_file(lua_State *L) {
    static const CallType type =
        CALL_TYPE("appendFile", NULL, .work = append_work, .extra_turns = 2);
    return start_with_content(L, &type);
}

// ---- Streams ----

static int open_work(Call *call) {
    call->fd = file_open(call->path.memory, call->flags, &call->shared, &call->abandoned);
    if (call->fd < 0) return call->fd;
    call->opened = true;
    return fstat(call->fd, &call->file) == 0 && S_ISDIR(call->file.st_mode) ? UV_EISDIR : 0;
}

static void push_stream(lua_State *L, Call *call) {
    int direction = call->flags == O_RDONLY ? STREAM_READS : STREAM_WRITES;
    stream_push(L, call->job.io, &call->fd, direction | (call->shared ? STREAM_SHARED : 0));
}

static int fs_open(lua_State *L) {
    static const CallType type =
        CALL_TYPE("open", job_abandon, .work = open_work, .push = push_stream);
    static const char *const modes[] = {"r", "w", "a", "wx", NULL};
    static const int flags[] = {O_RDONLY, O_WRONLY | O_CREAT | O_TRUNC,
                                O_WRONLY | O_CREAT | O_APPEND, O_WRONLY | O_CREAT | O_EXCL};
    return start(L, &type, flags[luaL_checkoption(L, 2, "r", modes)], NULL, 0);
}

// ---- Names and folders ----

static int stat_work(Call *call) { return (int)or_errno(stat(call->path.memory, &call->file)); }

static const char *file_type(mode_t mode) {
    switch (mode & S_IFMT) {
    case S_IFREG: return "file";
    case S_IFDIR: return "directory";
    case S_IFIFO: return "fifo";
    case S_IFSOCK: return "socket";
    default: return "device";
    }
}

static void push_stat(lua_State *L, Call *call) {
    lua_createtable(L, 0, 4);
    lua_pushstring(L, file_type(call->file.st_mode));
    lua_setfield(L, -2, "type");
    lua_pushinteger(L, call->file.st_size);
    lua_setfield(L, -2, "size");
    lua_pushinteger(L, call->file.st_mode & ALLPERMS);
    lua_setfield(L, -2, "mode");
    lua_pushnumber(L, (double)call->file.st_mtim.tv_sec * 1e3 +
                          (double)call->file.st_mtim.tv_nsec / 1e6);
    lua_setfield(L, -2, "mtimeMs");
}

static int fs_stat(lua_State *L) {
    static const CallType type =
        CALL_TYPE("stat", job_abandon, .work = stat_work, .push = push_stat);
    return start(L, &type, 0, NULL, 0);
}

static int readdir_work(Call *call) { return directory_list(call->path.memory, &call->data); }

static void push_names(lua_State *L, Call *call) {
    lua_newtable(L);
    lua_Integer count = 0;
    for (size_t at = 0; at < call->data.size;) {
        at += strlen(lua_pushstring(L, call->data.memory + at)) + 1;
        lua_rawseti(L, -2, ++count);
    }
}

static int fs_readdir(lua_State *L) {
    static const CallType type =
        CALL_TYPE("readdir", job_abandon, .work = readdir_work, .push = push_names);
    return start(L, &type, 0, NULL, 0);
}

static int start_with_recursion(lua_State *L, const CallType *type) {
    lua_settop(L, 2);
    check_options(L, 2, (const char *const[]){"recursive", NULL});
    get_option(L, 2, "recursive", LUA_TBOOLEAN);
    return start(L, type, lua_toboolean(L, -1), NULL, 0);
}

static int mkdir_work(Call *call) {
    char *path = call->path.memory;
    return call->flags ? directory_make_all(path) : (int)or_errno(mkdir(path, 0777));
}

static int fs_mkdir(lua_State *L) {
    static const CallType type = CALL_TYPE("mkdir", NULL, .work = mkdir_work);
    return start_with_recursion(L, &type);
}

static int remove_work(Call *call) {
    return call->flags ? tree_remove(call->path.memory) : (int)or_errno(remove(call->path.memory));
}

static int fs_remove(lua_State *L) {
    static const CallType type = CALL_TYPE("remove", NULL, .work = remove_work);
    return start_with_recursion(L, &type);
}

static int rename_work(Call *call) {
    return (int)or_errno(rename(call->path.memory, call->data.memory));
}

static int fs_rename(lua_State *L) {
    static const CallType type =
        CALL_TYPE("rename", NULL, .work = rename_work, .has_two_paths = true);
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

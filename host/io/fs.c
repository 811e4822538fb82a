// loophost.fs. A call is one trip to the thread pool at most, however many system calls it takes.
#include "io/files.h"
#include "io/stream.h"
#include "io/values.h"
#include "io/watch.h"
#include "port/descriptor.h"
#include "port/file.h"

#include <string.h>

// Node reads or writes this much in one trip to its pool.
enum { NODE_CHUNK = 512 * 1024 };

typedef struct Call Call;

typedef struct CallType {
    IoJobType job;                          // one that changes files has no `cancel`
    int (*work)(Call *call);                // in the pool; returns 0 or an error
    void (*push)(lua_State *L, Call *call); // the result, if there is one
    bool (*try_now)(Call *call);            // optional: does the work at once, if that cannot block
    int arguments;
    int split_turns; // for a whole file: the turns that it takes under lh_splits_file_calls
} CallType;

struct Call {
    IoJob job;
    uv_work_t work;
    Bytes path;
    Bytes data; // the second argument, or the result
    int flags;
    uv_file file; // or -1
    int system_calls, turns_taken;
    bool shared, is_told;
    uv_stat_t status;
    atomic_bool abandoned;
};

static const CallType *type_of(const Call *call) { return (const CallType *)call->job.type; }

// A change runs to its end, even if nobody waits for it any more.
static bool is_change(const Call *call) { return !call->job.type->cancel; }

static void call_work(uv_work_t *work) {
    Call *call = work->data;
    bool skipped = call->abandoned && !is_change(call);
    call->job.error = skipped ? UV_ECANCELED : type_of(call)->work(call);
}

static void call_done(uv_work_t *work, int status) {
    (void)status;
    Call *call = work->data;
    if (is_change(call)) backend_repay(call->job.io);
    job_queue(work->data, LH_POLL);
    job_unref(work->data);
}

// Node takes a turn for each trip to its pool, and a result must not overtake what it would there.
static int turns_in_node(const Call *call) {
    if (call->job.error) return 1;
    if (lh_splits_file_calls(call->job.io->loop)) return type_of(call)->split_turns;
    if (!type_of(call)->split_turns || call->data.size <= NODE_CHUNK) return call->system_calls;
    return 2 + (int)((call->data.size + NODE_CHUNK - 1) / NODE_CHUNK);
}

// Only a wait for a pipe ends with ECANCELED.
static void report(const Call *call) {
    const IoJob *job = &call->job;
    if (is_change(call) && job->error && job->error != UV_ECANCELED)
        backend_report(job->io, job->error, job->type->what, call->path.memory);
}

static void call_settle(lua_State *L, IoJob *job) {
    Call *call = (Call *)job;
    if (++call->turns_taken < turns_in_node(call)) {
        job_queue(job, LH_POLL);
        return;
    }
    if (job->error) {
        // After a time-out, the rejection would count as handled, though nobody hears of it.
        if (lh_is_forsaken(job->io->loop, job->id)) report(call);
        backend_mind_debts(job->io);
        call->is_told = true;
        job_fail(L, job, call->path.memory);
        return;
    }
    if (type_of(call)->push) type_of(call)->push(L, call);
    job_resolve(L, job, type_of(call)->push != NULL);
}

static void call_stop(IoJob *job) { ((Call *)job)->abandoned = true; }

static void call_destroy(IoJob *job) {
    Call *call = (Call *)job;
    if (!call->is_told) report(call);
    descriptor_close(&call->file);
    bytes_free(&call->path);
    bytes_free(&call->data);
}

// Starts a call on the path that is the first argument.
static int start(lua_State *L, const CallType *type, int flags, const char *data, size_t size) {
    const char *path = check_text(L, 1);
    check_no_more(L, type->arguments);
    Call *call = job_new(L, backend_get(L), &type->job);
    if (!call && type->job.cancel) return 1;
    // The clean-up of a cancelled scope can still remove its files.
    call = call ? job_ref(&call->job) : job_new_unowned(L, backend_get(L), &type->job);
    call->flags = flags;
    call->file = -1;
    call->work.data = call;
    if (!bytes_append(&call->path, path, strlen(path) + 1) ||
        !bytes_append(&call->data, data, size))
        call->job.error = UV_ENOMEM;
    if (is_change(call)) {
        backend_owe(call->job.io);
        backend_mind_debts(call->job.io); // nothing tells us if its promise is cancelled
    }
    if (call->job.error || (type->try_now && type->try_now(call)))
        call_done(&call->work, 0);
    else
        uv_queue_work(&call->job.io->uv, &call->work, call_work, call_done);
    return 1;
}

#define CALL_TYPE(name, on_cancel, argument_count, ...)                                            \
    {                                                                                              \
        .job = {.what = (name),                                                                    \
                .size = sizeof(Call),                                                              \
                .run = call_settle,                                                                \
                .cancel = (on_cancel),                                                             \
                .stop = call_stop,                                                                 \
                .destroy = call_destroy},                                                          \
        .arguments = (argument_count), __VA_ARGS__                                                 \
    }

// ---- Whole files ----

static bool read_now(Call *call) {
    const Backend *io = call->job.io;
    size_t size = file_read_cached(call->path.memory, io->scratch, SCRATCH_SIZE, io->debts > 0);
    return size > 0 && bytes_append(&call->data, io->scratch, size);
}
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
        CALL_TYPE("readFile", job_abandon, 1, .work = read_work, .push = push_content,
                  .try_now = read_now, .split_turns = 4);
    return start(L, &type, 0, NULL, 0);
}

static int start_with_content(lua_State *L, const CallType *type) {
    size_t size;
    const char *content = luaL_checklstring(L, 2, &size);
    return start(L, type, 0, content, size);
}

static int fs_write_file(lua_State *L) {
    static const CallType type =
        CALL_TYPE("writeFile", NULL, 2, .work = write_work, .split_turns = 3);
    return start_with_content(L, &type);
}

static int fs_append_file(lua_State *L) {
    static const CallType type =
        CALL_TYPE("appendFile", NULL, 2, .work = append_work, .split_turns = 3);
    return start_with_content(L, &type);
}

// ---- Streams ----

static int open_work(Call *call) {
    call->file = file_open(call->path.memory, call->flags, &call->shared, &call->abandoned);
    return call->file < 0 ? call->file : 0;
}

static void push_stream(lua_State *L, Call *call) {
    int direction = call->flags == UV_FS_O_RDONLY ? STREAM_READS : STREAM_WRITES;
    int flags = direction | (call->shared ? STREAM_SHARED : 0);
    stream_set_name(stream_push(L, call->job.io, &call->file, flags), call->path.memory);
}

static int fs_open(lua_State *L) {
    enum { MAKES = UV_FS_O_WRONLY | UV_FS_O_CREAT };
    static const CallType type =
        CALL_TYPE("open", job_abandon, 2, .work = open_work, .push = push_stream);
    static const char *const modes[] = {"r", "w", "a", "wx", NULL};
    static const int flags[] = {UV_FS_O_RDONLY, MAKES | UV_FS_O_TRUNC, MAKES | UV_FS_O_APPEND,
                                MAKES | UV_FS_O_EXCL};
    return start(L, &type, flags[luaL_checkoption(L, 2, "r", modes)], NULL, 0);
}

// ---- Names and folders ----

static int stat_work(Call *call) {
    return file_stat(call->path.memory, call->flags, &call->status);
}

static const char *type_name(FileType type) {
    switch (type) {
    case TYPE_REGULAR: return "file";
    case TYPE_DIRECTORY: return "directory";
    case TYPE_LINK: return "link";
    case TYPE_FIFO: return "fifo";
    case TYPE_SOCKET: return "socket";
    default: return "device";
    }
}

static void push_stat(lua_State *L, Call *call) {
    const uv_stat_t *status = &call->status;
    lua_createtable(L, 0, 4);
    lua_pushstring(L, type_name(file_type(status->st_mode)));
    lua_setfield(L, -2, "type");
    lua_pushinteger(L, (lua_Integer)status->st_size);
    lua_setfield(L, -2, "size");
    lua_pushinteger(L, (lua_Integer)(status->st_mode & 07777));
    lua_setfield(L, -2, "mode");
    lua_pushnumber(L, (double)status->st_mtim.tv_sec * 1e3 + (double)status->st_mtim.tv_nsec / 1e6);
    lua_setfield(L, -2, "mtimeMs");
}

static int fs_stat(lua_State *L) {
    static const CallType type =
        CALL_TYPE("stat", job_abandon, 1, .work = stat_work, .push = push_stat);
    return start(L, &type, true, NULL, 0);
}

static int fs_lstat(lua_State *L) {
    static const CallType type =
        CALL_TYPE("lstat", job_abandon, 1, .work = stat_work, .push = push_stat);
    return start(L, &type, false, NULL, 0);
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
        CALL_TYPE("readdir", job_abandon, 1, .work = readdir_work, .push = push_names);
    return start(L, &type, 0, NULL, 0);
}

static bool check_recursive(lua_State *L) {
    if (lua_isnoneornil(L, 2)) return false;
    check_options(L, 2, (const char *const[]){"recursive", NULL});
    get_option(L, 2, "recursive", LUA_TBOOLEAN);
    bool recursive = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return recursive;
}

static int mkdir_work(Call *call) {
    char *path = call->path.memory;
    return call->flags ? directory_make_all(path, &call->system_calls) : directory_make(path);
}

static int fs_mkdir(lua_State *L) {
    static const CallType type = CALL_TYPE("mkdir", NULL, 2, .work = mkdir_work);
    return start(L, &type, check_recursive(L), NULL, 0);
}

static int remove_work(Call *call) { return file_remove(&call->path, call->flags); }

static int fs_remove(lua_State *L) {
    static const CallType type = CALL_TYPE("remove", NULL, 2, .work = remove_work);
    return start(L, &type, check_recursive(L), NULL, 0);
}

// Its error names both paths.
static int rename_work(Call *call) {
    static const char joint[] = "' to '";
    Bytes *from = &call->path, *to = &call->data;
    int error = file_rename(from->memory, to->memory);
    if (error && bytes_reserve(from, sizeof joint + to->size)) {
        from->size--;
        bytes_append(from, joint, sizeof joint - 1);
        bytes_append(from, to->memory, to->size);
    }
    return error;
}

static int fs_rename(lua_State *L) {
    static const CallType type = CALL_TYPE("rename", NULL, 2, .work = rename_work);
    const char *to = check_text(L, 2);
    return start(L, &type, 0, to, strlen(to) + 1);
}

static int fs_watch(lua_State *L) {
    const char *path = check_text(L, 1);
    bool recursive = check_recursive(L);
    check_no_more(L, 2);
    watch_start(L, backend_get(L), path, recursive);
    return 1;
}

int luaopen_loophost_fs(lua_State *L) {
    static const luaL_Reg functions[] = {{"readFile", fs_read_file},
                                         {"writeFile", fs_write_file},
                                         {"appendFile", fs_append_file},
                                         {"open", fs_open},
                                         {"stat", fs_stat},
                                         {"lstat", fs_lstat},
                                         {"readdir", fs_readdir},
                                         {"mkdir", fs_mkdir},
                                         {"remove", fs_remove},
                                         {"rename", fs_rename},
                                         {"watch", fs_watch},
                                         {NULL, NULL}};
    backend_new_module(L, functions);
    return 1;
}

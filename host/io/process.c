// loophost.process: child processes and standard input.
#include "io/command.h"
#include "io/conduit.h"
#include "io/signals.h"
#include "io/stream_state.h"
#include "io/values.h"
#include "port/child.h"
#include "port/descriptor.h"
#include "port/signals.h"

#include <string.h>

enum { GRACE_MS = 2000 };

// The job is the promise of run, or of a child's wait.
typedef struct Child {
    IoJob job;
    Family *family;
    bool exited, is_done, is_stopped, is_detached;
    int64_t status;
    int signal;
    uv_file ours[STANDARD_STREAMS];     // the ends of pipes, until streams have them
    Stream *open[STANDARD_STREAMS];     // those streams, until they are released
    Stream *gathered[STANDARD_STREAMS]; // those of run, which are counted
} Child;

static void close_all(uv_file fds[STANDARD_STREAMS]) {
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) descriptor_close(&fds[fd]);
}

static void stop_family(Child *child) {
    if (!child->family || child->is_stopped || child->is_detached || !child->job.io->loop) return;
    child->is_stopped = true;
    job_ref(&child->job);
    // The end of its input would tell it that this was all.
    AnyStream *input = child->open[0] ? conduit_of(child->open[0]) : NULL;
    family_stop(child->family, GRACE_MS, input ? &input->handle : NULL);
}

static void child_stop(IoJob *job) {
    Child *child = (Child *)job;
    if (!child->is_done) stop_family(child);
    if (child->is_detached && child->family) {
        family_free(child->family); // the loop may be about to close
        child->family = NULL;
    }
    close_all(child->ours);
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
        if (!child->gathered[fd]) continue;
        stream_abandon(child->gathered[fd], UV_ECANCELED);
        job_unref(child->gathered[fd]);
    }
}

static void child_destroy(IoJob *job) {
    if (((Child *)job)->family) family_free(((Child *)job)->family);
}

// run also waits for the end of the output.
static void settle_if_over(Child *child) {
    bool is_reading =
        (child->gathered[1] && child->open[1]) || (child->gathered[2] && child->open[2]);
    if (child->exited && !is_reading) job_queue(&child->job, LH_POLL);
}

static void on_child_exit(void *data, int64_t status, int signal) {
    Child *child = data;
    child->exited = true;
    child->status = status;
    child->signal = signal;
    if (status < 0) child->job.error = (int)status;
    settle_if_over(child);
    if (!child->is_detached) job_unref(child);
}

// The one place where a stopped child, with all its descendants, is known to have gone.
static void on_family_gone(void *data) { job_unref(data); }

static void on_pipe_release(IoJob *job, Stream *stream, bool is_abandoned) {
    Child *child = (Child *)job;
    bool has_failed = stream->flags & STREAM_GATHERS && stream->read_error != UV_EOF;
    if (has_failed && !job->error) job->error = stream->read_error;
    // A descendant may have the output still, though the child has exited.
    if ((is_abandoned && !(child->is_done && stream == child->open[0])) || has_failed)
        stop_family(child);
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
        if (child->open[fd] == stream) child->open[fd] = NULL;
    }
    if (stream->flags & STREAM_GATHERS) settle_if_over(child);
}

// Pushes {status = 0} or {signal = "SIGTERM"}.
static void push_exit(lua_State *L, const Child *child) {
    lua_createtable(L, 0, 1);
    if (child->signal == 0)
        lua_pushinteger(L, (lua_Integer)child->status);
    else if (signal_name(child->signal))
        lua_pushstring(L, signal_name(child->signal));
    else
        lua_pushfstring(L, "SIG%d", child->signal);
    lua_setfield(L, -2, child->signal ? "signal" : "status");
}

static void child_settle(lua_State *L, IoJob *job) {
    Child *child = (Child *)job;
    if (job->error) {
        job_fail(L, job, NULL);
        return;
    }
    push_exit(L, child);
    for (int fd = 1; fd < STANDARD_STREAMS && job->id; fd++) {
        if (!child->gathered[fd]) continue;
        lua_pushlstring(L, bytes_data(&child->gathered[fd]->input),
                        child->gathered[fd]->input.size);
        lua_setfield(L, -2, standard_names[fd]);
    }
    child->is_done = true;
    job_resolve(L, job, 1);
}

#define CHILD_TYPE(on_cancel)                                                                      \
    {                                                                                              \
        .what = "child process", .size = sizeof(Child), .run = child_settle,                       \
        .cancel = (on_cancel), .stop = child_stop, .destroy = child_destroy                        \
    }

// With no `cancel`, a time-out on wait stops nothing.
static const IoJobType wait_type = CHILD_TYPE(NULL), run_type = CHILD_TYPE(job_abandon);

// ---- Methods ----

static const ObjectClass child_class;

static int method_wait(lua_State *L) {
    const Child *child = object_check(L, &child_class);
    check_no_more(L, 1);
    if (child->job.id) lh_set_ref(child->job.io->loop, child->job.id, true);
    lua_getiuservalue(L, 1, 1);
    lua_rawgetp(L, -1, &wait_type);
    return 1;
}

static int method_kill(lua_State *L) {
    const Child *child = object_check(L, &child_class);
    int signal = signal_number(luaL_optstring(L, 2, "SIGTERM"));
    luaL_argcheck(L, signal, 2, "expected a signal's name, such as \"SIGKILL\"");
    lua_pushboolean(L, child->family && family_signal(child->family, signal));
    return 1;
}

static int meta_close(lua_State *L) {
    Child *child = object_check(L, &child_class);
    stop_family(child);
    backend_mind_debts(child->job.io);
    return 0;
}

static const luaL_Reg methods[] = {{"wait", method_wait}, {"kill", method_kill}, {NULL, NULL}};

static const ObjectClass child_class = {"loophost.child", methods, meta_close, true};

// ---- Starting ----

// libuv's own pipes for children are sockets on Unix, which cannot be opened as /dev/stdout.
static int make_pipe(int fd, uv_file *ours, uv_file *theirs) {
    uv_file ends[2];
    int error = fd == 0 ? uv_pipe(ends, 0, UV_NONBLOCK_PIPE) : uv_pipe(ends, UV_NONBLOCK_PIPE, 0);
    if (error) return error;
    *ours = ends[fd == 0];
    *theirs = ends[fd != 0];
    return 0;
}

static int try_launch(Child *child, Command command) {
    uv_stdio_container_t stdio[STANDARD_STREAMS];
    uv_file theirs[STANDARD_STREAMS] = {-1, -1, -1};
    int error = 0;
    for (int fd = 0; fd < STANDARD_STREAMS && !error; fd++) {
        Redirection wanted = command.wanted[fd];
        if (wanted == TO_PIPE) error = make_pipe(fd, &child->ours[fd], &theirs[fd]);
        stdio[fd].flags = wanted == TO_NOTHING ? UV_IGNORE : UV_INHERIT_FD;
        stdio[fd].data.fd = wanted == TO_PIPE   ? theirs[fd]
                            : wanted == TO_FILE ? command.files[fd]
                                                : fd;
        if (wanted == TO_STDOUT) stdio[fd] = stdio[1];
    }
    command.options.stdio = stdio;
    command.options.stdio_count = STANDARD_STREAMS;
    fflush(stdout); // what io.write has buffered comes before the child's output
    FamilyListener listener = {on_child_exit, on_family_gone, child};
    if (!error)
        error = family_start(&child->job.io->nursery, command.options, listener, &child->family);
    close_all(theirs);
    if (error)
        close_all(child->ours);
    else if (!child->is_detached)
        job_ref(&child->job);
    return error;
}

// The job of a detached child, which is made outside every scope.
typedef struct Detachment {
    Backend *io;
    Child *child;
    int promise; // a reference in the registry
} Detachment;

static void make_detached(lua_State *L, void *data) {
    Detachment *made = data;
    Child *child = job_new(L, made->io, &wait_type);
    if (!child) return;
    child->is_detached = true;
    lh_set_ref(made->io->loop, child->job.id, false);
    made->promise = luaL_ref(L, LUA_REGISTRYINDEX);
    made->child = child;
}

// As job_new.
static Child *detached_child_new(lua_State *L, Backend *io) {
    backend_check(L, io);
    Detachment made = {.io = io};
    lh_enter(io->loop, NULL, (lh_callback){make_detached, NULL, &made});
    if (!made.child) luaL_error(L, "cannot start a detached child: the loop is shutting down");
    lua_rawgeti(L, LUA_REGISTRYINDEX, made.promise);
    luaL_unref(L, LUA_REGISTRYINDEX, made.promise);
    return made.child;
}

// Pushes the job's promise. If the child cannot start, the result is NULL, and on top of the stack
// is a promise that says why.
static Child *launch(lua_State *L, const Command *command, const IoJobType *type, IoJob **slot) {
    Backend *io = backend_get(L);
    bool is_detached = command->options.flags & UV_PROCESS_DETACHED;
    Child *child = is_detached ? detached_child_new(L, io) : job_new(L, io, type);
    if (!child) return NULL;
    *slot = job_ref(&child->job);
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) child->ours[fd] = -1;
    int error = try_launch(child, *command);
    if (backend_reclaim_descriptors(L, io, error) && child->job.id)
        error = try_launch(child, *command);
    if (!error) return child;
    job_clear(L, &child->job);
    // Either of the two may be what is missing.
    const uv_process_options_t *options = &command->options;
    const char *subject =
        lua_pushfstring(L, options->cwd ? "%s' in '%s" : "%s", options->file, options->cwd);
    push_system_error(L, error, "spawn", subject);
    settle_later(L, io, LH_PENDING, false);
    return NULL;
}

static void attach_pipe(Child *child, int fd, Stream *stream) {
    stream_adopt(stream, &child->ours[fd]);
    if (!stream->driver) return;
    child->open[fd] = stream;
    stream->owner = job_ref(&child->job);
    stream->on_release = on_pipe_release;
}

// The promise of spawn. If that times out, no script can have the child.
typedef struct Birth {
    IoJob job;
    Child *child;
} Birth;

static void birth_settle(lua_State *L, IoJob *job) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, job->anchor);
    job_resolve(L, job, 1);
}

static void birth_cancel(IoJob *job) {
    if (((Birth *)job)->child) stop_family(((Birth *)job)->child);
}

static void birth_destroy(IoJob *job) {
    if (((Birth *)job)->child) job_unref(((Birth *)job)->child);
}

static int process_spawn(lua_State *L) {
    static const IoJobType birth_type = {.what = "spawn",
                                         .size = sizeof(Birth),
                                         .run = birth_settle,
                                         .cancel = birth_cancel,
                                         .destroy = birth_destroy};
    Command command = command_check(L, false);
    IoJob **slot = object_new(L, &child_class);
    lua_createtable(L, 0, STANDARD_STREAMS + 2);
    Child *child = launch(L, &command, &wait_type, slot);
    if (!child) return 1;
    Backend *io = child->job.io;
    lua_rawsetp(L, -2, &wait_type);
    lua_pushinteger(L, family_pid(child->family));
    lua_setfield(L, -2, "pid");
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
        if (command.wanted[fd] != TO_PIPE) continue;
        attach_pipe(child, fd, stream_push_new(L, io, fd == 0 ? STREAM_WRITES : STREAM_READS));
        lua_setfield(L, -2, standard_names[fd]);
    }
    lua_setiuservalue(L, -2, 1);
    Birth *birth = job_new(L, io, &birth_type);
    if (!birth) return 1;
    birth->child = job_ref(&child->job);
    job_queue(&birth->job, LH_PENDING);
    lua_pushvalue(L, -2);
    birth->job.anchor = luaL_ref(L, LUA_REGISTRYINDEX);
    return 1;
}

static int process_run(lua_State *L) {
    Command command = command_check(L, true);
    Child *child = launch(L, &command, &run_type, object_new(L, &child_class));
    for (int fd = 0; child && fd < STANDARD_STREAMS; fd++) {
        if (command.wanted[fd] != TO_PIPE) continue;
        int flags = fd == 0 ? STREAM_WRITES : STREAM_READS | STREAM_GATHERS;
        Stream *stream = child->gathered[fd] = stream_new(L, child->job.io, flags | STREAM_UNOWNED);
        attach_pipe(child, fd, stream);
        if (!stream->driver) child->job.error = stream->read_error;
        // A child need not read all of its input, so a failure of this write is none of run's.
        if (fd == 0)
            stream_write(NULL, stream, command.input ? command.input : "", command.input_size,
                         true);
        stream_advance(stream, LH_PENDING);
    }
    return 1;
}

typedef struct Environment {
    uv_env_item_t *items;
    int count;
} Environment;

// Of two variables with one name the first counts, as for os.getenv. Windows has some whose names
// begin with "=", which are the shell's own, and could not be given as `env`.
static int push_environment(lua_State *L) {
    const Environment *environment = lua_touserdata(L, 1);
    lua_createtable(L, 0, environment->count);
    for (int i = environment->count - 1; i >= 0; i--) {
        if (strchr(environment->items[i].name, '=')) continue;
        lua_pushstring(L, environment->items[i].value);
        lua_setfield(L, -2, environment->items[i].name);
    }
    return 1;
}

static int process_environ(lua_State *L) {
    luaL_argcheck(L, lua_isnone(L, 1), 1, "expected none; os.getenv gives one variable");
    Environment environment;
    int error = uv_os_environ(&environment.items, &environment.count);
    if (error) return luaL_error(L, "cannot read the environment: %s", uv_strerror(error));
    lua_pushcfunction(L, push_environment);
    lua_pushlightuserdata(L, &environment);
    int status = lua_pcall(L, 1, 1, 0); // so that a lack of memory leaks nothing
    uv_os_free_environ(environment.items, environment.count);
    return status == LUA_OK ? 1 : lua_error(L);
}

// Makes process.stdin at its first use. It reads a copy of the descriptor, which it may close.
static int module_index(lua_State *L) {
    const char *key = lua_tostring(L, 2);
    if (!key || strcmp(key, "stdin") != 0) return 0;
    Stream *stream =
        stream_push_new(L, backend_get(L), STREAM_READS | STREAM_SHARED | STREAM_UNOWNED);
    uv_file fd = descriptor_copy(0);
    if (fd < 0) {
        push_system_error(L, fd, "open", "/dev/stdin");
        return lua_error(L);
    }
    stream_adopt(stream, &fd);
    lua_pushvalue(L, -1);
    lua_setfield(L, 1, "stdin");
    return 1;
}

int luaopen_loophost_process(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"spawn", process_spawn}, {"run", process_run}, {"environ", process_environ}, {NULL, NULL}};
    backend_new_module(L, functions);
    lua_pushinteger(L, uv_os_getpid());
    lua_setfield(L, -2, "pid");
    lua_pushinteger(L, uv_available_parallelism());
    lua_setfield(L, -2, "cores");
    backend_new_module(L, (const luaL_Reg[]){{"__index", module_index}, {NULL, NULL}});
    lua_setmetatable(L, -2);
    return 1;
}

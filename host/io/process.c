// loophost.process: child processes and standard input.
#include "io/command.h"
#include "io/conduit.h"
#include "io/ending.h"
#include "io/signals.h"
#include "io/stream_state.h"
#include "io/values.h"
#include "port/child.h"
#include "port/descriptor.h"
#include "port/signals.h"

#include <string.h>

enum { GRACE_MS = 2000 };

// The job is the promise of run; or for spawn a hold, which a stop ends last, after its clean-up.
typedef struct Child {
    IoJob job;
    lh_id exit;             // for spawn: the promise of wait, until that is settled
    List exits, departures; // of ending.h: who else waits for its exit; for all to have gone
    Family *family;
    bool exited, is_stopped, is_detached;
    bool is_done;     // scripts have been told of its exit
    bool is_wound_up; // its scope or a time-out has asked it to end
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
    list_init(&child->departures);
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

// A stop or a time-out is over only when the job is, and so waits for the family to go.
static void child_wind_up(IoJob *job, const char *cause) {
    (void)cause;
    Child *child = (Child *)job;
    child->is_wound_up = true;
    if (!child->is_done) stop_family(child);
    job_queue(job, LH_POLL);
}

// The job lasts while the child does, while a stop of its family is under way, and while an output
// is open, since a descendant may have that.
static bool is_over(const Child *child) {
    if (child->departures.next) return false;
    return child->is_wound_up || (child->exited && !child->open[1] && !child->open[2]);
}

static void on_child_exit(void *data, int64_t status, int signal) {
    Child *child = data;
    child->exited = true;
    child->status = status;
    child->signal = signal;
    if (child->exit || is_over(child)) job_queue(&child->job, LH_POLL);
    endings_wake(&child->exits);
    if (!child->is_detached) job_unref(child);
}

// The one place where a stopped child, with all its descendants, is known to have gone.
static void on_family_gone(void *data) {
    Child *child = data;
    endings_wake(&child->departures);
    if (is_over(child)) job_queue(&child->job, LH_POLL);
    job_unref(child);
}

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
    if (is_over(child)) job_queue(job, LH_POLL);
}

// Pushes {status = 0} or {signal = "SIGTERM"}; or an error, and then returns false.
static bool push_exit(lua_State *L, const Child *child) {
    int error = child->status < 0 ? (int)child->status : child->job.error;
    if (error) {
        push_system_error(L, error, child->job.type->what, NULL);
        return false;
    }
    lua_createtable(L, 0, 1);
    if (child->signal == 0)
        lua_pushinteger(L, (lua_Integer)child->status);
    else if (signal_name(child->signal))
        lua_pushstring(L, signal_name(child->signal));
    else
        lua_pushfstring(L, "SIG%d", child->signal);
    lua_setfield(L, -2, child->signal ? "signal" : "status");
    return true;
}

static void run_settle(lua_State *L, IoJob *job) {
    Child *child = (Child *)job;
    if (!is_over(child)) return;
    if (child->is_wound_up) {
        job_clear(L, job);
        return;
    }
    if (!push_exit(L, child)) {
        job_reject(L, job);
        return;
    }
    for (int fd = 1; fd < STANDARD_STREAMS && job->id; fd++) {
        if (!child->gathered[fd]) continue;
        lua_pushlstring(L, bytes_data(&child->gathered[fd]->input),
                        child->gathered[fd]->input.size);
        lua_setfield(L, -2, standard_names[fd]);
    }
    child->is_done = true;
    job_resolve(L, job, 1);
}

static void spawned_advance(lua_State *L, IoJob *job) {
    Child *child = (Child *)job;
    lh_loop *loop = job->io->loop;
    if (child->exited && lh_is_pending(loop, child->exit)) {
        if (push_exit(L, child) ? lh_resolve(loop, L, child->exit, 1)
                                : lh_reject(loop, L, child->exit))
            child->exit = 0;
    }
    child->is_done = child->exited;
    if (is_over(child)) job_clear(L, job);
}

#define CHILD_FIELDS(task)                                                                         \
    .what = "child process", .size = sizeof(Child), .run = (task), .wind_up = child_wind_up,       \
    .stop = child_stop, .destroy = child_destroy

static const IoJobType run_type = {CHILD_FIELDS(run_settle)};
static const IoJobType spawned_type = {CHILD_FIELDS(spawned_advance), .is_hold = true};

// ---- Methods ----

static const ObjectClass child_class;

static void settle_wait(lua_State *L, IoJob *job) {
    if (push_exit(L, (Child *)((Ending *)job)->owner))
        job_resolve(L, job, 1);
    else
        job_reject(L, job);
}

// All share one promise of the child's scope. Clean-up, for which that has been cancelled, gets one
// of its own. So does each wait for a detached child, which keeps the loop alive while it is
// wanted.
static int method_wait(lua_State *L) {
    static const IoJobType type = {ENDING_FIELDS("child process", settle_wait),
                                   .cancel = job_abandon};
    static const lh_request while_wanted = {0};
    Child *child = object_check(L, &child_class);
    check_no_more(L, 1);
    lh_loop *loop = child->job.io->loop;
    bool is_clean_up =
        loop && child->exit && !lh_is_pending(loop, child->exit) && !child->is_wound_up;
    if (child->is_detached || is_clean_up) {
        const Ending *wait = ending_new(L, &child->job, &type, &child->exits);
        if (wait) lh_set_request(loop, wait->job.id, &while_wanted);
    } else {
        lua_getiuservalue(L, 1, 1);
        lua_rawgetp(L, -1, &spawned_type);
    }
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
    backend_keep_polling(child->job.io);
    return ending_of_close(L, &child->job, &child->departures);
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

static int try_launch(Child *child, ChildCommand command) {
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
        error = family_start(&child->job.io->children, command.options, listener, &child->family);
    close_all(theirs);
    if (error)
        close_all(child->ours);
    else if (!child->is_detached)
        job_ref(&child->job);
    return error;
}

// As job_new. The child's object, whose slot this is, gets a reference.
static Child *child_new(lua_State *L, Backend *io, const IoJobType *type, IoJob **slot) {
    Child *child = job_new(L, io, type);
    if (!child) return NULL;
    *slot = job_ref(&child->job);
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) child->ours[fd] = -1;
    list_init(&child->exits);
    return child;
}

// False if the child cannot start. On top of the stack is then a promise that says why.
static bool launch(lua_State *L, Child *child, const ChildCommand *command) {
    Backend *io = child->job.io;
    int error = try_launch(child, *command);
    if (backend_reclaim_descriptors(L, io, error) && child->job.id)
        error = try_launch(child, *command);
    if (!error) return true;
    job_clear(L, &child->job);
    // Either of the two may be what is missing.
    const uv_process_options_t *options = &command->options;
    const char *subject =
        lua_pushfstring(L, options->cwd ? "%s' in '%s" : "%s", options->file, options->cwd);
    push_system_error(L, error, "spawn", subject);
    settle_later(L, io, LH_PENDING, false);
    return false;
}

static void attach_pipe(Child *child, int fd, Stream *stream) {
    stream_adopt(stream, &child->ours[fd]);
    if (!stream->driver) return;
    child->open[fd] = stream;
    stream->owner = job_ref(&child->job);
    stream->on_release = on_pipe_release;
}

static void birth_settle(lua_State *L, IoJob *job) {
    if (((Ending *)job)->link.next) return;
    lua_rawgeti(L, LUA_REGISTRYINDEX, job->anchor);
    job_resolve(L, job, 1);
}

// No script can have the child now, so it is stopped.
static void birth_wind_up(IoJob *job, const char *cause) {
    (void)cause;
    Child *child = (Child *)((Ending *)job)->owner;
    if (!child) return;
    stop_family(child);
    ending_wait_in((Ending *)job, &child->departures);
}

// Pushes the promise of spawn, for the child's object on top of the stack.
static void push_birth(lua_State *L, Child *child) {
    static const IoJobType type = {ENDING_FIELDS("spawn", birth_settle), .wind_up = birth_wind_up};
    Ending *birth = ending_new(L, &child->job, &type, &(List){0});
    if (!birth) return;
    lua_pushvalue(L, -2);
    birth->job.anchor = luaL_ref(L, LUA_REGISTRYINDEX);
}

typedef struct Making {
    Backend *io;
    IoJob **slot;
} Making;

// Makes the hold of a child of spawn. That keeps nothing alive: the promise of its wait does.
static void make_hold(lua_State *L, void *data) {
    const Making *making = data;
    const Child *child = child_new(L, making->io, &spawned_type, making->slot);
    lh_set_ref(making->io->loop, child->job.id, false);
}

static int process_spawn(lua_State *L) {
    ChildCommand command = command_check(L, false);
    bool is_detached = command.options.flags & UV_PROCESS_DETACHED;
    Backend *io = backend_get(L);
    Making making = {io, ending_object_new(L, io, &child_class)};
    lua_createtable(L, 0, STANDARD_STREAMS + 2);
    backend_check(L, io);
    lh_id exit = lh_promise(io->loop, L, spawned_type.what, (lh_callback){0});
    if (!exit) return luaL_error(L, "not enough memory");
    // Until there is a child, it must keep nothing alive. In a scope that is cancelled, it is too.
    if (!lh_set_ref(io->loop, exit, false)) return 1;
    lua_rawsetp(L, -2, &spawned_type);
    if (is_detached)
        lh_enter(io->loop, NULL, (lh_callback){make_hold, NULL, &making});
    else
        make_hold(L, &making);
    Child *child = (Child *)*making.slot;
    if (!child) return luaL_error(L, "cannot start a detached child while the loop ends");
    child->is_detached = is_detached;
    bool has_started = launch(L, child, &command);
    if (!has_started || is_detached) {
        lh_clear(io->loop, exit);
    } else {
        child->exit = exit;
        lh_set_ref(io->loop, exit, true);
    }
    if (!has_started) return 1;
    lua_pushinteger(L, family_pid(child->family));
    lua_setfield(L, -2, "pid");
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
        if (command.wanted[fd] != TO_PIPE) continue;
        attach_pipe(child, fd, stream_push_new(L, io, fd == 0 ? STREAM_WRITES : STREAM_READS));
        lua_setfield(L, -2, standard_names[fd]);
    }
    lua_setiuservalue(L, -2, 1);
    push_birth(L, child);
    return 1;
}

static int process_run(lua_State *L) {
    ChildCommand command = command_check(L, true);
    Child *child = child_new(L, backend_get(L), &run_type, object_new(L, &child_class));
    if (!child || !launch(L, child, &command)) return 1;
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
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

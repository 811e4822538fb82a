// loophost.process: child processes and standard input.
#include "io/files.h"
#include "io/stream.h"
#include "io/values.h"

#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ARGV = 1, OPTIONS = 2, STREAMS = 3 };

typedef enum Redirection { INHERIT, PIPE, IGNORE, TO_STDOUT } Redirection;

static const char *const option_names[] = {"stdin", "stdout", "stderr", "cwd", "env", NULL};

// The job is the promise that wait returns. It has no `cancel`, so a time-out kills nothing.
typedef struct Child {
    IoJob job;
    uv_process_t *process; // NULL once it has exited
    int status, signal;
    int ours[STREAMS], theirs[STREAMS]; // the ends of pipes, until they are handed on
} Child;

static void close_all(int fds[STREAMS]) {
    for (int i = 0; i < STREAMS; i++) close_descriptor(&fds[i]);
}

// A child that still runs dies with its scope. It is reaped here, as the loop may not poll again.
static void child_stop(IoJob *job) {
    Child *child = (Child *)job;
    close_all(child->ours);
    close_all(child->theirs);
    if (child->process && uv_process_kill(child->process, SIGKILL) == 0) {
        (void)TEMP_FAILURE_RETRY(waitpid(child->process->pid, NULL, 0));
    }
    handle_close(child->process);
    child->process = NULL;
}

static void on_child_exit(uv_process_t *process, int64_t status, int signal) {
    Child *child = process->data;
    child->status = (int)status;
    child->signal = signal;
    handle_close(process);
    child->process = NULL;
    job_queue(&child->job, LH_POLL);
}

static void child_settle(lua_State *L, IoJob *job) {
    const Child *child = (Child *)job;
    lua_createtable(L, 0, 1);
    if (child->signal == 0)
        lua_pushinteger(L, child->status);
    else if (signal_name(child->signal))
        lua_pushstring(L, signal_name(child->signal));
    else
        lua_pushfstring(L, "SIG%d", child->signal);
    lua_setfield(L, -2, child->signal ? "signal" : "status");
    job_resolve(L, job, 1);
}

static const IoJobType child_type = {
    .what = "child process", .size = sizeof(Child), .run = child_settle, .stop = child_stop};

// ---- Methods ----

static const ObjectClass child_class;

static int method_wait(lua_State *L) {
    object_check(L, &child_class);
    lua_getiuservalue(L, 1, 1);
    lua_rawgetp(L, -1, &child_type);
    return 1;
}

static int send_signal(lua_State *L, const Child *child, int signal) {
    lua_pushboolean(L, child->process && uv_process_kill(child->process, signal) == 0);
    return 1;
}

static int method_kill(lua_State *L) {
    const Child *child = object_check(L, &child_class);
    int signal = signal_number(luaL_optstring(L, 2, "SIGTERM"));
    luaL_argcheck(L, signal, 2, "expected a signal's name, such as \"SIGKILL\"");
    return send_signal(L, child, signal);
}

static int meta_close(lua_State *L) {
    return send_signal(L, object_check(L, &child_class), SIGKILL);
}

static const luaL_Reg methods[] = {{"wait", method_wait}, {"kill", method_kill}, {NULL, NULL}};

static const ObjectClass child_class = {"loophost.child", methods, meta_close, true};

// ---- spawn ----

// The string or number on top of the stack, which came from the argument `arg`.
static char *to_text(lua_State *L, int arg, const char *what) {
    size_t size;
    const char *text = lua_tolstring(L, -1, &size);
    if (!text || strlen(text) != size) {
        luaL_argerror(L, arg, lua_pushfstring(L, "%s must be a string with no zero byte", what));
    }
    return (char *)text;
}

// Pushes a userdata with the list on top of the stack as a C array, and returns that.
static char **to_vector(lua_State *L, int arg, const char *what) {
    lua_Integer count = (lua_Integer)lua_rawlen(L, -1);
    luaL_argcheck(L, count < INT_MAX, arg, "the list is too long");
    char **vector = lua_newuserdatauv(L, ((size_t)count + 1) * sizeof *vector, 1);
    lua_newtable(L); // keeps the strings, whatever becomes of the list
    for (lua_Integer i = 1; i <= count; i++) {
        lua_rawgeti(L, -3, i);
        vector[i - 1] = to_text(L, arg, what);
        lua_rawseti(L, -2, i);
    }
    vector[count] = NULL;
    lua_setiuservalue(L, -2, 1);
    return vector;
}

static char **check_environment(lua_State *L) {
    if (!get_option(L, OPTIONS, "env", LUA_TTABLE)) return NULL;
    int env = lua_gettop(L);
    lua_newtable(L);
    lua_Integer count = 0;
    for (lua_pushnil(L); lua_next(L, env); lua_pop(L, 1)) {
        bool is_name = lua_type(L, -2) == LUA_TSTRING &&
                       strcspn(lua_tostring(L, -2), "=") == lua_rawlen(L, -2);
        luaL_argcheck(L, is_name, OPTIONS,
                      "the keys of env must be names, with no '=' or zero byte");
        const char *value = to_text(L, OPTIONS, "each value of env");
        lua_pushfstring(L, "%s=%s", lua_tostring(L, -2), value);
        lua_rawseti(L, env + 1, ++count);
    }
    return to_vector(L, OPTIONS, "each value of env");
}

static Redirection check_redirection(lua_State *L, int fd) {
    static const char *const choices[] = {"inherit", "pipe", "ignore", "stdout"};
    if (!get_option(L, OPTIONS, option_names[fd], LUA_TSTRING)) return INHERIT;
    Redirection last = fd == STDERR_FILENO ? TO_STDOUT : IGNORE;
    for (Redirection choice = INHERIT; choice <= last; choice++) {
        if (strcmp(lua_tostring(L, -1), choices[choice]) == 0) return choice;
    }
    const char *format = "option '%s' must be \"inherit\", \"pipe\" or \"ignore\"";
    return luaL_argerror(L, OPTIONS, lua_pushfstring(L, format, option_names[fd]));
}

static int launch(Child *child, uv_process_options_t options, const Redirection wanted[STREAMS]) {
    uv_stdio_container_t stdio[STREAMS];
    for (int fd = 0; fd < STREAMS; fd++) child->ours[fd] = child->theirs[fd] = -1;
    for (int fd = 0; fd < STREAMS; fd++) {
        stdio[fd].flags = wanted[fd] == IGNORE ? UV_IGNORE : UV_INHERIT_FD;
        stdio[fd].data.fd = fd;
        if (wanted[fd] == TO_STDOUT) stdio[fd] = stdio[STDOUT_FILENO];
        if (wanted[fd] != PIPE) continue;
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) != 0) return -errno;
        child->ours[fd] = ends[fd == STDIN_FILENO];
        child->theirs[fd] = stdio[fd].data.fd = ends[fd != STDIN_FILENO];
    }
    options.stdio = stdio;
    options.stdio_count = STREAMS;
    options.exit_cb = on_child_exit;

    uv_process_t *process = malloc(sizeof *process);
    if (!process) return UV_ENOMEM;
    process->data = child;
    fflush(stdout); // what io.write has buffered comes before the child's output
    int error = uv_spawn(&child->job.io->uv, process, &options);
    close_all(child->theirs);
    if (error)
        handle_close(process);
    else
        child->process = process;
    return error;
}

static int process_spawn(lua_State *L) {
    Backend *io = backend_get(L);
    if (!lua_istable(L, ARGV) || lua_rawlen(L, ARGV) == 0) {
        luaL_argerror(L, ARGV, "expected a program and its arguments, such as {\"ls\", \"-l\"}");
    }
    lua_settop(L, OPTIONS);
    luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
    check_options(L, OPTIONS, option_names);
    lua_pushvalue(L, ARGV);
    uv_process_options_t options = {.args = to_vector(L, ARGV, "each argument")};
    options.file = options.args[0];
    options.env = check_environment(L);
    if (get_option(L, OPTIONS, "cwd", LUA_TSTRING)) options.cwd = to_text(L, OPTIONS, "cwd");
    Redirection wanted[STREAMS];
    for (int fd = 0; fd < STREAMS; fd++) wanted[fd] = check_redirection(L, fd);

    IoJob **slot = object_new(L, &child_class);
    lua_createtable(L, 0, STREAMS + 2);
    Child *child = job_new(L, io, &child_type);
    if (!child) return 1;
    *slot = job_ref(&child->job);
    int error = launch(child, options, wanted);
    if (error) {
        job_clear(L, &child->job);
        // Either of the two may be what is missing.
        const char *subject =
            lua_pushfstring(L, options.cwd ? "%s' in '%s" : "%s", options.file, options.cwd);
        push_system_error(L, error, "spawn", subject);
        settle_later(L, io, LH_PENDING, false);
        return 1;
    }
    lua_pushinteger(L, child->process->pid);
    lua_setfield(L, -3, "pid");
    lua_rawsetp(L, -2, &child_type);
    for (int fd = 0; fd < STREAMS; fd++) {
        if (wanted[fd] != PIPE) continue;
        stream_push(L, io, &child->ours[fd], fd == STDIN_FILENO ? STREAM_WRITES : STREAM_READS);
        lua_setfield(L, -2, option_names[fd]);
    }
    lua_setiuservalue(L, -2, 1);
    settle_later(L, io, LH_PENDING, true);
    return 1;
}

// Makes process.stdin at its first use. It reads a copy of the descriptor, which it may close.
static int module_index(lua_State *L) {
    const char *key = lua_tostring(L, 2);
    if (!key || strcmp(key, "stdin") != 0) return 0;
    int fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (fd < 0) {
        push_system_error(L, -errno, "open", "/dev/stdin");
        return lua_error(L);
    }
    stream_push(L, backend_get(L), &fd, STREAM_READS | STREAM_SHARED | STREAM_UNOWNED);
    lua_pushvalue(L, -1);
    lua_setfield(L, 1, "stdin");
    return 1;
}

int luaopen_loophost_process(lua_State *L) {
    backend_new_module(L, (const luaL_Reg[]){{"spawn", process_spawn}, {NULL, NULL}});
    lua_pushinteger(L, getpid());
    lua_setfield(L, -2, "pid");
    backend_new_module(L, (const luaL_Reg[]){{"__index", module_index}, {NULL, NULL}});
    lua_setmetatable(L, -2);
    return 1;
}

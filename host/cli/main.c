// The loophost command. Like any other host, it knows the library only through loophost.h.
#include <fcntl.h>
#include <lauxlib.h>
#include <lualib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/interrupt.h"
#include "cli/options.h"
#include "cli/repl.h"
#include "cli/report.h"
#include "cli/script.h"
#include "cli/state.h"
#include "cli/views.h"

enum { EXIT_INTERRUPTED = 128 + SIGINT };

typedef struct command {
    options opts;
    lh_loop *loop;
    bool interactive;
    bool has_script;  // which this process must run
    bool stopped;     // by a fatal error or Ctrl-C
    bool interrupted; // by Ctrl-C
    int status;
} command;

static void on_error(void *user, const lh_error *error) {
    command *cmd = user;
    bool interrupted = error->kind == LH_INTERRUPTED;
    if (interrupted && isatty(STDERR_FILENO)) fputc('\n', stderr); // after the terminal's "^C"
    if (cmd->loop) views_note_error(lh_state(cmd->loop), error);
    // At the prompt, a Ctrl-C that stopped no code only drops the line.
    if (!(cmd->interactive && interrupted && !*error->traceback)) report_error(error);
    cmd->interrupted |= interrupted;
    if (cmd->interactive || error->kind == LH_CONTAINED_ERROR) return;

    cmd->status = cmd->interrupted ? EXIT_INTERRUPTED : EXIT_FAILURE;
    if (error->fatal || interrupted) {
        cmd->stopped = true;
        if (cmd->loop) lh_stop(cmd->loop);
    }
}

static void fail(command *cmd, const char *message) {
    report_message(message);
    if (!cmd->status) cmd->status = EXIT_FAILURE;
}

// Runs the "exit" handlers, which may fail too, and returns what lh_finish makes of the status.
static int finish(command *cmd) {
    int status = cmd->loop ? lh_finish(cmd->loop, cmd->status) : 0;
    lua_State *L = cmd->loop ? lh_state(cmd->loop) : NULL;
    cmd->loop = NULL; // finalizers still run, and one of them may call os.exit
    if (L && !views_finish(L) && !cmd->status) cmd->status = EXIT_FAILURE;
    interrupt_attach(NULL);
    if (fflush(stdout) != 0 || ferror(stdout)) fail(cmd, "cannot write to standard output");
    return cmd->status ? cmd->status : status;
}

// os.exit([code [, close]]), with the "exit" handlers first. A code outranks loophost.exitCode.
static int os_exit(lua_State *L) {
    command *cmd = lua_touserdata(L, lua_upvalueindex(1));
    bool has_code = !lua_isnoneornil(L, 1), closes = cmd->loop && lua_toboolean(L, 2);
    if (has_code)
        cmd->status = lua_isboolean(L, 1) ? !lua_toboolean(L, 1) : (int)luaL_checkinteger(L, 1);
    int status = finish(cmd);
    if (closes) lua_close(L);
    exit(has_code ? cmd->status : status);
}

// Sets up the state, and returns the main function and its arguments, if it has a script.
static int prepare(lua_State *L) {
    command *cmd = lua_touserdata(L, 1);
    const options *opts = &cmd->opts;
    luaL_openlibs(L);
    cmd->loop = lh_attach(
        L, &(lh_config){
               .profile = opts->profile, .clock = opts->clock, .on_error = on_error, .user = cmd});
    if (!cmd->loop) return luaL_error(L, "not enough memory");
#ifdef WITH_IO
    if (!lh_open_io(cmd->loop)) return luaL_error(L, "not enough memory");
#endif
    lua_getglobal(L, "os");
    lua_pushlightuserdata(L, cmd);
    lua_pushcclosure(L, os_exit, 1);
    lua_setfield(L, -2, "exit");
    script_set_arg(L, opts);
    lua_settop(L, 0);

    cmd->interactive = opts->script == opts->argc && !opts->code[0] && isatty(STDIN_FILENO);
    if (cmd->interactive && opts->reruns) {
        cmd->status = EXIT_USAGE;
        return luaL_error(L, "--compare, --explore and --replay need a script");
    }
    if (!cmd->interactive) {
        views_keep_input(opts);
        int loaded = script_push(L, opts);
        if (loaded == LUA_ERRFILE) cmd->status = EXIT_USAGE;
        if (loaded != LUA_OK) return lua_error(L);
    }
    int status = views_start(L, opts);
    if (status != VIEWS_RUN_SCRIPT) {
        cmd->status = status;
    } else if (cmd->interactive) {
        interrupt_attach(cmd->loop);
        repl_run(L, &cmd->interrupted);
    } else {
        cmd->has_script = true;
    }
    return lua_gettop(L);
}

static void run(lua_State *L, command *cmd) {
    lua_pushcfunction(L, prepare);
    lua_pushlightuserdata(L, cmd);
    if (lua_pcall(L, 1, LUA_MULTRET, 0) != LUA_OK) {
        fail(cmd, lua_isstring(L, -1) ? lua_tostring(L, -1) : "failed to start");
    } else if (cmd->has_script) {
        interrupt_attach(cmd->loop);
        if (!lh_main(cmd->loop, L, lua_gettop(L) - 1))
            fail(cmd, "not enough memory");
        else if (!cmd->stopped)
            lh_run(cmd->loop);
    }
}

// Undoes what a parent process may have left in an odd state.
static void settle_process(void) {
    // A file or socket must never get the number of a standard stream that was closed.
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
    // With SIGPIPE ignored, an endless print into `head` would never end.
    signal(SIGPIPE, SIG_DFL);
}

int main(int argc, char **argv) {
    settle_process();
    command cmd = {.opts = options_parse(argc, argv)};
    StateSupport support = {0};
    lua_State *L = state_new(&support);
    if (L)
        run(L, &cmd);
    else
        fail(&cmd, "not enough memory");

    int status = finish(&cmd);
    if (L) lua_close(L);
    options_free(&cmd.opts);
    if (cmd.interrupted && !cmd.interactive) interrupt_die();
    return status;
}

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

typedef struct Command {
    Options options;
    lh_loop *loop;
    bool interactive;
    bool has_script;  // which this process must run
    bool stopped;     // by a fatal error or Ctrl-C
    bool interrupted; // by Ctrl-C
    int status;
} Command;

static void on_error(void *user, const lh_error *error) {
    Command *command = user;
    bool interrupted = error->kind == LH_INTERRUPTED;
    if (interrupted && isatty(STDERR_FILENO)) fputc('\n', stderr); // after the terminal's "^C"
    if (command->loop) views_note_error(lh_state(command->loop), error);
    // At the prompt, a Ctrl-C that stopped no code only drops the line.
    if (!(command->interactive && interrupted && !*error->traceback)) report_error(error);
    command->interrupted |= interrupted;
    if (command->interactive || error->kind == LH_CONTAINED_ERROR) return;

    command->status = command->interrupted ? EXIT_INTERRUPTED : EXIT_FAILURE;
    if (error->fatal || interrupted) {
        command->stopped = true;
        if (command->loop) lh_stop(command->loop);
    }
}

static void fail(Command *command, const char *message) {
    report_message(message);
    if (!command->status) command->status = EXIT_FAILURE;
}

// Runs the "exit" handlers, which may fail too, and returns what lh_finish makes of the status.
static int finish(Command *command) {
    int status = command->loop ? lh_finish(command->loop, command->status) : 0;
    lua_State *L = command->loop ? lh_state(command->loop) : NULL;
    command->loop = NULL; // finalizers still run, and one of them may call os.exit
    if (L && !views_finish(L) && !command->status) command->status = EXIT_FAILURE;
    interrupt_attach(NULL);
    if (fflush(stdout) != 0 || ferror(stdout)) fail(command, "cannot write to standard output");
    return command->status ? command->status : status;
}

// os.exit([code [, close]]), with the "exit" handlers first. A code outranks loophost.exitCode.
static int os_exit(lua_State *L) {
    Command *command = lua_touserdata(L, lua_upvalueindex(1));
    bool has_code = !lua_isnoneornil(L, 1), closes = command->loop && lua_toboolean(L, 2);
    if (has_code)
        command->status = lua_isboolean(L, 1) ? !lua_toboolean(L, 1) : (int)luaL_checkinteger(L, 1);
    lh_loop *loop = command->loop;
    int status = finish(command);
    lh_free(loop); // gives up I/O that waits, which would hold up the exit
    if (closes) lua_close(L);
    exit(has_code ? command->status : status);
}

// Sets up the state, and returns the main function and its arguments, if it has a script.
static int prepare(lua_State *L) {
    Command *command = lua_touserdata(L, 1);
    const Options *options = &command->options;
    luaL_openlibs(L);
    command->loop = lh_attach(L, &(lh_config){.profile = options->profile,
                                              .clock = options->clock,
                                              .on_error = on_error,
                                              .user = command});
    if (!command->loop || !lh_open_kit(command->loop)) return luaL_error(L, "not enough memory");
#ifdef WITH_IO
    if (!lh_open_io(command->loop)) return luaL_error(L, "not enough memory");
#endif
    lua_getglobal(L, "os");
    lua_pushlightuserdata(L, command);
    lua_pushcclosure(L, os_exit, 1);
    lua_setfield(L, -2, "exit");
    script_set_arg(L, options);
    lua_settop(L, 0);

    command->interactive =
        options->script == options->argc && !options->code[0] && isatty(STDIN_FILENO);
    if (command->interactive && options->reruns) {
        command->status = EXIT_USAGE;
        return luaL_error(L, "--compare, --explore and --replay need a script");
    }
    if (!command->interactive) {
        views_keep_input(options);
        int loaded = script_push(L, options);
        if (loaded == LUA_ERRFILE) command->status = EXIT_USAGE;
        if (loaded != LUA_OK) return lua_error(L);
    }
    int status = views_start(L, options);
    if (status != VIEWS_RUN_SCRIPT) {
        command->status = status;
    } else if (command->interactive) {
        interrupt_attach(command->loop);
        repl_run(L, &command->interrupted);
    } else {
        command->has_script = true;
    }
    return lua_gettop(L);
}

static void run(lua_State *L, Command *command) {
    lua_pushcfunction(L, prepare);
    lua_pushlightuserdata(L, command);
    if (lua_pcall(L, 1, LUA_MULTRET, 0) != LUA_OK) {
        fail(command, lua_isstring(L, -1) ? lua_tostring(L, -1) : "failed to start");
    } else if (command->has_script) {
        interrupt_attach(command->loop);
        if (!lh_main(command->loop, L, lua_gettop(L) - 1))
            fail(command, "not enough memory");
        else if (!command->stopped)
            lh_run(command->loop);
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
    Command command = {.options = options_parse(argc, argv)};
    StateSupport support = {0};
    lua_State *L = state_new(&support);
    if (L)
        run(L, &command);
    else
        fail(&command, "not enough memory");

    int status = finish(&command);
    if (L) lua_close(L);
    options_free(&command.options);
    if (command.interrupted && !command.interactive) interrupt_die();
    return status;
}

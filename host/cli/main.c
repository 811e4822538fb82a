// The loophost command. Like any other host, it knows the library only through loophost.h.
#include <lauxlib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/interrupt.h"
#include "cli/options.h"
#include "cli/repl.h"
#include "cli/report.h"
#include "cli/script.h"
#include "cli/views.h"
#include "port/cli_process.h"
#include "port/cli_terminal.h"
#include "state/state.h"

enum { EXIT_BY_SIGNAL = 128 }; // plus its number

typedef struct Command {
    Options options;
    lh_loop *loop;
    bool interactive; // until the REPL has ended
    bool has_script;  // which this process must run
    bool stopped;     // by a fatal error or a signal
    bool interrupted; // by a signal
    bool finishing;
    int status;
} Command;

// The I/O modules reject where print would raise SIGPIPE. If no script cares, the end is the same.
static bool tells_of_lost_reader(const lh_error *error) {
    static const char CODE[] = "EPIPE:";
    return error->kind != LH_CONTAINED_ERROR && strncmp(error->message, CODE, strlen(CODE)) == 0 &&
           output_has_lost_reader();
}

// Only Ctrl-C shows where the script was. At the prompt, one that stopped no code drops the line.
static bool is_worth_showing(const Command *command, const lh_error *error) {
    if (error->kind != LH_INTERRUPTED) return true;
    Signal signal = interrupt_ending();
    if (signal && signal != SIGNAL_INTERRUPT) return false;
    if (stream_is_terminal(2)) fputc('\n', stderr); // after the terminal's "^C"
    return !command->interactive || *error->traceback;
}

static void on_error(void *user, const lh_error *error) {
    Command *command = user;
    bool has_lost_reader = tells_of_lost_reader(error);
    if (has_lost_reader) {
        interrupt_note_lost_reader();
    } else if (is_worth_showing(command, error)) {
        report_error(error);
    }
    bool interrupted = has_lost_reader || error->kind == LH_INTERRUPTED;
    command->interrupted |= interrupted;
    if (!interrupt_ending() && (command->interactive || error->kind == LH_CONTAINED_ERROR)) return;

    command->status = EXIT_FAILURE;
    if ((error->fatal || interrupted) && !command->finishing) {
        command->stopped = true;
        if (command->loop) lh_stop(command->loop);
    }
}

static void fail(Command *command, const char *message) {
    report_message(message);
    if (!command->status) command->status = EXIT_FAILURE;
}

static void clean_up(Command *command) {
    command->interrupted = false;
    interrupt_begin_clean_up();
    bool has_ended = lh_shutdown(command->loop, GRACE_SECONDS * 1000);
    interrupt_end_clean_up();
    if (!has_ended || command->interrupted) fail(command, "gave up on deferred clean-up");
}

// Runs what is left of the script: clean-up if it was stopped, and the "exit" handlers. Returns
// what lh_finish makes of the status, or 0 if the script has given os.exit a code.
static int finish_script(Command *command, bool has_code) {
    terminal_close();
    command->interactive = false;
    if (!command->loop) return 0;
    bool cleans_up = command->stopped && !command->finishing;
    command->finishing = true;
    if (cleans_up) clean_up(command);

    Signal signal = interrupt_ending();
    int status = lh_finish(command->loop, signal ? EXIT_BY_SIGNAL + (int)signal : command->status);
    if (has_code) status = 0;
    lua_State *L = lh_state(command->loop);
    command->loop = NULL; // finalizers still run, and one of them may call os.exit
    interrupt_detach();
    if (!views_finish(L, interrupt_name(interrupt_ending()),
                      command->status ? command->status : status) &&
        !command->status)
        command->status = EXIT_FAILURE;
    interrupt_release();
    return status;
}

// Call it last, since freeing the loop may report a failure too. A failure outranks `status`.
static _Noreturn void leave(Command *command, int status, bool follows_signal) {
    bool is_written = fflush(stdout) == 0 && !ferror(stdout);
    Signal signal = interrupt_ending();
    if (!is_written && !signal) fail(command, "cannot write to standard output");
    options_free(&command->options);
    if (signal && follows_signal) {
        fflush(NULL);
        signals_die(signal);
    }
    exit(command->status ? command->status : status);
}

// os.exit([code [, close]]), with the "exit" handlers first. A code outranks loophost.exitCode.
static int os_exit(lua_State *L) {
    Command *command = lua_touserdata(L, lua_upvalueindex(1));
    bool has_code = !lua_isnoneornil(L, 1), closes = command->loop && lua_toboolean(L, 2);
    if (has_code)
        command->status = lua_isboolean(L, 1) ? !lua_toboolean(L, 1) : (int)luaL_checkinteger(L, 1);
    lh_loop *loop = command->loop;
    command->stopped = false; // no clean-up can run from inside a callback
    int status = finish_script(command, has_code);
    lh_free(loop); // gives up I/O that waits, which would hold up the exit
    if (closes) state_close_at_exit(L);
    leave(command, status, !has_code);
}

static void open_loop(lua_State *L, Command *command) {
    command->loop = lh_attach(L, &(lh_config){.profile = command->options.profile,
                                              .clock = command->options.clock,
                                              .on_error = on_error,
                                              .user = command});
    if (!command->loop || !lh_open_kit(command->loop)) luaL_error(L, "not enough memory");
#ifdef WITH_IO
    if (!lh_open_io(command->loop)) luaL_error(L, "not enough memory");
#endif
    lua_getglobal(L, "os");
    lua_pushlightuserdata(L, command);
    lua_pushcclosure(L, os_exit, 1);
    lua_setfield(L, -2, "exit");
}

// Sets up the state, and returns the main function and its arguments, if it has a script.
static int prepare(lua_State *L) {
    Command *command = lua_touserdata(L, 1);
    const Options *options = &command->options;
    state_open_libraries(L);
    open_loop(L, command);
    script_set_arg(L, options);
    lua_settop(L, 0);

    command->interactive =
        options->script == options->argc && !options->code[0] && stream_is_terminal(0);
    if (command->interactive && options->reruns) {
        command->status = EXIT_USAGE;
        return luaL_error(L, "--compare, --explore and --replay need a script");
    }
    if (!command->interactive) {
        views_keep_input(options);
        int loaded = script_push(L, options);
        if (loaded == LUA_ERRFILE) command->status = EXIT_USAGE;
        if (loaded == LUA_ERRSYNTAX) script_add_hint(L);
        if (loaded == LUA_ERRSYNTAX) views_refuse_script(L, options);
        if (loaded != LUA_OK) return lua_error(L);
    }
    int status = views_start(L, options);
    if (status != VIEWS_RUN_SCRIPT) {
        command->status = status;
    } else if (command->interactive) {
        interrupt_attach(command->loop, true);
        repl_run(L, &command->interrupted);
        interrupt_attach(command->loop, false);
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
        interrupt_attach(command->loop, false);
        if (!lh_main(command->loop, L, lua_gettop(L) - 1))
            fail(command, "not enough memory");
        else if (!command->stopped)
            lh_run(command->loop);
    }
    // The loop has yet to hear of a signal that came between two steps.
    if (interrupt_ending() && !command->stopped) lh_step(command->loop, &(lh_budget){.jobs = 1});
}

int main(int argc, char **argv) {
    streams_settle();
    signals_settle();
    Command command = {.options = options_parse(argc, argv)};
    lua_State *L = state_new();
    if (L)
        run(L, &command);
    else
        fail(&command, "not enough memory");

    int status = finish_script(&command, false);
    if (L) state_close_at_exit(L);
    leave(&command, status, true);
}

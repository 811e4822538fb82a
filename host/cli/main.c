// The loophost command. Like any other host, it knows the library only through loophost.h.
#include <errno.h>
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

typedef struct Program {
    Options options;
    lh_loop *loop;
    bool interactive; // until the REPL has ended
    bool has_script;  // which this process must run
    bool stopped;     // by a fatal error or a signal
    bool interrupted; // by a signal
    bool finishing;
    int status;
} Program;

// The I/O modules reject where print would raise SIGPIPE. If no script cares, the end is the same.
static bool tells_of_lost_reader(const lh_error *error) {
    static const char CODE[] = "EPIPE:";
    return error->kind != LH_CONTAINED_ERROR && strncmp(error->message, CODE, strlen(CODE)) == 0 &&
           output_has_lost_reader();
}

// Only Ctrl-C shows where the script was. At the prompt, one that stopped no code drops the line.
static bool is_worth_showing(const Program *program, const lh_error *error) {
    Signal signal = interrupt_ending();
    // io.lines raises for the read that the signal has ended, before the interrupt can reach it.
    bool is_ended_read = signal && strstr(error->message, strerror(EINTR));
    if (error->kind != LH_INTERRUPTED && !is_ended_read) return true;
    if (signal && signal != SIGNAL_INTERRUPT) return false;
    if (stream_is_terminal(2)) fputc('\n', stderr); // after the terminal's "^C"
    return !program->interactive || *error->traceback;
}

static void on_error(void *user, const lh_error *error) {
    Program *program = user;
    bool has_lost_reader = tells_of_lost_reader(error);
    if (has_lost_reader) {
        interrupt_note_lost_reader();
    } else if (is_worth_showing(program, error)) {
        report_error(error);
    }
    bool interrupted = has_lost_reader || error->kind == LH_INTERRUPTED;
    program->interrupted |= interrupted;
    if (!interrupt_ending() && (program->interactive || error->kind == LH_CONTAINED_ERROR)) return;

    program->status = EXIT_FAILURE;
    if ((error->fatal || interrupted) && !program->finishing) {
        program->stopped = true;
        if (program->loop) lh_stop(program->loop);
    }
}

static void fail(Program *program, const char *message) {
    report_message(message);
    if (!program->status) program->status = EXIT_FAILURE;
}

static void clean_up(Program *program) {
    program->interrupted = false;
    interrupt_begin_clean_up();
    bool has_ended = lh_shutdown(program->loop, GRACE_SECONDS * 1000);
    interrupt_end_clean_up();
    if (!has_ended || program->interrupted) fail(program, "gave up on deferred clean-up");
}

// Runs what is left of the script: clean-up if it was stopped, and the "exit" handlers. Returns
// what lh_finish makes of the status, or 0 if the script has given os.exit a code.
static int finish_script(Program *program, bool has_code) {
    terminal_close();
    program->interactive = false;
    if (!program->loop) return 0;
    bool cleans_up = program->stopped && !program->finishing;
    program->finishing = true;
    if (cleans_up) clean_up(program);

    Signal signal = interrupt_ending();
    int status = lh_finish(program->loop, signal ? EXIT_BY_SIGNAL + (int)signal : program->status);
    if (has_code) status = 0;
    lua_State *L = lh_state(program->loop);
    program->loop = NULL; // finalizers still run, and one of them may call os.exit
    interrupt_detach();
    if (!views_finish(L, interrupt_name(interrupt_ending()),
                      program->status ? program->status : status) &&
        !program->status)
        program->status = EXIT_FAILURE;
    interrupt_release();
    return status;
}

// Call it last, since freeing the loop may report a failure too. A failure outranks `status`.
static _Noreturn void leave(Program *program, int status, bool follows_signal) {
    bool is_written = fflush(stdout) == 0 && !ferror(stdout);
    Signal signal = interrupt_ending();
    if (!is_written && !signal) fail(program, "cannot write to standard output");
    options_free(&program->options);
    if (signal && follows_signal) {
        fflush(NULL);
        signals_die(signal);
    }
    exit(program->status ? program->status : status);
}

// os.exit([code [, close]]), with the "exit" handlers first. A code outranks loophost.exitCode.
static int os_exit(lua_State *L) {
    Program *program = lua_touserdata(L, lua_upvalueindex(1));
    bool has_code = !lua_isnoneornil(L, 1), closes = program->loop && lua_toboolean(L, 2);
    if (has_code)
        program->status = lua_isboolean(L, 1) ? !lua_toboolean(L, 1) : (int)luaL_checkinteger(L, 1);
    lh_loop *loop = program->loop;
    program->stopped = false; // no clean-up can run from inside a callback
    int status = finish_script(program, has_code);
    lh_free(loop); // gives up I/O that waits, which would hold up the exit
    if (closes) state_close_at_exit(L);
    leave(program, status, !has_code);
}

static void open_loop(lua_State *L, Program *program) {
    program->loop = lh_attach(L, &(lh_config){.profile = program->options.profile,
                                              .clock = program->options.clock,
                                              .on_error = on_error,
                                              .user = program});
    if (!program->loop || !lh_open_kit(program->loop)) luaL_error(L, "not enough memory");
#ifdef WITH_IO
    if (!lh_open_io(program->loop)) luaL_error(L, "not enough memory");
#endif
    lua_getglobal(L, "os");
    lua_pushlightuserdata(L, program);
    lua_pushcclosure(L, os_exit, 1);
    lua_setfield(L, -2, "exit");
}

// Sets up the state, and returns the main function and its arguments, if it has a script.
static int prepare(lua_State *L) {
    Program *program = lua_touserdata(L, 1);
    const Options *options = &program->options;
    state_open_libraries(L);
    open_loop(L, program);
    script_set_arg(L, options);
    lua_settop(L, 0);

    program->interactive =
        options->script == options->argc && !options->has_code && stream_is_terminal(0);
    if (program->interactive && options->reruns) {
        program->status = EXIT_USAGE;
        return luaL_error(L, "--compare, --explore and --replay need a script");
    }
    if (!program->interactive) {
        views_keep_input(options);
        int loaded = script_push(L, options);
        if (loaded == LUA_ERRFILE) program->status = EXIT_USAGE;
        if (loaded == LUA_ERRSYNTAX) script_add_hint(L);
        if (loaded == LUA_ERRSYNTAX) views_refuse_script(L, options);
        if (loaded != LUA_OK) return lua_error(L);
    }
    int status = views_start(L, options);
    if (status != VIEWS_RUN_SCRIPT) {
        program->status = status;
    } else if (program->interactive) {
        script_push_preludes(L, options); // with no -e, it cannot fail to compile
        if (options->preludes->value) lua_call(L, 0, 0);
        interrupt_attach(program->loop, true);
        repl_run(L, &program->interrupted);
        interrupt_attach(program->loop, false);
    } else {
        program->has_script = true;
    }
    return lua_gettop(L);
}

static void run(lua_State *L, Program *program) {
    lua_pushcfunction(L, prepare);
    lua_pushlightuserdata(L, program);
    if (lua_pcall(L, 1, LUA_MULTRET, 0) != LUA_OK) {
        fail(program, lua_isstring(L, -1) ? lua_tostring(L, -1) : "failed to start");
    } else if (program->has_script) {
        interrupt_attach(program->loop, false);
        if (!lh_main(program->loop, L, lua_gettop(L) - 1))
            fail(program, "not enough memory");
        else if (!program->stopped)
            lh_run(program->loop);
    }
    // The loop has yet to hear of a signal that came between two steps.
    if (interrupt_ending() && !program->stopped) lh_step(program->loop, &(lh_budget){.jobs = 1});
}

int main(int argc, char **argv) {
    streams_settle();
    signals_settle();
    Program program = {.options = options_parse(argc, argv)};
    lua_State *L = state_new();
    if (L)
        run(L, &program);
    else
        fail(&program, "not enough memory");

    int status = finish_script(&program, false);
    if (L) state_close_at_exit(L);
    leave(&program, status, true);
}

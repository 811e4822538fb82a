#include "cli/repl.h"

#include <lauxlib.h>
#include <stdio.h>

#include "cli/interrupt.h"
#include "cli/report.h"
#include "cli/script.h"
#include "port/cli_terminal.h"

#define MODULE_NAME "loophost.repl" // also its key in the registry

typedef struct Repl {
    lua_State *L;
    lh_loop *loop;
    bool *interrupted;
    bool ended;
} Repl;

// One entry being run. It can outlive the wait for it.
typedef struct Evaluation {
    lh_loop *loop;
    bool waited_for;
    bool cancelled;
    bool done;
} Evaluation;

// Ready work runs in slices, so that an endless chain of microtasks cannot lock the user out.
static const lh_budget SLICE = {.ms = 20};

static void stop_loop(lua_State *L, void *loop) {
    (void)L;
    lh_stop(loop);
}

static void wake_loop(void *loop) { lh_post(loop, (lh_callback){.run = stop_loop, .data = loop}); }

// Once the loop has answered a Ctrl-C, the next is no sign that it is stuck.
static void forget_ctrl_c(const Repl *repl) {
    *repl->interrupted = false;
    interrupt_rearm();
}

static Answer run_until_answer(const Repl *repl, const char *prompt, const char **line) {
    if (interrupt_ending()) return ANSWER_END;
    lh_id hold = lh_hold(repl->loop, "REPL", (lh_callback){0});
    lh_step(repl->loop, &SLICE); // what the last entry has left to say comes before the prompt
    if (!interrupt_ending() && !terminal_ask(prompt, wake_loop, repl->loop))
        luaL_error(repl->L, "cannot start a thread to read the terminal");
    Answer answer = ANSWER_END;
    while (!interrupt_ending() && !(answer = terminal_answer(line))) {
        if (*repl->interrupted) forget_ctrl_c(repl);
        if (lh_timeout(repl->loop) == 0)
            lh_step(repl->loop, &SLICE);
        else
            lh_run(repl->loop);
    }
    lh_clear(repl->loop, hold);
    return interrupt_ending() ? ANSWER_END : answer;
}

// Pushes the next line, and runs the loop until it comes. False at Ctrl-C or the end of the input.
static bool push_line(Repl *repl, const char *prompt) {
    const char *line = NULL;
    Answer answer = run_until_answer(repl, prompt, &line);
    clearerr(stdin); // an entry's own io.read may have met Ctrl-C or Ctrl-D
    repl->ended = answer == ANSWER_END;
    if (answer == ANSWER_LINE) lua_pushstring(repl->L, line);
    return answer == ANSWER_LINE;
}

// Pushes a function of lua/loophost/repl.lua, below the `count` values on top.
static void insert_function(lua_State *L, const char *name, int count) {
    lua_getfield(L, LUA_REGISTRYINDEX, MODULE_NAME);
    lua_getfield(L, -1, name);
    lua_remove(L, -2);
    lua_insert(L, -count - 1);
}

// Reads lines until they make an expression or a statement, and leaves its function on top.
static bool push_entry(Repl *repl) {
    lua_State *L = repl->L;
    if (!push_line(repl, "> ")) return false;
    for (;;) {
        lua_pushvalue(L, -1);
        insert_function(L, "compile", 1);
        bool has_failed = lua_pcall(L, 1, 1, 0) != LUA_OK; // as by a hook that an entry has set
        if (has_failed || !lua_isnil(L, -1)) break;
        lua_pop(L, 1);
        lua_pushliteral(L, "\n");
        if (!push_line(repl, ">> ")) return false;
        lua_concat(L, 3);
    }
    if (lua_isfunction(L, -1)) return true;
    luaL_tolstring(L, -1, NULL);
    script_add_hint(L);
    report_message(lua_tostring(L, -1));
    return false;
}

static void show_result(lua_State *L, void *data) {
    enum { SUCCEEDED = 1, RESULT, TRACEBACK };
    Evaluation *entry = data;
    entry->done = true;
    if (entry->waited_for) lh_stop(entry->loop);
    if (entry->cancelled) return;
    if (!lua_toboolean(L, SUCCEEDED)) {
        insert_function(L, "explain", 2);
        lua_call(L, 2, 2);
        report_error(&(lh_error){.message = lua_tostring(L, RESULT),
                                 .traceback = lua_tostring(L, TRACEBACK)});
    } else if (entry->waited_for && lua_isstring(L, RESULT)) {
        lua_getglobal(L, "print");
        lua_replace(L, SUCCEEDED);
        lua_call(L, 1, 0);
    }
}

// Calls that function with the `count` values on top, as an async function.
static void call_async(const Repl *repl, const char *name, int count, lh_callback done) {
    insert_function(repl->L, name, count);
    if (!lh_call(repl->loop, repl->L, count, done)) luaL_error(repl->L, "not enough memory");
}

// Runs the function on top, and the loop until it has finished.
static void run_entry(const Repl *repl) {
    lua_State *L = repl->L;
    Evaluation *entry = lua_newuserdatauv(L, sizeof *entry, 0);
    *entry = (Evaluation){.loop = repl->loop, .waited_for = true};
    int anchor = luaL_ref(L, LUA_REGISTRYINDEX);
    call_async(repl, "run", 1, (lh_callback){.run = show_result, .data = entry});

    lh_status status = LH_BUSY;
    while (!entry->done && !*repl->interrupted && status != LH_IDLE) status = lh_run(repl->loop);
    entry->waited_for = false;
    if (entry->done) {
        luaL_unref(L, LUA_REGISTRYINDEX, anchor);
    } else if (*repl->interrupted) {
        entry->cancelled = true;
        call_async(repl, "cancel", 0, (lh_callback){0});
    } else {
        report_message("still awaiting, but no work is left to end the wait");
    }
}

void repl_run(lua_State *L, bool *interrupted) {
    Repl repl = {.L = L, .loop = lh_get(L), .interrupted = interrupted};
    int top = lua_gettop(L);
    luaL_requiref(L, "loophost", luaopen_loophost, true);
    lua_getglobal(L, "require");
    lua_pushliteral(L, MODULE_NAME);
    lua_call(L, 1, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, MODULE_NAME);
    setvbuf(stdin, NULL, _IONBF, 0); // an entry's io.read must not take the next entry
    puts("loophost " LH_VERSION " (" LUA_RELEASE "). Timers run, await works, Ctrl-D leaves.");
    while (!repl.ended) {
        lua_settop(L, top);
        forget_ctrl_c(&repl);
        if (push_entry(&repl)) run_entry(&repl);
    }
    lua_settop(L, top);
    putchar('\n');
}

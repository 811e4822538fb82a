#include "cli/repl.h"

#include <lauxlib.h>
#include <stdio.h>
#include <string.h>

#include "cli/interrupt.h"
#include "cli/report.h"
#include "cli/script.h"
#include "port/cli_terminal.h"

#define INSPECT_KEY "loophost.inspect" // in the registry: that module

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

static int compile(lua_State *L, const char *prefix, int source) {
    lua_pushstring(L, prefix);
    lua_pushvalue(L, source);
    lua_concat(L, 2);
    size_t size;
    const char *text = lua_tolstring(L, -1, &size);
    int status = luaL_loadbufferx(L, text, size, "=stdin", "t");
    lua_remove(L, -2);
    return status;
}

// Whether the syntax error on top of the stack is one that more lines could mend.
static bool ends_too_soon(lua_State *L) {
    static const char MARK[] = "<eof>";
    size_t size;
    const char *message = lua_tolstring(L, -1, &size);
    return size >= strlen(MARK) && strcmp(message + size - strlen(MARK), MARK) == 0;
}

// Reads lines until they make an expression or a statement, and leaves its function on top.
static bool push_entry(Repl *repl) {
    lua_State *L = repl->L;
    if (!push_line(repl, "> ")) return false;
    for (int source = lua_gettop(L);;) {
        if (compile(L, "return ", source) == LUA_OK) return true;
        bool open_expression = ends_too_soon(L);
        if (compile(L, "", source) == LUA_OK) return true;
        if (!open_expression && !ends_too_soon(L)) {
            lua_pushvalue(L, strstr(lua_tostring(L, -2), "near 'then'") ? -2 : -1);
            script_add_hint(L);
            report_message(lua_tostring(L, -1));
            return false;
        }
        lua_settop(L, source);
        lua_pushliteral(L, "\n");
        if (!push_line(repl, ">> ")) return false;
        lua_concat(L, 3);
    }
}

// Calls loophost.inspect[name] with all the values from `first` on, for one result. It may await.
static void call_inspect(lua_State *L, const char *name, int first, lua_KFunction go_on) {
    luaL_checkstack(L, 2, NULL);
    lua_getfield(L, LUA_REGISTRYINDEX, INSPECT_KEY);
    lua_getfield(L, -1, name);
    lua_remove(L, -2);
    lua_insert(L, first);
    lua_callk(L, lua_gettop(L) - first, 1, 0, go_on);
}

static int return_text(lua_State *L, int status, lua_KContext unused) {
    (void)L, (void)status, (void)unused;
    return 1;
}

static int describe_values(lua_State *L, int status, lua_KContext unused) {
    if (lua_gettop(L) == 0) return 0;
    luaL_checkstack(L, 1, NULL);
    lua_pushvalue(L, 1);
    lua_setglobal(L, "_");
    call_inspect(L, "values", 1, return_text);
    return return_text(L, status, unused);
}

// Calls the entry, which is the upvalue, and returns its values as text. So a promise is shown
// rather than awaited. Written in Lua, this would stand in every traceback.
static int evaluate(lua_State *L) {
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_callk(L, 0, LUA_MULTRET, 0, describe_values);
    return describe_values(L, LUA_OK, 0);
}

static void show_result(lua_State *L, void *data) {
    enum { SUCCEEDED = 1, RESULT, TRACEBACK };
    Evaluation *entry = data;
    entry->done = true;
    if (entry->waited_for) lh_stop(entry->loop);
    if (entry->cancelled) return;
    if (!lua_toboolean(L, SUCCEEDED)) {
        const char *traceback = luaL_optstring(L, TRACEBACK, "");
        lua_pushvalue(L, RESULT);
        call_inspect(L, "reason", lua_gettop(L), NULL);
        report_error(&(lh_error){.message = lua_tostring(L, -1), .traceback = traceback});
    } else if (entry->waited_for && lua_gettop(L) == RESULT) {
        lua_getglobal(L, "print");
        lua_replace(L, SUCCEEDED);
        lua_call(L, 1, 0);
    }
}

// Calls loophost[name] with the `count` values on top, for one result.
static void call_module(lua_State *L, const char *name, int count) {
    luaL_requiref(L, "loophost", luaopen_loophost, false);
    lua_getfield(L, -1, name);
    lua_remove(L, -2);
    lua_insert(L, -count - 1);
    lua_call(L, count, 1);
}

// Calls the scope's method with the `count` values on top, as an async function.
static void call_scope(const Repl *repl, int scope, const char *method, int count,
                       lh_callback done) {
    lua_getfield(repl->L, scope, method);
    lua_pushvalue(repl->L, scope);
    lua_rotate(repl->L, -count - 2, 2);
    if (!lh_call(repl->loop, repl->L, count + 1, done)) luaL_error(repl->L, "not enough memory");
}

// Runs the function on top, and the loop until it has finished. It gets a scope of its own, so that
// Ctrl-C ends all that it has started.
static void run_entry(const Repl *repl) {
    lua_State *L = repl->L;
    Evaluation *entry = lua_newuserdatauv(L, sizeof *entry, 0);
    *entry = (Evaluation){.loop = repl->loop, .waited_for = true};
    int anchor = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_pushcclosure(L, evaluate, 1);
    call_module(L, "async", 1);
    call_module(L, "scope", 0);
    lua_insert(L, -2);
    int scope = lua_gettop(L) - 1;
    call_scope(repl, scope, "run", 1, (lh_callback){.run = show_result, .data = entry});

    lh_status status = LH_BUSY;
    while (!entry->done && !*repl->interrupted && status != LH_IDLE) status = lh_run(repl->loop);
    entry->waited_for = false;
    if (entry->done) {
        luaL_unref(L, LUA_REGISTRYINDEX, anchor);
    } else if (*repl->interrupted) {
        entry->cancelled = true;
        call_scope(repl, scope, "cancel", 0, (lh_callback){0});
    } else {
        report_message("still awaiting, but no work is left to end the wait");
    }
}

void repl_run(lua_State *L, bool *interrupted) {
    Repl repl = {.L = L, .loop = lh_get(L), .interrupted = interrupted};
    int top = lua_gettop(L);
    luaL_requiref(L, "loophost", luaopen_loophost, true);
    lua_getglobal(L, "require");
    lua_pushliteral(L, INSPECT_KEY);
    lua_call(L, 1, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, INSPECT_KEY);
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

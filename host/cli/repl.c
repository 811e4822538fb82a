#include "cli/repl.h"

#include <errno.h>
#include <lauxlib.h>
#include <stdio.h>
#include <string.h>

#include "cli/input.h"
#include "cli/interrupt.h"
#include "cli/report.h"

typedef struct Repl {
    lua_State *L;
    lh_loop *loop;
    Input *input;
    bool *interrupted;
    bool ended;
    bool is_expression; // of the entry last read
} Repl;

// One entry being run. It can outlive the wait for it.
typedef struct Entry {
    lh_loop *loop;
    bool is_expression;
    bool waited_for;
    bool cancelled;
    bool done;
} Entry;

// Ready work runs in slices, so that an endless chain of microtasks cannot lock the user out.
static const lh_budget SLICE = {.ms = 20};

static void run_until_input(const Repl *repl, const char *prompt) {
    lh_id hold = lh_hold(repl->loop, "REPL", (lh_callback){0});
    lh_step(repl->loop, &SLICE); // what the last entry has left to say comes before the prompt
    fputs(prompt, stdout);
    fflush(stdout);
    while (!*repl->interrupted && !input_is_ready()) {
        if (lh_timeout(repl->loop) == 0)
            lh_step(repl->loop, &SLICE);
        else if (input_watch(repl->input))
            lh_run(repl->loop);
        else
            break;
    }
    lh_clear(repl->loop, hold);
}

// Pushes the next line, and runs the loop until it comes. False at Ctrl-C or the end of the input.
static bool push_line(Repl *repl, const char *prompt) {
    run_until_input(repl, prompt);
    if (*repl->interrupted) return false;

    luaL_Buffer line;
    luaL_buffinit(repl->L, &line);
    clearerr(stdin); // an entry's own io.read may have met Ctrl-C or Ctrl-D
    int byte;
    while ((byte = getchar()) != EOF && byte != '\n') luaL_addchar(&line, (char)byte);
    repl->ended = byte == EOF && (feof(stdin) || errno != EINTR);
    luaL_pushresult(&line);
    return byte != EOF;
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
        // The nil keeps a promise from being adopted, so that it is shown rather than awaited.
        repl->is_expression = compile(L, "return nil, ", source) == LUA_OK;
        if (repl->is_expression) return true;
        bool open_expression = ends_too_soon(L);
        if (compile(L, "", source) == LUA_OK) return true;
        if (!open_expression && !ends_too_soon(L)) {
            report_message(lua_tostring(L, -1));
            return false;
        }
        lua_settop(L, source);
        lua_pushliteral(L, "\n");
        if (!push_line(repl, ">> ")) return false;
        lua_concat(L, 3);
    }
}

static void show_result(lua_State *L, void *data) {
    Entry *entry = data;
    entry->done = true;
    if (entry->waited_for) lh_stop(entry->loop);
    if (entry->cancelled) return;
    if (!lua_toboolean(L, 1)) {
        const char *traceback = luaL_optstring(L, 3, "");
        report_error(&(lh_error){.message = luaL_tolstring(L, 2, NULL), .traceback = traceback});
        return;
    }
    if (entry->is_expression) lua_remove(L, 2);
    if (!entry->waited_for || lua_gettop(L) == 1) return;
    lua_getglobal(L, "print");
    lua_replace(L, 1);
    lua_call(L, lua_gettop(L) - 1, 0);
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
    Entry *entry = lua_newuserdatauv(L, sizeof *entry, 0);
    *entry = (Entry){.loop = repl->loop, .is_expression = repl->is_expression, .waited_for = true};
    int anchor = luaL_ref(L, LUA_REGISTRYINDEX);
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
    Repl repl = {.L = L, .loop = lh_get(L), .input = input_push(L), .interrupted = interrupted};
    int top = lua_gettop(L);
    setvbuf(stdin, NULL, _IONBF, 0); // poll cannot see what stdio has read ahead
    puts("loophost " LH_VERSION " (" LUA_RELEASE "). Timers run, await works, Ctrl-D leaves.");
    while (!repl.ended) {
        *interrupted = false;
        interrupt_rearm();
        if (push_entry(&repl)) run_entry(&repl);
        lua_settop(L, top);
    }
    putchar('\n');
}

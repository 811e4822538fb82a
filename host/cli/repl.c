#include "cli/repl.h"

#include <errno.h>
#include <lauxlib.h>
#include <stdio.h>
#include <string.h>

#include "cli/input.h"
#include "cli/interrupt.h"
#include "cli/report.h"

typedef struct repl {
    lua_State *L;
    lh_loop *loop;
    input *input;
    bool *interrupted;
    bool ended;
    bool is_expression; // of the entry last read
} repl;

// One entry being run. It can outlive the wait for it.
typedef struct entry {
    lh_loop *loop;
    bool is_expression;
    bool waited_for;
    bool cancelled;
    bool done;
} entry;

// Ready work runs in slices, so that an endless chain of microtasks cannot lock the user out.
static const lh_budget SLICE = {.ms = 20};

static void run_until_input(const repl *r, const char *prompt) {
    lh_id hold = lh_hold(r->loop, "REPL", (lh_callback){0});
    lh_step(r->loop, &SLICE); // what the last entry has left to say comes before the prompt
    fputs(prompt, stdout);
    fflush(stdout);
    while (!*r->interrupted && !input_is_ready()) {
        if (lh_timeout(r->loop) == 0)
            lh_step(r->loop, &SLICE);
        else if (input_watch(r->input))
            lh_run(r->loop);
        else
            break;
    }
    lh_clear(r->loop, hold);
}

// Pushes the next line, and runs the loop until it comes. False at Ctrl-C or the end of the input.
static bool push_line(repl *r, const char *prompt) {
    run_until_input(r, prompt);
    if (*r->interrupted) return false;

    luaL_Buffer line;
    luaL_buffinit(r->L, &line);
    clearerr(stdin); // an entry's own io.read may have met Ctrl-C or Ctrl-D
    int c;
    while ((c = getchar()) != EOF && c != '\n') luaL_addchar(&line, (char)c);
    r->ended = c == EOF && (feof(stdin) || errno != EINTR);
    luaL_pushresult(&line);
    return c != EOF;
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
static bool push_entry(repl *r) {
    lua_State *L = r->L;
    if (!push_line(r, "> ")) return false;
    for (int source = lua_gettop(L);;) {
        // The nil keeps a promise from being adopted, so that it is shown rather than awaited.
        r->is_expression = compile(L, "return nil, ", source) == LUA_OK;
        if (r->is_expression) return true;
        bool open_expression = ends_too_soon(L);
        if (compile(L, "", source) == LUA_OK) return true;
        if (!open_expression && !ends_too_soon(L)) {
            report_message(lua_tostring(L, -1));
            return false;
        }
        lua_settop(L, source);
        lua_pushliteral(L, "\n");
        if (!push_line(r, ">> ")) return false;
        lua_concat(L, 3);
    }
}

static void show_result(lua_State *L, void *data) {
    entry *e = data;
    e->done = true;
    if (e->waited_for) lh_stop(e->loop);
    if (e->cancelled) return;
    if (!lua_toboolean(L, 1)) {
        const char *traceback = luaL_optstring(L, 3, "");
        report_error(&(lh_error){.message = luaL_tolstring(L, 2, NULL), .traceback = traceback});
        return;
    }
    if (e->is_expression) lua_remove(L, 2);
    if (!e->waited_for || lua_gettop(L) == 1) return;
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
static void call_scope(const repl *r, int scope, const char *method, int count, lh_callback done) {
    lua_getfield(r->L, scope, method);
    lua_pushvalue(r->L, scope);
    lua_rotate(r->L, -count - 2, 2);
    if (!lh_call(r->loop, r->L, count + 1, done)) luaL_error(r->L, "not enough memory");
}

// Runs the function on top, and the loop until it has finished. It gets a scope of its own, so that
// Ctrl-C ends all that it has started.
static void run_entry(const repl *r) {
    lua_State *L = r->L;
    entry *e = lua_newuserdatauv(L, sizeof *e, 0);
    *e = (entry){.loop = r->loop, .is_expression = r->is_expression, .waited_for = true};
    int anchor = luaL_ref(L, LUA_REGISTRYINDEX);
    call_module(L, "async", 1);
    call_module(L, "scope", 0);
    lua_insert(L, -2);
    int scope = lua_gettop(L) - 1;
    call_scope(r, scope, "run", 1, (lh_callback){.run = show_result, .data = e});

    lh_status status = LH_BUSY;
    while (!e->done && !*r->interrupted && status != LH_IDLE) status = lh_run(r->loop);
    e->waited_for = false;
    if (e->done) {
        luaL_unref(L, LUA_REGISTRYINDEX, anchor);
    } else if (*r->interrupted) {
        e->cancelled = true;
        call_scope(r, scope, "cancel", 0, (lh_callback){0});
    } else {
        report_message("still awaiting, but no work is left to end the wait");
    }
}

void repl_run(lua_State *L, bool *interrupted) {
    repl r = {.L = L, .loop = lh_get(L), .input = input_push(L), .interrupted = interrupted};
    int top = lua_gettop(L);
    setvbuf(stdin, NULL, _IONBF, 0); // poll cannot see what stdio has read ahead
    puts("loophost " LH_VERSION " (" LUA_RELEASE "). Timers run, await works, Ctrl-D leaves.");
    while (!r.ended) {
        *interrupted = false;
        interrupt_rearm();
        if (push_entry(&r)) run_entry(&r);
        lua_settop(L, top);
    }
    putchar('\n');
}

#include "cli/repl.h"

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
} repl;

// One entry being run. It can outlive the wait for it, which Ctrl-C gives up.
typedef struct entry {
    lh_loop *loop;
    bool waited_for;
    bool done;
} entry;

// Pushes the next line, and runs the loop until it comes. False at Ctrl-C or the end of the input.
static bool push_line(const repl *r, const char *prompt) {
    fputs(prompt, stdout);
    fflush(stdout);
    lh_id hold = lh_hold(r->loop, "REPL", (lh_callback){0});
    while (!*r->interrupted && !input_is_ready(r->input)) lh_run(r->loop);
    lh_clear(r->loop, hold);
    if (*r->interrupted) return false;

    luaL_Buffer line;
    luaL_buffinit(r->L, &line);
    int c;
    while ((c = getchar()) != EOF && c != '\n') luaL_addchar(&line, (char)c);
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
static bool push_entry(const repl *r) {
    lua_State *L = r->L;
    if (!push_line(r, "> ")) return false;
    for (int source = lua_gettop(L);;) {
        if (compile(L, "return ", source) == LUA_OK) return true;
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
    if (!lua_toboolean(L, 1)) {
        const char *traceback = luaL_optstring(L, 3, "");
        report_error(&(lh_error){.message = luaL_tolstring(L, 2, NULL), .traceback = traceback});
    } else if (e->waited_for && lua_gettop(L) > 1) {
        lua_getglobal(L, "print");
        lua_replace(L, 1);
        lua_call(L, lua_gettop(L) - 1, 0);
    }
}

// Pops a function, and runs the loop until it has finished.
static void run_entry(const repl *r) {
    lua_State *L = r->L;
    entry *e = lua_newuserdatauv(L, sizeof *e, 0);
    *e = (entry){.loop = r->loop, .waited_for = true};
    int anchor = luaL_ref(L, LUA_REGISTRYINDEX);
    if (!lh_call(r->loop, L, 0, (lh_callback){.run = show_result, .data = e}))
        luaL_error(L, "not enough memory");

    lh_status status = LH_BUSY;
    while (!e->done && !*r->interrupted && status != LH_IDLE) status = lh_run(r->loop);
    e->waited_for = false;
    if (e->done)
        luaL_unref(L, LUA_REGISTRYINDEX, anchor);
    else if (!*r->interrupted)
        report_message("still awaiting, but no work is left to end the wait");
}

void repl_run(lua_State *L, bool *interrupted) {
    repl r = {L, lh_get(L), input_push(L), interrupted};
    int top = lua_gettop(L);
    setvbuf(stdin, NULL, _IONBF, 0); // poll cannot see what stdio has read ahead
    puts("loophost " LH_VERSION " (" LUA_RELEASE "). Timers run, await works, Ctrl-D leaves.");
    while (!feof(stdin) && (*interrupted || !ferror(stdin))) {
        clearerr(stdin);
        *interrupted = false;
        interrupt_rearm();
        if (push_entry(&r)) run_entry(&r);
        lua_settop(L, top);
    }
    putchar('\n');
}

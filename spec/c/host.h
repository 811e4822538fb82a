// A small embedder for the C tests: a Lua state with a loop, and a log of what ran.
#ifndef SPEC_HOST_H
#define SPEC_HOST_H

#include "check.h"
#include "loophost.h"
#include "port/system.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdatomic.h>
#include <stdlib.h>

// Checks what was logged since the last such check.
#define CHECK_LOG(h, want) (CHECK_TEXT((h)->log, want), (h)->log[0] = '\0')
// Runs a chunk named "script" as a plain call, outside the loop.
#define SCRIPT(h, source) run_script(HERE, h, source)
// Also checks that nothing more was logged, and that every note was released.
#define CLOSE(h) close_host(HERE, h)

#define NO_CALLBACK ((lh_callback){0})

typedef struct host {
    lua_State *L;
    lh_loop *loop;
    char log[1 << 14];
    atomic_int notes; // made and not yet released
    struct {
        bool fatal;
        char message[512], traceback[2048];
    } error; // the last one that log_error got
} host;

static inline double real_ms(void) { return (double)system_time() / 1e3; }
static inline void sleep_ms(int ms) { system_sleep(ms * 1000); }

static inline void append(host *h, const char *separator, const char *text) {
    size_t used = strlen(h->log);
    snprintf(h->log + used, sizeof h->log - used, "%s%s", used ? separator : "", text);
}

static inline void log_text(host *h, const char *text) { append(h, " | ", text); }

// Logs all the values on a stack as one entry.
static inline void log_stack(host *h, lua_State *L) {
    for (int i = 1; i <= lua_gettop(L); i++) {
        append(h, i == 1 ? " | " : " ", luaL_tolstring(L, i, NULL));
        lua_pop(L, 1);
    }
}

// In a function that was set with define.
static inline host *upvalue_host(lua_State *L) { return lua_touserdata(L, lua_upvalueindex(1)); }

static inline void define(host *h, const char *name, lua_CFunction function) {
    lua_pushlightuserdata(h->L, h);
    lua_pushcclosure(h->L, function, 1);
    lua_setglobal(h->L, name);
}

static inline int log_from_lua(lua_State *L) {
    log_stack(upvalue_host(L), L);
    return 0;
}

// An on_error that logs the kind and keeps the rest.
static inline void log_error(void *user, const lh_error *error) {
    static const char *const kinds[] = {
        [LH_UNCAUGHT_ERROR] = "UNCAUGHT",   [LH_UNHANDLED_REJECTION] = "UNHANDLED",
        [LH_CONTAINED_ERROR] = "CONTAINED", [LH_STALLED] = "STALLED",
        [LH_WATCHDOG] = "WATCHDOG",         [LH_INTERRUPTED] = "INTERRUPTED",
    };
    host *h = user;
    log_text(h, kinds[error->kind]);
    h->error.fatal = error->fatal;
    snprintf(h->error.message, sizeof h->error.message, "%s", error->message);
    snprintf(h->error.traceback, sizeof h->error.traceback, "%s", error->traceback);
}

static inline void run_script(const char *file, int line, host *h, const char *source) {
    if (luaL_loadbuffer(h->L, source, strlen(source), "=script") || lua_pcall(h->L, 0, 0, 0)) {
        check(file, line, false, "%s", lua_tostring(h->L, -1));
        lua_pop(h->L, 1);
    }
}

static inline void push_chunk(host *h, const char *source) {
    if (luaL_loadbuffer(h->L, source, strlen(source), "=script"))
        check(HERE, false, "%s", lua_tostring(h->L, -1));
}

static inline double global_number(host *h, const char *name) {
    lua_getglobal(h->L, name);
    double number = lua_tonumber(h->L, -1);
    lua_pop(h->L, 1);
    return number;
}

// Scripts get the globals `log` and `loophost`, and the config's callbacks get the host.
static inline host *open_host(lh_config config) {
    host *h = calloc(1, sizeof *h);
    h->L = luaL_newstate();
    luaL_openlibs(h->L);
    config.user = h;
    h->loop = lh_attach(h->L, &config);
    if (!CHECK(h->loop)) exit(1);
    define(h, "log", log_from_lua);
    SCRIPT(h, "loophost = require('loophost')");
    return h;
}

static inline host *open_on(lh_clock clock) {
    return open_host((lh_config){.clock = clock, .on_error = log_error});
}

static inline void close_host(const char *file, int line, host *h) {
    check_equal(file, line, "the stack's size", lua_gettop(h->L), 0);
    lua_close(h->L);
    check_text(file, line, h->log, "");
    check_equal(file, line, "the count of unreleased notes", h->notes, 0);
    free(h);
}

// One frame of a game.
static inline lh_status play(host *h, double ms) {
    lh_advance(h->loop, ms);
    lh_frame(h->loop);
    return lh_step(h->loop, NULL);
}

typedef struct note_data {
    host *h;
    const char *text;
} note_data;

static inline void log_note(lua_State *L, void *data) {
    (void)L;
    note_data *note = data;
    log_text(note->h, note->text);
}

static inline void release_note(void *data) {
    ((note_data *)data)->h->notes--;
    free(data);
}

// A callback that logs `text`.
static inline lh_callback note(host *h, const char *text) {
    note_data *data = malloc(sizeof *data);
    *data = (note_data){h, text};
    h->notes++;
    return (lh_callback){log_note, release_note, data};
}

// A callback that calls `run`, with the host as its data.
static inline lh_callback with_host(host *h, void (*run)(lua_State *L, void *h)) {
    return (lh_callback){.run = run, .data = h};
}

#endif

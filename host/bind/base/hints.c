// Recognises Lua's errors for habits from JavaScript, and adds the remedy: see hints.h.
#include "bind/base/hints.h"

#include <stdbool.h>
#include <string.h>

typedef struct Slip {
    char complaint[32], culprit[24]; // the message has the first, and after it the second
    char name[8];                    // if not empty, the function that failed uses this name
    char remedy[112];
} Slip;

#define MARK "\nhint: "

#define INDEXED_NIL "attempt to index a nil value"
#define INDEXED_NUMBER "attempt to index a number value"
#define CALLED_NIL "attempt to call a nil value"
#define TIMER(name)                                                                                \
    { INDEXED_NUMBER, "", name, "a timer is a number; write loophost." name "(timer)" }

static const Slip slips[] = {
    {INDEXED_NIL, "(global 'console')", "",
     "there is no console; write print(...), or io.stderr:write(...)"},
    {INDEXED_NIL, "(global 'process')", "",
     "there is no global process; write nextTick(fn), os.exit(code), os.getenv(name) or arg"},
    {CALLED_NIL, "(field 'nextTick')", "", "write nextTick(fn), which is a global"},
    {"attempt to call a table value", " 'Promise')", "",
     "write Promise.new(function(resolve, reject) ... end)"},
    {"<name> expected near 'then'", "", "",
     "`then` is a keyword of Lua; write promise:andThen(fn)"},
    TIMER("unref"),
    TIMER("refresh"),
    TIMER("ref"),
};

// lua_dump hands over each string constant as a piece of its own, and stops when this says so.
static int is_name(lua_State *L, const void *piece, size_t size, void *name) {
    (void)L;
    size_t length = strlen(name);
    return (size == length || size == length + 1) && memcmp(piece, name, size) == 0;
}

// Lua's message does not say which field was wanted, and a host's scripts need not be files.
static bool uses_name(lua_State *L, const char *name) {
    lua_Debug failed;
    if (!lua_getstack(L, 1, &failed) || !lua_getinfo(L, "f", &failed)) return false;
    bool uses = !lua_iscfunction(L, -1) && lua_dump(L, is_name, (void *)name, true) != 0;
    lua_pop(L, 1);
    return uses;
}

void hint_add(lua_State *L) {
    if (lua_type(L, 1) != LUA_TSTRING) return;
    const char *message = lua_tostring(L, 1);
    for (const Slip *slip = slips; slip < slips + sizeof slips / sizeof *slips; slip++) {
        const char *found = strstr(message, slip->complaint);
        if (!found || !strstr(found, slip->culprit)) continue;
        if (*slip->name && !uses_name(L, slip->name)) continue;
        lua_pushfstring(L, MARK "%s", slip->remedy);
        lua_concat(L, 2);
        return;
    }
}

void hint_add_to_message(lua_State *L) {
    if (lua_type(L, -2) != LUA_TSTRING || lua_type(L, -1) != LUA_TSTRING) return;
    const char *hint = strstr(lua_tostring(L, -1), MARK);
    if (!hint) return;
    lua_pushvalue(L, -2);
    lua_pushlstring(L, hint, 1 + strcspn(hint + 1, "\n"));
    lua_concat(L, 2);
    lua_replace(L, -3);
}

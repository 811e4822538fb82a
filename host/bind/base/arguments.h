// Checks of what scripts pass. Each error names the argument, and says what to write.
#ifndef BIND_BASE_ARGUMENTS_H
#define BIND_BASE_ARGUMENTS_H

#include "bind/base/runtime.h"

bool has_call_metamethod(lua_State *L, int index);

static inline bool is_callable(lua_State *L, int index) {
    int type = lua_type(L, index);
    return LIKELY(type == LUA_TFUNCTION) ||
           ((type == LUA_TTABLE || type == LUA_TUSERDATA) && has_call_metamethod(L, index));
}

// `usage` is the call as it should be written.
_Noreturn void raise_bad_argument(lua_State *L, int index, const char *expected, const char *usage);

// For a method that was called with a dot, or on something else.
_Noreturn void raise_bad_self(lua_State *L, const char *expected, const char *usage);

static inline void check_callable(lua_State *L, int index, const char *usage) {
    if (UNLIKELY(!is_callable(L, index))) raise_bad_argument(L, index, "function", usage);
}

// Milliseconds; nil is 0.
static inline double check_ms(lua_State *L, int index, const char *usage) {
    int is_number;
    double ms = lua_tonumberx(L, index, &is_number);
    if (!is_number && !lua_isnoneornil(L, index)) raise_bad_argument(L, index, "number", usage);
    return ms;
}

// Whole milliseconds. Most are given so, and are quicker to read as such.
static inline int64_t check_delay(lua_State *L, int index, const char *usage) {
    lua_Integer whole = lua_tointeger(L, index);
    return whole > 0 && whole < DELAY_NEVER ? whole : delay_from_ms(check_ms(L, index, usage));
}

// The object of a method, which has the metatable of `slot`.
void *check_self(Runtime *rt, lua_State *L, ShelfSlot slot, const char *expected,
                 const char *usage);

// A whole number of milliseconds is pushed as an integer.
void push_time(lua_State *L, const Clock *clock, Time time);

// A whole number from `least` on; math.huge is the largest.
lua_Integer check_count(lua_State *L, int index, lua_Integer least, const char *usage);

// The argument must be nil, or a table with no keys but `names`, which end with NULL.
void check_option_names(lua_State *L, int index, const char *const names[], const char *usage);

// Pushes one of those options, or nil, and returns its type.
int push_option(lua_State *L, int index, const char *name);

#endif

#include "bind/promise/line.h"

Line *line_push_new(lua_State *L) {
    Line *line = lua_newuserdatauv(L, sizeof *line, 1);
    *line = (Line){.first = 1, .end = 1};
    lua_newtable(L);
    lua_setiuservalue(L, -2, 1);
    return line;
}

static void put(lua_State *L, int index, lua_Integer place) {
    lua_getiuservalue(L, index, 1);
    lua_pushvalue(L, -2);
    lua_rawseti(L, -2, place);
    lua_pop(L, 2);
}

void line_add(lua_State *L, int index, Line *line) {
    put(L, index, line->end);
    line->end++;
    line->count++;
}

void line_add_first(lua_State *L, int index, Line *line) {
    put(L, index, line->first - 1);
    line->first--;
    line->count++;
}

// Pops the table.
static void clear(lua_State *L, int table, Line *line, lua_Integer place) {
    lua_pushnil(L);
    lua_rawseti(L, table, place);
    lua_remove(L, table);
    if (--line->count == 0) line->first = line->end = 1; // back to the table's array
}

void line_take(lua_State *L, int index, Line *line) {
    REQUIRE(line->count);
    lua_getiuservalue(L, index, 1);
    while (lua_rawgeti(L, -1, line->first++) == LUA_TNIL) lua_pop(L, 1);
    clear(L, lua_gettop(L) - 1, line, line->first - 1);
}

void line_join(lua_State *L, int index, Line *line, Promise *promise) {
    if (promise->state != PENDING || promise_is_cancelled(promise)) return;
    lua_pushvalue(L, -1);
    line_add(L, index, line);
    promise->role = ROLE_IN_LINE;
    promise->number = (uint32_t)(line->end - 1);
    lua_pushvalue(L, index);
    lua_setiuservalue(L, -2, SLOT_ROLE);
}

void line_join_idly(Runtime *rt, lua_State *L, int index, Line *line, Promise *promise) {
    line_join(L, index, line, promise);
    if (promise->member) task_set_idle(rt, promise->member, true);
}

Promise *line_take_promise(lua_State *L, int index, Line *line) {
    for (; line->count; lua_pop(L, 1)) {
        line_take(L, index, line);
        Promise *promise = lua_touserdata(L, -1);
        promise->role = ROLE_NONE;
        if (LIKELY(!promise_is_cancelled(promise))) return promise;
    }
    return NULL;
}

void line_leave(lua_State *L, int promise_index, Promise *promise) {
    REQUIRE(promise->role == ROLE_IN_LINE);
    promise->role = ROLE_NONE;
    lua_getiuservalue(L, promise_index, SLOT_ROLE);
    Line *line = lua_touserdata(L, -1);
    lua_getiuservalue(L, -1, 1);
    lua_Integer place = line->first + (uint32_t)(promise->number - (uint32_t)line->first);
    if (place == line->end - 1) line->end--;
    clear(L, lua_gettop(L), line, place);
    lua_pop(L, 1);
    clear_slot(L, promise_index, SLOT_SECOND);
}

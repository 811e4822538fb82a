#include "bind/promise/line.h"

Line *line_push_new(lua_State *L) {
    Line *line = lua_newuserdatauv(L, sizeof *line, 1);
    *line = (Line){.first = 1, .end = 1, .size = 4};
    lua_newtable(L);
    lua_setiuservalue(L, -2, 1);
    return line;
}

static lua_Integer key_of(lua_Integer place, lua_Integer size) {
    return ((place - 1) & (size - 1)) + 1;
}

// The table is on top. The copies come first, so that a lack of memory loses nothing.
static void grow(lua_State *L, Line *line) {
    lua_Integer size = line->size;
    for (int is_copied = 0; is_copied < 2; is_copied++) {
        for (lua_Integer place = line->first; place < line->end; place++) {
            lua_Integer old = key_of(place, size), key = key_of(place, 2 * size);
            if (key == old) continue;
            if (is_copied)
                lua_pushnil(L);
            else
                lua_rawgeti(L, -1, old);
            lua_rawseti(L, -2, is_copied ? old : key);
        }
    }
    line->size = 2 * size;
}

void line_add(lua_State *L, int index, Line *line) {
    lua_getiuservalue(L, index, 1);
    if (line->end - line->first == line->size) grow(L, line);
    lua_pushvalue(L, -2);
    lua_rawseti(L, -2, key_of(line->end, line->size));
    lua_pop(L, 2);
    line->end++;
    line->count++;
}

// Pops the table.
static void clear(lua_State *L, int table, Line *line, lua_Integer place) {
    lua_pushnil(L);
    lua_rawseti(L, table, key_of(place, line->size));
    lua_remove(L, table);
    if (--line->count == 0) line->first = line->end = 1; // back to the table's array
}

void line_take(lua_State *L, int index, Line *line) {
    REQUIRE(line->count);
    lua_getiuservalue(L, index, 1);
    while (lua_rawgeti(L, -1, key_of(line->first++, line->size)) == LUA_TNIL) lua_pop(L, 1);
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

// A shutdown cannot find the root's promises, to cancel them.
static bool is_dead(const Promise *promise) {
    Runtime *rt = promise_runtime(promise);
    const Scope *scope = promise_scope(rt, promise);
    return promise_is_cancelled(promise) || (scope->loop->is_in_grace && !scope->parent);
}

Promise *line_take_promise(lua_State *L, int index, Line *line) {
    for (; line->count; lua_pop(L, 1)) {
        line_take(L, index, line);
        Promise *promise = lua_touserdata(L, -1);
        promise->role = ROLE_NONE;
        if (LIKELY(!is_dead(promise))) return promise;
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
    if (!promise->asks) clear_slot(L, promise_index, SLOT_SECOND); // a sender's message
}

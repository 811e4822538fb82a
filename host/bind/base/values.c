// Stores, packs and queues of Lua values: see values.h.
#include "bind/base/values.h"

#include "bind/base/runtime.h"

#define MOST_INDEX_TABLES 2000 // as in Lua itself
#define PACK_PLACES 16384      // Lua allows fewer than 65,535

lua_State *store_new(Runtime *rt, lua_State *L, int slots) {
    luaL_checkstack(L, 3, NULL);
    shelf_push(rt, L, SHELF_THREADS);
    lua_State *store = lua_newthread(L);
    if (!lua_checkstack(store, slots + 1)) raise_no_memory(L);
    lua_rawsetp(L, -2, store);
    lua_pop(L, 1);
    return store;
}

void store_drop(Runtime *rt, lua_State *store) {
    lua_pushnil(rt->shelf);
    lua_rawsetp(rt->shelf, SHELF_THREADS, store); // the key is there, so this cannot raise
}

// A pack is a userdata, which is one allocation where a table is two. It refs its count, and
// values as user values. Those are limited, so the last place of a long pack has another pack.
void pack_values(lua_State *L, int count) {
    int places = count < PACK_PLACES ? count : PACK_PLACES;
    if (UNLIKELY(count > places)) pack_values(L, count - places + 1);
    luaL_checkstack(L, 2, "too many values");
    *(int *)lua_newuserdatauv(L, sizeof count, places) = count;
    for (int i = 1; i <= places; i++) {
        lua_pushvalue(L, i - places - 2);
        lua_setiuservalue(L, -2, i);
    }
    lua_copy(L, -1, -places - 1);
    lua_pop(L, places);
}

int unpack_values(lua_State *L) {
    int count = *(const int *)lua_touserdata(L, -1);
    int places = count < PACK_PLACES ? count : PACK_PLACES;
    luaL_checkstack(L, count + LUA_MINSTACK, "too many values");
    for (int i = 2; i <= places; i++) lua_getiuservalue(L, 1 - i, i);
    lua_getiuservalue(L, -places, 1);
    lua_replace(L, -places - 1);
    if (UNLIKELY(count > places)) unpack_values(L);
    return count;
}

void look_up_quietly(Runtime *rt, lua_State *L, int index) {
    int key = lua_gettop(L), holder = index, type = lua_type(L, index);
    for (int depth = 0; depth < MOST_INDEX_TABLES; depth++) {
        if (type == LUA_TTABLE) {
            lua_pushvalue(L, key);
            if (lua_rawget(L, holder) != LUA_TNIL) {
                lua_copy(L, -1, key);
                lua_settop(L, key);
                return;
            }
        } else if (type != LUA_TUSERDATA || depth > 0) {
            break;
        }
        if (!lua_getmetatable(L, holder)) break;
        shelf_push(rt, L, SHELF_INDEX);
        type = lua_rawget(L, -2);
        holder = key + 1;
        lua_copy(L, -1, holder);
        lua_settop(L, holder);
    }
    lua_settop(L, key - 1);
    lua_pushnil(L);
}

static void keep_or_drop(Runtime *rt, ValueQueue *queue, Segment *segment) {
    if (queue->spare)
        store_drop(rt, segment->store);
    else
        queue->spare = segment;
}

static void make_spare(Runtime *rt, lua_State *L, ValueQueue *queue) {
    luaL_checkstack(L, 1, NULL);
    Segment *segment = lua_newuserdatauv(L, sizeof *segment, 0);
    *segment = (Segment){.store = store_new(rt, L, 1 + SEGMENT_VALUES)};
    lua_xmove(L, segment->store, 1);
    keep_or_drop(rt, queue, segment);
}

void values_reserve(Runtime *rt, lua_State *L, ValueQueue *queue, int count) {
    if (queue->room < count && !queue->spare) make_spare(rt, L, queue);
    if (queue->room >= count) return;
    *(queue->tail ? &queue->tail->next : &queue->head) = queue->spare;
    queue->tail = queue->spare;
    queue->spare = NULL;
    queue->room = SEGMENT_VALUES;
}

void values_finish_segment(Runtime *rt, ValueQueue *queue) {
    Segment *head = queue->head, *next = head->next;
    lua_settop(head->store, 1);
    *head = (Segment){.store = head->store};
    if (next) {
        queue->head = next;
        keep_or_drop(rt, queue, head);
    } else {
        queue->room = SEGMENT_VALUES;
    }
}

bool values_drop_last(ValueQueue *queue, const void *object) {
    Segment *tail = queue->tail;
    if (!tail || !tail->count || lua_topointer(tail->store, -1) != object) return false;
    if (tail->count == tail->read + 1 && (tail->read || tail != queue->head)) return false;
    lua_pop(tail->store, 1);
    tail->count--;
    queue->room++;
    return true;
}

void values_destroy(Runtime *rt, ValueQueue *queue) {
    for (Segment *segment = queue->head; segment; segment = segment->next)
        store_drop(rt, segment->store);
    if (queue->spare) store_drop(rt, queue->spare->store);
    *queue = (ValueQueue){0};
}

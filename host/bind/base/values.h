// Where queued Lua values wait. They stand on the stacks of threads that never run, which costs
// fewer calls than a table and no write barrier.
#ifndef BIND_BASE_VALUES_H
#define BIND_BASE_VALUES_H

#include "bind/base/common.h"

// A thread with room for `slots` values and one more, kept until store_drop.
lua_State *store_new(Runtime *rt, lua_State *L, int slots);
void store_drop(Runtime *rt, lua_State *store);

// Replaces the top `count` values, at least one, with a pack: a userdata whose first user value is
// the first of them.
void pack_values(lua_State *L, int count);

// Replaces the pack on top with its values, and returns their count.
int unpack_values(lua_State *L);

// Replaces the key on top with its value in the object at the absolute `index`, through raw fields
// and __index tables only. An __index function is never called, as strict tables raise on unknown
// keys.
void look_up_quietly(Runtime *rt, lua_State *L, int index);

// Sets a user value to nil; the index is absolute.
static inline void clear_slot(lua_State *L, int index, int slot) {
    lua_pushnil(L);
    lua_setiuservalue(L, index, slot);
}

#ifndef SEGMENT_VALUES
#define SEGMENT_VALUES 1024
#endif

// It is the first value on its own thread.
typedef struct Segment {
    lua_State *store;
    struct Segment *next;
    int read, count;
} Segment;

// A first-in, first-out queue of Lua values.
typedef struct ValueQueue {
    Segment *head, *tail, *spare;
    int room; // in the tail
} ValueQueue;

// Makes queue->room at least `count`, which is small.
void values_reserve(Runtime *rt, lua_State *L, ValueQueue *queue, int count);
void values_finish_segment(Runtime *rt, ValueQueue *queue);
void values_destroy(Runtime *rt, ValueQueue *queue);

// Pops `count` values, for which there must be room. They are taken out together too.
static inline void values_add(lua_State *L, ValueQueue *queue, int count) {
    REQUIRE(queue->room >= count);
    queue->tail->count += count;
    queue->room -= count;
    lua_xmove(L, queue->tail->store, count);
}

// Takes back the value that was added last, if it is this object and that is easily done.
bool values_drop_last(ValueQueue *queue, const void *object);

// Whether the value that values_take would give next is this object.
static inline bool values_start_with(const ValueQueue *queue, const void *object) {
    const Segment *head = queue->head;
    return head && head->read < head->count && lua_topointer(head->store, 2 + head->read) == object;
}

ALWAYS_INLINE void values_take(Runtime *rt, lua_State *L, ValueQueue *queue, int count) {
    Segment *head = queue->head;
    if (head->read + count < head->count) {
        while (count--) {
            lua_pushvalue(head->store, 2 + head->read++);
            lua_xmove(head->store, L, 1);
        }
        return;
    }
    lua_xmove(head->store, L, count);
    if (head->read || head->next) {
        values_finish_segment(rt, queue);
    } else {
        head->count = 0;
        queue->room = SEGMENT_VALUES;
    }
}

// Counts the slots of a table that keeps Lua values for C structs, which know each by its slot. A
// free slot has the number of the next free one.
typedef struct Bag {
    int size, free;
} Bag;

// Pops the bag's table, keeps the value at the absolute `index` in it, and returns its slot. Runs
// no finalizer.
static inline int bag_add(lua_State *L, Bag *bag, int index) {
    int slot = bag->free ? bag->free : bag->size + 1;
    if (bag->free) {
        lua_rawgeti(L, -1, slot);
        bag->free = (int)lua_tointeger(L, -1);
        lua_pop(L, 1);
    }
    lua_pushvalue(L, index);
    lua_rawseti(L, -2, slot);
    lua_pop(L, 1);
    if (slot > bag->size) bag->size = slot;
    return slot;
}

// Frees a slot of the bag whose table is at the absolute index `table`. Cannot raise.
static inline void bag_remove(lua_State *L, int table, Bag *bag, int slot) {
    lua_pushinteger(L, bag->free);
    lua_rawseti(L, table, slot);
    if (slot == bag->size)
        bag->size--;
    else
        bag->free = slot;
}

#endif

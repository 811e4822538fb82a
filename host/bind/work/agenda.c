// Keeps a loop's agenda: see agenda.h.
#include "bind/work/agenda.h"

#include "bind/work/work.h"

void agenda_queue_job(Runtime *rt, Loop *loop) {
    Ring *ring = &loop->schedule.rings[QUEUE_AGENDA];
    if (loop->root.cancelled) return;
    if (ring_full(ring) && !ring_grow(ring, &rt->tasks.memory)) {
        loop->out_of_memory = true; // the driver reports that, and tries again
        call_attention(rt);
        return;
    }
    if (UNLIKELY(rt->observer))
        rt->observer->note(rt, &(Note){NOTE_SCHEDULED, loop, 0, QUEUE_AGENDA, ring->added,
                                       ACTION_AGENDA, .L = rt->shelf});
    ring_add(ring, (Microjob){.owner = &loop->root, .action = ACTION_AGENDA});
    loop->root.refs++;
    host_note_work(&rt->host);
}

void agenda_add(Runtime *rt, Loop *loop, Place *entry, EntryKind kind, Turn turn, uint64_t age) {
    line_leave(entry);
    entry->kind = (uint8_t)kind;
    entry->rank = (uint64_t)turn << AGE_BITS | age;
    line_join(&loop->agenda, entry);
    agenda_wake(rt, loop);
}

// The slot of the one entry whose value is on the shelf, which is quicker than in the bag.
#define ON_THE_SHELF (-1)

void agenda_keep(Runtime *rt, lua_State *L, int index, Place *entry) {
    if (entry->slot) return;
    if (LIKELY(lua_isnil(rt->shelf, SHELF_AGENDA_VALUE))) {
        lua_pushvalue(L, index);
        shelf_set(rt, L, SHELF_AGENDA_VALUE);
        entry->slot = ON_THE_SHELF;
    } else {
        shelf_push(rt, L, SHELF_AGENDA);
        entry->slot = bag_add(L, &rt->agenda_bag, index);
    }
}

void agenda_push_value(Runtime *rt, lua_State *L, const Place *entry) {
    if (entry->slot == ON_THE_SHELF)
        lua_pushvalue(rt->shelf, SHELF_AGENDA_VALUE);
    else
        lua_rawgeti(rt->shelf, SHELF_AGENDA, entry->slot);
    lua_xmove(rt->shelf, L, 1);
}

void agenda_remove(Runtime *rt, Place *entry) {
    line_leave(entry);
    int slot = entry->slot;
    entry->slot = 0;
    if (slot == ON_THE_SHELF)
        shelf_clear(rt, SHELF_AGENDA_VALUE);
    else if (slot)
        bag_remove(rt->shelf, SHELF_AGENDA, &rt->agenda_bag, slot);
}

void agenda_add_call(Runtime *rt, lua_State *L, Turn turn, uint64_t age, int count) {
    pack_values(L, count + 1);
    Place *entry = lua_newuserdatauv(L, sizeof *entry, 1);
    *entry = (Place){0};
    lua_insert(L, -2);
    lua_setiuservalue(L, -2, 1);
    if (!current_loop(rt)->root.cancelled) {
        agenda_keep(rt, L, lua_gettop(L), entry);
        agenda_add(rt, current_loop(rt), entry, ENTRY_CALL, turn, age);
    }
    lua_pop(L, 1);
}

void scope_request_turn(Runtime *rt, Scope *scope, Turn turn) {
    Place *entry = &scope->entry;
    if (scope->loop->root.cancelled || (entry->link && entry_turn(entry) <= turn)) return;
    if (!entry->link) scope_ref_idly(scope);
    agenda_add(rt, scope->loop, entry, ENTRY_SCOPE, turn,
               turn == TURN_REVIEW ? scope->age : ++rt->last_age);
}

void agenda_close(Runtime *rt, Loop *loop) {
    for (Place *entry; (entry = loop->agenda.first);) {
        bool is_scope = entry->kind == ENTRY_SCOPE;
        agenda_remove(rt, entry);
        if (is_scope) scope_unref_idle(rt, PLACE_OWNER(entry, Scope, entry));
    }
    // Doubts belong to no loop, and this one's microjob will not run any more.
    if (rt->doubt_count) agenda_wake(rt, loop->next ? loop->next : &rt->base);
}

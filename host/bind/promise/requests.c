// The lines of a Source, and the hand-over: see requests.h.
#include "bind/promise/requests.h"

#include "bind/promise/waiters.h"
#include "bind/work/agenda.h"

// How many jobs a step may run past its budget, so that a value that has left its source arrives.
#define ARRIVAL_JOBS 1000

// How many kept values a request looks past at most. Further back, which of the kept values it gets
// is not worth the time that it takes to find and remove the one in its exact place.
#define MOST_SKIPPED 256

typedef enum Standing { STANDING_OUTSIDE, STANDING_IN_LINE, STANDING_KEPT } Standing;

// The state of ROLE_REQUEST and ROLE_SEND. The rank of its place is its age.
typedef struct RequestState {
    Place place;
    Source *source;
    Loop *loop;
    int whole_slot; // while it is kept: where the source's bag has its `all`
    Standing standing;
} RequestState;

static inline RequestState *request_state(Promise *promise) { return role_state(promise); }

Source *request_source(Promise *promise) { return request_state(promise)->source; }

Source *source_new(Runtime *rt, lua_State *L, const SourceType *type, int slots) {
    Source *source = lua_newuserdatauv(L, type->size, slots);
    *source = (Source){.type = type, .rt = rt, .kept_end = &source->first_kept};
    lua_createtable(L, 2, 0);
    lua_setiuservalue(L, -2, SOURCE_BAG);
    rt->has_requests = true;
    return source;
}

// ---- Lines ----

static bool has_value(const Source *source) {
    return source->count > source->kept || source->is_closed || source->senders.first;
}

// The place of the request or sender that the source would serve next, or NULL.
static Place *next_in_turn(const Source *source) {
    if (source->sent.first) return source->sent.first;
    Place *request = has_value(source) ? source->requests.first : NULL;
    Place *sender = source->count < source->capacity ? source->senders.first : NULL;
    return sender && (!request || sender->rank < request->rank) ? sender : request;
}

void source_update(Runtime *rt, lua_State *L, int index, Source *source) {
    const Place *next = next_in_turn(source);
    if (!next) {
        if (source->entry.slot) agenda_remove(rt, &source->entry);
        return;
    }
    agenda_keep(rt, L, index, &source->entry);
    agenda_add(rt, ((const RequestState *)next)->loop, &source->entry, ENTRY_SOURCE,
               source->sent.first ? TURN_SENT : TURN_HAND_OVER, next->rank);
}

// Pushes what the source at `index` keeps in a slot: of its bag, or if that is negative, of itself.
static void *push_from_bag(lua_State *L, int index, int slot) {
    if (LIKELY(slot < 0)) {
        lua_getiuservalue(L, index, -slot);
        return lua_touserdata(L, -1);
    }
    lua_getiuservalue(L, index, SOURCE_BAG);
    lua_rawgeti(L, -1, slot);
    lua_copy(L, -1, -2);
    lua_pop(L, 1);
    return lua_touserdata(L, -1);
}

// Puts the promise at `index` in a line of the source at `source_index`.
static void join(lua_State *L, int index, RequestState *state, int source_index, Line *line) {
    Source *source = state->source;
    int own_slot = line == &source->requests ? SOURCE_REQUEST : SOURCE_SENDER;
    if (LIKELY(!source->is_slot_used[own_slot])) {
        source->is_slot_used[own_slot] = true;
        lua_pushvalue(L, index);
        lua_setiuservalue(L, source_index, own_slot);
        state->place.slot = -own_slot;
    } else {
        lua_getiuservalue(L, source_index, SOURCE_BAG);
        state->place.slot = bag_add(L, &source->bag, index);
    }
    state->standing = STANDING_IN_LINE;
    line_join(line, &state->place);
}

// Has the source at `index` let go of what it keeps in a slot. Cannot raise.
static void free_slot(lua_State *L, int index, Source *source, int slot) {
    if (LIKELY(slot < 0)) {
        source->is_slot_used[-slot] = false;
        clear_slot(L, index, -slot);
        return;
    }
    lua_getiuservalue(L, index, SOURCE_BAG);
    bag_remove(L, lua_gettop(L), &source->bag, slot);
    lua_pop(L, 1);
}

// Takes a promise out of the line, or the kept ones, of the source at `source_index`. Cannot raise.
static void leave(lua_State *L, RequestState *state, int source_index) {
    Source *source = state->source;
    Place *place = &state->place;
    if (state->standing == STANDING_OUTSIDE) return;
    if (UNLIKELY(state->standing == STANDING_KEPT)) {
        *place->link = place->next;
        *(place->next ? &place->next->link : &source->kept_end) = place->link;
        place->link = NULL;
        source->kept--;
        combination(push_from_bag(L, source_index, state->whole_slot))->kept--;
        lua_pop(L, 1);
        free_slot(L, source_index, source, state->whole_slot);
    }
    line_leave(place);
    free_slot(L, source_index, source, place->slot);
    state->standing = STANDING_OUTSIDE;
}

// Pushes a promise of that role for the source at `index`. It keeps the value at `second`, unless
// that is 0.
static Promise *push_promise(Runtime *rt, lua_State *L, int index, Source *source, Role role,
                             int second) {
    Promise *promise = promise_new_in(rt, L, rt->scope, role, second ? SLOT_SECOND : SLOT_ROLE,
                                      sizeof(RequestState));
    *request_state(promise) =
        (RequestState){.place.rank = ++rt->last_age, .source = source, .loop = current_loop(rt)};
    lua_pushvalue(L, index);
    lua_setiuservalue(L, -2, SLOT_ROLE);
    if (second) {
        lua_pushvalue(L, second);
        lua_setiuservalue(L, -2, SLOT_SECOND);
    }
    return promise;
}

// Puts the new promise on top in a line of the source at `index`, unless its scope is cancelled.
static void join_new(Runtime *rt, lua_State *L, int index, Promise *promise, Line *line) {
    if (promise_is_cancelled(promise)) return;
    join(L, lua_gettop(L), request_state(promise), index, line);
    source_update(rt, L, index, request_source(promise));
}

// Whether a request that joined the source's line now would have the agenda's next turn.
static bool would_be_next(const Runtime *rt, const Source *source) {
    return !current_loop(rt)->agenda.first && !source->requests.first && has_value(source);
}

void source_push_request(Runtime *rt, lua_State *L, int index, Source *source, int permit) {
    Promise *request = push_promise(rt, L, index, source, ROLE_REQUEST, permit);
    request->asks = true;
    // Such a request joins only when its doubt is settled, as `await` will mostly serve it at once.
    if (would_be_next(rt, source)) {
        promise_doubt(rt, L, lua_gettop(L), request);
        return;
    }
    if (UNLIKELY(request->scoped)) promise_enlist_idly(rt, L, lua_gettop(L), request);
    join_new(rt, L, index, request, &source->requests);
}

void source_push_sender(Runtime *rt, lua_State *L, int index, Source *source, int message) {
    Promise *sender = push_promise(rt, L, index, source, ROLE_SEND, message);
    if (UNLIKELY(sender->scoped)) promise_enlist(rt, L, lua_gettop(L), sender);
    join_new(rt, L, index, sender, &source->senders);
}

void request_withdraw(Runtime *rt, lua_State *L, int index, Promise *promise) {
    RequestState *state = request_state(promise);
    promise->role = ROLE_NONE;
    clear_slot(L, index, SLOT_SECOND);
    lua_getiuservalue(L, index, SLOT_ROLE);
    leave(L, state, lua_gettop(L));
    source_update(rt, L, lua_gettop(L), state->source);
    lua_pop(L, 1);
}

// Whether the promise on top, which stands in a line, has been cancelled. It is withdrawn then. A
// shutdown cannot find the requests of the root, and a stop may not have come to this one yet.
static bool drop_if_cancelled(Runtime *rt, lua_State *L, Promise *promise) {
    const RequestState *state = request_state(promise);
    bool is_shut_down = state->place.rank <= state->loop->shutdown_age;
    if (LIKELY(!is_shut_down && !promise->is_stopped)) return false;
    request_withdraw(rt, L, lua_gettop(L), promise);
    lua_pop(L, 1);
    return true;
}

// ---- Senders ----

// Stores the message of the first sender, and pushes its promise. NULL if none waits.
static Promise *accept_sender(Runtime *rt, lua_State *L, int index, Source *source) {
    while (source->senders.first) {
        Promise *sender = push_from_bag(L, index, source->senders.first->slot);
        if (drop_if_cancelled(rt, L, sender)) continue;
        lua_getiuservalue(L, -1, SLOT_SECOND);
        source->type->store(L, index, source);
        clear_slot(L, lua_gettop(L), SLOT_SECOND);
        return sender;
    }
    return NULL;
}

// Fulfils the sender on top, whose message the source at `index` has taken.
static void let_sender_go_on(Runtime *rt, lua_State *L, int index, Promise *sender) {
    leave(L, request_state(sender), index);
    sender->role = ROLE_NONE;
    promise_resolve(rt, L, lua_gettop(L), sender, 0);
    lua_pop(L, 1);
}

bool source_take_from_sender(Runtime *rt, lua_State *L, int index, Source *source) {
    Promise *sender = accept_sender(rt, L, index, source);
    if (sender) let_sender_go_on(rt, L, index, sender);
    return sender != NULL;
}

// Whether a value is at hand for one more request. A sender that waits makes one, and goes on in a
// turn of its own, after the receiver.
static bool stock_up(Runtime *rt, lua_State *L, int index, Source *source) {
    if (source->count > source->kept) return true;
    Promise *sender = accept_sender(rt, L, index, source);
    if (!sender) return source->is_closed;
    Place *place = &request_state(sender)->place;
    line_leave(place);
    place->rank = ++rt->last_age;
    line_join(&source->sent, place);
    rt->arrival.spare_jobs = ARRIVAL_JOBS; // no host may cancel the sender before that turn
    lua_pop(L, 1);
    return true;
}

// ---- Handing over ----

void arrival_begin(Runtime *rt, lua_State *L, int index) {
    HandedValue *arrival = &rt->arrival;
    arrival->is_under_way = true;
    arrival->is_permit = false;
    arrival->spare_jobs = ARRIVAL_JOBS;
    arrival->age = rt->last_age;
    arrival->receiver_line = 0;
    arrival->type = lua_type(L, index);
    arrival->object = lua_topointer(L, index);
    arrival->scalar = to_scalar(L, index, arrival->type);
}

lua_Integer source_skipped(const Source *source) {
    return source->kept < MOST_SKIPPED ? source->kept : MOST_SKIPPED;
}

// Gives the request at `request_index` the value that has `skipped` others before it.
static void hand_over(Runtime *rt, lua_State *L, int index, Source *source, int request_index,
                      lua_Integer skipped) {
    Promise *request = lua_touserdata(L, request_index);
    bool is_last = request_state(request)->standing != STANDING_KEPT;
    leave(L, request_state(request), index);
    request->role = ROLE_NONE;
    // That marks the end, as a message may be nil too. Values that are kept stay for their
    // requests.
    request->locked = skipped >= source->count || (is_last && source->count <= source->kept);
    int count = 1;
    if (request->locked)
        lua_pushnil(L);
    else
        count = source->type->take(L, index, source, skipped, request_index);
    arrival_begin(rt, L, lua_gettop(L) - count + 1);
    rt->arrival.is_permit = source->type->has_permits;
    if (rt->arrival.is_permit)
        promise_fulfil(rt, L, request_index, request);
    else
        promise_resolve(rt, L, request_index, request, count);
    source_update(rt, L, index, source);
}

// Whether a promise only passes on the outcome of its source.
static bool is_wrapper(const Promise *promise) {
    return promise->role == ROLE_TIMEOUT || promise->role == ROLE_FORWARD;
}

// Pushes the `all` that alone waits for the promise at `index`, perhaps through wrappers, or
// returns NULL.
static Promise *push_whole(lua_State *L, int index, Promise *waiter) {
    if (LIKELY(!waiter->is_source)) return NULL;
    lua_pushvalue(L, index);
    index = lua_gettop(L);
    do {
        if ((waiter = promise_push_only_waiter(L, index, waiter))) lua_replace(L, index);
    } while (waiter && is_wrapper(waiter));
    if (waiter && waits_for_all(waiter->role)) return waiter;
    lua_pop(L, 1);
    return NULL;
}

// Replaces the promise on top with the one behind its wrappers, and returns that.
static Promise *unwrap(lua_State *L) {
    int index = lua_gettop(L);
    Promise *promise = lua_touserdata(L, index), *lap = promise;
    // Promises can follow each other in a circle, which shows when `lap` comes round again.
    for (size_t steps = 1;
         is_wrapper(promise) && promise_push_sources(L, index, promise) == LUA_TUSERDATA; steps++) {
        lua_replace(L, index);
        if ((promise = lua_touserdata(L, index)) == lap) break;
        if ((steps & (steps - 1)) == 0) lap = promise;
    }
    lua_settop(L, index);
    return promise;
}

// The `all`, whose kept requests get their values unless something else is missing after all.
static int serve_together(lua_State *L) {
    enum { WHOLE = 1, ELEMENTS, REQUEST, SOURCE };
    Promise *whole = lua_touserdata(L, WHOLE);
    Runtime *rt = promise_runtime(whole);
    if (combination(whole)->kept != whole->missing ||
        promise_push_sources(L, WHOLE, whole) != LUA_TTABLE)
        return 0;
    for (int place = 1; place <= combination(whole)->length; place++, lua_settop(L, ELEMENTS)) {
        Promise *request = lua_rawgeti(L, ELEMENTS, place) == LUA_TNIL ? NULL : unwrap(L);
        if (!request || request->role != ROLE_REQUEST ||
            request_state(request)->standing != STANDING_KEPT)
            continue;
        RequestState *state = request_state(request);
        lua_Integer skipped = 0;
        for (const Place *kept = state->source->first_kept;
             kept != &state->place && skipped < MOST_SKIPPED; kept = kept->next)
            skipped++;
        lua_getiuservalue(L, REQUEST, SLOT_ROLE);
        hand_over(rt, L, SOURCE, state->source, REQUEST, skipped);
    }
    return 0;
}

void requests_serve_if_complete(Runtime *rt, lua_State *L, int index, Promise *whole) {
    if (!whole->missing || combination(whole)->kept != whole->missing) return;
    lua_pushcfunction(L, serve_together);
    lua_pushvalue(L, index);
    agenda_add_call(rt, L, TURN_HAND_OVER, 0, 1);
}

// Keeps the next value of the source at `index` for a request in its line, whose `all` is on top.
static void keep(lua_State *L, int index, Source *source, RequestState *state) {
    lua_getiuservalue(L, index, SOURCE_BAG);
    state->whole_slot = bag_add(L, &source->bag, lua_gettop(L) - 1);
    combination(lua_touserdata(L, -1))->kept++;
    line_leave(&state->place);
    state->standing = STANDING_KEPT;
    state->place.next = NULL;
    state->place.link = source->kept_end;
    *source->kept_end = &state->place;
    source->kept_end = &state->place.next;
    source->kept++;
}

void source_run_turn(Runtime *rt, lua_State *L) {
    int index = lua_gettop(L), request_index = index + 1;
    Source *source = lua_touserdata(L, index);
    const Place *next = next_in_turn(source);
    if (source->sent.first) {
        let_sender_go_on(rt, L, index, push_from_bag(L, index, next->slot));
    } else if (next && next == source->senders.first) {
        source_take_from_sender(rt, L, index, source);
    } else if (next) {
        Promise *request = push_from_bag(L, index, next->slot);
        if (drop_if_cancelled(rt, L, request) || !stock_up(rt, L, index, source)) return;
        Promise *whole = push_whole(L, request_index, request);
        if (!whole) {
            hand_over(rt, L, index, source, request_index, source_skipped(source));
            return;
        }
        keep(L, index, source, request_state(request));
        if (combination(whole)->kept == whole->missing) {
            lua_pushcfunction(L, serve_together);
            lua_insert(L, -2);
            lua_call(L, 1, 0);
        }
    }
    source_update(rt, L, index, source);
}

void request_follow_want(Runtime *rt, lua_State *L, int index, Promise *request) {
    RequestState *state = request_state(request);
    int source_index = lua_gettop(L) + 1;
    lua_getiuservalue(L, index, SLOT_ROLE);
    // With a second waiter, it is served by itself.
    bool is_loose =
        state->standing == STANDING_KEPT &&
        push_whole(L, index, request) != push_from_bag(L, source_index, state->whole_slot);
    if (request->is_unwanted || is_loose) leave(L, state, source_index);
    if (!request->is_unwanted && state->standing == STANDING_OUTSIDE)
        join(L, index, state, source_index, &state->source->requests);
    source_update(rt, L, source_index, state->source);
    lua_settop(L, source_index - 1);
}

bool request_serve_if_next(Runtime *rt, lua_State *L, int index, Promise *request) {
    Source *source = request_source(request);
    if (!would_be_next(rt, source) || rt->doubt_count != 1 ||
        !values_start_with(&rt->doubts, request) || request->handled ||
        request_state(request)->standing != STANDING_OUTSIDE ||
        promise_scope(rt, request) != rt->scope)
        return false;
    int top = lua_gettop(L);
    lua_getiuservalue(L, index, SLOT_ROLE);
    bool is_served = stock_up(rt, L, top + 1, source);
    if (is_served) {
        rt->doubt_count--;
        values_take(rt, L, &rt->doubts, 1);
        request->is_doubted = false;
        hand_over(rt, L, top + 1, source, index, source_skipped(source));
    }
    lua_settop(L, top);
    return is_served;
}

// Whether a race must wait for this element. A value that is arriving has been chosen over the
// requests that were there before it, and would be lost if one of those were served meanwhile.
static bool may_be_served(Runtime *rt, Promise *element) {
    if (element->state != PENDING) return false;
    if (element->role == ROLE_HOST && element->asks && element->hold) {
        const Native *native = task_of(rt, element->hold)->data;
        return !rt->arrival.is_under_way || native->age > rt->arrival.age || native->offer.link;
    }
    if (element->role != ROLE_REQUEST) return false;
    const RequestState *state = request_state(element);
    return !rt->arrival.is_under_way || state->place.rank > rt->arrival.age ||
           has_value(state->source);
}

bool requests_come_first(Runtime *rt, lua_State *L, int index, lua_Integer place) {
    int elements = lua_gettop(L) + 1;
    bool is_found = false;
    if (promise_push_sources(L, index, lua_touserdata(L, index)) == LUA_TTABLE) {
        for (lua_pushnil(L); !is_found && lua_next(L, elements); lua_pop(L, 1))
            is_found = lua_tointeger(L, -2) < place && may_be_served(rt, unwrap(L));
    }
    lua_settop(L, elements - 1);
    return is_found;
}

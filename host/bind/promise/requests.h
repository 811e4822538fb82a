// Rule 1 for channels and semaphores: a value stays in its Source until the agenda hands it to the
// oldest request that is wanted. Only wanted requests stand in a source's line.
//
// The requests among the elements of one `all` are served together. Until the last of them can be,
// the values of the others are *kept*: they stay in the source, and later requests get those
// behind.
#ifndef BIND_PROMISE_REQUESTS_H
#define BIND_PROMISE_REQUESTS_H

#include "bind/base/arguments.h"
#include "bind/promise/promise.h"

typedef struct Source Source;

// The first user values of a source. It keeps one request and one sender itself, as most sources
// have no more, and that is quicker than in its bag.
enum { SOURCE_BAG = 1, SOURCE_REQUEST, SOURCE_SENDER, SOURCE_SLOTS = SOURCE_SENDER };

// Each function gets the source and its absolute index.
typedef struct SourceType {
    const char *name, *request_name; // as an error calls them
    size_t size;                     // of its userdata
    bool has_permits;
    // Removes the value that has `skipped` others before it, leaves it on top, and returns its
    // count.
    int (*take)(lua_State *L, int index, Source *source, lua_Integer skipped, int request_index);
    // Pops the message of a sender, and adds it to the values.
    void (*store)(lua_State *L, int index, Source *source);
} SourceType;

// The start of the userdata of a channel or a semaphore.
struct Source {
    const SourceType *type;
    Runtime *rt;
    lua_Integer count;    // of the values that it has
    lua_Integer capacity; // a sender waits while it has this many
    bool is_closed;       // past its values, each request gets nil
    bool is_slot_used[SOURCE_SLOTS + 1];
    Line requests, senders;
    Line sent; // senders whose messages it has taken, and that have yet to go on
    Place *first_kept, **kept_end; // the requests whose values are kept, in the order of those
    lua_Integer kept;
    Place entry; // in the agenda, while it could serve a request or a sender
    Bag bag;     // keeps all those promises alive
};

// Pushes a userdata that starts with a source, and has `slots` user values.
Source *source_new(Runtime *rt, lua_State *L, const SourceType *type, int slots);

// As check_self, in a third of the time that a look at the metatable takes.
static inline Source *check_source(const Runtime *rt, lua_State *L, const SourceType *type,
                                   const char *usage) {
    Source *source = lua_touserdata(L, 1);
    if (!source || lua_rawlen(L, 1) != type->size || source->type != type || source->rt != rt)
        raise_bad_self(L, type->name, usage);
    return source;
}

// Comes after any change to a source's values: puts it on the agenda, or takes it off.
void source_update(Runtime *rt, lua_State *L, int index, Source *source);

// Pushes a request to the source at `index`. It brings the permit at `permit`, unless that is 0.
void source_push_request(Runtime *rt, lua_State *L, int index, Source *source, int permit);

// Pushes the promise of a send, which waits with the message at `message` until there is room.
void source_push_sender(Runtime *rt, lua_State *L, int index, Source *source, int message);

// Stores the message of the first sender, and fulfils its promise. False if none waits.
bool source_take_from_sender(Runtime *rt, lua_State *L, int index, Source *source);

// How many kept values stand before the one that the next request would get.
lua_Integer source_skipped(const Source *source);

// For a promise of ROLE_REQUEST or ROLE_SEND.
Source *request_source(Promise *promise);

// Takes such a promise out of its line, for good.
void request_withdraw(Runtime *rt, lua_State *L, int index, Promise *promise);

// For wants.c: a request joins or leaves its line, and an `all` that misses only its requests has
// them served.
void request_follow_want(Runtime *rt, lua_State *L, int index, Promise *request);
void requests_serve_if_complete(Runtime *rt, lua_State *L, int index, Promise *whole);

// Whether a pending request stands before `place` in the list of the race at `index`, so that the
// race must wait for the hand-overs.
bool requests_come_first(Runtime *rt, lua_State *L, int index, lua_Integer place);

// The turn of the agenda's ENTRY_SOURCE, whose value is on top.
void source_run_turn(Runtime *rt, lua_State *L);

// Serves a new request at once, if that would be the agenda's very next turn.
bool request_serve_if_next(Runtime *rt, lua_State *L, int index, Promise *request);

// Tells numbers and booleans apart, as lua_topointer does other values.
static inline lua_Number to_scalar(lua_State *L, int index, int type) {
    return type == LUA_TNUMBER ? lua_tonumber(L, index) : lua_toboolean(L, index);
}

// Notes that the value at `index` is being handed over: see arrival.h.
void arrival_begin(Runtime *rt, lua_State *L, int index);

#endif

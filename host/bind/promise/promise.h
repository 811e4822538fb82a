// ECMAScript's promises, to the microtask. Whatever waits for a promise is a promise too, with a
// role that says how it reacts, so `andThen` makes one object and `await` makes none.
//
// An `index` here is an absolute stack index, and comes with the Promise that is there.
#ifndef BIND_PROMISE_PROMISE_H
#define BIND_PROMISE_PROMISE_H

#include "bind/work/work.h"

typedef enum PromiseState { PENDING, FULFILLED, REJECTED } PromiseState;

// With what each keeps in SLOT_ROLE, SLOT_SECOND and `number`.
typedef enum Role {
    ROLE_NONE,
    ROLE_THEN,       // onFulfilled
    ROLE_CATCH,      // onRejected
    ROLE_THEN_CATCH, // onFulfilled; onRejected
    ROLE_FORWARD,    // what it follows, if that `asks`
    ROLE_FINALLY,    // the handler
    ROLE_REPLAY,     // the promise whose outcome `finally` passes on
    ROLE_ASYNC,      // the failure that is unwinding, packed; the coroutine; number: see Coroutines
    ROLE_TIMEOUT,    // the promise that is timed; the caller's source; number: the timer
    ROLE_ELEMENT,    // the combinator's promise; number: the place in its list
    ROLE_NATIVE,     // the Native that lh_call tells
    ROLE_HOST,       // number: its hold
    ROLE_CANCELLABLE, // the list of functions that take its work back
    ROLE_IN_LINE,     // the Line in which it waits; its message or its lender; number: its place
    ROLE_ASIDE,       // SLOT_SECOND: its lender
    ROLE_UNWRAP,      // the promise that it got as a message; its lender; number: the message's
    ROLE_LENT,        // fulfilled. SLOT_SECOND: who takes the values back; number: the message's
    ROLE_FRAME,       // number: of its frame
    ROLE_GROUP,       // the first failure, packed; its scope
    ROLE_CLEANUP,     // number: whether nothing else waits for the clean-up
    // The combinators: the table of results; number: how many are missing.
    ROLE_ALL,
    ROLE_ALL_SETTLED,
    ROLE_ANY,
    ROLE_RACE
} Role;

// User values. A promise has only as many as it needs, and at least two. The first two change their
// meaning as it settles, which lets go of its waiters and its handler.
enum {
    SLOT_WAITERS = 1,
    SLOT_TRACEBACK = SLOT_WAITERS,
    SLOT_FIRST_OF_PAIR = SLOT_WAITERS,
    SLOT_ROLE,
    SLOT_RESULT = SLOT_ROLE,
    SLOT_SECOND,
    SLOT_SCOPE
};

// How many waiters or values it has. Many waiters are in a table, and many values in a pack. Only
// values come as a pair, like those of a frame.
typedef enum Arity { ARITY_NONE, ARITY_ONE, ARITY_PAIR, ARITY_MANY } Arity;

static inline Arity arity_of(int count) { return count > 2 ? ARITY_MANY : (Arity)count; }

// What few promises need: first its scope, if it is scoped, then what its role keeps.
typedef union PromiseExtra {
    Scope *scope;
    lua_State *thread; // of ROLE_ASYNC
    int line;          // of ROLE_TIMEOUT's caller
    struct {           // of a combinator:
        int length;    // its list's
        int linked;    // the elements that are pending, and have it as their waiter
    };
} PromiseExtra;

typedef struct Promise {
    // Leads to the runtime, and tells a promise from other userdata, which may well start with the
    // runtime's own address.
    Ids *mark;
    TaskRef
        member; // its TASK_MEMBER, if its scope must tell it of a cancellation; then its TASK_LOAN
    uint32_t number;
    uint32_t origin : 18;      // of its reaction
    uint32_t locked : 1;       // its first resolve or reject has been called
    uint32_t reported : 1;     // as an unhandled rejection
    uint32_t seen : 1;         // a script has been given its reason, or it was reported
    uint32_t has_notice : 1;   // an ACTION_NOTICE for it is queued,
    uint32_t skips_notice : 1; // or one from before it got a handler
    uint32_t is_main : 1;      // its rejection is an uncaught error
    uint32_t fails_group : 1;  // its rejection is its group's, at once
    uint32_t stays_group : 1;  // its group waits until its rejection is handled or judged
    uint32_t exposed : 1;      // a script has seen its coroutine
    uint32_t is_kept : 1;      // a host may have
    uint32_t has_defers : 1;
    uint32_t doomed : 1; // it is cancelled, but waits for deferred clean-up
    // Only for one that `asks`: something waits for it, and a second thing has done so too.
    uint32_t has_waiter : 1, is_shared : 1;
    uint16_t place; // in the list of the combinator that is its waiter: see combinators.h
    uint8_t role;
    uint8_t state : 2, arity : 2;
    uint8_t scoped : 1; // SLOT_SCOPE keeps its scope alive
    uint8_t handled : 1;
    uint8_t lent : 1; // it has or carries values that may go back, or a message's failure
    uint8_t asks : 1; // it is a request, or is made of some: see requests.h
    PromiseExtra extras[];
} Promise;

static inline Scope *promise_scope(Runtime *rt, const Promise *promise) {
    return promise->scoped ? promise->extras->scope : &rt->base.root;
}

static inline PromiseExtra *role_extra(Promise *promise) {
    return &promise->extras[promise->scoped];
}

static inline Runtime *promise_runtime(const Promise *promise) {
    return (Runtime *)((char *)promise->mark - offsetof(Runtime, ids));
}

static inline Promise *to_promise(Runtime *rt, lua_State *L, int index) {
    Promise *promise = lua_touserdata(L, index);
    bool fits = promise && lua_rawlen(L, index) - sizeof *promise <= 2 * sizeof(PromiseExtra);
    return fits && promise->mark == &rt->ids ? promise : NULL;
}

// Pushes a pending promise of a scope that has a reference.
ALWAYS_INLINE Promise *promise_new_in(Runtime *rt, lua_State *L, Scope *scope, Role role,
                                      int slots) {
    bool scoped = !is_base_root(rt, scope);
    size_t extras =
        (size_t)scoped + (role == ROLE_ASYNC || role == ROLE_TIMEOUT || role >= ROLE_ALL);
    Promise *promise = lua_newuserdatauv(L, sizeof *promise + extras * sizeof(PromiseExtra),
                                         scoped ? SLOT_SCOPE : slots);
    *promise = (Promise){.mark = &rt->ids, .role = (uint8_t)role, .scoped = scoped};
    shelf_set_metatable(rt, L, SHELF_PROMISE_META);
    if (UNLIKELY(scoped)) {
        promise->extras->scope = scope;
        scope_push(rt, L, scope);
        lua_setiuservalue(L, -2, SLOT_SCOPE);
    }
    return promise;
}

ALWAYS_INLINE Promise *promise_new(Runtime *rt, lua_State *L, Role role, int slots) {
    return promise_new_in(rt, L, rt->scope, role, slots);
}

// Pushes the values of a fulfilled promise, and returns their count. For a script, use
// promise_take_values.
static inline int promise_peek_values(lua_State *L, int index, const Promise *promise) {
    if (promise->arity == ARITY_NONE) return 0;
    if (promise->arity == ARITY_PAIR) lua_getiuservalue(L, index, SLOT_FIRST_OF_PAIR);
    lua_getiuservalue(L, index, SLOT_RESULT);
    return promise->arity == ARITY_MANY ? unpack_values(L) : promise->arity;
}

static inline void promise_peek_failure(lua_State *L, int index) {
    lua_getiuservalue(L, index, SLOT_RESULT);
    lua_getiuservalue(L, index, SLOT_TRACEBACK);
}

// Pushes the failure of a rejected promise, for whoever will see to it.
static inline void promise_take_failure(lua_State *L, int index, Promise *promise) {
    promise->seen = promise->handled = true;
    promise_peek_failure(L, index);
}

static inline bool promise_is_cancelled(const Promise *promise) {
    return UNLIKELY(promise->scoped) && scope_is_cancelled(promise->extras->scope);
}

// If the value at `index` is a thenable, pushes its method.
bool push_then_method(Runtime *rt, lua_State *L, int index);

// Queues the job in which it adopts the promise or thenable at `other`. A thenable's method is at
// `method`, which is otherwise 0.
void promise_follow(Runtime *rt, lua_State *L, int index, Promise *promise, int other, int method);

// Replaces the top `count` values with a promise of them: the first itself, if it is one.
Promise *promise_of(Runtime *rt, lua_State *L, int count);

// These do nothing to a promise that has settled. They pop `count` values, or a failure.
void promise_resolve(Runtime *rt, lua_State *L, int index, Promise *promise, int count);
void promise_reject(Runtime *rt, lua_State *L, int index, Promise *promise);

// As promise_resolve, for the last thing that a microtask does. If the promise's only waiter would
// be the very next job, that is paid for, pushed and returned instead of queued.
Promise *promise_resolve_last(Runtime *rt, lua_State *L, int index, Promise *promise, int count);

// As promise_resolve_last, for one value that is known to be no thenable.
Promise *promise_fulfil_last(Runtime *rt, lua_State *L, int index, Promise *promise);

// For a promise that is pending and not cancelled. Pops its one or two values, their pack, or nil.
void promise_fulfil(Runtime *rt, lua_State *L, int index, Promise *promise, Arity arity);

// As promise_reject, for an error that was raised. If a cancel has come first, it is uncaught.
void promise_fail(Runtime *rt, lua_State *L, int index, Promise *promise);

// Rejects it, in silence, with the reason that isCancelled knows.
void promise_cancel(Runtime *rt, lua_State *L, int index, Promise *promise);

// A scope does not know all of its promises. One that it could not tell finds out here.
static inline void promise_catch_up(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (UNLIKELY(promise->scoped) && promise->state == PENDING && !promise->member &&
        scope_is_cancelled(promise_scope(rt, promise)))
        promise_cancel(rt, L, index, promise);
}

// Has the promise's scope tell it of a cancellation.
void promise_enlist(Runtime *rt, lua_State *L, int index, Promise *promise);

// Pushes each of its waiters in turn: start with 0, and pass what this returns until that is 0.
lua_Integer promise_next_waiter(lua_State *L, int index, const Promise *promise, lua_Integer last);

// Whether the waiter on top would do nothing if it were woken.
bool waiter_is_spent(lua_State *L);

// For a pending promise.
void promise_unsubscribe(lua_State *L, int index, Promise *promise, const Promise *waiter);

// For a pending promise. Waiters that would not react any more do not count.
bool promise_has_one_waiter(lua_State *L, int index, const Promise *promise);

// Whether it is pending and has had waiters, none of which would react any more.
bool promise_is_forsaken(lua_State *L, int index, const Promise *promise);

void promise_subscribe_slowly(Runtime *rt, lua_State *L, int source_index, Promise *source);

// Pops a promise of the current scope, and makes it react when `source` has settled.
ALWAYS_INLINE void promise_subscribe_top(Runtime *rt, lua_State *L, int source_index,
                                         Promise *source) {
    bool may_be_cancelled = UNLIKELY(source->scoped) && !source->member &&
                            (source->extras->scope != rt->scope || rt->scope->cancelled);
    if (source->state != PENDING || source->arity != ARITY_NONE || source->asks || source->doomed ||
        may_be_cancelled) {
        promise_subscribe_slowly(rt, L, source_index, source);
        return;
    }
    source->handled = true;
    source->arity = ARITY_ONE;
    lua_setiuservalue(L, source_index, SLOT_WAITERS);
}

ALWAYS_INLINE void promise_subscribe(Runtime *rt, lua_State *L, int source_index, Promise *source,
                                     int index) {
    lua_pushvalue(L, index);
    promise_subscribe_top(rt, L, source_index, source);
}

#endif

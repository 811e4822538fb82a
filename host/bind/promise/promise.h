// ECMAScript's promises, to the microtask. Whatever waits for a promise is a promise too, with a
// role that says how it reacts, so `andThen` makes one object and `await` makes none.
//
// An `index` here is an absolute stack index, and comes with the Promise that is there.
#ifndef BIND_PROMISE_PROMISE_H
#define BIND_PROMISE_PROMISE_H

#include "bind/work/work.h"

typedef enum PromiseState { PENDING, FULFILLED, REJECTED } PromiseState;

// What a promise does when the one that it waits for settles, or what it stands for. Each comment
// says what the role keeps in SLOT_ROLE, and after a semicolon in SLOT_SECOND.
typedef enum Role {
    ROLE_NONE,
    ROLE_THEN,        // onFulfilled
    ROLE_CATCH,       // onRejected
    ROLE_THEN_CATCH,  // onFulfilled; onRejected
    ROLE_FORWARD,     // the promise that it is about to follow, if a stop must know of that
    ROLE_FINALLY,     // the handler
    ROLE_REPLAY,      // the promise whose outcome `finally` passes on
    ROLE_ASYNC,       // the coroutine, packed with the failure that is unwinding it; its starter
    ROLE_TIMEOUT,     // the promise that is timed; the caller's source
    ROLE_ELEMENT,     // the combinator or group that the element belongs to
    ROLE_NATIVE,      // the Native that lh_call tells
    ROLE_HOST,        // the values of lh_lend, or the error that ends it, packed; its weak link
    ROLE_CANCELLABLE, // the list of functions that take its work back
    ROLE_EVENT,       // the listener of target:wait; its weak link
    ROLE_REQUEST,     // its Source; its permit
    ROLE_SEND,        // its Source; its message
    ROLE_FRAME,       // nothing
    ROLE_GROUP,       // nothing; its scope, or once it is rejected the list of its failures
    ROLE_CLEANUP,     // the async function that waits for the clean-up, or nil; the defer
    // The combinators keep the table of results.
    ROLE_ALL,
    ROLE_ALL_SETTLED,
    ROLE_ANY,
    ROLE_RACE
} Role;

// Whether it waits for every element of its list.
static inline bool waits_for_all(Role role) { return role == ROLE_ALL || role == ROLE_ALL_SETTLED; }

static inline bool is_combinator(Role role) {
    return waits_for_all(role) || role == ROLE_ANY || role == ROLE_RACE;
}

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

// What few promises need follows the struct: first the scope, if it is scoped, and then the state
// of the role that it was made with.
typedef union PromiseExtra {
    Scope *scope;
    uint64_t alignment;
} PromiseExtra;

typedef struct Promise {
    // Leads to the runtime, and tells a promise from other userdata, which may well start with the
    // runtime's own address.
    Ids *mark;
    TaskRef member; // its TASK_MEMBER, if a stop of its scope must find it
    union {
        uint32_t age;           // of an async function or a group, as counted in Coroutines
        TaskRef timer;          // of ROLE_TIMEOUT
        TaskRef hold;           // of ROLE_HOST; 0 once that has ended
        uint32_t element_place; // of ROLE_ELEMENT, in its list
        uint32_t missing;       // of a combinator: how many elements have yet to react
        uint32_t frame;         // of ROLE_FRAME
        uint32_t resolvers;     // while it follows a thenable: which pair of them still works
    };
    uint32_t origin : 18;      // of its reaction
    uint32_t locked : 1;       // its first resolve or reject has been called
    uint32_t reported : 1;     // as an unhandled rejection
    uint32_t seen : 1;         // a script has been given its reason, or it was reported
    uint32_t has_notice : 1;   // an ACTION_NOTICE for it is queued,
    uint32_t skips_notice : 1; // or one from before it got a handler
    uint32_t is_main : 1;      // its rejection is an uncaught error
    uint32_t fails_group : 1;  // its rejection is its group's, at once
    uint32_t exposed : 1;      // a script or the host may hold its coroutine, so that is not pooled
    uint32_t is_stopped : 1;   // a stop has reached it, and will settle it
    // These four are of one that `asks`: see wants.h. The last says that another has it as a
    // source.
    uint32_t is_unwanted : 1, is_doubted : 1, has_unlinked_waiters : 1, is_source : 1;
    uint16_t place; // in the list of the combinator that is its waiter: see combinators.h
    uint8_t role;
    uint8_t state : 2, arity : 2;
    uint8_t scoped : 1;  // SLOT_SCOPE keeps its scope alive
    uint8_t handled : 1; // something has waited for it
    uint8_t asks : 1;    // it is a request, or a chain of waiters leads to it from one
#ifdef LH_ASSERTIONS
    uintptr_t seal; // see promise_seal
#endif
    PromiseExtra extras[];
} Promise;

// Why a stop cannot resume a suspended function yet.
typedef enum FunctionWait {
    WAIT_ORDINARY,    // it can
    WAIT_FOR_STARTED, // its `defer` waits for the functions that it has started
    WAIT_FOR_CLEANUP  // its `defer` is running
} FunctionWait;

// The state of ROLE_ASYNC. It stays valid after the function has ended.
typedef struct FunctionState {
    lua_State *thread; // NULL once it has ended
    // Counts itself while it is stopped, and each function that it started whose count is not 0.
    uint32_t unended;
    uint8_t wait;
    bool has_defers;
    bool has_started;      // another function may have it as its starter
    bool tracks_callbacks; // see work/starter.h
} FunctionState;

// The state of a combinator.
typedef struct Combination {
    int length;    // of its list
    int linked;    // the elements that are pending, and have it as their waiter
    uint32_t kept; // the requests among them whose values are kept for it
} Combination;

static inline Scope *promise_scope(Runtime *rt, const Promise *promise) {
    return promise->scoped ? promise->extras->scope : &rt->base.root;
}

static inline void *role_state(Promise *promise) { return &promise->extras[promise->scoped]; }
static inline FunctionState *function_state(Promise *promise) { return role_state(promise); }
static inline Combination *combination(Promise *promise) { return role_state(promise); }

static inline Runtime *promise_runtime(const Promise *promise) {
    return (Runtime *)((char *)promise->mark - offsetof(Runtime, ids));
}

static inline Promise *to_promise(Runtime *rt, lua_State *L, int index) {
    Promise *promise = lua_touserdata(L, index);
    bool fits = promise && lua_rawlen(L, index) >= sizeof *promise;
    return fits && promise->mark == &rt->ids ? promise : NULL;
}

// Pushes a pending promise of a scope that has a reference. The caller fills in the `state_size`
// bytes of its role's state.
ALWAYS_INLINE Promise *promise_new_in(Runtime *rt, lua_State *L, Scope *scope, Role role, int slots,
                                      size_t state_size) {
    bool scoped = !is_base_root(rt, scope);
    Promise *promise =
        lua_newuserdatauv(L, sizeof *promise + scoped * sizeof(PromiseExtra) + state_size,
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
    return promise_new_in(rt, L, rt->scope, role, slots, 0);
}

// A build for tests notes a digest of a promise's outcome as it settles, and compares that whenever
// the promise is read.
#ifdef LH_ASSERTIONS
static inline uintptr_t promise_digest(lua_State *L, int index, const Promise *promise) {
    uintptr_t type = (uintptr_t)lua_getiuservalue(L, index, SLOT_RESULT);
    uintptr_t value = (uintptr_t)lua_topointer(L, -1) + (uintptr_t)lua_toboolean(L, -1) +
                      (lua_isinteger(L, -1) ? (uintptr_t)lua_tointeger(L, -1) : 0);
    lua_pop(L, 1);
    return ((value * 16 + type) * 4 + promise->arity) * 4 + promise->state;
}
#define promise_seal(L, index, promise) ((promise)->seal = promise_digest(L, index, promise))
#else
#define promise_seal(L, index, promise) ((void)0)
#endif
#define REQUIRE_SEALED(L, index, promise)                                                          \
    REQUIRE((promise)->seal ==                                                                     \
            ((promise)->state == PENDING ? 0 : promise_digest(L, index, promise)))

// Pushes the values of a fulfilled promise, and returns their count. For a script, use
// promise_take_values of frame_values.h.
static inline int promise_peek_values(lua_State *L, int index, const Promise *promise) {
    REQUIRE_SEALED(L, index, promise);
    if (promise->arity == ARITY_NONE) return 0;
    if (promise->arity == ARITY_PAIR) lua_getiuservalue(L, index, SLOT_FIRST_OF_PAIR);
    lua_getiuservalue(L, index, SLOT_RESULT);
    return promise->arity == ARITY_MANY ? unpack_values(L) : promise->arity;
}

static inline void promise_peek_failure(lua_State *L, int index) {
    REQUIRE_SEALED(L, index, (const Promise *)lua_touserdata(L, index));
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

// Whether a promise would adopt the value at `index`.
bool is_adoptable(Runtime *rt, lua_State *L, int index);

// Queues the job in which it adopts the promise or thenable at `other`. A thenable's method is at
// `method`, which is otherwise 0.
void promise_follow(Runtime *rt, lua_State *L, int index, Promise *promise, int other, int method);

// Replaces the top `count` values with a promise of them: the first itself, if it is one.
Promise *promise_of(Runtime *rt, lua_State *L, int count);

// These do nothing to a promise that has settled. They pop `count` values, or a failure.
void promise_resolve(Runtime *rt, lua_State *L, int index, Promise *promise, int count);
void promise_reject(Runtime *rt, lua_State *L, int index, Promise *promise);

// As promise_resolve, for one value that is known to be no thenable.
void promise_fulfil(Runtime *rt, lua_State *L, int index, Promise *promise);

// As promise_reject, for an error that was raised. If a cancel has come first, it is uncaught.
void promise_fail(Runtime *rt, lua_State *L, int index, Promise *promise);

// Rejects it, in silence, with the reason that isCancelled knows.
void promise_cancel(Runtime *rt, lua_State *L, int index, Promise *promise);

// A scope does not know all of its promises. One that it could not tell finds out here.
static inline void promise_catch_up(Runtime *rt, lua_State *L, int index, Promise *promise) {
    if (UNLIKELY(promise->scoped) && promise->state == PENDING && !promise->is_stopped &&
        scope_is_cancelled(promise_scope(rt, promise)))
        promise_cancel(rt, L, index, promise);
}

// Makes a promise a member of its scope, unless it is one or that is cancelled. A stop then finds
// it, and a group waits for it. It must be pending, or have a rejection that nobody has handled.
void promise_enlist(Runtime *rt, lua_State *L, int index, Promise *promise);

// The same, but a group does not wait for it.
void promise_enlist_idly(Runtime *rt, lua_State *L, int index, Promise *promise);

// As promise_enlist, for another scope, which must have a reference.
void promise_enlist_in(Runtime *rt, lua_State *L, int index, Promise *promise, Scope *scope);

// Ends that, unless a stop has reached it: the stop does so then.
static inline void promise_leave_scope(Runtime *rt, Promise *promise) {
    TaskRef member = promise->member;
    if (LIKELY(!member) || promise->is_stopped) return;
    promise->member = 0;
    member_drop(rt, member);
}

// Pops a waiter, and queues its reaction to the promise at `source_index`, which has settled.
void promise_wake(Runtime *rt, lua_State *L, int source_index);

void promise_subscribe_slowly(Runtime *rt, lua_State *L, int source_index, Promise *source);

// Pops a promise of the current scope, and makes it react when `source` has settled.
ALWAYS_INLINE void promise_subscribe_top(Runtime *rt, lua_State *L, int source_index,
                                         Promise *source) {
    bool may_be_cancelled = UNLIKELY(source->scoped) && !source->member &&
                            (source->extras->scope != rt->scope || rt->scope->cancelled);
    if (source->state != PENDING || source->arity != ARITY_NONE || source->asks ||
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

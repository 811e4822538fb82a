// Promises of the end of a child or a worker: see ending.h.
#include "io/ending.h"

void ending_stop(IoJob *job) { list_leave(&((Ending *)job)->link); }

void ending_destroy(IoJob *job) {
    if (((Ending *)job)->owner) job_unref(((Ending *)job)->owner);
}

void ending_wait_in(Ending *ending, List *list) {
    if (list->next)
        list_add_before(list, &ending->link);
    else
        job_queue(&ending->job, LH_PENDING);
}

Ending *ending_new(lua_State *L, IoJob *owner, const IoJobType *type, List *list) {
    Ending *ending = job_new(L, owner->io, type);
    if (!ending) return NULL;
    ending->owner = job_ref(owner);
    ending_wait_in(ending, list);
    return ending;
}

void endings_wake(List *list) {
    while (list->next && list->next != list) {
        Ending *ending = LINKED(Ending, list->next);
        list_leave(&ending->link);
        job_queue(&ending->job, LH_POLL);
    }
    *list = (List){0};
}

// The metamethod is set each time, since it is one loop's, and a state may get another loop.
IoJob **ending_object_new(lua_State *L, Backend *io, const ObjectClass *class) {
    IoJob **slot = object_new(L, class);
    backend_check(L, io);
    lua_getmetatable(L, -1);
    lua_pushcfunction(L, class->close);
    if (!lh_push_deferred_close(io->loop, L)) luaL_error(L, "not enough memory");
    lua_setfield(L, -2, "__close");
    lua_pop(L, 1);
    return slot;
}

static void settle_close(lua_State *L, IoJob *job) { job_resolve(L, job, 0); }

int ending_of_close(lua_State *L, IoJob *owner, List *list) {
    static const IoJobType type = {ENDING_FIELDS("close", settle_close), .cancel = job_abandon};
    if (!list->next || !owner->io->loop) return 0;
    ending_new(L, owner, &type, list);
    return 1;
}

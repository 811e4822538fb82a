#include "io/opening.h"

// The promise comes first, as a hold cannot start in a cancelled scope. So it finds its hold here.
typedef struct Link {
    IoJob job;
    IoJob *hold;
} Link;

static void link_destroy(IoJob *job) {
    if (((Link *)job)->hold) job_unref(((Link *)job)->hold);
}

static void end_hold(lua_State *L, void *data) {
    const Link *link = data;
    if (!link->hold || !link->hold->id) return;
    job_clear(L, link->hold);
    link->hold->type->cancel(link->hold);
}

void *opening_new(lua_State *L, Backend *io, const IoJobType *type) {
    static const IoJobType link_type = {.size = sizeof(Link), .destroy = link_destroy};
    Link *link = job_new_unowned(L, io, &link_type);
    lh_id promise = lh_promise(io->loop, L, type->what, (lh_callback){end_hold, job_unref, link});
    if (!promise) luaL_error(L, "not enough memory");
    if (!lh_is_pending(io->loop, promise)) return NULL;
    // Until there is a hold to settle it, a failure must not leave the loop waiting.
    lh_set_ref(io->loop, promise, false);
    Opening *opening = job_new(L, io, type);
    link->hold = job_ref(&opening->job);
    opening->promise = promise;
    lh_set_ref(io->loop, opening->job.id, false);
    if (!lua_isnil(L, -2)) {
        lua_pushvalue(L, -2);
        opening->job.anchor = luaL_ref(L, LUA_REGISTRYINDEX);
    }
    lh_set_ref(io->loop, promise, true);
    return opening;
}

void opening_resolve(lua_State *L, Opening *opening) {
    lh_id promise = opening->promise;
    opening->promise = 0;
    // In a stop its tasks go on, for the clean-up, until the hold itself is ended.
    lh_set_lingering(opening->job.io->loop, opening->job.id, false);
    lh_resolve(opening->job.io->loop, L, promise, 1);
}

void opening_reject(lua_State *L, Opening *opening) {
    lh_loop *loop = opening->job.io->loop;
    lh_id promise = opening->promise;
    opening->promise = 0;
    job_clear(L, &opening->job);
    lh_reject(loop, L, promise);
}

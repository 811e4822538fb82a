// The values of a frame, as each waiter sees them: see frame_values.h.
#include "bind/promise/frame_values.h"

#include "bind/work/dt.h"
#include "bind/work/timing.h"

int promise_push_frame(lua_State *L, int index, const Promise *promise) {
    Runtime *rt = promise_runtime(promise);
    Loop *loop = current_loop(rt);
    if (loop->is_frame_late) { // it was paused through that frame, and gets the present one
        loop->is_frame_late = false;
        return push_frame_times(L, rt->scope);
    }
    int count = promise_peek_values(L, index, promise);
    if (UNLIKELY(rt->scope->clock || loop->schedule.frames.count < loop->even_frame)) {
        bool is_latest = promise->frame == (uint32_t)loop->schedule.frames.count;
        lua_pushnumber(L, is_latest ? scope_dt(rt->scope)
                                    : lua_tonumber(L, -1) * scope_speed(rt->scope));
        lua_replace(L, -2);
    }
    return count;
}

int promise_carry_frame(Runtime *rt, lua_State *L, int index, const Promise *promise,
                        Promise *carrier) {
    Loop *loop = current_loop(rt);
    bool is_late = loop->is_frame_late;
    loop->is_frame_late = false;
    carrier->role = ROLE_FRAME;
    carrier->frame = is_late ? (uint32_t)loop->schedule.frames.count : promise->frame;
    if (!is_late) return promise_peek_values(L, index, promise);
    return push_frame_times(L, &loop->root);
}

// Works out a frame's dt for a scope that was paused, resumed or given a speed between two frames.
#include "bind/work/dt.h"

#include "bind/base/arguments.h"
#include "bind/work/timing.h"

// What a span of the parent's time, which began at the loop's `origin`, is to the scope.
static double own_span(const Scope *scope, Time origin, double span) {
    const FrameMark *mark = &scope->frame_mark;
    if (mark->origin != origin) return span * scope_rate(scope);
    span = span > mark->parent_passed ? span - mark->parent_passed : 0;
    return mark->passed + span * scope_rate(scope);
}

// The dt of the last frame in microseconds, taking in the changes of rate since the frame before.
static double marked_dt(const Scope *scope) {
    const Frames *frames = &scope->loop->schedule.frames;
    if (!scope->parent) return (double)frames->gap;
    if (scope->frame_mark.frame == frames->count) return scope->frame_mark.dt;
    return own_span(scope, frames->last - frames->gap, marked_dt(scope->parent));
}

double scope_dt(const Scope *scope) {
    const Frames *frames = &scope->loop->schedule.frames;
    if (frames->count < scope->loop->even_frame) return marked_dt(scope) / MILLISECOND;
    return (double)frames->gap / MILLISECOND * scope_speed(scope);
}

int push_frame_times(lua_State *L, const Scope *scope) {
    const Schedule *schedule = &scope->loop->schedule;
    push_time(L, &schedule->clock, schedule->phase_time);
    lua_pushnumber(L, scope_dt(scope));
    return 2;
}

// How much of the scope's own time has passed since the last frame.
static double since_frame(const Scope *scope, Time now) {
    const Frames *frames = &scope->loop->schedule.frames;
    if (scope->parent) return own_span(scope, frames->last, since_frame(scope->parent, now));
    bool is_idle = !frames->by_host && frames->due == NEVER;
    return is_idle || now < frames->last ? 0 : (double)(now - frames->last);
}

void scope_mark_frame(Scope *scope, Time now) {
    const Frames *frames = &scope->loop->schedule.frames;
    // A new scope gets a whole frame as its first, at the speed that it starts with.
    if (scope_rate(scope) == 1 && scope->own_mark < MILLISECOND) return;
    scope->frame_mark = (FrameMark){.frame = frames->count,
                                    .dt = marked_dt(scope),
                                    .origin = frames->last,
                                    .passed = since_frame(scope, now),
                                    .parent_passed = since_frame(scope->parent, now)};
    scope->loop->even_frame = frames->count + 2;
}

// The C API: time and frames.
#include "bind/api/protect.h"
#include "bind/base/failures.h"
#include "core/phases.h"

double lh_now(lh_loop *loop) {
    const Clock *clock = &current_loop(loop)->schedule.clock;
    return clock_show(clock, clock_start(clock));
}

// lh_timeout, as far as the loop itself knows: the back end may ask for less.
static double time_to_deadline(Runtime *loop) {
    Schedule *schedule = &loop->base.schedule;
    if (loop->closed) return -1;
    bool is_waiting = schedule->phase == PHASE_WAIT || schedule->phase == PHASE_FIRST_WAIT;
    if (mailbox_has_mail(&loop->host.mailbox) || has_failure(&loop->base) ||
        schedule_is_ready(schedule) || atomic_load(&loop->watchdog.interrupted) ||
        atomic_load(&loop->watchdog.interrupts_soon) || (schedule->alive && !is_waiting))
        return 0;
    const Clock *clock = &schedule->clock;
    Time deadline = schedule_deadline(schedule);
    if (deadline == NEVER) return -1;
    if (clock->kind == VIRTUAL_CLOCK && !schedule->awaited) return schedule->alive ? 0 : -1;
    Time now = clock->kind == HOST_CLOCK ? clock->ceiling : clock_now(clock);
    return deadline > now ? (double)(deadline - now) / MILLISECOND : 0;
}

double lh_timeout(lh_loop *loop) {
    double ms = time_to_deadline(loop);
    const Schedule *schedule = &loop->base.schedule;
    bool step_polls =
        loop->host.hold_count && (schedule->alive || schedule->clock.kind != VIRTUAL_CLOCK);
    if (ms == 0 || loop->closed || !step_polls || !loop->host.config.on_wake ||
        !loop->host.backend.stand_by)
        return ms;
    double most = loop->host.backend.stand_by(loop->host.backend.data, loop->host.config.on_wake,
                                              loop->host.config.user);
    return most >= 0 && (ms < 0 || most < ms) ? most : ms;
}

void lh_advance(lh_loop *loop, double ms) {
    Clock *clock = &loop->base.schedule.clock;
    if (clock->kind == HOST_CLOCK) clock_raise_ceiling(clock, ms);
}

void lh_jump(lh_loop *loop, double ms) {
    Clock *clock = &loop->base.schedule.clock;
    lh_advance(loop, ms);
    if (clock->kind != HOST_CLOCK) return;
    clock_pass(clock, NEVER);
    frames_merge(&loop->base.schedule.frames, clock->ceiling);
}

void lh_frame(lh_loop *loop) {
    Schedule *schedule = &loop->base.schedule;
    if (!loop->closed) frames_add(&schedule->frames, &schedule->clock, &loop->tasks.memory);
}

double lh_lag(lh_loop *loop) {
    const Clock *clock = &loop->base.schedule.clock;
    bool lags = clock->kind == HOST_CLOCK && clock->now < clock->ceiling;
    return lags ? (double)(clock->ceiling - clock->now) / MILLISECOND : 0;
}

// Decides whether a drive sleeps in poll, goes on, or returns to its caller.
#include "bind/run/wait.h"

#include "bind/work/budget.h"
#include "bind/work/callbacks.h"

// Sleeps for up to `span`, and has the back end queue what has completed.
static void wait_outside(Runtime *rt, lua_State *L, Time span) {
    if (rt->host.hold_count && rt->host.has_backend) {
        host_poll(rt, span);
    } else if (span) {
        bell_wait(&rt->host.mailbox.bell, span);
    }
    // The stock interpreter answers Ctrl-C with a hook, which needs a call to fire.
    if (span && lua_gethook(L)) {
        lua_pushcfunction(L, do_nothing);
        lua_call(L, 0, 0);
    }
}

bool wait_in_poll(Runtime *rt, lua_State *L, Loop *loop, const Limits *limits, lh_status *status) {
    Schedule *schedule = &loop->schedule;
    if (limits->sleeps && loop == &rt->base) budgets_renew(rt, L);
    if (UNLIKELY(mailbox_has_mail(&rt->host.mailbox)) && loop == &rt->base)
        natives_collect_mail(rt, L);
    schedule_set_gathers(schedule, rt->host.hold_count || schedule->disturber ||
                                       schedule->has_dated || mailbox_has_mail(&rt->host.mailbox));
    schedule_disturb(schedule, MOMENT_GATHER);
    Time wait = schedule_wait_time(schedule);
    if (LIKELY(!wait && !rt->host.hold_count)) return schedule_end_wait(schedule, 0);

    // No sleep would help: only the host can move its clock, or nothing is left that could wake us.
    bool is_stuck = !schedule->awaited &&
                    (schedule->clock.kind == HOST_CLOCK || (limits->gives_up && wait == NEVER));
    bool sleeps = limits->sleeps && !is_stuck;
    if (wait) abort_if_interrupted(rt);
    if (rt->watchdog.abort) return true;
    Time *sleep_left = sleeps && wait ? limits->sleep_left : NULL;
    if (UNLIKELY(sleep_left)) {
        Time start = system_time();
        sleeps = *sleep_left > 0;
        wait_outside(rt, L, sleeps ? time_min(wait, *sleep_left) : 0);
        *sleep_left -= system_time() - start;
    } else {
        wait_outside(rt, L, sleeps ? wait : 0);
    }
    if (wait) abort_if_interrupted(rt);
    if (schedule_end_wait(schedule, wait) || sleeps || rt->watchdog.abort) return true;
    *status = schedule->alive ? LH_WAITING : LH_IDLE;
    return false;
}

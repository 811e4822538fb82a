// Where a drive sleeps, and gathers what other threads and the back end have for it.
#include "bind/drive.h"
#include "bind/explore.h"
#include "bind/native.h"
#include "bind/watchdog.h"

static int do_nothing(lua_State *L) {
    (void)L;
    return 0;
}

static void wait_outside(Runtime *rt, lua_State *L, Time span) {
    if (rt->hold_count && rt->has_backend) {
        natives_poll(rt, span);
    } else if (span) {
        mailbox_sleep(&rt->mailbox, span);
    }
    // The stock interpreter answers Ctrl-C with a hook, which needs a call to fire.
    if (span && lua_gethook(L)) {
        lua_pushcfunction(L, do_nothing);
        lua_call(L, 0, 0);
    }
}

bool drive_wait(Runtime *rt, lua_State *L, Drive *drive) {
    Loop *loop = drive->loop;
    Schedule *schedule = &loop->schedule;
    if (UNLIKELY(mailbox_has_mail(&rt->mailbox)) && loop == &rt->base) natives_collect_mail(rt, L);
    schedule->gathers = rt->hold_count || schedule->races || mailbox_has_mail(&rt->mailbox);
    if (UNLIKELY(schedule->races)) races_gather(rt, schedule);
    Time wait = schedule_wait_time(schedule);
    if (LIKELY(!wait && !rt->hold_count)) return schedule_end_wait(schedule, 0);

    bool is_stuck = !schedule->awaited && (schedule->clock.kind == HOST_CLOCK ||
                                           (drive->limits.gives_up && wait == NEVER));
    bool sleeps = drive->limits.sleeps && !is_stuck;
    if (wait) abort_if_interrupted(rt);
    if (rt->abort) return true;
    Time *patience = sleeps && wait ? drive->limits.patience : NULL;
    if (UNLIKELY(patience)) {
        Time start = system_time();
        sleeps = *patience > 0;
        wait_outside(rt, L, sleeps ? time_min(wait, *patience) : 0);
        *patience -= system_time() - start;
    } else {
        wait_outside(rt, L, sleeps ? wait : 0);
    }
    if (wait) abort_if_interrupted(rt);
    if (schedule_end_wait(schedule, wait) || sleeps || rt->abort) return true;
    drive->status = schedule->alive ? LH_WAITING : LH_IDLE;
    return false;
}

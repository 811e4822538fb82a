// The C API: running a loop.
#include "bind/api/protect.h"
#include "bind/base/failures.h"
#include "bind/run/entry.h"
#include "bind/run/lost_errors.h"
#include "bind/run/main.h"
#include "bind/run/shutdown.h"
#include "bind/work/budget.h"
#include "bind/work/handlers.h"

#define DEFAULT_JOBS 1000000

// Reports a main script that still awaits when no work is left.
static int check_main_script(lua_State *L) {
    Runtime *rt = api_context(L);
    shelf_push(rt, L, SHELF_MAIN);
    report_if_stalled(rt, L, 1);
    return 0;
}

// Gives the host the failures that are queued: all to its callback, or one as the result.
static lh_status hand_over_failures(Runtime *rt, lh_status status) {
    while (has_failure(&rt->base) && !rt->closed) {
        entry_begin(rt); // a __tostring is a script too
        failure_publish(rt, rt->main);
        if (rt->host.config.on_error && !rt->closed)
            rt->host.config.on_error(rt->host.config.user, &rt->host.last_error);
        entry_end(rt, rt->main);
        if (!rt->host.config.on_error) return LH_ERROR;
    }
    return status == LH_ERROR ? LH_BUSY : status;
}

static int renew(lua_State *L) {
    budgets_renew(api_context(L), L);
    return 0;
}

// Resumes the scopes that have run out of their budget, and returns the step's status after that.
static lh_status renew_budgets(Runtime *rt, lh_status status) {
    if (rt->closed) return status;
    entry_begin(rt);
    if (!api_call(rt->main, renew, rt, 0, 0)) report_no_memory(rt);
    entry_end(rt, rt->main);
    if (status != LH_WAITING) return status;
    const Schedule *schedule = &rt->base.schedule;
    return schedule_is_ready(schedule) ? LH_BUSY : schedule->alive ? LH_WAITING : LH_IDLE;
}

// What lh_step and lh_run have in common: one drive of the base loop, on the main thread.
static lh_status step(Runtime *rt, Limits limits) {
    if (rt->closed) return LH_IDLE;
    if (rt->host.entries || rt->activation) return LH_BUSY;
    if (!lua_checkstack(rt->main, LUA_MINSTACK)) {
        rt->host.last_error = (lh_error){LH_UNCAUGHT_ERROR, true, "not enough memory", "", NULL};
        if (!rt->host.config.on_error) return LH_ERROR;
        rt->host.entries++; // as for every on_error, so that it cannot step
        rt->host.config.on_error(rt->host.config.user, &rt->host.last_error);
        rt->host.entries--;
        rt->host.stopping = false;
        return LH_BUSY;
    }
    hooks_follow_main(rt, false);
    rt->host.budgets.step++; // what the host has called since the last step does not count
    if (UNLIKELY(budgets_are_spent(rt))) renew_budgets(rt, LH_BUSY);
    lh_status status = drive(rt, rt->main, &rt->base, limits);
    if (UNLIKELY(budgets_are_spent(rt))) status = renew_budgets(rt, status);
    if (status == LH_IDLE && limits.exits && !rt->closed) {
        entry_begin(rt);
        if (!api_call(rt->main, check_main_script, rt, 0, 0)) report_no_memory(rt);
        entry_end(rt, rt->main);
    }
    if (rt->base.raises) // loophost.driver takes the failures itself, as Lua values
        return has_failure(&rt->base) && !rt->closed ? LH_ERROR : status;
    return hand_over_failures(rt, status);
}

lh_status lh_step(lh_loop *loop, const lh_budget *budget) {
    Limits limits = {DEFAULT_JOBS, NEVER,
                     .endless = loop->base.schedule.clock.kind != VIRTUAL_CLOCK};
    if (budget && budget->jobs > 0) limits.jobs = budget->jobs;
    if (budget && budget->ms > 0) limits.span = time_from_ms(budget->ms);
    return step(loop, limits);
}

lh_status lh_run(lh_loop *loop) {
    return step(loop, (Limits){INT64_MAX, NEVER, .sleeps = true, .exits = true});
}

void lh_stop(lh_loop *loop) {
    loop->host.stopping = loop->host.entries != 0;
    call_attention(loop);
}

void lh_interrupt_soon(lh_loop *loop) {
    if (atomic_exchange(&loop->watchdog.interrupts_soon, true)) {
        atomic_store(&loop->watchdog.spares_cleanup, true);
        watchdog_interrupt(loop);
    }
    call_attention(loop);
    host_wake(&loop->host);
}

void lh_interrupt(lh_loop *loop) {
    atomic_store(&loop->watchdog.spares_cleanup, false);
    watchdog_interrupt(loop);
    host_wake(&loop->host);
}

void lh_report(lh_loop *loop, const char *message) {
    const lh_config *config = &loop->host.config;
    loop->host.failures++;
    if (config->on_error)
        config->on_error(
            config->user,
            &(lh_error){.kind = LH_UNCAUGHT_ERROR, .message = message, .traceback = ""});
}

bool lh_post(lh_loop *loop, lh_callback callback) {
    Native *native = native_new_letter(callback);
    if (!native) return false;
    if (mailbox_post(&loop->host.mailbox, &native->letter)) {
        call_attention(loop);
        host_wake(&loop->host);
        if (loop->host.config.on_wake) loop->host.config.on_wake(loop->host.config.user);
    }
    return true;
}

const lh_error *lh_last_error(const lh_loop *loop) {
    return loop->host.last_error.message ? &loop->host.last_error : NULL;
}

typedef struct Shutdown {
    Runtime *rt;
    Time grace;
    bool has_ended;
} Shutdown;

static int shut_down(lua_State *L) {
    Shutdown *shutdown = api_context(L);
    shutdown->has_ended = loop_shut_down(shutdown->rt, L, shutdown->grace);
    return 0;
}

bool lh_shutdown(lh_loop *loop, double grace_ms) {
    if (loop->closed || loop->host.entries || loop->activation ||
        !lua_checkstack(loop->main, LUA_MINSTACK))
        return loop->closed;
    // If memory runs out first, clean-up is left undone only where there was some.
    Shutdown shutdown = {loop, time_from_ms(grace_ms),
                         !loop->has_deferred && !loop->base.root.unended};
    hooks_follow_main(loop, false);
    entry_begin(loop);
    api_call(loop->main, shut_down, &shutdown, 0, 0);
    entry_end(loop, loop->main);
    return shutdown.has_ended;
}

typedef struct Finish {
    Runtime *rt;
    int status;
} Finish;

// The part of lh_finish that runs scripts. An "exit" handler may leave errors on their way too.
static int finish(lua_State *L) {
    Finish *finish = api_context(L);
    Runtime *rt = finish->rt;
    uint64_t failures = rt->host.failures;
    loop_report_lost_errors(rt, L);
    if (!finish->status) finish->status = rt->host.failures != failures;
    handlers_exit(rt, L, finish->status ? finish->status : exit_code(rt, L));
    loop_report_lost_errors(rt, L);
    if (!finish->status) finish->status = exit_code(finish->rt, L);
    return 0;
}

int lh_finish(lh_loop *loop, int status) {
    if (loop->closed || !lua_checkstack(loop->main, LUA_MINSTACK)) return status;
    Finish context = {loop, status};
    Scope *scope = loop->scope;
    scope_enter(loop, &loop->base.root);
    loop->host.has_finished = true;
    loop->base.raises = false; // a `run` that is on the stack will not return
    entry_begin(loop);
    if (!api_call(loop->main, finish, &context, 0, 0)) {
        shelf_push(loop, loop->main, SHELF_NO_MEMORY);
        lua_pushnil(loop->main);
        report_directly(loop, loop->main, LH_UNCAUGHT_ERROR);
    }
    entry_end(loop, loop->main);
    scope_enter(loop, scope);
    bool has_failed = !loop->host.config.on_error && hand_over_failures(loop, LH_IDLE) == LH_ERROR;
    return context.status ? context.status : has_failed;
}

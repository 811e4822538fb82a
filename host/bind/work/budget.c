// Budgets are built on measuring, in scope.c, and on pausing. A scope that has overrun moves from
// the list `overrun` to the list `held`, and has a reference while it is in either.
#include "bind/work/budget.h"

#include "bind/work/pause.h"

void budget_set(Runtime *rt, Scope *scope, double ms) {
    scope->budget.limit = time_add(time_from_ms(ms), 1);
    scope->measured_by = scope;
    if (scope->anchor) scope_refresh(rt, scope);
}

void budget_charge(Runtime *rt, Scope *scope, Time span) {
    Budgets *budgets = &rt->host.budgets;
    Budget *budget = &scope->budget;
    budget->used = span + (budget->step == budgets->step ? budget->used : 0);
    budget->step = budgets->step;
    // Real time must not change the order of a scenario, or of a run of the explorer.
    bool is_exact = scope->loop != &rt->base || rt->base.schedule.disturber;
    if (budget->used < budget->limit || budget->is_listed || is_exact || !scope->anchor) return;
    budget->is_listed = true;
    budget->next = budgets->overrun;
    budgets->overrun = scope;
    scope_ref_idly(scope);
    call_attention(rt);
}

static void change(Runtime *rt, lua_State *L, const Scope *scope, ScopeChange change) {
    scope_push(rt, L, scope);
    scope_change(rt, L, lua_gettop(L), change, 0);
    lua_pop(L, 1);
}

// Moves the first scope that has overrun to `held`. Unlike other paused work, that keeps the loop
// alive.
static Scope *hold_next(Runtime *rt) {
    Budgets *budgets = &rt->host.budgets;
    Scope *scope = budgets->overrun;
    budgets->overrun = scope->budget.next;
    scope->budget.next = budgets->held;
    budgets->held = scope;
    rt->base.schedule.alive++;
    return scope;
}

void budgets_enforce(Runtime *rt, lua_State *L) {
    while (rt->host.budgets.overrun) {
        Scope *scope = hold_next(rt);
        scope->budget.resumes = !scope->paused;
        change(rt, L, scope, CHANGE_PAUSE);
        scope->budget.is_held = true;
    }
}

void budgets_renew(Runtime *rt, lua_State *L) {
    Budgets *budgets = &rt->host.budgets;
    budgets->step++;
    while (budgets->overrun) hold_next(rt)->budget.resumes = false; // they were never paused
    for (Scope *scope; (scope = budgets->held);) {
        scope->budget.is_held = false;
        if (scope->budget.resumes) change(rt, L, scope, CHANGE_RESUME);
        budgets->held = scope->budget.next;
        scope->budget.is_listed = false;
        rt->base.schedule.alive--;
        scope_unref_idle(rt, scope);
    }
}

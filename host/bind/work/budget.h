// A scope's budget: once the scope has used that much of a step, it is paused until the step ends.
// For a drive that sleeps, as lh_run does, each turn of the loop counts as a step.
#ifndef BIND_WORK_BUDGET_H
#define BIND_WORK_BUDGET_H

#include "bind/work/scope.h"

// Measures the scope from now on, and gives it a budget of `ms`; an endless one only measures.
void budget_set(Runtime *rt, Scope *scope, double ms);

// Counts `span` against a scope that has a budget. It cannot raise, and so only notes an overrun.
void budget_charge(Runtime *rt, Scope *scope, Time span);

// Between two jobs: pauses the scopes whose overrun has been noted.
void budgets_enforce(Runtime *rt, lua_State *L);

// Whether budgets_renew has scopes to see to. If not, it cannot raise.
static inline bool budgets_are_spent(const Runtime *rt) {
    return rt->host.budgets.overrun || rt->host.budgets.held;
}

// Between two steps: gives every scope its whole budget, and resumes those that ran out.
void budgets_renew(Runtime *rt, lua_State *L);

#endif

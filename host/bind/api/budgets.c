// The C API: what a scope has used, and may use.
#include "bind/work/budget.h"

bool lh_set_budget(lh_loop *loop, lh_scope *scope, double ms) {
    if (loop->closed || !scope || !(ms > 0)) return false;
    budget_set(loop, scope, ms);
    return true;
}

lh_budget lh_usage(lh_loop *loop, const lh_scope *scope) {
    if (loop->closed || !scope) return (lh_budget){0};
    scope_charge_time(loop, loop->measured);
    return (lh_budget){(double)scope->time_used / MILLISECOND, scope->jobs_run};
}

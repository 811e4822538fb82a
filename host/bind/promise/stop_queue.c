// Counts what stops wait for: see stop_queue.h.
#include "bind/promise/stop_queue.h"

void stop_queue_add(Runtime *rt, TaskRef ref) {
    Task *task = task_of(rt, ref);
    if (task->is_due) return;
    task->is_due = true;
    task->next = rt->stop_queue;
    rt->stop_queue = ref;
}

void scope_add_unended(Scope *scope) {
    while (scope && scope->unended++ == 0) scope = scope->parent;
}

void scope_remove_unended(Runtime *rt, Scope *scope) {
    while (scope && --scope->unended == 0) scope = scope->parent;
    if (scope && scope->is_ending && scope->unended == 1) stop_queue_add(rt, scope->anchor);
}

void stop_claim(Runtime *rt, TaskRef ref) {
    if (is_claimed(rt, ref)) return;
    scope_unlink(rt, ref);
    scope_link_last(rt, ref, LIST_STOPPED);
    scope_add_unended(task_scope(rt, ref));
}

void stop_release(Runtime *rt, TaskRef ref) {
    REQUIRE(is_claimed(rt, ref) && !task_of(rt, ref)->is_due);
    scope_remove_unended(rt, task_scope(rt, ref));
    member_drop(rt, ref);
}

bool stop_move(Runtime *rt, Scope *scope, TaskRef ref) {
    if (is_claimed(rt, ref)) {
        scope_add_unended(scope);
        scope_remove_unended(rt, task_scope(rt, ref));
    }
    return scope_adopt(rt, scope, ref);
}

// Waits for children on the loop, and stops families on a thread.
//
// A process group would find the descendants too, but would take the terminal from the child, and
// the signals that are sent to our own group. So they are found by their parents, and those that
// have lost theirs by a mark: a variable that they inherit, of which a process can have many.
#include "port/child.h"

#include "port/descriptor.h"
#include "port/events.h"
#include "port/processes.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

enum { LONGEST_NAP_MS = 20, MOST_KILLS = 8, MILLISECOND = 1000000, SECOND = 1000 * MILLISECOND };

// Waiting for exits may take one descriptor in this many. The children that get none are asked by
// a timer, whose interval grows with their count, so that all the asking costs about 1% of a core.
enum { DESCRIPTOR_SHARE = 16, SHORTEST_INTERVAL_MS = 4, CHILDREN_PER_MS = 16 };

#define MARK_PREFIX "LOOPHOST_CHILD_"
#define DETACHED_MARK MARK_PREFIX "DETACHED=1"

// The thread that stops families, which runs while there are any. They share each look at the
// processes, and get their SIGKILL on time even if the loop is blocked.
typedef struct Reaper {
    uv_async_t news; // it stays open, and the back end frees it with the loop
    uv_thread_t thread;
    bool has_thread; // one that is still to be joined
    uv_mutex_t lock; // for the rest
    Family *arrivals, *departures;
    bool is_at_work;
} Reaper;

struct Family {
    ChildSet *children;
    FamilyListener listener;
    pid_t pid;
    uint64_t started;
    char mark[80];
    uv_poll_t *poll;    // of the descriptor that tells of the exit, if it has one
    uv_timer_t *timer;  // else this asks; NULL once the child is waited for no more
    atomic_bool exited; // its id is no longer ours to signal
    bool is_detached, is_stopped;
    bool is_out_of_reach; // it has become another user's, as sudo does, and may never end
    bool is_with_reaper;

    // While it is with the reaper, these are that thread's.
    Family *next;
    int grace_ms, input, kills;
    bool ended_by_itself; // the child had exited before the stop
    uint64_t deadline;    // 0 before the first signal
    bool is_due, is_swept;
    Process *members; // those that have been sent a signal, and may still live
    size_t count;
};

// ---- Waiting ----

static void close_poll(Family *family) {
    int fd;
    if (!family->poll || uv_fileno((uv_handle_t *)family->poll, &fd) != 0) return;
    handle_close(family->poll);
    family->poll = NULL;
    close(fd);
}

static void stop_waiting(Family *family) {
    if (!family->timer) return;
    close_poll(family);
    handle_close(family->timer);
    family->timer = NULL;
    ChildSet *children = family->children;
    *children->busy -= !family->is_detached;
    if (--children->count > 0) return;
    while (children->low_count > 0) close(children->low_descriptors[--children->low_count]);
}

void family_free(Family *family) {
    stop_waiting(family);
    free(family);
}

// Either thread may ask. It does not reap the child, whose id so goes to no other process.
static bool has_exited(const Family *family) {
    siginfo_t info = {0};
    return family->exited ||
           waitid(P_PID, (id_t)family->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid;
}

static void tell_gone(Family *family) {
    --*family->children->busy;
    family->listener.on_gone(family->listener.data);
}

static void on_timer(uv_timer_t *timer);

static void ask_later(Family *family) {
    close_poll(family);
    uint64_t interval = SHORTEST_INTERVAL_MS + family->children->count / CHILDREN_PER_MS;
    // All are due together, so that the loop wakes once for them.
    uv_timer_start(family->timer, on_timer, interval - uv_now(family->children->uv) % interval, 0);
}

// Reaps the child and tells of it, if it has exited. The listener may then free the family.
static void ask_for_exit(Family *family) {
    if (!family->is_out_of_reach && !has_exited(family)) {
        ask_later(family);
        return;
    }
    family->exited = true;
    int status = 0;
    pid_t reaped = waitpid(family->pid, &status, WNOHANG);
    int error = reaped < 0 ? -errno : reaped == 0 ? UV_EPERM : 0;
    stop_waiting(family);
    bool is_gone = family->is_stopped && !family->is_with_reaper;
    family->listener.on_exit(family->listener.data, error ? error : WEXITSTATUS(status),
                             WIFSIGNALED(status) ? WTERMSIG(status) : 0);
    if (is_gone) tell_gone(family);
}

static void on_timer(uv_timer_t *timer) { ask_for_exit(timer->data); }

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    ask_for_exit(poll->data);
}

static void start_waiting(Family *family) {
    ChildSet *children = family->children;
    *children->busy += !family->is_detached;
    uv_timer_init(children->uv, family->timer);
    family->timer->data = family;
    bool has_room = children->count++ < descriptors_limit() / DESCRIPTOR_SHARE;
    int fd = has_room ? process_exit_descriptor(family->pid) : -1;
    uv_poll_t *poll = fd < 0 ? NULL : malloc(sizeof *poll);
    if (poll && uv_poll_init(children->uv, poll, fd) == 0) {
        poll->data = family;
        family->poll = poll;
        uv_poll_start(poll, UV_READABLE, on_readable);
    } else {
        free(poll);
        descriptor_close(&fd);
        ask_later(family);
    }
}

// ---- Starting ----

// Returns an environment with the family's mark, from malloc. The mark's name is new, so that those
// of the programs above us stay; but a detached child leaves their families too.
static char **marked_environment(Family *family, char **plain) {
    snprintf(family->mark, sizeof family->mark, MARK_PREFIX "%x_%llx_%llx=1", (unsigned)getpid(),
             (unsigned long long)family->started, (unsigned long long)(uintptr_t)family & 0xffffff);
    size_t count = 0, kept = 0;
    while (plain && plain[count]) count++;
    char **list = (char **)calloc(count + 2, sizeof *list);
    if (!list) return NULL;
    for (size_t i = 0; i < count; i++) {
        if (!family->is_detached || strncmp(plain[i], MARK_PREFIX, strlen(MARK_PREFIX)) != 0)
            list[kept++] = plain[i];
    }
    list[kept] = family->is_detached ? DETACHED_MARK : family->mark;
    return list;
}

// While SIGCHLD is ignored, as it may have been when we started, the system drops each status.
static void keep_statuses(void) {
    struct sigaction action;
    if (sigaction(SIGCHLD, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
        signal(SIGCHLD, SIG_DFL);
}

static bool make_reaper(ChildSet *children);

bool program_needs_shell(const char *file) { return (void)file, false; }

// All that a family needs is allocated here, so that neither the wait nor the stop can fail.
int family_start(ChildSet *children, uv_process_options_t options, FamilyListener listener,
                 Family **result) {
    Family *family = malloc(sizeof *family);
    if (!family) return UV_ENOMEM;
    *family = (Family){children, listener, .started = uv_hrtime(), .input = -1};
    family->is_detached = options.flags & UV_PROCESS_DETACHED;
    family->timer = malloc(sizeof *family->timer);
    options.env = marked_environment(family, options.env ? options.env : environ);
    keep_statuses();
    bool has_memory = family->timer && options.env && (children->reaper || make_reaper(children));
    pid_t pid = has_memory ? process_start(children, &options) : UV_ENOMEM;
    free((void *)options.env);
    if (pid < 0) {
        free(family->timer);
        free(family);
        return pid;
    }
    family->pid = pid;
    start_waiting(family);
    *result = family;
    return 0;
}

int family_pid(const Family *family) { return family->pid; }

bool family_signal(Family *family, int signal) {
    return !has_exited(family) && kill(family->pid, signal) == 0;
}

// ---- Stopping: the reaper's thread ----

// One look at the system's processes.
typedef struct ProcessTable {
    pid_t after; // as for processes_list
    Process *all;
    char **marks;   // of each, or NULL
    size_t *chosen; // the indexes of one family's members
    size_t count;
} ProcessTable;

static void read_process_table(void *data) {
    ProcessTable *table = data;
    table->all = processes_list(table->after, &table->count);
    table->marks = (char **)calloc(table->count + 1, sizeof *table->marks);
    table->chosen = calloc(table->count + 1, sizeof *table->chosen);
    if (!table->marks || !table->chosen) table->count = 0;
    for (size_t i = 0; i < table->count; i++)
        table->marks[i] = process_variables(table->all[i].pid, MARK_PREFIX);
}

static void free_process_table(ProcessTable table) {
    for (size_t i = 0; i < table.count; i++) free(table.marks[i]);
    free((void *)table.marks);
    free(table.chosen);
    free(table.all);
}

static bool has_mark(const ProcessTable *table, size_t index, const char *mark) {
    return table->marks[index] && strstr(table->marks[index], mark);
}

// A child that has ended by itself meant to leave behind what it put in another session: a service.
static bool is_left_alone(const Family *family, pid_t pid) {
    if (!family->ended_by_itself) return false;
    pid_t session = getsid(pid);
    return session != getsid(0) && session != family->pid;
}

// Whether a process is known to be of the family, without a look at its parent.
static bool is_member(const Family *family, const ProcessTable *table, size_t index) {
    const Process *process = &table->all[index];
    if (process->pid == family->pid && !family->exited) return true;
    if (has_mark(table, index, family->mark)) return !is_left_alone(family, process->pid);
    for (size_t i = 0; i < family->count; i++) {
        const Process *known = &family->members[i];
        if (known->pid == process->pid && known->birth == process->birth) return true;
    }
    return false;
}

// Moves the members to the front of `chosen`, and returns their count.
static size_t choose_members(const Family *family, const ProcessTable *table) {
    size_t count = 0, rest = table->count, *chosen = table->chosen;
    for (size_t i = 0; i < table->count; i++)
        chosen[is_member(family, table, i) ? count++ : --rest] = i;
    for (size_t parent = 0; parent < count; parent++) {
        for (size_t i = count; i < table->count; i++) {
            size_t index = chosen[i];
            if (table->all[index].parent != table->all[chosen[parent]].pid ||
                has_mark(table, index, DETACHED_MARK) ||
                is_left_alone(family, table->all[index].pid))
                continue;
            chosen[i] = chosen[count];
            chosen[count++] = index;
        }
    }
    return count;
}

// Those that we may not signal are no members any more.
static void signal_members(Family *family, const ProcessTable *table, int signal) {
    size_t count = choose_members(family, table);
    free(family->members);
    family->members = calloc(count + 1, sizeof *family->members);
    family->count = 0;
    bool has_child = false;
    for (size_t i = 0; i < count; i++) {
        const Process *member = &table->all[table->chosen[i]];
        has_child |= member->pid == family->pid;
        if (kill(member->pid, signal) == 0 && family->members)
            family->members[family->count++] = *member;
    }
    if (!has_child) family_signal(family, signal); // it is known even with no table of processes
    family_signal(family, SIGCONT);
    for (size_t i = 0; i < family->count; i++) kill(family->members[i].pid, SIGCONT);
}

static bool has_survivor(Family *family) {
    if (family_signal(family, 0)) return true;
    for (size_t i = 0; i < family->count; i++) {
        Process now;
        const Process *member = &family->members[i];
        errno = 0;
        if (process_look_up(member->pid, &now) && now.birth == member->birth) return true;
        if (errno == EMFILE && kill(member->pid, 0) == 0) return true;
    }
    return false;
}

// Signals the families that are new, out of time, or seem to be gone. What a member starts as it
// cleans up is left alone while that member lives.
static void sweep(Family *families) {
    uint64_t now = uv_hrtime();
    const Family *eldest = NULL;
    for (Family *family = families; family; family = family->next) {
        family->is_due = now >= family->deadline || !has_survivor(family);
        if (family->is_due && (!eldest || family->started < eldest->started)) eldest = family;
    }
    if (!eldest) return;
    ProcessTable table = {.after = now - eldest->started < SECOND ? eldest->pid : 0};
    processes_look(read_process_table, &table);
    for (Family *family = families; family; family = family->next) {
        if (!family->is_due) continue;
        family->kills += family->deadline && now >= family->deadline;
        signal_members(family, &table, family->kills ? SIGKILL : SIGTERM);
        if (!family->deadline)
            family->deadline = uv_hrtime() + (uint64_t)family->grace_ms * MILLISECOND;
        family->is_swept =
            (family->count == 0 && !family_signal(family, 0)) || family->kills >= MOST_KILLS;
    }
    free_process_table(table);
}

static void move_family(Family **from, Family **to) {
    Family *family = *from;
    *from = family->next;
    family->next = *to;
    *to = family;
}

static void run_reaper(void *data) {
    Reaper *reaper = data;
    Family *families = NULL;
    for (unsigned nap = 0;; nap += nap < LONGEST_NAP_MS) {
        uv_mutex_lock(&reaper->lock);
        for (Family **link = &families; *link;) {
            if ((*link)->is_swept)
                move_family(link, &reaper->departures);
            else
                link = &(*link)->next;
        }
        if (reaper->arrivals) nap = 0;
        while (reaper->arrivals) move_family(&reaper->arrivals, &families);
        reaper->is_at_work = families != NULL;
        bool has_news = reaper->departures != NULL;
        uv_mutex_unlock(&reaper->lock);
        if (has_news) uv_async_send(&reaper->news);
        if (!families) return;
        uv_sleep(nap);
        sweep(families);
    }
}

// ---- Stopping: the loop's thread ----

static void join_reaper(Reaper *reaper) {
    if (reaper->has_thread) uv_thread_join(&reaper->thread);
    reaper->has_thread = false;
}

// Takes back the families of which the reaper has found nobody alive.
static void on_reaper_news(uv_async_t *news) {
    Reaper *reaper = (Reaper *)news;
    uv_mutex_lock(&reaper->lock);
    Family *departures = reaper->departures;
    reaper->departures = NULL;
    bool is_at_work = reaper->is_at_work;
    uv_mutex_unlock(&reaper->lock);
    if (!is_at_work) join_reaper(reaper);
    for (Family *family = departures, *next; family; family = next) {
        next = family->next;
        free(family->members);
        descriptor_close(&family->input);
        family->is_with_reaper = false;
        if (family->timer)
            ask_for_exit(family);
        else
            tell_gone(family);
    }
}

static bool make_reaper(ChildSet *children) {
    Reaper *reaper = calloc(1, sizeof *reaper);
    if (reaper && uv_mutex_init(&reaper->lock) == 0 &&
        uv_async_init(children->uv, &reaper->news, on_reaper_news) == 0)
        children->reaper = reaper;
    else
        free(reaper);
    return children->reaper != NULL;
}

void family_stop(Family *family, int grace_ms, uv_handle_t *input) {
    int fd;
    if (input && uv_fileno(input, &fd) == 0) family->input = descriptor_copy(fd);
    family->is_stopped = family->is_with_reaper = true;
    family->grace_ms = grace_ms;
    family->ended_by_itself = has_exited(family);
    // Frozen, the child cannot die of its closed pipes before its own children have been found.
    family->is_out_of_reach =
        !family->ended_by_itself && kill(family->pid, SIGSTOP) != 0 && errno == EPERM;
    ++*family->children->busy;

    Reaper *reaper = family->children->reaper;
    uv_mutex_lock(&reaper->lock);
    family->next = reaper->arrivals;
    reaper->arrivals = family;
    bool was_at_work = reaper->is_at_work;
    reaper->is_at_work = true;
    uv_mutex_unlock(&reaper->lock);
    if (was_at_work) return;
    join_reaper(reaper);
    reaper->has_thread = thread_start_deaf(&reaper->thread, run_reaper, reaper) == 0;
    if (reaper->has_thread) return;
    // With no thread to be had the loop's own does the work, and so cannot wait for clean-up.
    family->grace_ms = 0;
    run_reaper(reaper);
}

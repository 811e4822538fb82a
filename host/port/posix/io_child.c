// A process group would find the descendants too, but would take the terminal from the child, and
// the signals that are sent to our own group. So they are found by their parents, and those that
// have lost theirs by what they inherit: a variable, of which a process can have many, or a stamp,
// which needs no place in the environment.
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

#define MARK_PREFIX "LOOPHOST_CHILD_"

// A thread that does one thing, and tells the loop. It is the start of a block from malloc.
typedef struct Errand {
    uv_async_t done; // its `data` is the nursery
    uv_thread_t thread;
    void (*run)(struct Errand *errand);
    void (*finish)(struct Errand *errand); // on the loop's thread
} Errand;

typedef struct Waiter {
    Errand errand;
    Family *family;
} Waiter;

// One for all the families that are being stopped, so that they share each look at the processes.
typedef struct Reaper {
    Errand errand;
    Family *_Atomic arrivals; // the reaper's own address once it takes no more
} Reaper;

struct Family {
    Nursery *nursery;
    atomic_int refs;
    OnExit on_exit;
    void *data;
    pid_t pid;
    uint64_t started;
    char mark[80];
    Waiter *waiter; // until `on_exit` is called
    atomic_bool exited;
    int status;
    atomic_int error;
    bool is_stopped;

    // Once it is stopped, these are the reaper's.
    Family *next;
    int grace_ms, input, kills;
    uint64_t deadline; // 0 before the first signal
    bool is_due;
    Process *members; // those that have been sent a signal, and may still live
    size_t count;
};

void family_free(Family *family) {
    if (--family->refs == 0) free(family);
}

static void free_handle(uv_handle_t *handle) { free(handle); }

static void run_errand(void *data) {
    Errand *errand = data;
    errand->run(errand);
    uv_async_send(&errand->done);
}

static void end_errand(uv_async_t *done) {
    Errand *errand = (Errand *)done;
    uv_thread_join(&errand->thread);
    uv_close((uv_handle_t *)done, free_handle);
    --*((Nursery *)done->data)->busy;
    errand->finish(errand);
}

// Frees it if it fails.
static bool start_errand(Nursery *nursery, Errand *errand) {
    uv_async_init(nursery->uv, &errand->done, end_errand);
    errand->done.data = nursery;
    bool runs = thread_start_deaf(&errand->thread, run_errand, errand) == 0;
    if (!runs) uv_close((uv_handle_t *)errand, free_handle);
    *nursery->busy += runs;
    return runs;
}

// ---- Starting and waiting ----

// The id stays the child's until it is reaped, so no signal goes to another process.
static void wait_for_exit(Family *family) {
    siginfo_t ignored;
    while (waitid(P_PID, (id_t)family->pid, &ignored, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
    }
    family->exited = true;
    family->error = waitpid(family->pid, &family->status, 0) < 0 ? -errno : 0;
}

static void run_waiter(Errand *errand) { wait_for_exit(((Waiter *)errand)->family); }

static void tell_exit(Errand *errand) {
    Family *family = ((Waiter *)errand)->family;
    int status = family->status, error = family->error;
    family->on_exit(family->data, error ? error : WEXITSTATUS(status),
                    WIFSIGNALED(status) ? WTERMSIG(status) : 0);
    family_free(family);
}

static int start_waiter(Family *family) {
    family->waiter = malloc(sizeof *family->waiter);
    if (!family->waiter) return UV_ENOMEM;
    *family->waiter = (Waiter){{.run = run_waiter, .finish = tell_exit}, family};
    return start_errand(family->nursery, &family->waiter->errand) ? 0 : UV_EAGAIN;
}

// An environment and the mark, from malloc. The name is new, so that the marks of the programs
// above us stay.
static char **marked_environment(Family *family, char **plain) {
    snprintf(family->mark, sizeof family->mark, MARK_PREFIX "%x_%llx_%llx=1", (unsigned)getpid(),
             (unsigned long long)family->started, (unsigned long long)(uintptr_t)family & 0xffffff);
    size_t count = 0;
    while (plain && plain[count]) count++;
    char **list = (char **)calloc(count + 2, sizeof *list);
    if (!list) return NULL;
    for (size_t i = 0; i < count; i++) list[i] = plain[i];
    list[count] = family->mark;
    return list;
}

// libuv takes SIGCHLD for as long as the handle is open. Its owner gets it back, with one more for
// any that it has missed.
static int spawn(Family *family, const uv_process_options_t *options) {
    uv_process_t *process = malloc(sizeof *process);
    if (!process) return UV_ENOMEM;
    struct sigaction before, after;
    sigaction(SIGCHLD, NULL, &before);
    int error = uv_spawn(family->nursery->uv, process, options);
    if (!error) family->pid = process->pid;
    uv_close((uv_handle_t *)process, free_handle);
    sigaction(SIGCHLD, NULL, &after);
    if (before.sa_handler != after.sa_handler && before.sa_handler != SIG_IGN &&
        before.sa_handler != SIG_DFL) {
        sigaction(SIGCHLD, &before, NULL);
        kill(getpid(), SIGCHLD);
    }
    return error;
}

int family_start(Nursery *nursery, uv_process_options_t options, OnExit on_exit, void *data,
                 Family **result) {
    Family *family = malloc(sizeof *family);
    if (!family) return UV_ENOMEM;
    *family = (Family){nursery, 2, on_exit, data, .started = uv_hrtime(), .input = -1};
    bool has_mark = !options.env || !stamps_work();
    // A stamp would replace that of a program above us, so with a mark the child keeps that one.
    stamp_children(has_mark && process_stamp(getpid()) ? 0 : family->started);
    char **marked = NULL;
    if (has_mark)
        options.env = marked = marked_environment(family, options.env ? options.env : environ);
    int error = options.env ? spawn(family, &options) : UV_ENOMEM;
    stamp_children(0);
    free((void *)marked);
    if (!error) error = start_waiter(family);
    if (error && family->pid && kill(family->pid, SIGKILL) == 0) wait_for_exit(family);
    if (error)
        free(family);
    else
        *result = family;
    return error;
}

int family_pid(const Family *family) { return family->pid; }

bool family_signal(Family *family, int signal) {
    return !family->exited && kill(family->pid, signal) == 0;
}

// ---- Stopping ----

// What a process has inherited.
typedef struct Heritage {
    char *marks;
    uint64_t stamp;
} Heritage;

// One look at the system's processes.
typedef struct Census {
    pid_t after; // as for processes_list
    Process *all;
    Heritage *heritage; // of each
    size_t *chosen;     // the indexes of one family's members
    size_t count;
} Census;

static void take_census(void *data) {
    Census *census = data;
    census->all = processes_list(census->after, &census->count);
    census->heritage = calloc(census->count + 1, sizeof *census->heritage);
    census->chosen = calloc(census->count + 1, sizeof *census->chosen);
    if (!census->heritage || !census->chosen) census->count = 0;
    for (size_t i = 0; i < census->count; i++) {
        pid_t pid = census->all[i].pid;
        census->heritage[i] = (Heritage){process_variables(pid, MARK_PREFIX), process_stamp(pid)};
    }
}

static void free_census(Census census) {
    for (size_t i = 0; i < census.count; i++) free(census.heritage[i].marks);
    free(census.heritage);
    free(census.chosen);
    free(census.all);
}

static bool is_member(const Family *family, const Process *process, Heritage heritage) {
    for (size_t i = 0; i < family->count; i++) {
        const Process *known = &family->members[i];
        if (known->pid == process->pid && known->birth == process->birth) return true;
    }
    return (process->pid == family->pid && !family->exited) ||
           (heritage.marks && family->mark[0] && strstr(heritage.marks, family->mark)) ||
           (heritage.stamp && heritage.stamp == stamp_for(family->pid, family->started));
}

// Moves the members to the front of `chosen`, and returns their count.
static size_t choose_members(const Family *family, const Census *census) {
    size_t count = 0, rest = census->count, *chosen = census->chosen;
    for (size_t i = 0; i < census->count; i++)
        chosen[is_member(family, &census->all[i], census->heritage[i]) ? count++ : --rest] = i;
    for (size_t parent = 0; parent < count; parent++) {
        for (size_t i = count; i < census->count; i++) {
            size_t index = chosen[i];
            if (census->all[index].parent != census->all[chosen[parent]].pid) continue;
            chosen[i] = chosen[count];
            chosen[count++] = index;
        }
    }
    return count;
}

// Those that we may not signal are no members any more.
static void signal_members(Family *family, const Census *census, int signal) {
    size_t count = choose_members(family, census);
    free(family->members);
    family->members = calloc(count + 1, sizeof *family->members);
    family->count = 0;
    bool has_child = false;
    for (size_t i = 0; i < count; i++) {
        const Process *member = &census->all[census->chosen[i]];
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

// Signals the families that are new, out of time, or seem to be gone, and returns the list of those
// that are not done. What a member starts as it cleans up is left alone while that member lives.
static Family *sweep(Family *families) {
    uint64_t now = uv_hrtime();
    const Family *eldest = NULL;
    for (Family *family = families; family; family = family->next) {
        family->is_due = now >= family->deadline || !has_survivor(family);
        if (family->is_due && (!eldest || family->started < eldest->started)) eldest = family;
    }
    if (!eldest) return families;
    Census census = {.after = now - eldest->started < SECOND ? eldest->pid : 0};
    processes_look(take_census, &census);
    for (Family **link = &families, *family; (family = *link);) {
        if (family->is_due) {
            family->kills += family->deadline && now >= family->deadline;
            signal_members(family, &census, family->kills ? SIGKILL : SIGTERM);
            if (!family->deadline)
                family->deadline = uv_hrtime() + (uint64_t)family->grace_ms * MILLISECOND;
        }
        bool is_gone = family->is_due && family->count == 0 && !family_signal(family, 0);
        if (!is_gone && family->kills < MOST_KILLS) {
            link = &family->next;
            continue;
        }
        *link = family->next;
        free(family->members);
        descriptor_close(&family->input);
        family_free(family);
    }
    free_census(census);
    return families;
}

static void run_reaper(Errand *errand) {
    Reaper *reaper = (Reaper *)errand;
    Family *families = NULL;
    for (unsigned nap = 1;; nap += nap < LONGEST_NAP_MS) {
        for (Family *new = atomic_exchange(&reaper->arrivals, NULL), *next; new; new = next) {
            next = new->next;
            new->next = families;
            families = new;
            nap = 1;
        }
        families = sweep(families);
        Family *none = NULL;
        if (!families && atomic_compare_exchange_strong(&reaper->arrivals, &none, (Family *)reaper))
            return;
        uv_sleep(nap);
    }
}

static void forget_reaper(Errand *errand) {
    Nursery *nursery = errand->done.data;
    if (nursery->reaper == (Reaper *)errand) nursery->reaper = NULL;
}

static bool hand_to_reaper(Family *family) {
    Nursery *nursery = family->nursery;
    Reaper *reaper = nursery->reaper;
    for (Family *first = reaper ? reaper->arrivals : NULL; first != (Family *)reaper;) {
        family->next = first;
        if (atomic_compare_exchange_weak(&reaper->arrivals, &first, family)) return true;
    }
    family->next = NULL;
    reaper = malloc(sizeof *reaper);
    if (!reaper) return false;
    *reaper = (Reaper){{.run = run_reaper, .finish = forget_reaper}, family};
    nursery->reaper = start_errand(nursery, &reaper->errand) ? reaper : NULL;
    return nursery->reaper != NULL;
}

void family_hold_input(Family *family, uv_handle_t *pipe) {
    int fd;
    if (!family->is_stopped && uv_fileno(pipe, &fd) == 0) family->input = descriptor_copy(fd);
}

void family_stop(Family *family, int grace_ms) {
    if (family->is_stopped) return;
    family->is_stopped = true;
    family->grace_ms = grace_ms;
    family->refs++;
    // Frozen, the child cannot die of its closed pipes before its own children have been found.
    if (!family->exited && kill(family->pid, SIGSTOP) != 0 && errno == EPERM) {
        // It has become another user's, as sudo does, and may never end.
        family->error = UV_EPERM;
        pthread_cancel(family->waiter->errand.thread);
        uv_async_send(&family->waiter->errand.done);
    }
    if (hand_to_reaper(family)) return;
    family->grace_ms = 0;
    for (Family *left = family; left;) left = sweep(left);
}

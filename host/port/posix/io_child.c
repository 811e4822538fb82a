// A process group would find the descendants too, but would take the terminal from the child, and
// the signals that are sent to our own group. So they are found by their parents, and those that
// have lost theirs by a variable that they inherit.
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

// A thread that does one thing, and tells the loop.
typedef struct Errand {
    uv_async_t done;
    uv_thread_t thread;
    Family *family;
    void (*run)(Family *family);
    void (*finish)(Family *family); // optional, on the loop's thread
} Errand;

struct Family {
    uv_loop_t *uv;
    int refs, *busy;
    OnExit on_exit;
    void *data;
    pid_t pid;
    uint64_t started;
    char mark[80];
    Errand *waiter; // NULL once `on_exit` has been called
    atomic_bool exited;
    int status, error;
    bool is_stopped;
    int grace_ms, input;
    Process *members; // those that have been sent a signal, and may still live
    size_t count;
};

void family_free(Family *family) {
    if (--family->refs == 0) free(family);
}

static void free_handle(uv_handle_t *handle) { free(handle); }

static void run_errand(void *data) {
    Errand *errand = data;
    errand->run(errand->family);
    uv_async_send(&errand->done);
}

static void end_errand(uv_async_t *done) {
    Errand *errand = (Errand *)done;
    uv_thread_join(&errand->thread);
    uv_close((uv_handle_t *)done, free_handle);
    --*errand->family->busy;
    if (errand->finish) errand->finish(errand->family);
    family_free(errand->family);
}

static Errand *start_errand(Family *family, void (*run)(Family *), void (*finish)(Family *)) {
    Errand *errand = malloc(sizeof *errand);
    if (!errand) return NULL;
    *errand = (Errand){.family = family, .run = run, .finish = finish};
    uv_async_init(family->uv, &errand->done, end_errand);
    if (thread_start_deaf(&errand->thread, run_errand, errand) != 0) {
        uv_close((uv_handle_t *)errand, free_handle);
        return NULL;
    }
    family->refs++;
    ++*family->busy;
    return errand;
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

static void tell_exit(Family *family) {
    family->waiter = NULL;
    int status = family->status, signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    family->on_exit(family->data, family->error ? family->error : WEXITSTATUS(status), signal);
}

// Our own environment and the mark, from malloc. The name is new, so that the marks of the
// programs above us stay.
static char **marked_environment(Family *family) {
    snprintf(family->mark, sizeof family->mark, "LOOPHOST_CHILD_%x_%llx_%llx=1", (unsigned)getpid(),
             (unsigned long long)family->started, (unsigned long long)(uintptr_t)family & 0xffffff);
    size_t count = 0;
    while (environ && environ[count]) count++;
    char **list = (char **)calloc(count + 2, sizeof *list);
    if (!list) return NULL;
    for (size_t i = 0; i < count; i++) list[i] = environ[i];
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
    int error = uv_spawn(family->uv, process, options);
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

int family_start(uv_loop_t *uv, uv_process_options_t options, OnExit on_exit, void *data, int *busy,
                 Family **result) {
    Family *family = malloc(sizeof *family);
    if (!family) return UV_ENOMEM;
    *family = (Family){uv, 1, NULL, on_exit, data, .started = uv_hrtime(), .input = -1};
    family->busy = busy;
    char **marked = options.env ? NULL : (options.env = marked_environment(family));
    int error = options.env ? spawn(family, &options) : UV_ENOMEM;
    free((void *)marked);
    if (!error && !(family->waiter = start_errand(family, wait_for_exit, tell_exit))) {
        if (kill(family->pid, SIGKILL) == 0) wait_for_exit(family);
        error = UV_EAGAIN;
    }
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

static bool is_among(const Process *list, size_t count, pid_t pid) {
    while (count > 0 && list[count - 1].pid != pid) count--;
    return count > 0;
}

static bool is_member(const Family *family, const Process *process) {
    for (size_t i = 0; i < family->count; i++) {
        const Process *known = &family->members[i];
        if (known->pid == process->pid && known->birth == process->birth) return true;
    }
    return (process->pid == family->pid && !family->exited) ||
           (family->mark[0] && process_has_variable(process->pid, family->mark));
}

static void swap(Process *left, Process *right) {
    Process kept = *left;
    *left = *right;
    *right = kept;
}

// Finds the members anew, and sends each the signal. Those that we may not signal are left out.
static void signal_members(Family *family, int signal) {
    size_t total, count = 0;
    Process *all = processes_list(uv_hrtime() - family->started < SECOND ? family->pid : 0, &total);
    for (size_t i = 0; i < total; i++) {
        if (is_member(family, &all[i])) swap(&all[i], &all[count++]);
    }
    for (size_t parent = 0; parent < count; parent++) {
        for (size_t i = count; i < total; i++) {
            if (all[i].parent == all[parent].pid) swap(&all[i], &all[count++]);
        }
    }
    // Even with no table of processes, the child itself is known.
    if (!is_among(all, count, family->pid) && family_signal(family, signal))
        family_signal(family, SIGCONT);
    free(family->members);
    family->members = all;
    family->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (kill(all[i].pid, signal) == 0) all[family->count++] = all[i];
    }
    for (size_t i = 0; i < family->count; i++) kill(all[i].pid, SIGCONT);
}

static bool has_survivor(Family *family) {
    for (size_t i = 0; i < family->count; i++) {
        Process now;
        const Process *member = &family->members[i];
        if (process_look_up(member->pid, &now) && now.birth == member->birth) return true;
    }
    return family_signal(family, 0);
}

// What a member starts as it cleans up is left alone until the members before it have gone.
static void stop_members(Family *family) {
    uint64_t deadline = uv_hrtime() + (uint64_t)family->grace_ms * MILLISECOND;
    do {
        signal_members(family, SIGTERM);
        for (unsigned nap = 1; has_survivor(family) && uv_hrtime() < deadline;
             nap += nap < LONGEST_NAP_MS)
            uv_sleep(nap);
    } while (family->count > 0 && uv_hrtime() < deadline);
    for (int i = 0; i < MOST_KILLS && (family->count > 0 || family_signal(family, 0)); i++) {
        signal_members(family, SIGKILL);
        uv_sleep(1);
    }
    free(family->members);
    descriptor_close(&family->input);
}

void family_hold_input(Family *family, uv_handle_t *pipe) {
    int fd;
    if (!family->is_stopped && uv_fileno(pipe, &fd) == 0) family->input = descriptor_copy(fd);
}

void family_stop(Family *family, int grace_ms) {
    if (family->is_stopped) return;
    family->is_stopped = true;
    family->grace_ms = grace_ms;
    // Frozen, the child cannot die of its closed pipes before its own children have been found.
    if (!family->exited && kill(family->pid, SIGSTOP) != 0 && errno == EPERM) {
        // It has become another user's, as sudo does, and may never end.
        family->error = UV_EPERM;
        pthread_cancel(family->waiter->thread);
        uv_async_send(&family->waiter->done);
    }
    if (start_errand(family, stop_members, NULL)) return;
    family->grace_ms = 0;
    stop_members(family);
}

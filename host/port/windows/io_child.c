// The descendants are those in the child's job object. Windows has no way to ask a process to end.
#include "port/child.h"

#include <stdlib.h>

struct Family {
    uv_process_t process;
    HANDLE job;
    int refs, *busy;
    OnExit on_exit;
    bool exited;
};

void family_free(Family *family) {
    if (--family->refs > 0) return;
    if (family->job) CloseHandle(family->job);
    free(family);
}

static void on_closed(uv_handle_t *process) { family_free((Family *)process); }

static void tell_exit(uv_process_t *process, int64_t status, int signal) {
    Family *family = (Family *)process;
    family->exited = true;
    --*family->busy;
    uv_close((uv_handle_t *)process, on_closed);
    family->on_exit(process->data, status, signal);
}

int family_start(Nursery *nursery, uv_process_options_t options, OnExit on_exit, void *data,
                 Family **result) {
    Family *family = malloc(sizeof *family);
    if (!family) return UV_ENOMEM;
    *family = (Family){.job = CreateJobObjectW(NULL, NULL), .refs = 1, .on_exit = on_exit};
    options.exit_cb = tell_exit;
    int error = uv_spawn(nursery->uv, &family->process, &options);
    if (error) {
        uv_close((uv_handle_t *)family, on_closed);
        return error;
    }
    AssignProcessToJobObject(family->job, family->process.process_handle);
    family->process.data = data;
    family->refs++;
    family->busy = nursery->busy;
    ++*family->busy;
    *result = family;
    return 0;
}

int family_pid(const Family *family) { return family->process.pid; }

bool family_signal(Family *family, int signal) {
    return !family->exited && uv_process_kill(&family->process, signal) == 0;
}

// They are gone before the pipe closes.
void family_hold_input(Family *family, uv_handle_t *pipe) { (void)family, (void)pipe; }

void family_stop(Family *family, int grace_ms) {
    (void)grace_ms;
    family_signal(family, SIGTERM);
    TerminateJobObject(family->job, 1);
}

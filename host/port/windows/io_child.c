// The descendants are those in the child's job object. Windows has no way to ask a process to end.
#include "port/child.h"

#include "port/events.h"

#include <stdlib.h>
#include <string.h>

enum { LOOK_MS = 2 };

struct Family {
    uv_process_t *process; // NULL once the child has exited
    uv_timer_t *timer;     // after a stop, it looks whether all have gone
    ChildSet *children;
    FamilyListener listener;
    HANDLE job; // a detached child has none
    int pid, looks_left;
    bool is_detached;
};

static void close_process(Family *family) {
    if (family->process) handle_close(family->process);
    family->process = NULL;
}

void family_free(Family *family) {
    close_process(family);
    if (family->job) CloseHandle(family->job);
    free(family->timer);
    free(family);
}

static void tell_exit(uv_process_t *process, int64_t status, int signal) {
    Family *family = process->data;
    close_process(family);
    *family->children->busy -= !family->is_detached;
    family->listener.on_exit(family->listener.data, status, signal);
}

// Windows ignores the dots and spaces at the end of a name.
bool program_needs_shell(const char *file) {
    size_t length = strlen(file);
    while (length > 0 && (file[length - 1] == '.' || file[length - 1] == ' ')) length--;
    if (length < 4) return false;
    const char *extension = file + length - 4;
    return _strnicmp(extension, ".bat", 4) == 0 || _strnicmp(extension, ".cmd", 4) == 0;
}

// A child inherits each handle that allows it. libuv gives it copies of those that it is to have,
// so our own standard ones are held back: else whoever reads our output would wait for the child.
static int spawn(uv_loop_t *uv, uv_process_t *process, const uv_process_options_t *options) {
    DWORD flags[STANDARD_STREAMS] = {0};
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
        GetHandleInformation(uv_get_osfhandle(fd), &flags[fd]);
        SetHandleInformation(uv_get_osfhandle(fd), HANDLE_FLAG_INHERIT, 0);
    }
    int error = uv_spawn(uv, process, options);
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
        if (flags[fd] & HANDLE_FLAG_INHERIT)
            SetHandleInformation(uv_get_osfhandle(fd), HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    }
    return error;
}

int family_start(ChildSet *children, uv_process_options_t options, FamilyListener listener,
                 Family **result) {
    Family *family = calloc(1, sizeof *family);
    if (!family) return UV_ENOMEM;
    family->children = children;
    family->listener = listener;
    family->is_detached = options.flags & UV_PROCESS_DETACHED;
    if (!family->is_detached) family->job = CreateJobObjectW(NULL, NULL);
    family->timer = malloc(sizeof *family->timer);
    family->process = family->timer ? malloc(sizeof *family->process) : NULL;
    options.exit_cb = tell_exit;
    int error = family->process ? spawn(children->uv, family->process, &options) : UV_ENOMEM;
    if (error) {
        family_free(family);
        return error;
    }
    if (family->job) AssignProcessToJobObject(family->job, family->process->process_handle);
    family->process->data = family;
    family->pid = family->process->pid;
    *children->busy += !family->is_detached;
    *result = family;
    return 0;
}

int family_pid(const Family *family) { return family->pid; }

bool family_signal(Family *family, int signal) {
    return family->process && uv_process_kill(family->process, signal) == 0;
}

// A process that has been terminated keeps its files for a moment more.
static void look_for_survivors(uv_timer_t *timer) {
    Family *family = timer->data;
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION counts = {0};
    QueryInformationJobObject(family->job, JobObjectBasicAccountingInformation, &counts,
                              sizeof counts, NULL);
    if (family->process || (counts.ActiveProcesses > 0 && family->looks_left-- > 0)) return;
    handle_close(timer);
    family->timer = NULL;
    --*family->children->busy;
    family->listener.on_gone(family->listener.data);
}

// They are ended before their input closes, so that needs no holding.
void family_stop(Family *family, int grace_ms, uv_handle_t *input) {
    (void)input;
    family_signal(family, SIGTERM);
    TerminateJobObject(family->job, 1);
    ++*family->children->busy;
    family->looks_left = grace_ms / LOOK_MS;
    uv_timer_init(family->children->uv, family->timer);
    family->timer->data = family;
    uv_timer_start(family->timer, look_for_survivors, 0, LOOK_MS);
}

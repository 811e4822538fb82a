// Starts a child, and gives a descriptor that tells of its exit.
#include "port/processes.h"

#include "port/events.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/event.h>

// Here libuv uses posix_spawn, closes the other descriptors, and leaves SIGCHLD alone. With its
// handle closed, it does not reap the child.
pid_t process_start(ChildSet *children, const uv_process_options_t *options) {
    uv_process_t *process = malloc(sizeof *process);
    if (!process) return UV_ENOMEM;
    int error = uv_spawn(children->uv, process, options);
    pid_t result = error ? error : process->pid;
    handle_close(process);
    return result;
}

int process_exit_descriptor(pid_t child) {
    int queue = kqueue();
    struct kevent wanted;
    EV_SET(&wanted, child, EVFILT_PROC, EV_ADD, NOTE_EXIT, 0, NULL);
    if (queue < 0 || kevent(queue, &wanted, 1, NULL, 0, NULL) == 0) return queue;
    close(queue);
    return -1;
}

#else
// libuv's fork copies our page tables, so that each start costs more the more memory we have, and
// it leaves other libraries' descriptors open. posix_spawn can close those only with a recent
// glibc, and looks in our PATH rather than the child's. So this uses vfork.
#include "port/descriptor.h"

#include <fcntl.h>
#include <limits.h>
#include <paths.h>
#include <sched.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

// Older C libraries have no names for the first three.
enum { PIDFD_OPEN_CALL = 434, CLOSE_RANGE_CALL = 436, WITH_OWN_TABLE = 2 };
enum { MOST_CLOSED_SINGLY = 65536, MANY_CHILDREN = 64, CHILD_STACK_SIZE = 64 << 10 };

// ---- In the child, which shares our memory: no locks and no malloc. Failures set errno. ----

// Gives the child its three streams, and closes all else.
static bool set_descriptors(const uv_stdio_container_t stdio[STANDARD_STREAMS]) {
    int sources[STANDARD_STREAMS];
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
        int source = stdio[fd].flags == UV_IGNORE ? open("/dev/null", O_RDWR) : stdio[fd].data.fd;
        // One of the three may be another's source, as when the outputs are swapped.
        sources[fd] =
            source >= 0 && source < fd ? fcntl(source, F_DUPFD, STANDARD_STREAMS) : source;
        if (sources[fd] < 0) return false;
    }
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
        if (dup2(sources[fd], fd) < 0) return false;
        fcntl(fd, F_SETFD, 0);
        fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK); // few programs expect EAGAIN
    }
    if (syscall(CLOSE_RANGE_CALL, STANDARD_STREAMS, ~0U, 0) == 0) return true;
    // Linux before 5.9.
    int limit = descriptors_limit();
    for (int fd = STANDARD_STREAMS; fd < limit && fd < MOST_CLOSED_SINGLY; fd++) close(fd);
    return true;
}

static const char *path_of(char **environment) {
    for (; *environment; environment++) {
        if (strncmp(*environment, "PATH=", strlen("PATH=")) == 0)
            return *environment + strlen("PATH=");
    }
    return _PATH_DEFPATH;
}

// As execvpe, but with the PATH of the child's own environment.
static void execute(const uv_process_options_t *options) {
    size_t name_size = strlen(options->file) + 1;
    if (name_size == 1 || strchr(options->file, '/')) {
        execvpe(options->file, options->args, options->env);
        return;
    }
    int error = ENOENT;
    for (const char *next = path_of(options->env); next;) {
        const char *folder = *next && *next != ':' ? next : ".";
        size_t length = strcspn(folder, ":");
        next = strchr(next, ':');
        if (next) next++;
        char path[PATH_MAX];
        if (length + 1 + name_size > sizeof path) continue;
        memcpy(path, folder, length);
        path[length] = '/';
        memcpy(path + length + 1, options->file, name_size);
        execvpe(path, options->args, options->env);
        if (errno == EACCES)
            error = EACCES;
        else if (errno != ENOENT && errno != ENOTDIR && errno != ESTALE)
            return;
    }
    errno = error;
}

// Returns only if the program cannot start. The signals are blocked until our handlers are gone.
static void become_program(const uv_process_options_t *options) {
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (options->flags & UV_PROCESS_DETACHED) setsid();
    if (!set_descriptors(options->stdio) || (options->cwd && chdir(options->cwd) != 0)) return;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execute(options);
}

typedef struct Launch {
    uv_process_options_t options;
    unsigned first_unused; // if the child shares our descriptors, it needs none from this one up
    volatile int error;    // the child's
} Launch;

// Returns the child's status, if its program cannot start.
static int run_child(void *data) {
    Launch *launch = data;
    if (!launch->first_unused ||
        syscall(CLOSE_RANGE_CALL, launch->first_unused, ~0U, WITH_OWN_TABLE) == 0)
        become_program(&launch->options);
    launch->error = errno;
    return 127;
}

// ---- In the parent. Both ways to start a child return once it has called exec, or failed. ----

static pid_t start_plainly(Launch *launch) {
    // NOLINTBEGIN(clang-analyzer-unix.Vfork): it allows nothing but exec, where Linux allows more
    pid_t child = vfork();
    if (child == 0) _exit(run_child(launch));
    return child;
    // NOLINTEND(clang-analyzer-unix.Vfork)
}

// vfork copies all our descriptors, among them the pipes of every other child, so that each start
// costs more than the one before. Here the child shares our table, and then copies only its start.
// Its streams must be there, so three low numbers are kept for as long as there are children.
// Returns -1 where that cannot be done, as on Linux before 5.9 or under an emulator.
static pid_t start_among_many(ChildSet *children, Launch *result) {
    if (syscall(CLOSE_RANGE_CALL, ~0U, ~0U, 0) != 0) return -1;
    int filler = uv_backend_fd(children->uv), *low = children->low_descriptors;
    for (; children->low_count < STANDARD_STREAMS; children->low_count++) {
        if ((low[children->low_count] = descriptor_copy(filler)) < 0) return -1;
    }
    uv_stdio_container_t stdio[STANDARD_STREAMS];
    Launch launch = {.options = result->options};
    launch.options.stdio = memcpy(stdio, result->options.stdio, sizeof stdio);
    bool is_ready = true;
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) {
        if (stdio[fd].flags != UV_IGNORE)
            is_ready &= dup3(stdio[fd].data.fd, low[fd], O_CLOEXEC) >= 0;
        stdio[fd].data.fd = low[fd];
        if ((unsigned)low[fd] >= launch.first_unused) launch.first_unused = (unsigned)low[fd] + 1;
    }
    // For a script with no "#!", execvpe copies the arguments to the stack. Its top stays aligned.
    size_t size = CHILD_STACK_SIZE;
    for (char **argument = launch.options.args; *argument; argument++) size += sizeof(max_align_t);
    char *stack = is_ready ? malloc(size) : NULL;
    int flags = CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD;
    pid_t child = stack ? clone(run_child, stack + size, flags, &launch) : -1;
    free(stack);
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) dup3(filler, low[fd], O_CLOEXEC);
    result->error = launch.error;
    return child;
}

pid_t process_start(ChildSet *children, const uv_process_options_t *options) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    Launch launch = {.options = *options};
    pid_t child = children->count >= MANY_CHILDREN ? start_among_many(children, &launch) : -1;
    if (child < 0) child = start_plainly(&launch);
    int error = child < 0 ? errno : launch.error;
    if (error && child > 0) waitpid(child, NULL, 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? -error : child;
}

int process_exit_descriptor(pid_t child) { return (int)syscall(PIDFD_OPEN_CALL, child, 0); }
#endif

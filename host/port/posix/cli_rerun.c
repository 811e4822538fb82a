#include "port/cli_rerun.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void become_child(const int ends[2]) {
    if (lseek(STDIN_FILENO, 0, SEEK_SET) < 0 || isatty(STDIN_FILENO)) {
        close(STDIN_FILENO);
        open("/dev/null", O_RDONLY);
    }
    dup2(ends[1], STDOUT_FILENO);
    dup2(ends[1], STDERR_FILENO);
    close(ends[0]);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC); // it stays, so that the pipe ends only with the process
    setvbuf(stdout, NULL, _IOLBF, 0);    // as on a terminal
}

RerunSide rerun_start(Rerun *rerun, FILE *notes) {
    (void)notes;
    int ends[2];
    if (pipe(ends) != 0) return RERUN_FAILED;
    pid_t child = fork();
    if (child == 0) {
        become_child(ends);
        return RERUN_CHILD;
    }
    close(ends[1]);
    if (child < 0) close(ends[0]);
    *rerun = (Rerun){.process = child, .output = ends[0]};
    return child < 0 ? RERUN_FAILED : RERUN_PARENT;
}

FILE *rerun_inherit(void) { return NULL; }

long rerun_read(const Rerun *rerun, char *buffer, size_t size, int ms) {
    struct pollfd output = {.fd = (int)rerun->output, .events = POLLIN};
    if (poll(&output, 1, ms) <= 0) return -1;
    ssize_t count = read(output.fd, buffer, size);
    return count < 0 ? 0 : count;
}

void rerun_interrupt(const Rerun *rerun) { kill((pid_t)rerun->process, SIGINT); }

int rerun_end(const Rerun *rerun, bool kills) {
    int status = 0;
    if (kills) kill((pid_t)rerun->process, SIGKILL);
    close((int)rerun->output);
    waitpid((pid_t)rerun->process, &status, 0);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

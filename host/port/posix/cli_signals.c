#include "port/cli_signals.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

static const int CAUGHT[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM};
enum { CAUGHT_COUNT = sizeof CAUGHT / sizeof *CAUGHT };

static pthread_t main_thread;
static SignalHandler *volatile current_handler;

static void on_signal(int number);

// With no SA_RESTART, a blocked io.read returns to Lua, where an interrupt can reach it.
static void set_action(int number, void (*function)(int), int flags) {
    struct sigaction action = {.sa_handler = function, .sa_flags = flags};
    sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

void signals_set_alarm(unsigned seconds) {
    set_action(SIGALRM, on_signal, 0);
    alarm(seconds);
}

static void on_signal(int number) {
    int saved_errno = errno;
    SignalHandler *handler = current_handler;
    unsigned seconds = 0;
    if (!pthread_equal(pthread_self(), main_thread))
        pthread_kill(main_thread, number);
    else if (handler)
        seconds = handler((Signal)number);
    if (seconds) signals_set_alarm(seconds);
    errno = saved_errno;
}

void signals_settle(void) {
    main_thread = pthread_self();
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    set_action(SIGPIPE, SIG_DFL, 0); // ignored, an endless print into `head` would never end
    set_action(SIGCHLD, SIG_DFL, 0); // ignored, no child would leave a status
}

void signals_catch(SignalHandler *handler, bool ends_reads) {
    current_handler = handler;
    for (int i = 0; i < CAUGHT_COUNT; i++) {
        struct sigaction before;
        sigaction(CAUGHT[i], NULL, &before);
        bool is_refused = before.sa_handler == SIG_IGN && CAUGHT[i] != SIGINT; // as by nohup
        if (!is_refused)
            set_action(CAUGHT[i], handler ? on_signal : SIG_DFL, ends_reads ? 0 : SA_RESTART);
    }
}

void signals_send_interrupt(void) { pthread_kill(main_thread, SIGINT); }

void signals_unblock_output(void) {
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0) != 0) continue;
        int nowhere = open("/dev/null", O_WRONLY);
        if (nowhere < 0) return;
        dup2(nowhere, fd);
        close(nowhere);
    }
}

void signals_die(Signal signal) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, (int)signal);
    set_action((int)signal, SIG_DFL, 0);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    raise((int)signal);
    _exit(128 + (int)signal); // the first process of a container cannot kill itself
}

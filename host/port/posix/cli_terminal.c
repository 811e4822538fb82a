// The terminal sends its Ctrl-C to every process in the foreground, children included. So at the
// prompt that key is read like any other, and passed on to this process alone.
#include "port/cli_terminal.h"

#include "port/cli_signals.h"
#include "port/posix/cli_editor.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

enum { CTRL_C = 3 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // for `wake`
static struct {
    pthread_t thread;
    const char *prompt;
    void (*wake)(void *data);
    void *data;
    char *line;
    _Atomic Answer answer;
} question;

static struct termios usual_mode;
static atomic_bool is_mode_changed;

void terminal_restore(void) {
    if (atomic_exchange(&is_mode_changed, false)) tcsetattr(STDIN_FILENO, TCSANOW, &usual_mode);
}

static void take_keys(bool takes_ctrl_z) {
    struct termios mode = usual_mode;
    mode.c_cc[VINTR] = _POSIX_VDISABLE;
    mode.c_cc[VEOL] = CTRL_C; // so that it is read at once
    if (takes_ctrl_z) mode.c_cc[VSUSP] = _POSIX_VDISABLE;
    if (is_mode_changed) tcsetattr(STDIN_FILENO, TCSANOW, &mode);
}

// The shell gets the terminal in its usual mode, and gives it back so.
static void suspend(void) {
    struct termios editing;
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    tcgetattr(STDIN_FILENO, &editing);
    tcsetattr(STDIN_FILENO, TCSANOW, &usual_mode);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    kill(0, SIGTSTP);
    poll(NULL, 0, 20); // another thread may take the signal, a moment later
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    tcsetattr(STDIN_FILENO, TCSANOW, &editing);
}

// Byte by byte, so that what follows the line is left for the script's io.read.
static Answer read_plainly(const char *prompt, char **line) {
    fputs(prompt, stdout);
    fflush(stdout);
    size_t size;
    FILE *text = open_memstream(line, &size);
    if (!text) return ANSWER_END;
    Answer answer = ANSWER_NONE;
    while (!answer) {
        char byte = 0;
        poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
        if (read(STDIN_FILENO, &byte, 1) != 1)
            answer = ANSWER_END;
        else if (byte == '\n' || byte == CTRL_C)
            answer = byte == '\n' ? ANSWER_LINE : ANSWER_CTRL_C;
        else
            fputc(byte, text);
    }
    return fclose(text) == 0 ? answer : ANSWER_END;
}

static void *read_answer(void *unused) {
    take_keys(true); // libedit keeps the mode that it first finds
    bool has_editor = editor_prepare();
    if (!has_editor) take_keys(false);
    Answer answer = has_editor ? editor_read(question.prompt, &question.line, suspend)
                               : read_plainly(question.prompt, &question.line);
    terminal_restore();
    fflush(stdout);
    if (answer == ANSWER_CTRL_C) signals_send_interrupt();
    pthread_mutex_lock(&lock);
    question.answer = answer;
    if (question.wake) question.wake(question.data);
    pthread_mutex_unlock(&lock);
    return unused;
}

bool terminal_ask(const char *prompt, void (*wake)(void *data), void *data) {
    free(question.line);
    question.line = NULL;
    question.prompt = prompt;
    question.wake = wake;
    question.data = data;
    question.answer = ANSWER_NONE;
    is_mode_changed = tcgetattr(STDIN_FILENO, &usual_mode) == 0;

    // No handler may cut the thread's read short. In the background it must still be stopped.
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGTTIN);
    sigdelset(&blocked, SIGTTOU);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool has_started = pthread_create(&question.thread, NULL, read_answer, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

Answer terminal_answer(const char **line) {
    Answer answer = question.answer;
    if (!answer) return ANSWER_NONE;
    pthread_join(question.thread, NULL);
    question.answer = ANSWER_NONE;
    *line = question.line;
    return answer;
}

void terminal_close(void) {
    pthread_mutex_lock(&lock);
    question.wake = NULL;
    pthread_mutex_unlock(&lock);
    terminal_restore();
}

// The console edits lines and keeps their history by itself.
#include "port/cli_terminal.h"

#include <stdio.h>
#include <windows.h>

enum { LONGEST_LINE = 8192, CTRL_D = 4, CTRL_Z = 26 };

static SRWLOCK lock = SRWLOCK_INIT;
static struct {
    void (*wake)(void *data);
    void *data;
    char line[3 * LONGEST_LINE + 1];
    Answer answer;
} question;

static Answer read_line(void) {
    static wchar_t text[LONGEST_LINE];
    CONSOLE_READCONSOLE_CONTROL control = {sizeof control, .dwCtrlWakeupMask = 1 << CTRL_D};
    HANDLE console = GetStdHandle(STD_INPUT_HANDLE);
    DWORD count = 0, mode;
    // A read that Ctrl-C has ended brings nothing, from a console that is still there.
    if (!ReadConsoleW(console, text, LONGEST_LINE, &count, &control) || !count)
        return GetConsoleMode(console, &mode) ? ANSWER_CTRL_C : ANSWER_END;
    if (text[0] == CTRL_D || text[0] == CTRL_Z) return ANSWER_END;
    while (count && text[count - 1] < L' ') count--;
    int size = WideCharToMultiByte(CP_UTF8, 0, text, (int)count, question.line,
                                   sizeof question.line - 1, NULL, NULL);
    question.line[size] = '\0';
    return ANSWER_LINE;
}

static DWORD WINAPI read_answer(void *unused) {
    (void)unused;
    Answer answer = read_line();
    // The signal comes on another thread. It must not find the next entry, and stop that.
    if (answer == ANSWER_CTRL_C) Sleep(100);
    AcquireSRWLockExclusive(&lock);
    question.answer = answer;
    if (question.wake) question.wake(question.data);
    ReleaseSRWLockExclusive(&lock);
    return 0;
}

bool terminal_ask(const char *prompt, void (*wake)(void *data), void *data) {
    fputs(prompt, stdout);
    fflush(stdout);
    question.wake = wake;
    question.data = data;
    return QueueUserWorkItem(read_answer, NULL, WT_EXECUTELONGFUNCTION);
}

Answer terminal_answer(const char **line) {
    AcquireSRWLockExclusive(&lock);
    Answer answer = question.answer;
    question.answer = ANSWER_NONE;
    ReleaseSRWLockExclusive(&lock);
    *line = question.line;
    return answer;
}

void terminal_close(void) {
    AcquireSRWLockExclusive(&lock);
    question.wake = NULL;
    ReleaseSRWLockExclusive(&lock);
}

void terminal_restore(void) {}

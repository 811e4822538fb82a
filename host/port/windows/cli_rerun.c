#include "port/cli_rerun.h"

#include "port/cli_signals.h"
#include "port/system.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdlib.h>
#include <windows.h>

// Names the two handles that a child inherits: the notes, and the event that interrupts it.
#define VARIABLE "LOOPHOST_RERUN"

enum { PIPE_SIZE = 1 << 20, LOOK_MS = 5, KILLED = 128 + 9, LONGEST_PATH = 32768 };

static const SECURITY_ATTRIBUTES INHERITED = {sizeof INHERITED, NULL, TRUE};

static HANDLE share(HANDLE handle) {
    HANDLE self = GetCurrentProcess(), shared = NULL;
    DuplicateHandle(self, handle, self, &shared, 0, TRUE, DUPLICATE_SAME_ACCESS);
    return shared;
}

static HANDLE share_input(void) {
    HANDLE input = (HANDLE)_get_osfhandle(0);
    if (GetFileType(input) == FILE_TYPE_DISK && _lseek(0, 0, SEEK_SET) == 0) return share(input);
    SECURITY_ATTRIBUTES inherited = INHERITED;
    return CreateFileA("NUL", GENERIC_READ, FILE_SHARE_READ, &inherited, OPEN_EXISTING, 0, NULL);
}

static HANDLE start_again(HANDLE output, FILE *notes, HANDLE interrupter) {
    static wchar_t program[LONGEST_PATH];
    HANDLE input = share_input(), shared_notes = share((HANDLE)_get_osfhandle(_fileno(notes)));
    char handles[32];
    snprintf(handles, sizeof handles, "%ld %ld", HandleToLong(shared_notes),
             HandleToLong(interrupter));
    STARTUPINFOW start = {.cb = sizeof start,
                          .dwFlags = STARTF_USESTDHANDLES,
                          .hStdInput = input,
                          .hStdOutput = output,
                          .hStdError = output};
    PROCESS_INFORMATION child = {0};
    if (SetEnvironmentVariableA(VARIABLE, handles) &&
        GetModuleFileNameW(NULL, program, LONGEST_PATH) &&
        CreateProcessW(program, GetCommandLineW(), NULL, NULL, TRUE, 0, NULL, NULL, &start, &child))
        CloseHandle(child.hThread);
    CloseHandle(input);
    CloseHandle(shared_notes);
    return child.hProcess;
}

RerunSide rerun_start(Rerun *rerun, FILE *notes) {
    SECURITY_ATTRIBUTES inherited = INHERITED;
    HANDLE reading, writing;
    errno = EAGAIN;
    if (!CreatePipe(&reading, &writing, &inherited, PIPE_SIZE)) return RERUN_FAILED;
    SetHandleInformation(reading, HANDLE_FLAG_INHERIT, 0);
    HANDLE interrupter = CreateEventA(&inherited, TRUE, FALSE, NULL);
    HANDLE process = start_again(writing, notes, interrupter);
    CloseHandle(writing);
    *rerun = (Rerun){(intptr_t)process, (intptr_t)reading, (intptr_t)interrupter};
    if (process) return RERUN_PARENT;
    CloseHandle(reading);
    CloseHandle(interrupter);
    return RERUN_FAILED;
}

static void CALLBACK on_interrupt(void *data, BOOLEAN has_timed_out) {
    (void)data, (void)has_timed_out;
    signals_send_interrupt();
}

FILE *rerun_inherit(void) {
    const char *handles = getenv(VARIABLE);
    long notes, interrupter;
    if (!handles || sscanf(handles, "%ld %ld", &notes, &interrupter) != 2) return NULL;
    _putenv(VARIABLE "="); // the script's own children are no reruns
    HANDLE wait;
    RegisterWaitForSingleObject(&wait, LongToHandle(interrupter), on_interrupt, NULL, INFINITE,
                                WT_EXECUTEONLYONCE);
    setvbuf(stdout, NULL, _IONBF, 0); // as on a console
    return _fdopen(_open_osfhandle(notes, _O_BINARY), "r+b");
}

// Nothing waits on an anonymous pipe with a time limit, so this looks now and then.
long rerun_read(const Rerun *rerun, char *buffer, size_t size, int ms) {
    HANDLE output = (HANDLE)rerun->output;
    for (int64_t ends_at = system_time() + ms * 1000LL; system_time() <= ends_at;) {
        DWORD count;
        if (!PeekNamedPipe(output, NULL, 0, NULL, &count, NULL)) return 0;
        if (count) return ReadFile(output, buffer, (DWORD)size, &count, NULL) ? (long)count : 0;
        if (WaitForSingleObject((HANDLE)rerun->process, LOOK_MS) != WAIT_TIMEOUT) Sleep(1);
    }
    return -1;
}

void rerun_interrupt(const Rerun *rerun) { SetEvent((HANDLE)rerun->interrupter); }

int rerun_end(const Rerun *rerun, bool kills) {
    HANDLE process = (HANDLE)rerun->process;
    DWORD status = KILLED;
    if (kills) TerminateProcess(process, KILLED);
    WaitForSingleObject(process, INFINITE);
    GetExitCodeProcess(process, &status);
    CloseHandle(process);
    CloseHandle((HANDLE)rerun->output);
    CloseHandle((HANDLE)rerun->interrupter);
    return (int)status;
}

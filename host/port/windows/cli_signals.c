// Windows tells of Ctrl-C on a new thread, which stops the main one while the handler runs.
#include "port/cli_signals.h"

#include "port/system.h"

#include <signal.h>
#include <stdbool.h>
#include <windows.h>

static SRWLOCK lock = SRWLOCK_INIT;
static SignalHandler *current_handler;
static volatile bool signals_end_reads;
static HANDLE main_thread;
static DWORD main_thread_id;
static PTP_TIMER alarm_timer;

static void CALLBACK on_alarm(PTP_CALLBACK_INSTANCE instance, void *data, PTP_TIMER timer);

// The timer starts a thread, so it is made only when it is needed.
void signals_set_alarm(unsigned seconds) {
    AcquireSRWLockExclusive(&lock);
    if (!alarm_timer) alarm_timer = CreateThreadpoolTimer(on_alarm, NULL, NULL);
    ReleaseSRWLockExclusive(&lock);
    if (!alarm_timer) return;
    ULARGE_INTEGER due = {.QuadPart = (ULONGLONG)(-10000000LL * seconds)}; // relative, in 100 ns
    SetThreadpoolTimer(alarm_timer, seconds ? &(FILETIME){due.LowPart, due.HighPart} : NULL, 0, 0);
}

static void deliver(Signal signal) {
    AcquireSRWLockExclusive(&lock);
    if (!current_handler) signals_die(signal);
    bool is_paused = system_pause_thread(main_thread_id);
    unsigned seconds = current_handler(signal);
    if (is_paused) system_resume_thread(main_thread_id);
    ReleaseSRWLockExclusive(&lock);
    if (seconds) signals_set_alarm(seconds);
}

// A blocked io.read returns to Lua, where an interrupt can reach it. A console sees to that itself.
static void deliver_and_end_reading(Signal signal) {
    deliver(signal);
    if (signal != SIGNAL_ALARM && !signals_end_reads) return;
    HANDLE input = GetStdHandle(STD_INPUT_HANDLE);
    if (GetFileType(input) == FILE_TYPE_PIPE) CancelIoEx(input, NULL);
}

static void CALLBACK on_alarm(PTP_CALLBACK_INSTANCE instance, void *data, PTP_TIMER timer) {
    (void)instance, (void)data, (void)timer;
    deliver_and_end_reading(SIGNAL_ALARM);
}

static BOOL WINAPI on_console_event(DWORD event) {
    bool is_key = event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
    deliver_and_end_reading(is_key ? SIGNAL_INTERRUPT : SIGNAL_HANGUP);
    if (!is_key) Sleep(INFINITE); // the process would end as soon as this returns
    return TRUE;
}

// See output_unlock.
static void on_lost_reader(int number) {
    signal(number, on_lost_reader);
    deliver(SIGNAL_PIPE);
}

// The newest console handler is asked first, so libuv's, for a script's own, must come after ours.
void signals_settle(void) {
    main_thread_id = GetCurrentThreadId();
    main_thread = OpenThread(THREAD_TERMINATE, FALSE, main_thread_id); // to cancel its writes
    SetConsoleCtrlHandler(on_console_event, TRUE);
    signal(SIGTERM, on_lost_reader);
}

void signals_catch(SignalHandler *handler, bool ends_reads) {
    signals_end_reads = ends_reads;
    AcquireSRWLockExclusive(&lock);
    current_handler = handler;
    ReleaseSRWLockExclusive(&lock);
}

void signals_send_interrupt(void) { deliver_and_end_reading(SIGNAL_INTERRUPT); }

void signals_unblock_output(void) { CancelSynchronousIo(main_thread); }

// ExitProcess takes locks, which the main thread may hold while it stands still.
void signals_die(Signal signal) {
    for (;;) TerminateProcess(GetCurrentProcess(), 128 + (UINT)signal);
}

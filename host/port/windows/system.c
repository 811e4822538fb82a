#include "port/system.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#define MICROSECONDS 1000000

int64_t system_time(void) {
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return now.QuadPart / rate.QuadPart * MICROSECONDS +
           now.QuadPart % rate.QuadPart * MICROSECONDS / rate.QuadPart;
}

static int64_t to_microseconds(FILETIME time) {
    return ((int64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) / 10;
}

int64_t system_thread_time(void) {
    FILETIME created, ended, kernel = {0}, user = {0};
    GetThreadTimes(GetCurrentThread(), &created, &ended, &kernel, &user);
    return to_microseconds(kernel) + to_microseconds(user);
}

uintptr_t system_thread_id(void) { return GetCurrentThreadId(); }

bool system_pause_thread(uintptr_t id) {
    if (id == system_thread_id()) return true;
    DWORD rights = THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | THREAD_QUERY_LIMITED_INFORMATION;
    HANDLE thread = OpenThread(rights, FALSE, (DWORD)id);
    if (!thread) return false;
    // The number of a thread that has ended may have gone to another process.
    bool paused =
        GetProcessIdOfThread(thread) == GetCurrentProcessId() && SuspendThread(thread) != (DWORD)-1;
    // SuspendThread only asks. Reading the registers waits until the thread has stopped.
    CONTEXT registers = {.ContextFlags = CONTEXT_CONTROL};
    if (paused) GetThreadContext(thread, &registers);
    CloseHandle(thread);
    return paused;
}

void system_resume_thread(uintptr_t id) {
    if (id == system_thread_id()) return;
    HANDLE thread = OpenThread(THREAD_SUSPEND_RESUME, FALSE, (DWORD)id);
    ResumeThread(thread);
    CloseHandle(thread);
}

void system_sleep(int64_t span) {
    Sleep((DWORD)(((span < LONGEST_SLEEP ? span : LONGEST_SLEEP) + 999) / 1000));
}

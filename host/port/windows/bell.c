#include "port/bell.h"

#include "port/system.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

void bell_init(Bell *bell) { bell->event = CreateEventW(NULL, FALSE, FALSE, NULL); }

void bell_destroy(Bell *bell) {
    if (bell->event) CloseHandle(bell->event);
}

void bell_ring(Bell *bell) { SetEvent(bell->event); }

void bell_wait(Bell *bell, int64_t span) {
    if (span > LONGEST_SLEEP) span = LONGEST_SLEEP;
    if (bell->event)
        WaitForSingleObject(bell->event, (DWORD)((span + 999) / 1000));
    else
        system_sleep(span < SHORT_SLEEP ? span : SHORT_SLEEP);
}

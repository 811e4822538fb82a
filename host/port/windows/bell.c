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

bool bell_pipe_open(BellPipe *bell) { return bell->is_open; }
void bell_pipe_close(BellPipe *bell) { (void)bell; }
void bell_pipe_ring(const BellPipe *bell) { (void)bell; }
void bell_pipe_drain(const BellPipe *bell) { (void)bell; }

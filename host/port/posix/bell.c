#include "port/bell.h"

#include "port/system.h"

#include <fcntl.h>
#include <unistd.h>

#define MICROSECONDS 1000000

bool bell_pipe_open(BellPipe *bell) {
    int ends[2];
    if (pipe(ends) != 0) return false;
    for (int i = 0; i < 2; i++) {
        fcntl(ends[i], F_SETFD, FD_CLOEXEC);
        fcntl(ends[i], F_SETFL, O_NONBLOCK);
    }
    *bell = (BellPipe){true, ends[0], ends[1]};
    return true;
}

void bell_pipe_close(BellPipe *bell) {
    if (!bell->is_open) return;
    bell->is_open = false;
    close(bell->writer);
    close(bell->reader);
}

void bell_pipe_ring(const BellPipe *bell) {
    // A write fails only when the pipe is full, and so readable already.
    if (bell->is_open) (void)!write(bell->writer, "", 1);
}

void bell_pipe_drain(const BellPipe *bell) {
    char rings[64];
    while (bell->is_open && read(bell->reader, rings, sizeof rings) == sizeof rings) continue;
}

#ifdef __APPLE__ // where sem_init always fails

#include <mach/mach.h>

void bell_init(Bell *bell) {
    atomic_init(&bell->has_rung, false);
    if (semaphore_create(mach_task_self(), &bell->semaphore, SYNC_POLICY_FIFO, 0) != KERN_SUCCESS)
        bell->semaphore = SEMAPHORE_NULL;
}

void bell_destroy(Bell *bell) { semaphore_destroy(mach_task_self(), bell->semaphore); }

void bell_ring(Bell *bell) {
    // A loop that never sleeps would let the rings pile up.
    if (!atomic_exchange(&bell->has_rung, true)) semaphore_signal(bell->semaphore);
}

void bell_wait(Bell *bell, int64_t span) {
    if (span > LONGEST_SLEEP) span = LONGEST_SLEEP;
    mach_timespec_t length = {span / MICROSECONDS, span % MICROSECONDS * 1000};
    if (bell->semaphore == SEMAPHORE_NULL)
        system_sleep(span < SHORT_SLEEP ? span : SHORT_SLEEP);
    else if (semaphore_timedwait(bell->semaphore, length) == KERN_SUCCESS)
        atomic_exchange(&bell->has_rung, false); // a read too, to see what the last ringer wrote
}

#else

#include <time.h>

void bell_init(Bell *bell) { sem_init(&bell->rings, 0, 0); }
void bell_destroy(Bell *bell) { sem_destroy(&bell->rings); }

#if defined(__EMSCRIPTEN__) && !defined(__EMSCRIPTEN_PTHREADS__) // no one could ring in a sleep

void bell_ring(Bell *bell) { (void)bell; }

void bell_wait(Bell *bell, int64_t span) {
    (void)bell;
    system_sleep(span < SHORT_SLEEP ? span : SHORT_SLEEP);
}

#else

void bell_ring(Bell *bell) {
    // A loop that never sleeps would let the rings pile up.
    int rings = 0;
    sem_getvalue(&bell->rings, &rings);
    if (rings <= 0) sem_post(&bell->rings);
}

static struct timespec time_after(clockid_t clock, int64_t span) {
    struct timespec now;
    clock_gettime(clock, &now);
    span = (span < LONGEST_SLEEP ? span : LONGEST_SLEEP) + (now.tv_nsec + 999) / 1000;
    return (struct timespec){.tv_sec = now.tv_sec + span / MICROSECONDS,
                             .tv_nsec = span % MICROSECONDS * 1000};
}

void bell_wait(Bell *bell, int64_t span) {
#if defined(__USE_GNU) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 30)
    struct timespec until = time_after(CLOCK_MONOTONIC, span);
    sem_clockwait(&bell->rings, CLOCK_MONOTONIC, &until);
#else
    // musl turns this back into a span at once, so that setting the date does not stretch it.
    struct timespec until = time_after(CLOCK_REALTIME, span);
    sem_timedwait(&bell->rings, &until);
#endif
}

#endif
#endif

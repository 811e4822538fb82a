// Linked into the programs that ThreadSanitizer watches.
#undef _FORTIFY_SOURCE
#ifndef _GNU_SOURCE
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)
#endif
#include <dlfcn.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-reserved-identifier)

// libuv closes descriptors by a raw system call, which the sanitizer does not see. It would take
// another thread's new descriptor of the same number for the old one.
__attribute__((visibility("default"))) long syscall(long number, ...) {
    long words[6];
    va_list rest;
    va_start(rest, number);
    for (int i = 0; i < 6; i++) words[i] = va_arg(rest, long);
    va_end(rest);
    if (number == SYS_close) return close((int)words[0]);
    long (*real)(long number, ...);
    *(void **)&real = dlsym(RTLD_NEXT, "syscall");
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

// The thread that reads /proc has a table of descriptors to itself, whose numbers are not ours.
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void) {
    return "race:processes_list\nrace:process_variables\n";
}

// It follows longjmp, but not the checked one that Debian's Lua calls, and would keep the frames
// that each yield leaves.
__attribute__((visibility("default"))) void __longjmp_chk(jmp_buf target, int value) {
    longjmp(target, value);
}

// NOLINTEND(bugprone-reserved-identifier)

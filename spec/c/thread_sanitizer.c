// Linked into the programs that ThreadSanitizer watches.
#undef _FORTIFY_SOURCE
#include <setjmp.h>

// NOLINTBEGIN(bugprone-reserved-identifier)

// libuv closes descriptors by a raw system call, which the sanitizer does not see. It then takes
// another thread's new descriptor of the same number for the old one. Nor does it know that the
// thread which reads /proc has a table of descriptors to itself, whose numbers are not ours.
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void) {
    return "race:^epoll_ctl$\nrace:processes_list\nrace:process_variables\n";
}

// It follows longjmp, but not the checked one that Debian's Lua calls, and would keep the frames
// that each yield leaves.
__attribute__((visibility("default"))) void __longjmp_chk(jmp_buf target, int value) {
    longjmp(target, value);
}

// NOLINTEND(bugprone-reserved-identifier)

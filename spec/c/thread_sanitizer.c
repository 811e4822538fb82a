// Linked into the programs that ThreadSanitizer watches. It follows longjmp, but not the checked
// one that Debian's Lua calls, and would keep the frames that each yield leaves.
#undef _FORTIFY_SOURCE
#include <setjmp.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier)
__attribute__((visibility("default"))) void __longjmp_chk(jmp_buf target, int value) {
    longjmp(target, value);
}

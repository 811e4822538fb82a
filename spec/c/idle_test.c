// What the loop costs when it has nothing to do, and after work has come and gone.
#include "host.h"

#if __has_include(<linux/seccomp.h>) && defined(__linux__)
#define HAS_SECCOMP
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <malloc.h>
#ifdef _WIN32
#define malloc_usable_size(block) ((block) ? _msize(block) : 0)
#endif

static long allocations, bytes_in_use;

// This program is linked with --wrap, so that these see every allocation of the library's.
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);
void __real_free(void *block);

static void *counted(void *block) {
    allocations++;
    bytes_in_use += malloc_usable_size(block);
    return block;
}

void *__wrap_malloc(size_t size) { return counted(__real_malloc(size)); }
void *__wrap_calloc(size_t count, size_t size) { return counted(__real_calloc(count, size)); }

void *__wrap_realloc(void *block, size_t size) {
    bytes_in_use -= malloc_usable_size(block);
    return counted(__real_realloc(block, size));
}

void __wrap_free(void *block) {
    bytes_in_use -= malloc_usable_size(block);
    __real_free(block);
}

static void *allocate_for_lua(void *user, void *block, size_t old_size, size_t size) {
    (void)user, (void)old_size;
    if (size) return __wrap_realloc(block, size);
    __wrap_free(block);
    return NULL;
}

static host *open_counted(lh_clock clock, double watchdog_ms) {
    host *h = open_host((lh_config){.clock = clock, .watchdog_ms = watchdog_ms});
    lua_setallocf(h->L, allocate_for_lua, NULL);
    return h;
}

static void idle_frames(host *h) {
    for (int frame = 0; frame < 1000; frame++) {
        lh_advance(h->loop, 1000.0 / 60);
        lh_frame(h->loop);
        lh_step(h->loop, frame % 2 ? &(lh_budget){.ms = 2} : NULL);
        lh_timeout(h->loop);
    }
}

// Gives `test` loops that have nothing to do, with and without work that is due later.
static void with_idle_loops(void (*test)(host *h)) {
    for (int i = 0; i < 8; i++) {
        host *h = open_counted(i & 1 ? LH_CLOCK_REAL : LH_CLOCK_HOST, i & 2 ? 100 : 0);
        if (i & 4) {
            lh_hold(h->loop, "thread", NO_CALLBACK);
            SCRIPT(h, "loophost.scope():run(async(function() await(Promise.delay(1e7)) end))");
        }
        CHECK_EQUAL(lh_step(h->loop, NULL), i & 4 ? LH_WAITING : LH_IDLE);
        test(h);
        CLOSE(h);
    }
}

static void check_no_allocation(host *h) {
    allocations = 0;
    idle_frames(h);
    CHECK_EQUAL(allocations, 0);
    SCRIPT(h, "return {}");
    CHECK(allocations > 0);
}

static void an_idle_step_allocates_nothing(void) { with_idle_loops(check_no_allocation); }

#ifdef HAS_SECCOMP
enum { SILENT, MADE_A_CALL, NO_FILTER };

static void on_system_call(int number) {
    (void)number;
    syscall(SYS_exit_group, MADE_A_CALL); // NOLINT(bugprone-signal-handler): sanitizers hook _exit
}

// Runs `work` in a child in which any system call traps. Reading the clock is let through: that is
// one only on a machine whose clock cannot be read from user space.
static int run_without_system_calls(void (*work)(host *h), host *h) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    pid_t child = fork();
    if (child == 0) {
        signal(SIGSYS, on_system_call);
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
            _exit(NO_FILTER);
        work(h);
        syscall(SYS_exit_group, SILENT);
    }
    int status;
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void make_a_system_call(host *h) {
    (void)h;
    syscall(SYS_getppid);
}

static void check_no_system_call(host *h) {
    CHECK_EQUAL(run_without_system_calls(idle_frames, h), SILENT);
}

static void an_idle_step_makes_no_system_call(void) {
    CHECK_EQUAL(run_without_system_calls(make_a_system_call, NULL), MADE_A_CALL);
    with_idle_loops(check_no_system_call);
}

static bool can_trap_calls(void) {
    return run_without_system_calls(make_a_system_call, NULL) != NO_FILTER;
}
#else
static void an_idle_step_makes_no_system_call(void) { abort(); }
static bool can_trap_calls(void) { return false; }
#endif

static long bytes_after_cycles(host *h, int thousands) {
    for (int i = 0; i < thousands; i++) {
        SCRIPT(h, "for _ = 1, 1000 do\n"
                  "  local scope <close> = level:run(loophost.scope)\n"
                  "  scope:run(entity)\n"
                  "end");
        play(h, 16);
    }
    lua_gc(h->L, LUA_GCCOLLECT);
    lua_gc(h->L, LUA_GCCOLLECT);
    return bytes_in_use;
}

static int scope_cycles = 50;

static void scopes_that_come_and_go_leave_memory_flat(void) {
    host *h = open_counted(LH_CLOCK_HOST, 0);
    SCRIPT(h, "level, input, never = loophost.scope(), loophost.events(), Promise.withResolvers()\n"
              "entity = async(function()\n"
              "  setInterval(log, 100) requestAnimationFrame(log)\n"
              "  input:addEventListener('key', function() end)\n"
              "  await(never)\n"
              "end)");
    long early = bytes_after_cycles(h, 5);
    long growth = bytes_after_cycles(h, scope_cycles) - early;
    check(HERE, growth < 64 * 1024, "memory grew by %ld bytes", growth);
    CLOSE(h);
}

// An argument sets how many thousand scopes to make.
int main(int argc, char **argv) {
    if (argc > 1) scope_cycles = atoi(argv[1]);
    RUN(an_idle_step_allocates_nothing);
    RUN_IF(can_trap_calls(), "it needs seccomp", an_idle_step_makes_no_system_call);
    RUN(scopes_that_come_and_go_leave_memory_flat);
    return report();
}

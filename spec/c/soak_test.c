// Long runs. `make soak` gives the argument 1000, which makes each that many times as long.
#include "faults.h"
#include "host.h"

#define ROUNDS 10
#define YEAR_MS (365 * 24 * 3600 * 1000.0)

static long scale = 1;

static void soak_under(lh_profile profile, long jobs) {
    Heap heap = {0};
    host *h = calloc(1, sizeof *h);
    h->L = NEW_STATE(heap_resize, &heap);
    luaL_openlibs(h->L);
    h->loop =
        lh_attach(h->L, &(lh_config){profile, LH_CLOCK_HOST, .on_error = log_error, .user = h});
    SCRIPT(h, "dofile('spec/c/soak_work.lua')");
    size_t warm = 0, most = 0;
    for (int round = 1; round <= ROUNDS; round++) {
        while (global_number(h, "JOBS") < (double)jobs * round / ROUNDS && !*h->log) {
            lh_post(h->loop, (lh_callback){0});
            lh_clear(h->loop, lh_hold(h->loop, "hold", note(h, "cancelled")));
            play(h, 1);
        }
        lua_gc(h->L, LUA_GCCOLLECT);
        if (round <= 2 && heap.bytes > warm) warm = heap.bytes;
        if (heap.bytes > most) most = heap.bytes;
    }
    if (scale > 1)
        printf("%ld jobs: %zu bytes when warm, %zu at most\n", (long)global_number(h, "JOBS"), warm,
               most);
    check(HERE, most < warm + 100000, "%zu bytes have grown to %zu", warm, most);
    const char *wrong = audit(h->loop);
    check(HERE, !wrong, "%s", wrong);
    CLOSE(h);
    CHECK_EQUAL(heap.bytes, 0);
}

static void mixed_jobs_leave_memory_flat(void) {
    soak_under(LH_PROFILE_NODE, 100000 * scale);
    soak_under(LH_PROFILE_NODE10, 10000 * scale);
    soak_under(LH_PROFILE_BROWSER, 10000 * scale);
}

// The timeouts lie on both sides of where 32 bits of milliseconds overflow.
static host *start_year(lh_clock clock, double period) {
    host *h = open_on(clock);
    lua_pushnumber(h->L, period);
    lua_setglobal(h->L, "period");
    SCRIPT(h, "ticks = 0\n"
              "local interval = setInterval(function()\n"
              "  ticks = ticks + 1\n"
              "  assert(loophost.now() == ticks * period)\n"
              "end, period)\n"
              "for _, ms in ipairs({ 2 ^ 31 - 1, 2 ^ 31, 2 ^ 32, 2 ^ 32 + 1 }) do\n"
              "  setTimeout(function() log(loophost.now()) end, ms)\n"
              "end\n"
              "setTimeout(setImmediate, 365 * 24 * 3600 * 1000, clearInterval, interval)");
    return h;
}

static void end_year(host *h, double period) {
    CHECK_LOG(h, "2147483647 | 2147483648 | 4294967296 | 4294967297");
    CHECK_EQUAL(global_number(h, "ticks"), YEAR_MS / period);
    CHECK_EQUAL(lh_now(h->loop), YEAR_MS);
    CLOSE(h);
}

static void a_virtual_year_keeps_time(void) {
    double period = 1000000.0 / (double)scale;
    host *h = start_year(LH_CLOCK_VIRTUAL, period);
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    end_year(h, period);
}

static void a_year_of_uneven_frames_keeps_time(void) {
    double period = 1000000.0 / (double)scale;
    host *h = start_year(LH_CLOCK_HOST, period);
    for (long frame = 0; frame < 3 * (long)(YEAR_MS / period); frame++) play(h, period / 3);
    end_year(h, period);
}

int main(int argc, char **argv) {
    if (argc > 1) scale = strtol(argv[1], NULL, 10);
    RUN(mixed_jobs_leave_memory_flat);
    RUN(a_virtual_year_keeps_time);
    RUN(a_year_of_uneven_frames_keeps_time);
    return report();
}

// What a game pays for 10,000 scripted entities that each wake every frame, how far a step runs
// past its budget, and what the watchdog costs. Usage: entities [FRAMES]
#include <lauxlib.h>
#include <loophost.h>
#include <lualib.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

enum { ENTITIES = 10000, ROUNDS = 5, FRAME_MS = 16, BUDGET_MS = 2, WATCHDOG_MS = 1000 };

// A script gets the number of entities, and adds 1 to `wakes` each time that one wakes.
typedef struct form {
    const char *name, *source;
} form;

#define EACH(body)                                                                                 \
    "local loophost, wakes = require('loophost'), 0\n"                                             \
    "local scope, nextFrame = loophost.scope, loophost.nextFrame\n"                                \
    "function count() return wakes end\n"                                                          \
    "local all = {}\n"                                                                             \
    "for i = 1, ... do " body " end\n"
#define ASYNC(wait)                                                                                \
    EACH("all[i] = scope()\n"                                                                      \
         "all[i]:run(async(function() while true do await(" wait ") wakes = wakes + 1 end end))")

static const form forms[] = {
    {"bare Lua: resume coroutines",
     EACH("local yield = coroutine.yield\n"
          "all[i] = coroutine.create(function()\n"
          "  while true do wakes = wakes + 1 yield() end\n"
          "end)") "local resume = coroutine.resume\n"
                  "function bare() for i = 1, #all do resume(all[i]) end end"},
    {"requestAnimationFrame callback",
     EACH("local function wake() wakes = wakes + 1 requestAnimationFrame(wake) end\n"
          "requestAnimationFrame(wake)")},
    {"async in a scope: loophost.nextFrame", ASYNC("nextFrame()")},
    {"async in a scope: Promise.delay", ASYNC("Promise.delay(16)")},
    {"async in a scope: its own frame promise", ASYNC("Promise.new(requestAnimationFrame)")},
};
enum { FORMS = sizeof forms / sizeof *forms, FIRST_ASYNC = 2 };

static const form tight_loop = {
    "one callback of pure arithmetic",
    "local wakes, entities = 0, ...\n"
    "function count() return wakes end\n"
    "setInterval(function()\n"
    "  local x = 0\n"
    "  for i = 1, 20 * entities do x = x + i % 7 end\n"
    "  wakes = wakes + entities\n"
    "end, 16)",
};

static int frames = 100;

static void fail(const char *message) {
    fprintf(stderr, "entities: %s\n", message);
    exit(1);
}

static void on_error(void *user, const lh_error *error) {
    (void)user;
    fail(error->message);
}

static double ms_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static lua_State *start(const form *form, int entities, double watchdog_ms) {
    lua_State *L = lh_new_state();
    luaL_openlibs(L);
    lh_config config = {.clock = LH_CLOCK_HOST, .watchdog_ms = watchdog_ms, .on_error = on_error};
    if (!lh_attach(L, &config) || luaL_loadstring(L, form->source)) fail("cannot start");
    lua_pushinteger(L, entities);
    if (lua_pcall(L, 1, 0, 0)) fail(lua_tostring(L, -1));
    return L;
}

static lh_status play(lh_loop *loop, const lh_budget *budget) {
    lh_advance(loop, FRAME_MS);
    lh_frame(loop);
    return lh_step(loop, budget);
}

// CPU milliseconds a frame, with the collector at its defaults.
static double time_frames(const form *form, double watchdog_ms) {
    lua_State *L = start(form, ENTITIES, watchdog_ms);
    lh_loop *loop = lh_get(L);
    bool bare = lua_getglobal(L, "bare") == LUA_TFUNCTION;
    double began = ms_on(CLOCK_THREAD_CPUTIME_ID);
    for (int frame = 0; frame < frames; frame++) {
        if (bare) {
            lua_pushvalue(L, -1);
            lua_call(L, 0, 0);
        } else {
            play(loop, NULL);
        }
    }
    double ms = (ms_on(CLOCK_THREAD_CPUTIME_ID) - began) / frames;
    lua_getglobal(L, "count");
    lua_call(L, 0, 1);
    if (lua_tointeger(L, -1) != (lua_Integer)ENTITIES * frames) fail("an entity missed a frame");
    lua_close(L);
    return ms;
}

static void report_frames(void) {
    double plain[FORMS + 1], guarded[FORMS + 1];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i <= FORMS; i++) {
            const form *form = i < FORMS ? &forms[i] : &tight_loop;
            plain[i] = fmin(time_frames(form, 0), round ? plain[i] : INFINITY);
            if (i) guarded[i] = fmin(time_frames(form, WATCHDOG_MS), round ? guarded[i] : INFINITY);
        }
    }
    printf("%d entities, best of %d rounds of %d frames\n", ENTITIES, ROUNDS, frames);
    printf("%-42s %10s %8s %14s\n", "", "ms a frame", "x bare", "x by watchdog");
    printf("%-42s %10.3f\n", forms[0].name, plain[0]);
    for (int i = 1; i < FORMS; i++)
        printf("%-42s %10.3f %8.2f %14.2f\n", forms[i].name, plain[i], plain[i] / plain[0],
               guarded[i] / plain[i]);
    printf("%-42s %10.3f %8s %14.2f\n", tight_loop.name, plain[FORMS], "",
           guarded[FORMS] / plain[FORMS]);
}

static int by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static long preemptions(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nivcsw;
}

// `collector` is the mode that it runs in, or LUA_GCSTOP to run it only between steps.
static void report_overrun(const form *form, const char *name, int collector) {
    lua_State *L = start(form, 5 * ENTITIES, 0);
    lh_loop *loop = lh_get(L);
    lua_gc(L, collector, 0, 0, 0);
    int steps = 10 * frames, kept = 0;
    double *overruns = malloc(steps * sizeof *overruns);
    for (int step = 0; step < steps; step++) {
        long before = preemptions();
        double began = ms_on(CLOCK_MONOTONIC);
        lh_status status = play(loop, &(lh_budget){.ms = BUDGET_MS});
        double overrun = ms_on(CLOCK_MONOTONIC) - began - BUDGET_MS;
        // A step in which the system ran another program says nothing about the loop.
        if (status == LH_BUSY && preemptions() == before) overruns[kept++] = overrun;
        if (collector == LUA_GCSTOP && step % 50 == 49) lua_gc(L, LUA_GCCOLLECT);
    }
    qsort(overruns, kept, sizeof *overruns, by_size);
    if (kept)
        printf("%-42s %10.4f %8.4f %8.3f %5d\n", name, overruns[kept / 2],
               overruns[kept * 99 / 100], overruns[kept - 1], kept);
    free(overruns);
    lua_close(L);
}

int main(int argc, char **argv) {
    if (argc > 1 && (frames = atoi(argv[1])) < 1) fail("FRAMES must be a positive number");
    report_frames();

    printf("\nms past a budget of %d ms, with %d async entities\n", BUDGET_MS, 5 * ENTITIES);
    printf("%-42s %10s %8s %8s %5s\n", "", "median", "99th", "worst", "steps");
    for (const form *form = &forms[FIRST_ASYNC]; form < forms + FORMS; form++) {
        puts(form->name);
        report_overrun(form, "  the loop alone: collector between steps", LUA_GCSTOP);
        report_overrun(form, "  with the incremental collector", LUA_GCINC);
        report_overrun(form, "  with the generational collector", LUA_GCGEN);
    }
    return 0;
}

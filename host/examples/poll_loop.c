// loophost inside a program's own poll() loop, with slow work on a worker thread.
//
//     echo 100 1000000 | build/examples/poll_loop host/examples/poll_loop.lua
#include <limits.h>
#include <loophost.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

typedef struct app {
    lh_loop *loop;
    int wake;     // readable when the worker has posted
    int jobs[2];  // a pipe of job pointers, to the worker
    lh_id input;  // keeps the loop alive until standard input ends
    int failures; // errors that the script did not handle
} app;

typedef struct job {
    lh_id promise;
    lua_Integer limit, primes;
} job;

static const lh_callback no_callback = {NULL, NULL, NULL};

static bool is_prime(lua_Integer n) {
    for (lua_Integer divisor = 2; divisor <= n / divisor; divisor++)
        if (n % divisor == 0) return false;
    return true;
}

static void settle(lua_State *L, void *data) {
    job *job = (struct job *)data;
    lua_pushinteger(L, job->primes);
    lh_resolve(lh_get(L), L, job->promise, 1);
}

static void *work(void *data) {
    app *app = (struct app *)data;
    job *job;
    while (read(app->jobs[0], &job, sizeof job) > 0) {
        for (lua_Integer n = 2; n < job->limit; n++) job->primes += is_prime(n);
        lh_callback result = {settle, free, job};
        lh_post(app->loop, result);
    }
    return NULL;
}

// countPrimes(limit), for scripts: a promise of the number of primes below the limit.
static int count_primes(lua_State *L) {
    app *app = (struct app *)lua_touserdata(L, lua_upvalueindex(1));
    lua_Integer limit = luaL_checkinteger(L, 1);
    lh_id promise = lh_promise(app->loop, L, "countPrimes", no_callback);
    job *job = promise ? (struct job *)malloc(sizeof *job) : NULL;
    struct job asked = {promise, limit, 0};
    if (job) *job = asked;
    if (job && write(app->jobs[1], &job, sizeof job) > 0) return 1;
    free(job);
    lh_clear(app->loop, promise);
    return luaL_error(L, "cannot start the job");
}

// The event target is at index 1. Returns false at the end of the input.
static bool deliver_input(app *app, lua_State *L) {
    char text[4096];
    ssize_t size = read(STDIN_FILENO, text, sizeof text);
    if (size > 0) {
        lua_pushlstring(L, text, size);
        lh_dispatch(app->loop, L, 1, "data", 1);
    } else {
        lh_dispatch(app->loop, L, 1, "end", 0);
        lh_clear(app->loop, app->input);
    }
    return size > 0;
}

static void run(app *app, lua_State *L) {
    struct pollfd fds[] = {{app->wake, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    eventfd_t wakes;
    while (lh_step(app->loop, NULL) != LH_IDLE) {
        double ms = lh_timeout(app->loop);
        if (poll(fds, 2, ms < 0 ? -1 : (int)ceil(fmin(ms, INT_MAX))) <= 0) continue;
        if (fds[0].revents) eventfd_read(app->wake, &wakes);
        if (fds[1].revents && !deliver_input(app, L)) fds[1].fd = -1;
    }
}

static void wake(void *user) { eventfd_write(((app *)user)->wake, 1); }

static void print_error(void *user, const lh_error *error) {
    ((app *)user)->failures++;
    fprintf(stderr, "%s\n%s\n", error->message, error->traceback);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: poll_loop SCRIPT\n", stderr);
        return 2;
    }
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    static app app;
    static lh_config config;
    config.on_error = print_error;
    config.on_wake = wake;
    config.user = &app;
    app.wake = eventfd(0, 0);
    app.loop = lh_attach(L, &config);
    pthread_t worker;
    if (!app.loop || app.wake < 0 || pipe(app.jobs) || pthread_create(&worker, NULL, work, &app) ||
        !lh_push_events(app.loop, L)) {
        fputs("poll_loop: cannot start\n", stderr);
        return 1;
    }

    if (luaL_loadfile(L, argv[1]) == LUA_OK) {
        lua_pushvalue(L, 1);
        lua_pushlightuserdata(L, &app);
        lua_pushcclosure(L, count_primes, 1);
        lh_main(app.loop, L, 2);
        app.input = lh_hold(app.loop, "stdin", no_callback);
        run(&app, L);
    } else {
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
        app.failures++;
    }

    close(app.jobs[1]);
    pthread_join(worker, NULL);
    lua_close(L);
    return app.failures != 0;
}

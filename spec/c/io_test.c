// I/O in a host that opted in: stepping it, waking it, and freeing the loop under it.
#include "host.h"

#ifdef WITH_IO
#include <dirent.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

static int count_descriptors(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static host *open_with_io(lh_clock clock, const char *script) {
    host *h = open_on(clock);
    CHECK(lh_open_io(h->loop));
    push_chunk(h, script);
    lh_main(h->loop, h->L, 0);
    return h;
}

static int free_loop(lua_State *L) {
    lh_free(upvalue_host(L)->loop);
    return 0;
}

// Opens one of everything, and calls `ready` with calls in flight.
static const char busy_script[] =
    "fs, net = require 'loophost.fs', require 'loophost.net'\n"
    "local process = require 'loophost.process'\n"
    "local stdin = process.stdin\n"
    "server = await(net.listen('127.0.0.1', 0, function(peer) await(peer:read()) end))\n"
    "client, file = await(net.connect(server:address())), await(fs.open('/dev/zero'))\n"
    "child = await(process.spawn({ 'sleep', '60' }, { stdout = 'pipe' }))\n"
    "worker = require('loophost.worker').new('/dev/null')\n"
    "loophost.on('SIGUSR1', log)\n"
    "for _, stream in ipairs { client, file, child.stdout, stdin } do stream:read() end\n"
    "ready()";

static void free_under_io(void) {
    host *h = open_with_io(LH_CLOCK_REAL, busy_script);
    define(h, "ready", free_loop);
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK(waitpid(-1, NULL, WNOHANG) < 0);
    SCRIPT(h, "for _, use in ipairs { client.read, client.close, file.readLine } do\n"
              "  assert(select(2, pcall(use, client)):find('freed'))\n"
              "end\n"
              "assert(not pcall(fs.stat, '/') and not pcall(worker.postMessage, worker))\n"
              "assert(not pcall(server.close, server) and not child:kill())\n"
              "do local closing <close> = client end");
    CLOSE(h);
}

static void freeing_from_a_callback_leaves_nothing(void) {
    free_under_io(); // libuv keeps one pipe for the life of the process
    int before = count_descriptors();
    free_under_io();
    CHECK_EQUAL(count_descriptors(), before);
    struct sigaction action;
    sigaction(SIGUSR1, NULL, &action);
    CHECK(action.sa_handler == SIG_DFL);
}

static void steps_make_progress_on_a_clock_that_stands_still(void) {
    host *h = open_with_io(LH_CLOCK_HOST, "log(await(require('loophost.fs').stat('/')).type)");
    while (lh_step(h->loop, NULL) != LH_IDLE) sleep_ms(1);
    CHECK_LOG(h, "directory");
    CLOSE(h);
}

static void stop_run(lua_State *L, void *h) {
    (void)L;
    lh_stop(((host *)h)->loop);
}

static void *post_later(void *h) {
    sleep_ms(5);
    lh_post(((host *)h)->loop, with_host(h, stop_run));
    return NULL;
}

static void a_post_wakes_a_loop_whose_scripts_use_no_io(void) {
    host *h = open_with_io(LH_CLOCK_REAL, "");
    lh_hold(h->loop, "thread", NO_CALLBACK);
    pthread_t thread;
    pthread_create(&thread, NULL, post_later, h);
    CHECK_EQUAL(lh_run(h->loop), LH_BUSY);
    pthread_join(thread, NULL);
    CLOSE(h);
}

static void ring(void *bell) { eventfd_write(*(int *)bell, 1); }

static void io_wakes_a_host_that_sleeps_by_itself(void) {
    enum { MOST_STEPS = 500, PATIENCE_MS = 5000 };
    int before = count_descriptors(), bell = eventfd(0, 0), steps = 0;
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lh_loop *loop = lh_attach(L, &(lh_config){.on_wake = ring, .user = &bell});
    CHECK(lh_open_io(loop));
    luaL_loadstring(L, "local net, process = require 'loophost.net', require 'loophost.process'\n"
                       "require('loophost').on('SIGUSR1', print)\n"
                       "await(require('loophost.fs').stat('/'))\n"
                       "await(await(process.spawn { 'sleep', '0.05' }):wait())\n"
                       "local server <close> = await(net.listen('127.0.0.1', 0, function(peer)\n"
                       "  await(Promise.delay(5)) peer:write('hi') peer:close() end))\n"
                       "got = await(await(net.connect(server:address())):readAll())");
    lh_main(loop, L, 0);
    while (lh_step(loop, NULL) != LH_IDLE && ++steps < MOST_STEPS) {
        double ms = lh_timeout(loop);
        int wait = ms < 0 ? PATIENCE_MS : ms > 0 ? (int)ms + 1 : 0;
        int rung = poll(&(struct pollfd){bell, POLLIN, 0}, 1, wait);
        if (rung > 0) eventfd_read(bell, &(eventfd_t){0});
        if (rung == 0 && ms < 0) break;
    }
    CHECK(steps < MOST_STEPS);
    CHECK_EQUAL(lua_getglobal(L, "got"), LUA_TSTRING);
    lua_close(L);
    close(bell);
    CHECK_EQUAL(count_descriptors(), before);
}

int main(void) {
    RUN(freeing_from_a_callback_leaves_nothing);
    RUN(steps_make_progress_on_a_clock_that_stands_still);
    RUN(a_post_wakes_a_loop_whose_scripts_use_no_io);
    RUN(io_wakes_a_host_that_sleeps_by_itself);
    return report();
}
#else
int main(void) { return puts("0 passed, 0 failed") < 0; }
#endif

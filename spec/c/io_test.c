// I/O in a host that opted in: stepping it, waking it, and freeing the loop under it.
#include "host.h"

#ifdef WITH_IO
#include <dirent.h>
#include <signal.h>
#include <uv.h>

#ifdef _WIN32
#define BRIEF_CHILD "{ 'cmd', '/c', 'exit' }"
#define READING_CHILD "{ 'cmd' }"
static int count_descriptors(void) { return 0; } // it has no list of them
static bool has_children(void) { return false; }
#else
#include <sys/wait.h>
#define BRIEF_CHILD "{ 'sleep', '0.05' }"
#define READING_CHILD "{ 'cat' }"

static int count_descriptors(void) {
    int count = 0;
    DIR *folder = opendir("/dev/fd");
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

static bool has_children(void) { return waitpid(-1, NULL, WNOHANG) >= 0; }
#endif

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
    "child = await(process.spawn(" READING_CHILD ", { stdin = 'pipe', stdout = 'pipe' }))\n"
    "worker = require('loophost.worker').new('/dev/null')\n"
    "loophost.on('SIGTERM', log)\n"
    "for _, stream in ipairs { client, file, child.stdout, stdin } do stream:read() end\n"
    "ready()";

static void free_under_io(void) {
    host *h = open_with_io(LH_CLOCK_REAL, busy_script);
    define(h, "ready", free_loop);
    CHECK_EQUAL(lh_run(h->loop), LH_IDLE);
    CHECK(!has_children());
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
    CHECK(signal(SIGTERM, SIG_DFL) == SIG_DFL);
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

static void post_later(void *h) {
    sleep_ms(5);
    lh_post(((host *)h)->loop, with_host(h, stop_run));
}

static void a_post_wakes_a_loop_whose_scripts_use_no_io(void) {
    host *h = open_with_io(LH_CLOCK_REAL, "");
    lh_hold(h->loop, "thread", NO_CALLBACK);
    uv_thread_t thread;
    uv_thread_create(&thread, post_later, h);
    CHECK_EQUAL(lh_run(h->loop), LH_BUSY);
    uv_thread_join(&thread);
    CLOSE(h);
}

static void ring(void *bell) { *(atomic_bool *)bell = true; }

static bool is_rung_within(atomic_bool *bell, double ms) {
    for (double end = real_ms() + ms; !*bell && real_ms() < end;) sleep_ms(1);
    return atomic_exchange(bell, false);
}

static void io_wakes_a_host_that_sleeps_by_itself(void) {
    enum { MOST_STEPS = 500, PATIENCE_MS = 5000 };
    int before = count_descriptors(), steps = 0;
    atomic_bool bell = false;
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    lh_loop *loop = lh_attach(L, &(lh_config){.on_wake = ring, .user = &bell});
    CHECK(lh_open_io(loop));
    luaL_loadstring(L, "local net, process = require 'loophost.net', require 'loophost.process'\n"
                       "require('loophost').on('SIGTERM', print)\n"
                       "await(require('loophost.fs').stat('/'))\n"
                       "await(await(process.spawn " BRIEF_CHILD "):wait())\n"
                       "local server <close> = await(net.listen('127.0.0.1', 0, function(peer)\n"
                       "  await(Promise.delay(5)) peer:write('hi') peer:close() end))\n"
                       "got = await(await(net.connect(server:address())):readAll())");
    lh_main(loop, L, 0);
    while (lh_step(loop, NULL) != LH_IDLE && ++steps < MOST_STEPS) {
        double ms = lh_timeout(loop);
        if (!is_rung_within(&bell, ms < 0 ? PATIENCE_MS : ms) && ms < 0) break;
    }
    CHECK(steps < MOST_STEPS);
    CHECK_EQUAL(lua_getglobal(L, "got"), LUA_TSTRING);
    lua_close(L);
    CHECK_EQUAL(count_descriptors(), before);
}

// With no Lua module for sockets, so that it runs on every system.
static void a_socket_of_the_hosts_can_be_waited_for(void) {
    uv_loop_t uv;
    uv_udp_t udp;
    struct sockaddr_in address;
    uv_os_fd_t socket;
    uv_loop_init(&uv);
    uv_udp_init(&uv, &udp);
    uv_ip4_addr("127.0.0.1", 0, &address);
    CHECK_EQUAL(uv_udp_bind(&udp, (struct sockaddr *)&address, 0), 0);
    uv_udp_getsockname(&udp, (struct sockaddr *)&address, &(int){sizeof address});
    uv_fileno((uv_handle_t *)&udp, &socket);
    host *h = open_with_io(LH_CLOCK_REAL, "net = require 'loophost.net'");
    lua_pushinteger(h->L, (lua_Integer)(intptr_t)socket);
    lua_setglobal(h->L, "socket");

    SCRIPT(h, "net.readable(socket):timeout(5):catch(function(err) log(err.code) end)");
    lh_run(h->loop);
    SCRIPT(h, "net.readable(socket):andThen(function() log('ready') end)");
    lh_step(h->loop, NULL);
    uv_buf_t text = uv_buf_init("x", 1);
    uv_udp_try_send(&udp, &text, 1, (struct sockaddr *)&address);
    lh_run(h->loop);
    recv((uv_os_sock_t)socket, (char[1]){0}, 1, 0);
    SCRIPT(h, "net.readable(socket):catch(function(err) log(err.code) end)");
    lh_step(h->loop, NULL);
    uv_close((uv_handle_t *)&udp, NULL);
    uv_run(&uv, UV_RUN_DEFAULT);
    lh_run(h->loop);
    CHECK_LOG(h, "ETIMEDOUT | ready | EBADF");
    CLOSE(h);
    uv_loop_close(&uv);
}

int main(void) {
    RUN(a_socket_of_the_hosts_can_be_waited_for);
    RUN(freeing_from_a_callback_leaves_nothing);
    RUN(steps_make_progress_on_a_clock_that_stands_still);
    RUN(a_post_wakes_a_loop_whose_scripts_use_no_io);
    RUN(io_wakes_a_host_that_sleeps_by_itself);
    return report();
}
#else
int main(void) { return puts("0 passed, 0 failed") < 0; }
#endif

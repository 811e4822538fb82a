#include "cli/input.h"

#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

struct input {
    lh_loop *loop;
    pthread_t thread;
    bool running;
    int requests[2]; // a pipe: a byte asks for a wake-up, and closing it ends the thread
};

static void stop_loop(lua_State *L, void *loop) {
    (void)L;
    lh_stop(loop);
}

static void *watch(void *data) {
    input *in = data;
    struct pollfd fds[] = {{in->requests[0], POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    for (char request; read(in->requests[0], &request, 1) == 1;)
        if (poll(fds, 2, -1) > 0 && fds[1].revents)
            lh_post(in->loop, (lh_callback){.run = stop_loop, .data = in->loop});
    return NULL;
}

static int end_thread(lua_State *L) {
    input *in = lua_touserdata(L, 1);
    if (!in->running) return 0;
    in->running = false;
    close(in->requests[1]);
    pthread_join(in->thread, NULL);
    close(in->requests[0]);
    return 0;
}

// Ctrl-C must land on the loop's thread, so this one blocks every signal.
static int start_thread(input *in) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&in->thread, NULL, watch, in);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

input *input_push(lua_State *L) {
    input *in = lua_newuserdatauv(L, sizeof *in, 0);
    *in = (input){.loop = lh_get(L)};
    // Lua finalizes the newest object first, so the thread ends before the loop is freed.
    luaL_newmetatable(L, "loophost.input");
    lua_pushcfunction(L, end_thread);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);

    int error = pipe2(in->requests, O_CLOEXEC) ? errno : start_thread(in);
    if (error) luaL_error(L, "cannot watch the terminal: %s", strerror(error));
    in->running = true;
    return in;
}

bool input_watch(input *in) { return write(in->requests[1], "", 1) == 1; }

bool input_is_ready(void) { return poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0; }

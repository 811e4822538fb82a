#include "cli/input.h"

#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

struct Input {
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
    Input *input = data;
    struct pollfd fds[] = {{input->requests[0], POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    for (char request; read(input->requests[0], &request, 1) == 1;)
        if (poll(fds, 2, -1) > 0 && fds[1].revents)
            lh_post(input->loop, (lh_callback){.run = stop_loop, .data = input->loop});
    return NULL;
}

static int end_thread(lua_State *L) {
    Input *input = lua_touserdata(L, 1);
    if (!input->running) return 0;
    input->running = false;
    close(input->requests[1]);
    pthread_join(input->thread, NULL);
    close(input->requests[0]);
    return 0;
}

// Ctrl-C must land on the loop's thread, so this one blocks every signal.
static int start_thread(Input *input) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&input->thread, NULL, watch, input);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

Input *input_push(lua_State *L) {
    Input *input = lua_newuserdatauv(L, sizeof *input, 0);
    *input = (Input){.loop = lh_get(L)};
    // Lua finalizes the newest object first, so the thread ends before the loop is freed.
    luaL_newmetatable(L, "loophost.input");
    lua_pushcfunction(L, end_thread);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);

    int error = pipe2(input->requests, O_CLOEXEC) ? errno : start_thread(input);
    if (error) luaL_error(L, "cannot watch the terminal: %s", strerror(error));
    input->running = true;
    return input;
}

bool input_watch(Input *input) { return write(input->requests[1], "", 1) == 1; }

bool input_is_ready(void) { return poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0; }

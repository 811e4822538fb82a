#include "cli/views.h"

#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cli/report.h"

#define VIEW_KEY "loophost.view" // in the registry: what views.start returned

enum { MOST_OUTPUT = 4 << 20, GRACE_MS = 1000 };

static bool reads_script_from_input(const Options *options) {
    const char *script = options->argv[options->script];
    return script ? strcmp(script, "-") == 0 : !options->code[0];
}

void views_keep_input(const Options *options) {
    if (!options->given[OPTION_TRACE] || !reads_script_from_input(options)) return;
    FILE *copy = tmpfile();
    if (!copy) return; // the page then goes without the source
    for (int byte; (byte = getchar()) != EOF;) putc(byte, copy);
    rewind(copy);
    dup2(fileno(copy), STDIN_FILENO);
    fclose(copy);
    clearerr(stdin);
}

// Every run gets the same input: a file from its start, else nothing.
static void become_child(const int ends[2]) {
    if (lseek(STDIN_FILENO, 0, SEEK_SET) < 0 || isatty(STDIN_FILENO)) {
        close(STDIN_FILENO);
        open("/dev/null", O_RDONLY);
    }
    dup2(ends[1], STDOUT_FILENO);
    dup2(ends[1], STDERR_FILENO);
    close(ends[0]); // the other stays, so that the pipe ends only with the process
    setvbuf(stdout, NULL, _IOLBF, 0); // as on a terminal
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

// Pushes what comes from `fd` within `ms`, and says whether its end came too.
static bool push_output(lua_State *L, int fd, int ms) {
    luaL_Buffer output;
    luaL_buffinit(L, &output);
    bool has_ended = false;
    for (double ends_at = now_ms() + ms; !has_ended && luaL_bufflen(&output) <= MOST_OUTPUT;) {
        int left = (int)(ends_at - now_ms() + 1);
        if (left <= 0 || poll(&(struct pollfd){fd, POLLIN, 0}, 1, left) <= 0) break;
        ssize_t size = read(fd, luaL_prepbuffer(&output), LUAL_BUFFERSIZE);
        has_ended = size <= 0;
        if (!has_ended) luaL_addsize(&output, size);
    }
    luaL_pushresult(&output);
    return has_ended;
}

// Pushes why the run is given up. Ctrl-C makes it say where it was, and end its own children.
static void stop_run(lua_State *L, pid_t child, int fd, int ms) {
    bool overflows = lua_rawlen(L, -1) > MOST_OUTPUT;
    kill(child, SIGINT);
    push_output(L, fd, GRACE_MS);
    kill(child, SIGKILL);
    const char *place = strstr(lua_tostring(L, -1), "stack traceback:");
    if (overflows)
        lua_pushfstring(L, "a run printed more than %d MB: does the script end?",
                        MOST_OUTPUT >> 20);
    else
        lua_pushfstring(
            L, "a run took more than %d ms: does the script end? --timeout=MS allows more%s%s", ms,
            place ? "\n" : "", place ? place : "");
    size_t size;
    const char *message = lua_tolstring(L, -1, &size);
    if (message[size - 1] == '\n') lua_pushlstring(L, message, size - 1);
}

// fork(ms) -> nothing in the child; in the parent, all that the child wrote, and its exit status
static int fork_run(lua_State *L) {
    int ms = (int)luaL_checkinteger(L, 1), ends[2], status;
    fflush(NULL);
    signal(SIGCHLD, SIG_DFL); // if it were ignored, there would be no status
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) return luaL_error(L, "cannot start a run: %s", strerror(errno));
    if (child == 0) {
        become_child(ends);
        return 0;
    }
    close(ends[1]);
    bool has_ended = push_output(L, ends[0], ms);
    if (!has_ended) stop_run(L, child, ends[0], ms);
    close(ends[0]);
    waitpid(child, &status, 0);
    if (!has_ended) return lua_error(L);
    lua_pushinteger(L, WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    return 2;
}

static int is_terminal(lua_State *L) {
    lua_pushboolean(L, isatty((int)luaL_checkinteger(L, 1)));
    return 1;
}

static void push_call(lua_State *L, const Options *options) {
    luaL_newlib(L, ((luaL_Reg[]){{"fork", fork_run}, {"isTerminal", is_terminal}, {NULL, NULL}}));
    for (int i = 0; i < OPTION_COUNT; i++) {
        lua_pushstring(L, options->given[i]);
        lua_setfield(L, -2, options_spelling((OptionName)i));
    }
    lua_newtable(L);
    for (int i = 0; options->code[i]; i++) {
        lua_pushstring(L, options->code[i]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "code");
    lua_pushstring(L, reads_script_from_input(options) ? "stdin" : options->argv[options->script]);
    lua_setfield(L, -2, "script");
}

int views_start(lua_State *L, const Options *options) {
    if (!options->has_view) return VIEWS_RUN_SCRIPT;
    int top = lua_gettop(L);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "loophost.views");
    lua_call(L, 1, 1);
    lua_getfield(L, -1, "start");
    push_call(L, options);
    lua_call(L, 1, 1);
    int status = lua_isinteger(L, -1) ? (int)lua_tointeger(L, -1) : VIEWS_RUN_SCRIPT;
    if (status == VIEWS_RUN_SCRIPT) lua_setfield(L, LUA_REGISTRYINDEX, VIEW_KEY);
    lua_settop(L, top);
    return status;
}

// the error to note, or NULL to finish
static int call_view(lua_State *L) {
    const lh_error *error = lua_touserdata(L, 1);
    if (lua_getfield(L, LUA_REGISTRYINDEX, VIEW_KEY) != LUA_TTABLE) return 0;
    if (!error) {
        lua_pushnil(L);
        lua_setfield(L, LUA_REGISTRYINDEX, VIEW_KEY);
    }
    lua_getfield(L, -1, error ? "noteError" : "finish");
    if (error) lua_pushfstring(L, "loophost: %s%s\n", report_prefix(error), error->message);
    lua_call(L, error ? 1 : 0, 0);
    return 0;
}

static bool tell_view(lua_State *L, const lh_error *error) {
    if (!lua_checkstack(L, 2)) return false;
    lua_pushcfunction(L, call_view);
    lua_pushlightuserdata(L, (void *)error);
    if (lua_pcall(L, 1, 0, 0) == LUA_OK) return true;
    if (!error) report_message(lua_isstring(L, -1) ? lua_tostring(L, -1) : "the view failed");
    lua_pop(L, 1);
    return false;
}

void views_note_error(lua_State *L, const lh_error *error) { tell_view(L, error); }

bool views_finish(lua_State *L) { return tell_view(L, NULL); }

#include "io/command.h"

#include "io/stream_state.h"
#include "io/transfer.h"
#include "io/values.h"

#include <limits.h>
#include <string.h>

enum { ARGV = 1, OPTIONS = 2 };

const char *const standard_names[STANDARD_STREAMS] = {"stdin", "stdout", "stderr"};

// The string or number on top of the stack, which came from the argument `arg`.
static char *to_text(lua_State *L, int arg, const char *what) {
    size_t size;
    const char *text = lua_tolstring(L, -1, &size);
    if (!text || strlen(text) != size) {
        luaL_argerror(L, arg, lua_pushfstring(L, "%s must be a string with no zero byte", what));
    }
    return (char *)text;
}

// Pushes a userdata with the list on top of the stack as a C array, and returns that.
static char **to_vector(lua_State *L, int arg, const char *what) {
    lua_Integer count = (lua_Integer)lua_rawlen(L, -1);
    luaL_argcheck(L, count < INT_MAX, arg, "the list is too long");
    char **vector = lua_newuserdatauv(L, ((size_t)count + 1) * sizeof *vector, 1);
    lua_newtable(L); // keeps the strings, whatever becomes of the list
    for (lua_Integer i = 1; i <= count; i++) {
        lua_rawgeti(L, -3, i);
        vector[i - 1] = to_text(L, arg, what);
        lua_rawseti(L, -2, i);
    }
    vector[count] = NULL;
    lua_setiuservalue(L, -2, 1);
    return vector;
}

static char **check_environment(lua_State *L) {
    if (!get_option(L, OPTIONS, "env", LUA_TTABLE)) return NULL;
    int env = lua_gettop(L);
    lua_newtable(L);
    lua_Integer count = 0;
    for (lua_pushnil(L); lua_next(L, env); lua_pop(L, 1)) {
        bool is_name = lua_type(L, -2) == LUA_TSTRING &&
                       strcspn(lua_tostring(L, -2), "=") == lua_rawlen(L, -2);
        luaL_argcheck(L, is_name, OPTIONS,
                      "the keys of env must be names, with no '=' or zero byte");
        const char *value = to_text(L, OPTIONS, "each value of env");
        lua_pushfstring(L, "%s=%s", lua_tostring(L, -2), value);
        lua_rawseti(L, env + 1, ++count);
    }
    return to_vector(L, OPTIONS, "each value of env");
}

// The descriptor of the file on top of the stack, from fs.open or io.open; or -1 if it is none.
static uv_file check_file(lua_State *L, int fd) {
    const luaL_Stream *file = luaL_testudata(L, -1, LUA_FILEHANDLE);
    if (file) {
        luaL_argcheck(L, file->closef, OPTIONS, "the file is closed");
        luaL_argcheck(L, fflush(file->f) == 0, OPTIONS, "the file cannot be flushed");
        return fileno(file->f);
    }
    const Stream *stream = stream_test(L, -1);
    if (!stream) return -1;
    luaL_argcheck(L, !stream->closing && transfer_descriptor(stream) >= 0, OPTIONS,
                  "the stream is not an open file");
    luaL_argcheck(L, stream->flags & (fd == 0 ? STREAM_READS : STREAM_WRITES), OPTIONS,
                  "the file is open in the other direction");
    luaL_argcheck(L, stream->sent == stream->accepted, OPTIONS, "await the file's writes first");
    luaL_argcheck(L, stream->answers == 0 && stream->reads.next == &stream->reads, OPTIONS,
                  "the file has been read from; open it anew");
    return transfer_descriptor(stream);
}

static void check_redirection(lua_State *L, ChildCommand *command, int fd) {
    static const char *const choices[] = {"inherit", "pipe", "ignore", "stdout"};
    if (lua_isnil(L, OPTIONS) || lua_getfield(L, OPTIONS, standard_names[fd]) == LUA_TNIL) return;
    Redirection last = fd == 2 ? TO_STDOUT : TO_NOTHING;
    for (Redirection choice = TO_OURS; choice <= last && lua_isstring(L, -1); choice++) {
        command->wanted[fd] = choice;
        if (strcmp(lua_tostring(L, -1), choices[choice]) == 0) return;
    }
    command->wanted[fd] = TO_FILE;
    command->files[fd] = check_file(L, fd);
    if (command->files[fd] >= 0) return;
    const char *format = "option '%s' must be \"inherit\", \"pipe\", \"ignore\" or an open file";
    luaL_argerror(L, OPTIONS, lua_pushfstring(L, format, standard_names[fd]));
}

ChildCommand command_check(lua_State *L, bool is_run) {
    const char *const names[] = {
        "stdin", "stdout", "stderr", "cwd", "env", is_run ? "input" : "detached", NULL};
    if (!lua_istable(L, ARGV) || lua_rawlen(L, ARGV) == 0) {
        luaL_argerror(L, ARGV, "expected a program and its arguments, such as {\"ls\", \"-l\"}");
    }
    // Promise.map adds an index, which is no option.
    check_no_more(L, lua_isinteger(L, OPTIONS) ? ARGV : OPTIONS);
    if (lua_isinteger(L, OPTIONS)) lua_settop(L, ARGV);
    lua_settop(L, OPTIONS);
    luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
    check_options(L, OPTIONS, names);
    for (lua_pushnil(L); lua_next(L, ARGV); lua_pop(L, 1)) {
        luaL_argcheck(L, lua_type(L, -2) != LUA_TSTRING, ARGV, "options go in a second table");
    }
    lua_pushvalue(L, ARGV);
    ChildCommand command = {.options.args = to_vector(L, ARGV, "each argument")};
    command.options.file = command.options.args[0];
    luaL_argcheck(L, !program_needs_shell(command.options.file), ARGV,
                  "a batch file would run its arguments as commands; if you trust them, "
                  "put \"cmd\", \"/c\" before its name");
    command.options.env = check_environment(L);
    if (get_option(L, OPTIONS, "cwd", LUA_TSTRING))
        command.options.cwd = to_text(L, OPTIONS, "cwd");
    if (is_run) {
        if (get_option(L, OPTIONS, "input", LUA_TSTRING))
            command.input = lua_tolstring(L, -1, &command.input_size);
        command.wanted[0] = command.input ? TO_PIPE : TO_NOTHING;
        command.wanted[1] = command.wanted[2] = TO_PIPE;
    } else if (get_option(L, OPTIONS, "detached", LUA_TBOOLEAN) && lua_toboolean(L, -1)) {
        command.options.flags = UV_PROCESS_DETACHED;
        // Whoever reads our output would else wait for the child's end too.
        for (int fd = 0; fd < STANDARD_STREAMS; fd++) command.wanted[fd] = TO_NOTHING;
    }
    for (int fd = 0; fd < STANDARD_STREAMS; fd++) check_redirection(L, &command, fd);
    luaL_argcheck(L, !command.input || command.wanted[0] == TO_PIPE, OPTIONS,
                  "give either 'input' or 'stdin'");
    return command;
}

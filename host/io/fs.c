// loophost.fs: a row of a table for each function, and the arguments and results that they share.
#include "io/file_call.h"
#include "io/files.h"
#include "io/stream.h"
#include "io/values.h"
#include "io/watch.h"
#include "port/file.h"

#include <string.h>

// ---- Arguments ----

// A bit for each of `option_names`.
enum { RECURSIVE = 1, FORCE = 2, ATOMIC = 4, MODE = 8, OPTION_COUNT = 4 };
static const char *const option_names[OPTION_COUNT] = {"recursive", "force", "atomic", "mode"};

// The permissions at `index`: a number, or its octal digits as text. Errors blame argument `arg`.
static int check_mode(lua_State *L, int index, int arg) {
    lua_Integer mode = -1;
    if (lua_type(L, index) == LUA_TSTRING) {
        const char *digits = lua_tostring(L, index);
        size_t count = strspn(digits, "01234567");
        if (count > 0 && count == lua_rawlen(L, index)) mode = strtol(digits, NULL, 8);
    } else if (lua_isinteger(L, index)) {
        mode = lua_tointeger(L, index);
        // Lua has no octal numerals. As bits, 600 or 755 would lock the file's own owner out.
        if (mode >= 01000 && mode <= 777) mode = -1;
    }
    luaL_argcheck(L, mode >= 0 && mode <= 07777, arg,
                  "a mode is octal: write \"644\", in quotes, or tonumber(\"644\", 8)");
    return (int)mode;
}

// Reads the options at `arg`, of which those in `allowed` may be there.
static void read_options(lua_State *L, int arg, int allowed, CallArguments *arguments) {
    // Promise.map adds an index, but a number for mkdir would be meant as its mode.
    if (lua_isnoneornil(L, arg) || (lua_isinteger(L, arg) && !(allowed & MODE))) return;
    luaL_argcheck(L, !lua_isnumber(L, arg) || !(allowed & MODE), arg,
                  "a mode goes in the table of options: { mode = \"600\" }");
    const char *names[OPTION_COUNT + 1] = {0};
    for (int i = 0, count = 0; i < OPTION_COUNT; i++) {
        if (allowed & 1 << i) names[count++] = option_names[i];
    }
    check_options(L, arg, names);
    for (int i = 0; 1 << i < MODE; i++) {
        get_option(L, arg, option_names[i], LUA_TBOOLEAN);
        arguments->options |= lua_toboolean(L, -1) << i;
        lua_pop(L, 1);
    }
    if (lua_getfield(L, arg, "mode") != LUA_TNIL) {
        arguments->mode = check_mode(L, -1, arg);
        arguments->options |= MODE;
    }
    lua_pop(L, 1);
}

static void read_content(lua_State *L, CallArguments *arguments) {
    arguments->data = luaL_checklstring(L, 2, &arguments->size);
}

static void read_second_path(lua_State *L, CallArguments *arguments) {
    arguments->data = check_text(L, 2);
    arguments->size = strlen(arguments->data) + 1;
}

static void read_mode(lua_State *L, CallArguments *arguments) {
    arguments->mode = check_mode(L, 2, 2);
}

static void read_open_mode(lua_State *L, CallArguments *arguments) {
    enum { MAKES = UV_FS_O_WRONLY | UV_FS_O_CREAT };
    static const char *const names[] = {"r", "r+", "w", "a", "wx", NULL};
    static const int flags[] = {UV_FS_O_RDONLY, UV_FS_O_RDWR, MAKES | UV_FS_O_TRUNC,
                                MAKES | UV_FS_O_APPEND, MAKES | UV_FS_O_EXCL};
    const char *name = luaL_optstring(L, 2, "r");
    int index = 0;
    while (names[index] && strcmp(names[index], name) != 0) index++;
    luaL_argcheck(L, names[index], 2,
                  "expected \"r\", \"r+\", \"w\", \"a\" or \"wx\"; each is binary");
    arguments->flags = flags[index];
    luaL_argcheck(L, arguments->flags & UV_FS_O_CREAT || !(arguments->options & MODE), 3,
                  "option 'mode' is for a new file, and \"r\" and \"r+\" make none");
}

// Node's flags for a copy are libuv's.
static void read_copy(lua_State *L, CallArguments *arguments) {
    read_second_path(L, arguments);
    lua_Integer flags = luaL_optinteger(L, 3, 0);
    luaL_argcheck(L, flags >= 0 && flags <= 7, 3, "expected flags from 0 to 7");
    arguments->flags = (int)flags;
}

static void read_link(lua_State *L, CallArguments *arguments) {
    static const char *const names[] = {"file", "dir", "junction", NULL};
    static const int flags[] = {0, UV_FS_SYMLINK_DIR, UV_FS_SYMLINK_JUNCTION};
    read_second_path(L, arguments);
    arguments->flags = lua_isnoneornil(L, 3) ? -1 : flags[luaL_checkoption(L, 3, NULL, names)];
}

// ---- The work, in the pool ----

static FilePlace place_of(Call *call) {
    return (FilePlace){call->path.memory, call->options & MODE ? call->mode : 0666,
                       &call->abandoned};
}

static int do_read(Call *call) { return file_read(place_of(call), &call->data); }
static int do_append(Call *call) { return file_append(place_of(call), &call->data); }
static int do_stat(Call *call) { return file_stat(call->path.memory, true, &call->status); }
static int do_lstat(Call *call) { return file_stat(call->path.memory, false, &call->status); }
static int do_chmod(Call *call) { return file_set_mode(call->path.memory, call->mode); }
static int do_rename(Call *call) { return file_rename(call->path.memory, call->data.memory); }
static int do_readlink(Call *call) { return path_read_link(call->path.memory, &call->data); }
static int do_realpath(Call *call) { return path_resolve(call->path.memory, &call->data); }
static int do_mkdtemp(Call *call) { return directory_make_unique(call->path.memory, &call->data); }

static int do_write(Call *call) {
    return file_replace(place_of(call), &call->data, call->options & ATOMIC);
}

static int do_open(Call *call) {
    call->file = file_open(place_of(call), call->flags, &call->shared);
    return call->file < 0 ? call->file : 0;
}

static int do_copy(Call *call) {
    return file_copy(call->path.memory, call->data.memory, call->flags);
}

static int do_symlink(Call *call) {
    return file_link(call->path.memory, call->data.memory, call->flags);
}

static int do_readdir(Call *call) {
    return directory_list(call->path.memory, call->options & RECURSIVE, &call->data);
}

static int do_mkdir(Call *call) {
    int mode = call->options & MODE ? call->mode : 0777;
    if (!(call->options & RECURSIVE)) return directory_make(call->path.memory, mode);
    return directory_make_all(call->path.memory, mode, &call->system_calls);
}

static int do_remove(Call *call) {
    int error = file_remove(&call->path, call->options & RECURSIVE);
    return error == UV_ENOENT && call->options & FORCE ? 0 : error;
}

// ---- The same, from the kernel's cache ----

static bool read_at_once(Call *call) {
    char *scratch = call->job.io->scratch;
    size_t size = file_read_cached(call->path.memory, scratch, SCRATCH_SIZE);
    return size > 0 && bytes_append(&call->data, scratch, size);
}

// It takes two more system calls than in the pool, so a crowd is better off sharing one trip there.
static bool stat_at_once(Call *call) {
    enum { MOST_IN_A_TURN = 16 };
    bool follows_links = ((const CallType *)call->job.type)->work == do_stat;
    return call->job.io->quick_stats++ < MOST_IN_A_TURN &&
           file_stat_cached(call->path.memory, follows_links, &call->status);
}

// ---- Results ----

static void push_content(lua_State *L, Call *call) {
    lua_pushlstring(L, call->data.memory, call->data.size);
}

static void push_path(lua_State *L, Call *call) { lua_pushstring(L, call->data.memory); }

static void push_status(lua_State *L, Call *call) { push_stat(L, &call->status); }

static void push_names(lua_State *L, Call *call) {
    lua_newtable(L);
    lua_Integer count = 0;
    for (size_t at = 0; at < call->data.size;) {
        at += strlen(lua_pushstring(L, call->data.memory + at)) + 1;
        lua_rawseti(L, -2, ++count);
    }
}

static void push_stream(lua_State *L, Call *call) {
    int flags = call->shared ? STREAM_SHARED : 0;
    if (!(call->flags & UV_FS_O_WRONLY)) flags |= STREAM_READS;
    if (call->flags != UV_FS_O_RDONLY) flags |= STREAM_WRITES;
    stream_set_name(stream_push(L, call->job.io, &call->file, flags), call->path.memory);
}

// ---- The module ----

// The columns are CallType's: job, read, work, push, arguments, options, traits, split_turns,
// at_once.
static const CallType calls[] = {
    {QUERY("readFile"), NULL, do_read, push_content, 1, 0, CALL_OPENS, 4, read_at_once},
    {CHANGE("writeFile"), read_content, do_write, NULL, 3, MODE | ATOMIC, CALL_OPENS, 3, NULL},
    {CHANGE("appendFile"), read_content, do_append, NULL, 3, MODE, CALL_OPENS, 3, NULL},
    {QUERY("open"), read_open_mode, do_open, push_stream, 3, MODE, CALL_OPENS, 0, NULL},
    {QUERY("stat"), NULL, do_stat, push_status, 1, 0, 0, 0, stat_at_once},
    {QUERY("lstat"), NULL, do_lstat, push_status, 1, 0, 0, 0, stat_at_once},
    {QUERY("readlink"), NULL, do_readlink, push_path, 1, 0, 0, 0, NULL},
    {QUERY("realpath"), NULL, do_realpath, push_path, 1, 0, 0, 0, NULL},
    {QUERY("readdir"), NULL, do_readdir, push_names, 2, RECURSIVE, 0, 0, NULL},
    {CHANGE("mkdir"), NULL, do_mkdir, NULL, 2, RECURSIVE | MODE, 0, 0, NULL},
    {CHANGE("mkdtemp"), NULL, do_mkdtemp, push_path, 1, 0, 0, 0, NULL},
    {CHANGE("remove"), NULL, do_remove, NULL, 2, RECURSIVE | FORCE, 0, 0, NULL},
    {CHANGE("chmod"), read_mode, do_chmod, NULL, 2, 0, 0, 0, NULL},
    {CHANGE("rename"), read_second_path, do_rename, NULL, 2, 0, CALL_TWO_PATHS, 0, NULL},
    {CHANGE("copyFile"), read_copy, do_copy, NULL, 3, 0, CALL_TWO_PATHS | CALL_LONG, 0, NULL},
    {CHANGE("symlink"), read_link, do_symlink, NULL, 3, 0, CALL_TWO_PATHS, 0, NULL},
};

// The upvalues are the back end and the function's row.
static int fs_call(lua_State *L) {
    const CallType *type = lua_touserdata(L, lua_upvalueindex(2));
    CallArguments arguments = {.path = check_text(L, 1)};
    check_no_more(L, type->arguments);
    if (type->options) read_options(L, type->arguments, type->options, &arguments);
    if (type->read) type->read(L, &arguments);
    arguments.is_long = arguments.options & (RECURSIVE | ATOMIC);
    call_start(L, backend_get(L), type, &arguments);
    return 1;
}

static int fs_watch(lua_State *L) {
    CallArguments arguments = {.path = check_text(L, 1)};
    check_no_more(L, 2);
    read_options(L, 2, RECURSIVE, &arguments);
    watch_start(L, backend_get(L), arguments.path, arguments.options & RECURSIVE);
    return 1;
}

int luaopen_loophost_fs(lua_State *L) {
    static const luaL_Reg functions[] = {{"watch", fs_watch}, {NULL, NULL}};
    backend_new_module(L, functions);
    int module = lua_gettop(L);
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        backend_push(L);
        lua_pushlightuserdata(L, (void *)&calls[i]);
        lua_pushcclosure(L, fs_call, 2);
        lua_setfield(L, module, calls[i].job.what);
    }
    return 1;
}

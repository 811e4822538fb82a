// A stream as Lua sees it.
#include "io/stream_state.h"
#include "io/values.h"

#include <sys/un.h>

enum { LINE_LIMIT = 16 << 20 };

static const ObjectClass stream_class;

static int method_read(lua_State *L) {
    stream_read(L, object_check(L, &stream_class), READ_CHUNK, 0);
    return 1;
}

static int method_read_all(lua_State *L) {
    stream_read(L, object_check(L, &stream_class), READ_ALL, 0);
    return 1;
}

static lua_Integer check_line_limit(lua_State *L) {
    lua_Integer limit = luaL_optinteger(L, 2, LINE_LIMIT);
    luaL_argcheck(L, limit >= 0, 2, "the limit is negative");
    return limit;
}

static int method_read_line(lua_State *L) {
    Stream *stream = object_check(L, &stream_class);
    stream_read(L, stream, READ_LINE, (uint64_t)check_line_limit(L));
    return 1;
}

static int return_line(lua_State *L, int status, lua_KContext context) {
    (void)L, (void)status, (void)context;
    return 1;
}

// The upvalues are the stream, the limit and `await`.
static int next_line(lua_State *L) {
    Stream *stream = *(Stream **)lua_touserdata(L, lua_upvalueindex(1));
    if (!stream) return luaL_error(L, "the stream has been collected");
    uint64_t limit = (uint64_t)lua_tointeger(L, lua_upvalueindex(2));
    if (stream_take_line(L, stream, limit)) return 1;
    lua_pushvalue(L, lua_upvalueindex(3));
    stream_read(L, stream, READ_LINE, limit);
    lua_callk(L, 1, 1, 0, return_line);
    return 1;
}

static int method_lines(lua_State *L) {
    object_check(L, &stream_class);
    lua_Integer limit = check_line_limit(L);
    lua_settop(L, 1);
    lua_pushinteger(L, limit);
    luaL_requiref(L, "loophost", luaopen_loophost, false);
    lua_getfield(L, -1, "await");
    lua_remove(L, -2);
    lua_pushcclosure(L, next_line, 3);
    return 1;
}

static int method_write(lua_State *L) {
    Stream *stream = object_check(L, &stream_class);
    size_t size;
    const char *data = luaL_checklstring(L, 2, &size);
    luaL_argcheck(L, lua_gettop(L) == 2, 3, "write takes one string; join them with ..");
    stream_write(L, stream, data, size, false);
    return 1;
}

static int method_shutdown(lua_State *L) {
    stream_write(L, object_check(L, &stream_class), "", 0, true);
    return 1;
}

static int method_close(lua_State *L) {
    stream_request_close(L, object_check(L, &stream_class));
    return 1;
}

static int meta_close(lua_State *L) {
    stream_close(object_check(L, &stream_class));
    return 0;
}

int push_address(lua_State *L, const struct sockaddr_storage *address) {
    if (address->ss_family == AF_UNIX) {
        lua_pushstring(L, ((const struct sockaddr_un *)address)->sun_path);
        return 1;
    }
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getnameinfo((const struct sockaddr *)address, sizeof *address, host, sizeof host, port,
                    sizeof port, NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
        return 0;
    }
    lua_pushstring(L, host);
    lua_stringtonumber(L, port);
    return 2;
}

static int method_remote_address(lua_State *L) {
    const Stream *stream = object_check(L, &stream_class);
    struct sockaddr_storage address = {0};
    getpeername(stream->fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    return push_address(L, &address);
}

static const luaL_Reg methods[] = {{"read", method_read},
                                   {"readLine", method_read_line},
                                   {"lines", method_lines},
                                   {"readAll", method_read_all},
                                   {"write", method_write},
                                   {"shutdown", method_shutdown},
                                   {"close", method_close},
                                   {"remoteAddress", method_remote_address},
                                   {NULL, NULL}};

static const ObjectClass stream_class = {"loophost.stream", methods, meta_close, false};

IoJob *stream_push(lua_State *L, Backend *io, int *fd, int flags) {
    IoJob **slot = object_new(L, &stream_class);
    stream_new(L, io, fd, flags, slot);
    return *slot;
}

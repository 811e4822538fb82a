// A stream as Lua sees it.
#include "io/conduit.h"
#include "io/reading.h"
#include "io/transfer.h"
#include "io/values.h"
#include "port/descriptor.h"

#include <stdio.h>

enum { LINE_LIMIT = 16 << 20 };

static const ObjectClass stream_class;

// The stream of a method that takes nothing more.
static Stream *check_alone(lua_State *L) {
    Stream *stream = object_check(L, &stream_class);
    check_no_more(L, 1);
    return stream;
}

// The one optional argument of a method that reads.
static lua_Integer check_size(lua_State *L, lua_Integer absent) {
    check_no_more(L, lua_isfunction(L, 2) ? 1 : 2);
    luaL_argcheck(L, lua_type(L, 2) != LUA_TSTRING || lua_isnumber(L, 2), 2,
                  "expected a number of bytes; for a format, there are readLine and readAll");
    lua_Integer size = luaL_optinteger(L, 2, absent);
    luaL_argcheck(L, size >= 0, 2, "the number of bytes is negative");
    return size;
}

static void start_read(lua_State *L, Stream *stream, ReadMode mode, uint64_t extent) {
    transfer_prepare(L, stream, STREAM_READS);
    reading_start(L, stream, mode, extent);
}

int stream_method_read(lua_State *L) {
    Stream *stream = object_check(L, &stream_class);
    uint64_t count = (uint64_t)check_size(L, 0);
    start_read(L, stream, lua_isnoneornil(L, 2) ? READ_CHUNK : READ_COUNT, count);
    return 1;
}

static int method_read_all(lua_State *L) {
    start_read(L, check_alone(L), READ_ALL, 0);
    return 1;
}

static int method_read_line(lua_State *L) {
    Stream *stream = object_check(L, &stream_class);
    start_read(L, stream, READ_LINE, (uint64_t)check_size(L, LINE_LIMIT));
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
    if (reading_take_line(L, stream, limit)) return 1;
    lua_pushvalue(L, lua_upvalueindex(3));
    start_read(L, stream, READ_LINE, limit);
    lua_callk(L, 1, 1, 0, return_line);
    return 1;
}

static int method_lines(lua_State *L) {
    object_check(L, &stream_class);
    lua_Integer limit = check_size(L, LINE_LIMIT);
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
    if (lua_isfunction(L, 3)) check_no_more(L, 2);
    luaL_argcheck(L, lua_gettop(L) == 2, 3, "write takes one string; join them with ..");
    transfer_prepare(L, stream, STREAM_WRITES);
    stream_write(L, stream, data, size, false);
    return 1;
}

static int method_unsent(lua_State *L) {
    Stream *stream = check_alone(L);
    stream_send_batch(stream);
    lua_pushinteger(L, stream->closed ? 0 : (lua_Integer)(stream->accepted - stream->sent));
    return 1;
}

static int method_seek(lua_State *L) {
    static const char *const names[] = {"set", "cur", "end", NULL};
    static const int whences[] = {SEEK_SET, SEEK_CUR, SEEK_END};
    Stream *stream = object_check(L, &stream_class);
    int whence = whences[luaL_checkoption(L, 2, "cur", names)];
    lua_Integer offset = luaL_optinteger(L, 3, 0);
    check_no_more(L, 3);
    transfer_step(L, stream, STEP_SEEK, whence, offset);
    return 1;
}

static int method_sync(lua_State *L) {
    transfer_step(L, check_alone(L), STEP_SYNC, SEEK_SET, 0);
    return 1;
}

static int method_stat(lua_State *L) {
    transfer_step(L, check_alone(L), STEP_STAT, SEEK_SET, 0);
    return 1;
}

static int method_shutdown(lua_State *L) {
    stream_write(L, check_alone(L), "", 0, true);
    return 1;
}

static int method_close(lua_State *L) {
    stream_request_close(L, check_alone(L));
    return 1;
}

static int method_abort(lua_State *L) {
    Stream *stream = check_alone(L);
    stream->is_cut = true;
    if (!stream->closed) stream_abandon(stream, UV_ECANCELED);
    backend_keep_polling(stream->job.io); // a file still gets what was written
    return 0;
}

static void close_stream(lua_State *L, void *stream) {
    (void)L;
    stream_close(stream);
}

// In a stop, the clean-up of other functions may still need the stream.
static int meta_close(lua_State *L) {
    IoJob *stream = object_check(L, &stream_class);
    if (stream->io->loop)
        lh_close_last(stream->io->loop, (lh_callback){close_stream, job_unref, job_ref(stream)});
    return 0;
}

static int method_remote_address(lua_State *L) {
    return conduit_push_peer(L, object_check(L, &stream_class));
}

static const luaL_Reg methods[] = {{"read", stream_method_read},
                                   {"readLine", method_read_line},
                                   {"lines", method_lines},
                                   {"readAll", method_read_all},
                                   {"write", method_write},
                                   {"unsent", method_unsent},
                                   {"seek", method_seek},
                                   {"sync", method_sync},
                                   {"stat", method_stat},
                                   {"shutdown", method_shutdown},
                                   {"close", method_close},
                                   {"abort", method_abort},
                                   {"remoteAddress", method_remote_address},
                                   {NULL, NULL}};

static const ObjectClass stream_class = {"loophost.stream", methods, meta_close, false};

Stream *stream_test(lua_State *L, int index) {
    IoJob **slot = object_test(L, index, &stream_class);
    return slot ? (Stream *)*slot : NULL;
}

Stream *stream_push_new(lua_State *L, Backend *io, int flags) {
    backend_spare_descriptors(L, io, 0);
    IoJob **slot = object_new(L, &stream_class);
    Stream *stream = stream_new(L, io, flags);
    *slot = &stream->job;
    return stream;
}

void stream_adopt(Stream *stream, uv_file *fd) {
    // The thread pool takes a write to what must stay blocking, and all that libuv cannot wait for.
    bool blocks = stream->flags & STREAM_SHARED && stream->flags & STREAM_WRITES;
    bool is_waitable = !blocks && uv_guess_handle(*fd) != UV_FILE;
    int error = is_waitable ? conduit_adopt(stream, *fd) : UV_ENOTSUP;
    if (error && error != UV_ENOMEM) error = transfer_adopt(stream, *fd);
    stream->read_error = stream->write_error = error;
    if (error) descriptor_close(fd);
    *fd = -1;
}

Stream *stream_push(lua_State *L, Backend *io, uv_file *fd, int flags) {
    backend_spare_descriptors(L, io, *fd);
    Stream *stream = stream_push_new(L, io, flags);
    stream_adopt(stream, fd);
    return stream;
}

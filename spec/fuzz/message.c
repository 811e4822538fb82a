// Decodes any bytes as a worker's message. What decodes must encode, and come back the same.
#include "fuzz.h"

#include "io/message.h"

static Bytes encoded;

static int decode(lua_State *L) {
    size_t size = (size_t)lua_tointeger(L, 2);
    return message_decode(L, lua_touserdata(L, 1), size);
}

static int copy(lua_State *L) {
    message_encode(L, 1, &encoded);
    return message_decode(L, bytes_data(&encoded), encoded.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Heap heap;
    lua_State *L = open_state(&heap);
    push_script(L, "spec/fuzz/message.lua");
    lua_pushcfunction(L, copy);
    lua_pushcfunction(L, decode);
    lua_pushlightuserdata(L, (void *)data);
    lua_pushinteger(L, (lua_Integer)size);
    int status = lua_pcall(L, 2, LUA_MULTRET, 0);
    EXPECT(status != LUA_ERRMEM); // a few bytes must not ask for much memory
    if (status == LUA_OK && lua_pcall(L, lua_gettop(L) - 1, 0, 0)) fail(lua_tostring(L, -1));
    bytes_free(&encoded);
    close_state(L, &heap);
    return 0;
}

// What the fuzz targets share. They run from the project's root.
#ifndef SPEC_FUZZ_H
#define SPEC_FUZZ_H

#include "../c/faults.h"

#include <lualib.h>

#define HEAP_LIMIT (64 << 20)
#define EXPECT(condition) ((condition) ? (void)0 : fail(#condition))

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline _Noreturn void fail(const char *what) {
    fprintf(stderr, "finding: %s\n", what);
    abort();
}

static inline lua_State *open_state(Heap *heap) {
    *heap = (Heap){.limit = HEAP_LIMIT};
    lua_State *L = lua_newstate(heap_resize, heap);
    luaL_openlibs(L);
    return L;
}

static inline void close_state(lua_State *L, const Heap *heap) {
    lua_close(L);
    EXPECT(heap->bytes == 0);
}

// Pushes a target's Lua half, which is compiled only once. Its name is short so that a traceback
// fits in a luaL_Buffer: Lua leaks a grown one when it has no memory to call the finalizer.
static inline void push_script(lua_State *L, const char *path) {
    static const char *code;
    static size_t size;
    if (!code) {
        static lua_State *keeper;
        keeper = luaL_newstate();
        luaL_openlibs(keeper);
        luaL_loadstring(keeper, "return string.dump(assert(load(io.lines(..., 'L'), '=f')))");
        lua_pushstring(keeper, path);
        if (lua_pcall(keeper, 1, 1, 0) != LUA_OK) fail(lua_tostring(keeper, -1));
        code = lua_tolstring(keeper, -1, &size);
    }
    EXPECT(luaL_loadbuffer(L, code, size, path) == LUA_OK);
}

#endif

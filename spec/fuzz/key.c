// Reads any bytes as a replay key, through key.lua. The reader is written in Lua, so a hook tells
// the fuzzer which lines ran.
#include "fuzz.h"

__attribute__((section("__libfuzzer_extra_counters"))) static uint8_t lines[1024];

static void count_line(lua_State *L, lua_Debug *event) {
    (void)L;
    lines[(size_t)event->currentline % sizeof lines]++;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static Heap heap;
    static lua_State *L; // it lasts, so whatever a replay leaked would reach the heap's limit
    if (!L) {
        L = open_state(&heap);
        EXPECT(lh_attach(L, NULL) && lh_open_kit(lh_get(L)));
        push_script(L, "spec/fuzz/key.lua");
        if (lua_pcall(L, 0, 1, 0) != LUA_OK) fail(lua_tostring(L, -1));
        lua_sethook(L, count_line, LUA_MASKLINE, 0);
    }
    lua_pushvalue(L, 1);
    lua_pushlstring(L, (const char *)data, size);
    if (lua_pcall(L, 1, 0, 0) != LUA_OK) fail(lua_tostring(L, -1));
    const char *wrong = audit(lh_get(L));
    if (wrong) fail(wrong);
    return 0;
}

#include "kit/explore.h"

#define RACES "loophost.races"

Races *races_check(lua_State *L, int index) {
    return lua_isnoneornil(L, index) ? NULL : luaL_checkudata(L, index, RACES);
}

// races(slack, {point, outcome, ...}) -> races, for isolate or disturb
static int new_races(lua_State *L) {
    lua_Integer slack = luaL_checkinteger(L, 1);
    luaL_argcheck(L, slack >= 0 && slack <= MOST_SLACK, 1, "out of range");
    luaL_checktype(L, 2, LUA_TTABLE);
    luaL_argcheck(L, lua_rawlen(L, 2) / 2 <= MOST_PICKS, 2, "too long");
    int planned = (int)lua_rawlen(L, 2) / 2;
    Races *races = lua_newuserdatauv(L, sizeof *races, 0);
    races->disturber = (Disturber){.at = races_disturb};
    races->rt = runtime_of(L);
    races->slack = (int)slack;
    races->planned = planned;
    races->picked = races->points = 0;
    races->effort = races->jobs = 0;
    races->is_cut = false;
    for (int i = 0; i < planned; i++) {
        lua_rawgeti(L, 2, 2 * i + 1);
        lua_rawgeti(L, 2, 2 * i + 2);
        races->plan[i].point = (uint16_t)lua_tointeger(L, -2);
        races->plan[i].outcome = (uint16_t)lua_tointeger(L, -1);
        lua_pop(L, 2);
    }
    luaL_newmetatable(L, RACES);
    lua_setmetatable(L, -2);
    return 1;
}

// course(races) -> each point's count of outcomes, packed as "I2"; whether the whole plan was
// followed; whether outcomes were left out; the effort
static int course(lua_State *L) {
    const Races *races = luaL_checkudata(L, 1, RACES);
    lua_pushlstring(L, (const char *)races->outcomes, races->points * sizeof *races->outcomes);
    lua_pushboolean(L, races->picked == races->planned);
    lua_pushboolean(L, races->is_cut);
    lua_pushinteger(L, races->effort);
    return 4;
}

// disturb(profile's number, races or nil): for the rest of the base loop's life
static int disturb(lua_State *L) {
    Runtime *rt = runtime_of(L);
    lua_Integer profile = luaL_checkinteger(L, 1);
    luaL_argcheck(L, profile >= 0 && profile < PROFILE_COUNT, 1, "out of range");
    Races *races = races_check(L, 2);
    if (rt->host.entries || rt->activation) return luaL_error(L, "the loop is running already");
    schedule_set_profile(&rt->base.schedule, profile_get((ProfileName)profile));
    schedule_set_disturber(&rt->base.schedule, (Disturber *)races);
    lua_settop(L, 2);
    shelf_set(rt, L, SHELF_RACES);
    return 0;
}

void races_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {
        {"races", new_races}, {"course", course}, {"disturb", disturb}, {NULL, NULL}};
    runtime_set_functions(rt, L, functions);
}

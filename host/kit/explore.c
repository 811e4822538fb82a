#include "kit/explore.h"

#include "bind/promise/promise.h"
#include "kit/replies.h"
#include "kit/tracer.h"

#include <string.h>

#define RACES "loophost.races"

Races *races_check(lua_State *L, int index) {
    if (lua_isnoneornil(L, index)) return NULL;
    Races *races = luaL_checkudata(L, index, RACES);
    luaL_argcheck(L, !races->replies.late, index, "a loop has them");
    return races;
}

// Raw, so that no script runs while races are half made.
static lua_Integer integer_at(lua_State *L, int table, lua_Integer key) {
    lua_rawgeti(L, table, key);
    lua_Integer value = lua_tointeger(L, -1);
    lua_pop(L, 1);
    return value;
}

// races(version, slack, resets, style, numbers, [races to use again]) -> for isolate or disturb.
// By style, the numbers are: 0, {point, outcome, ...}; 1 to 4, {seed, depth, length}; 5,
// {1 if it pulls, name, value, ...}.
static int new_races(lua_State *L) {
    enum { VERSION = 1, SLACK, RESETS, STYLE, NUMBERS, SPARE };
    lua_Integer slack = luaL_checkinteger(L, SLACK), style = luaL_checkinteger(L, STYLE);
    luaL_argcheck(L, slack >= 0 && slack <= MOST_SLACK, SLACK, "out of range");
    luaL_argcheck(L, style >= 0 && style < STYLES, STYLE, "out of range");
    luaL_checktype(L, NUMBERS, LUA_TTABLE);
    lua_settop(L, SPARE);
    lua_pushnil(L);
    lua_setfield(L, LUA_REGISTRYINDEX, KEPT_STREAMS_KEY);
    Races *races = races_check(L, SPARE);
    if (!races) races = lua_newuserdatauv(L, sizeof *races, 0);
    races_reset(races, runtime_of(L), (int)lua_tointeger(L, VERSION), (int)slack,
                (uint16_t)lua_tointeger(L, RESETS));
    luaL_newmetatable(L, RACES);
    lua_setmetatable(L, -2);

    _Static_assert(MOST_PICKS == MOST_GUIDED, "one check serves both");
    luaL_argcheck(L, lua_rawlen(L, NUMBERS) / 2 <= MOST_PICKS, NUMBERS, "too long");
    int pairs = (int)(lua_rawlen(L, NUMBERS) / 2);
    Choices *choices = &races->choices;
    choices->style = (Style)style;
    if (style == STYLE_PLAN) {
        choices->planned = pairs;
        for (int i = 0; i < pairs; i++)
            choices->plan[i] = (Pick){(int32_t)integer_at(L, NUMBERS, 2 * i + 1),
                                      (int32_t)integer_at(L, NUMBERS, 2 * i + 2)};
    } else if (style == STYLE_GUIDE) {
        choices->pulls = integer_at(L, NUMBERS, 1);
        choices->guided = pairs;
        for (int i = 0; i < pairs; i++)
            choices->guide[i] = (Guided){(Name)integer_at(L, NUMBERS, 2 * i + 2),
                                         (int)integer_at(L, NUMBERS, 2 * i + 3)};
    } else {
        choices->random = (uint64_t)integer_at(L, NUMBERS, 1);
        choices->depth = (uint16_t)integer_at(L, NUMBERS, 2);
        choices->length = 1 + (uint16_t)integer_at(L, NUMBERS, 3);
    }
    return 1;
}

// What explorer.lua reads as COURSE.
typedef struct CourseHead {
    double effort, breadth;
    uint16_t followed, cuts, version;
    uint16_t kinds; // a bit for each PointKind that the run met
    uint16_t replies, tasks, picked, points, arrivals, exact, crossings, unused;
} CourseHead;

// Adds the worth of each point, or 1 for those whose kind is not among `kinds`.
static void add_worth(luaL_Buffer *text, const Choices *choices, unsigned kinds) {
    for (int point = 0; point < choices->points; point++) {
        uint16_t worth = kinds >> choices->kinds[point] & 1 ? choices->worth[point] : 1;
        luaL_addlstring(text, (const char *)&worth, sizeof worth);
    }
}

// course(races) -> one string: the head; the run's picks; the worth of the points, first of all but
// slips and splits, then of those; their outcomes; the arrivals; the crossings
static int course(lua_State *L) {
    Races *races = luaL_checkudata(L, 1, RACES);
    const Choices *choices = &races->choices;
    races_conclude(races);
    int tasks = races->replies.count + races->replies.rivals;
    CourseHead head = {.effort = (double)races->effort,
                       .breadth = races->replies.breadth,
                       .followed = choices_followed(choices),
                       .cuts = (uint16_t)choices->cuts,
                       .version = (uint16_t)races->version_used,
                       .arrivals = (uint16_t)races->arrivals.count,
                       .exact = (uint16_t)races->arrivals.exact,
                       .crossings = (uint16_t)races->arrivals.crossings,
                       .replies = (uint16_t)races->replies.count,
                       .tasks = (uint16_t)(tasks < MOST_POINTS ? tasks : MOST_POINTS),
                       .picked = (uint16_t)choices->picked,
                       .points = (uint16_t)choices->points};
    for (int kind = 0; kind < POINT_KINDS; kind++)
        if (choices->points_of[kind]) head.kinds |= 1U << kind;
    if (races->outside.carrier) head.kinds |= 1U << POINT_SPLIT;
    unsigned fine = 1U << POINT_SLIP | 1U << POINT_SPLIT;
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    luaL_addlstring(&text, (const char *)&head, sizeof head);
    luaL_addlstring(&text, (const char *)choices->picks, head.picked * sizeof(Pick));
    add_worth(&text, choices, ~fine);
    add_worth(&text, choices, fine);
    luaL_addlstring(&text, (const char *)choices->outcomes, head.points * sizeof(uint16_t));
    luaL_addlstring(&text, (const char *)races->arrival, head.arrivals * sizeof(Arrival));
    luaL_addlstring(&text, (const char *)races->crossing, head.crossings * sizeof(Crossing));
    luaL_pushresult(&text);
    return 1;
}

// step(races, number) -> its kind, name, value, detail, origin and time; of the network, also
// what happened, whether at the server, on which connection, to how many bytes, and their start.
// step(races) -> how many there are so far.
static int step(lua_State *L) {
    static const char *const kinds[] = {"task", "ask", "hold", "reply", "pull", "depart", "note"};
    static const char *const points[] = {"slip",   "poll",  "reply", "arrival",
                                         "choice", "split", "reset", "client"};
    static const char *const events[] = {"",    "connect", "accept", "read",
                                         "end", "reset",   "write",  "failure"};
    const Choices *choices = &((Races *)luaL_checkudata(L, 1, RACES))->choices;
    if (lua_isnone(L, 2)) {
        lua_pushinteger(L, choices->steps);
        return 1;
    }
    lua_Integer number = luaL_checkinteger(L, 2);
    if (number < 1 || number > choices->steps) return 0;
    RunStep found = choices->step[number - 1];
    lua_pushstring(L, kinds[found.kind]);
    lua_pushinteger(L, found.name);
    lua_pushinteger(L, found.value);
    lua_pushstring(L, found.kind == STEP_TASK ? task_kind_name(&(Task){.kind = found.detail})
                                              : points[found.detail]);
    origin_push(runtime_of(L), L, found.origin);
    lua_pushinteger(L, found.time / MILLISECOND);
    const Traffic *traffic = &found.traffic;
    if (traffic->kind == TRAFFIC_NONE) return 6;
    lua_pushstring(L, events[traffic->kind]);
    lua_pushboolean(L, traffic->is_server);
    lua_pushinteger(L, traffic->connection);
    lua_pushinteger(L, (lua_Integer)traffic->size);
    lua_pushlstring(L, traffic->start,
                    traffic->size < TRAFFIC_SHOWN ? traffic->size : TRAFFIC_SHOWN);
    return 11;
}

// disturb(profile, races or nil): for the rest of the base loop's life
static int disturb(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Schedule *schedule = &rt->base.schedule;
    ProfileName profile = (ProfileName)luaL_checkoption(L, 1, NULL, profile_names);
    lua_settop(L, 2);
    tasks_make_room(rt, L, 1);
    Races *races = races_check(L, 2);
    if (rt->host.entries || rt->activation || schedule->disturber)
        return luaL_error(L, "the loop is running already");
    schedule_set_profile(schedule, profile_get(profile));
    if (!races) return 0;
    races_attach(races, schedule);
    shelf_set(rt, L, SHELF_RACES);
    tracer_ref(rt, L); // so that the tracer exists when replies_ask wants it
    tracer_unref(rt);
    return 0;
}

static int anytime(lua_State *L) {
    Runtime *rt = runtime_of(L);
    Origin origin = origin_here(rt, L);
    promise_new(rt, L, ROLE_NONE, SLOT_ROLE);
    lua_pushvalue(L, -1);
    lua_rotate(L, 1, 2); // the two copies go below the values
    TaskRef ref = task_add(rt, L, TASK_POLL, ACTION_RESOLVE, lua_gettop(L) - 1, origin, 0, NULL);
    const Schedule *schedule = &current_loop(rt)->schedule;
    if (ref) task_of(rt, ref)->source = replies_ask(races_find(schedule), schedule, origin, 0);
    return 1;
}

// choose(count) -> from 1 to count
static int choose(lua_State *L) {
    Runtime *rt = runtime_of(L);
    lua_Integer count = luaL_checkinteger(L, 1);
    luaL_argcheck(L, count > 0, 1, "out of range");
    Origin origin = origin_here(rt, L);
    const Schedule *schedule = &current_loop(rt)->schedule;
    Races *races = races_find(schedule);
    int outcome = 0;
    if (races) {
        int outcomes = count < MOST_OUTCOMES ? (int)count : MOST_OUTCOMES;
        if (outcomes < count) races->choices.cuts |= CUT_POINTS;
        races->replies.breadth *= outcomes;
        RunStep step = step_now(schedule);
        step.name = replies_next_name(races);
        step.origin = origin;
        outcome = choices_decide(&races->choices, POINT_CHOICE, outcomes, step);
    }
    lua_pushinteger(L, 1 + outcome);
    return 1;
}

// usesVersion(version) -> whether the running loop has races to which that version's rules apply
static int uses_version(lua_State *L) {
    Races *races = races_find(&current_loop(runtime_of(L))->schedule);
    lua_pushboolean(L, races && races_use_version(races, (int)luaL_checkinteger(L, 1)));
    return 1;
}

// randomState(math.random, [state]) -> the state of its generator, which Lua gives no way to read
// or put back; nothing for another function. The upvalue is a math.random to know it by.
static int random_state(lua_State *L) {
    size_t size = 0;
    const char *state = luaL_optlstring(L, 2, NULL, &size);
    if (lua_tocfunction(L, 1) != lua_tocfunction(L, lua_upvalueindex(1)) ||
        !lua_getupvalue(L, 1, 1) || lua_type(L, -1) != LUA_TUSERDATA)
        return 0;
    if (state && size == lua_rawlen(L, -1)) memcpy(lua_touserdata(L, -1), state, size);
    lua_pushlstring(L, lua_touserdata(L, -1), lua_rawlen(L, -1));
    return 1;
}

void races_open(Runtime *rt, lua_State *L) {
    static const luaL_Reg functions[] = {
        {"races", new_races},          {"course", course},   {"step", step},
        {"disturb", disturb},          {"anytime", anytime}, {"choose", choose},
        {"usesVersion", uses_version}, {NULL, NULL}};
    runtime_set_functions(rt, L, functions);
    lua_pushcfunction(L, luaopen_math);
    lua_call(L, 0, 1);
    lua_getfield(L, -1, "random");
    lua_pushcclosure(L, random_state, 1);
    lua_setfield(L, -3, "randomState");
    lua_pop(L, 1);
}

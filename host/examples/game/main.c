// The engine of a small game: a window, keys and glowing polygons. All the rest is in Lua.
//
//     make game
#include <SDL.h>
#include <loophost.h>

enum { WIDTH = 960, HEIGHT = 600, MAX_SIDES = 32 };
enum { INPUT = 1, SPRITES }; // what stays on the Lua stack

// A polygon whose opacity goes from `middle` at its centre to `rim`.
static void draw_fan(SDL_Renderer *renderer, SDL_FPoint at, float radius, int sides, float angle,
                     Uint32 rgb, float middle, float rim) {
    SDL_Vertex vertices[3 * MAX_SIDES];
    for (int i = 0; i < 3 * sides; i++) {
        bool is_centre = i % 3 == 2;
        int corner = i / 3 + i % 3;
        float turn = angle + 2 * (float)M_PI * corner / sides;
        float reach = is_centre ? 0 : radius;
        Uint8 opacity = 255 * (is_centre ? middle : rim);
        SDL_Vertex vertex = {{at.x + reach * SDL_cosf(turn), at.y + reach * SDL_sinf(turn)},
                             {(Uint8)(rgb >> 16), (Uint8)(rgb >> 8), (Uint8)rgb, opacity},
                             {0, 0}};
        vertices[i] = vertex;
    }
    SDL_RenderGeometry(renderer, NULL, vertices, 3 * sides, NULL, 0);
}

// A number in the table on top of the stack. A raw access runs no script.
static float field(lua_State *L, const char *name, float low, float high) {
    lua_pushstring(L, name);
    lua_rawget(L, -2);
    float value = lua_tonumber(L, -1);
    lua_pop(L, 1);
    return value > low ? SDL_min(value, high) : low;
}

static void draw_sprite(SDL_Renderer *renderer, lua_State *L) {
    SDL_FPoint at = {field(L, "x", -WIDTH, 2 * WIDTH), field(L, "y", -HEIGHT, 2 * HEIGHT)};
    float radius = field(L, "radius", 0, WIDTH), light = 1 - field(L, "fade", 0, 1);
    int sides = field(L, "sides", 0, MAX_SIDES);
    Uint32 rgb = field(L, "color", 0, 0xffffff);
    if (sides < 3) {
        draw_fan(renderer, at, radius, MAX_SIDES, 0, rgb, light, 0);
        return;
    }
    float angle = field(L, "angle", -1e6, 1e6);
    draw_fan(renderer, at, 2.6 * radius, 16, 0, rgb, 0.4 * light, 0);
    draw_fan(renderer, at, radius, sides, angle, rgb, 0, light);
    draw_fan(renderer, at, radius / 2, sides, angle, 0xffffff, light, 0.2 * light);
}

static void draw(SDL_Renderer *renderer, lua_State *L) {
    SDL_SetRenderDrawColor(renderer, 6, 7, 20, 255);
    SDL_RenderClear(renderer);
    SDL_SetRenderDrawBlendMode(renderer, SDL_BLENDMODE_ADD);
    for (lua_pushnil(L); lua_next(L, SPRITES);) {
        lua_pop(L, 1);
        if (lua_istable(L, -1)) draw_sprite(renderer, L);
    }
    SDL_RenderPresent(renderer);
}

// Returns false when the window is closed.
static bool deliver_keys(lh_loop *loop, lua_State *L) {
    for (SDL_Event event; SDL_PollEvent(&event);) {
        if (event.type == SDL_QUIT) return false;
        if ((event.type != SDL_KEYDOWN && event.type != SDL_KEYUP) || event.key.repeat) continue;
        lua_pushstring(L, SDL_GetKeyName(event.key.keysym.sym));
        lh_dispatch(loop, L, INPUT, event.type == SDL_KEYDOWN ? "keydown" : "keyup", 1);
    }
    return true;
}

static void play(lh_loop *loop, lua_State *L, SDL_Renderer *renderer) {
    lh_budget four_ms = {4, 0};
    Uint64 last = SDL_GetTicks64();
    while (deliver_keys(loop, L)) {
        Uint64 now = SDL_GetTicks64();
        lh_advance(loop, SDL_min(now - last, 100)); // a hitch slows the game instead of skipping
        lh_frame(loop);
        lh_step(loop, &four_ms);
        last = now;

        draw(renderer, L);
        if (SDL_GetTicks64() - now < 4) SDL_Delay(4); // for a display with no vsync
    }
}

static void print_error(void *user, const lh_error *error) {
    (void)user;
    SDL_Log("%s\n%s", error->message, error->traceback);
}

static int fail(const char *message) {
    SDL_Log("%s", message);
    return 1;
}

int main(int argc, char **argv) {
    if (argc != 3) return fail("usage: game GAME.lua LEVEL.lua");
    SDL_Window *window;
    SDL_Renderer *renderer;
    SDL_SetHint(SDL_HINT_RENDER_VSYNC, "1");
    if (SDL_CreateWindowAndRenderer(WIDTH, HEIGHT, 0, &window, &renderer))
        return fail(SDL_GetError());
    SDL_SetWindowTitle(window, "Arrows: steer    P: pause    R: reload the level");

    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    static lh_config config;
    config.clock = LH_CLOCK_HOST;
    config.watchdog_ms = 250;
    config.on_error = print_error;
    lh_loop *loop = lh_attach(L, &config);
    if (!loop || !lh_push_events(loop, L)) return fail("out of memory");
    lua_newtable(L);

    if (luaL_loadfile(L, argv[1]) != LUA_OK) return fail(lua_tostring(L, -1));
    lua_pushvalue(L, INPUT);
    lua_pushvalue(L, SPRITES);
    lua_pushstring(L, argv[2]);
    lh_main(loop, L, 3);
    play(loop, L, renderer);

    lua_close(L);
    SDL_Quit();
    return 0;
}

// The engine of a small game: a window, keys, text and glowing polygons. All the rest is in Lua.
//
//     make game
#include <SDL.h>
#include <loophost.h>
#include <string.h>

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

// A glyph is three dots wide, and each octal digit is one of its five rows.
static int glyph_of(char letter) {
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.,:>";
    static const int glyphs[] = {025755, 065656, 034443, 065556, 074647, 074644, 034553, 055755,
                                 072227, 011152, 055655, 044447, 057755, 065555, 025552, 065644,
                                 025563, 065655, 034216, 072222, 055557, 055552, 055775, 055255,
                                 055222, 071247, 075557, 026227, 071747, 071717, 055711, 074717,
                                 074757, 071111, 075757, 075717, 000002, 000024, 002020, 046764};
    const char *found = strchr(letters, SDL_toupper((unsigned char)letter));
    return found ? glyphs[found - letters] : 0;
}

// The sprite's text, on a dark panel.
static void draw_text(SDL_Renderer *renderer, lua_State *L, const char *text) {
    int x = field(L, "x", 0, WIDTH), y = field(L, "y", 0, HEIGHT), dot = field(L, "radius", 1, 16);
    Uint32 rgb = field(L, "color", 0, 0xffffff);
    SDL_Rect panel = {x - 6 * dot, y - 6 * dot, 0, 10 * dot};
    for (const char *line = text; *line; line += *line == '\n', panel.h += 7 * dot) {
        int length = strcspn(line, "\n");
        panel.w = SDL_max(panel.w, (4 * SDL_min(length, WIDTH) + 11) * dot);
        line += length;
    }
    SDL_SetRenderDrawColor(renderer, 10, 12, 32, 215);
    SDL_RenderFillRect(renderer, &panel);
    SDL_SetRenderDrawColor(renderer, rgb >> 16, rgb >> 8 & 255, rgb & 255, 255);
    for (int left = x; *text; text++) {
        for (int glyph = glyph_of(*text), i = 0; i < 15; i++) {
            SDL_Rect square = {left + i % 3 * dot, y + i / 3 * dot, dot, dot};
            if (glyph >> (14 - i) & 1) SDL_RenderFillRect(renderer, &square);
        }
        left = *text == '\n' ? x : left + 4 * dot;
        if (*text == '\n') y += 7 * dot;
    }
}

// Draws the sprites that have a text, or those that have none.
static void draw_layer(SDL_Renderer *renderer, lua_State *L, bool has_text) {
    SDL_SetRenderDrawBlendMode(renderer, has_text ? SDL_BLENDMODE_BLEND : SDL_BLENDMODE_ADD);
    for (lua_pushnil(L); lua_next(L, SPRITES);) {
        lua_pop(L, 1);
        if (!lua_istable(L, -1)) continue;
        lua_pushliteral(L, "text");
        const char *text = lua_rawget(L, -2) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
        lua_pop(L, 1); // the sprite keeps it
        if (text && has_text) draw_text(renderer, L, text);
        if (!text && !has_text) draw_sprite(renderer, L);
    }
}

static void draw(SDL_Renderer *renderer, lua_State *L) {
    SDL_SetRenderDrawColor(renderer, 6, 7, 20, 255);
    SDL_RenderClear(renderer);
    draw_layer(renderer, L, false);
    draw_layer(renderer, L, true);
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
        if (lh_lag(loop) > 500) lh_jump(loop, 0); // too far behind to catch up
        lh_advance(loop, now - last);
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
    SDL_SetWindowTitle(window,
                       "Arrows: steer    P: menu    S: slow motion    T: tasks    R: reload");

    lua_State *L = lh_new_state();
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

#include "cli/rerun.h"

#include <errno.h>
#include <lauxlib.h>
#include <string.h>

#include "port/cli_process.h"
#include "port/cli_rerun.h"
#include "port/system.h"

#define NOTES lua_upvalueindex(1)
#define INPUT_IS_SCRIPT lua_upvalueindex(2)

enum { MOST_OUTPUT = 4 << 20, READ_SIZE = 4096 };

// A busy task is interrupted a second after the signal, and must then have time to say where it
// was.
enum { GRACE_MS = 3000 };

// The file of notes starts with one of these, and its text follows.
typedef struct NoteHead {
    size_t size;
    size_t is_reply;
} NoteHead;

static void write_note(lua_State *L, FILE *notes, bool is_reply) {
    NoteHead note = {.is_reply = is_reply};
    const char *text = luaL_checklstring(L, 1, &note.size);
    rewind(notes);
    if (fwrite(&note, sizeof note, 1, notes) != 1 || fwrite(text, 1, note.size, notes) != note.size)
        luaL_error(L, "cannot write a temporary file: %s", strerror(errno));
}

// Pushes its text, or nil if there is no whole note of that kind.
static void push_note(lua_State *L, FILE *notes, bool is_reply) {
    NoteHead note;
    rewind(notes);
    if (fread(&note, sizeof note, 1, notes) == 1 && note.is_reply == is_reply) {
        luaL_Buffer text;
        size_t size = fread(luaL_buffinitsize(L, &text, note.size), 1, note.size, notes);
        luaL_pushresultsize(&text, size);
        if (size == note.size) return;
        lua_pop(L, 1);
    }
    lua_pushnil(L);
}

// Pushes what the child writes within `ms`, and says whether its end came too.
static bool push_output(lua_State *L, const Rerun *child, int ms) {
    luaL_Buffer output;
    luaL_buffinit(L, &output);
    long size = 1;
    for (int64_t ends_at = system_time() + ms * 1000LL;
         size > 0 && luaL_bufflen(&output) <= MOST_OUTPUT;) {
        char piece[READ_SIZE];
        int64_t left = ends_at - system_time();
        size = left < 0 ? -1 : rerun_read(child, piece, sizeof piece, (int)(left / 1000) + 1);
        if (size > 0) luaL_addlstring(&output, piece, (size_t)size);
    }
    luaL_pushresult(&output);
    return size == 0;
}

// Ctrl-C makes the child say where it was, and end its own children.
static int give_up(lua_State *L, const Rerun *child, int ms) {
    bool overflows = lua_rawlen(L, -1) > MOST_OUTPUT;
    rerun_interrupt(child);
    push_output(L, child, GRACE_MS);
    rerun_end(child, true);
    const char *place = strstr(lua_tostring(L, -1), "stack traceback:");
    if (overflows)
        lua_pushfstring(L, "a run printed more than %d MB: does the script end?",
                        MOST_OUTPUT >> 20);
    else
        lua_pushfstring(
            L, "a run took more than %d ms: does the script end? --timeout=MS allows more%s%s", ms,
            place ? "\n" : "", place ? place : "");
    size_t size;
    const char *message = lua_tolstring(L, -1, &size);
    if (message[size - 1] == '\n') lua_pushlstring(L, message, size - 1);
    return lua_error(L);
}

static int rerun(lua_State *L) {
    FILE *notes = lua_touserdata(L, NOTES);
    int ms = (int)luaL_checkinteger(L, 2);
    write_note(L, notes, false);
    fflush(NULL);
    Rerun child;
    RerunSide side = rerun_start(&child, notes);
    if (side == RERUN_FAILED) return luaL_error(L, "cannot start a run: %s", strerror(errno));
    if (side == RERUN_CHILD) {
        if (lua_toboolean(L, INPUT_IS_SCRIPT)) fseek(stdin, 0, SEEK_END);
        return 0;
    }
    if (!push_output(L, &child, ms)) return give_up(L, &child, ms);
    lua_pushinteger(L, rerun_end(&child, false));
    push_note(L, notes, true);
    return 3;
}

static int reply(lua_State *L) {
    write_note(L, lua_touserdata(L, NOTES), true);
    return 0;
}

void reruns_open(lua_State *L, bool input_is_script) {
    FILE *inherited = rerun_inherit(), *notes = inherited ? inherited : temporary_file();
    if (!notes) luaL_error(L, "cannot make a temporary file: %s", strerror(errno));
    setvbuf(notes, NULL, _IONBF, 0); // the other process changes it
    lua_pushlightuserdata(L, notes);
    lua_pushboolean(L, input_is_script);
    luaL_setfuncs(L, (const luaL_Reg[]){{"rerun", rerun}, {"reply", reply}, {NULL, NULL}}, 2);
    if (!inherited) return;
    push_note(L, notes, false);
    lua_setfield(L, -2, "order");
}

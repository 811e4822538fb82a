// The Lua values that the I/O modules share: errors, arguments, and objects that stand for a job.
#ifndef IO_VALUES_H
#define IO_VALUES_H

#include "io/job.h"

// Replaces the message on top of the stack with an error table.
void wrap_error(lua_State *L, const char *code);

// Pushes an error that reads "ENOENT: no such file or directory, open 'subject'".
void push_system_error(lua_State *L, int error, const char *what, const char *subject);

// The same as text, which is cut short if need be.
enum { SYSTEM_ERROR_SIZE = 1024 };
void describe_system_error(char message[SYSTEM_ERROR_SIZE], int error, const char *what,
                           const char *subject);

// The line at which a script has made a call that it may never await. A failure names it, since no
// traceback would.
typedef struct Site {
    char source[LUA_IDSIZE];
    int line; // 0 if it is not known
} Site;

// Finds the line that has called the running C function.
void site_find(lua_State *L, Site *site);

// Adds the site to the message of the error on top of the stack.
void site_add_to_error(lua_State *L, const Site *site);

#define SITE_FORMAT "%s, called at %s:%d"

// Makes the error on top of the stack one that is reported, but never stops the program.
void make_nonfatal(lua_State *L);

// Pushes the table that `stat` gives.
void push_stat(lua_State *L, const uv_stat_t *status);

// Raises if anything but nil follows the `count` arguments that a function takes. Only an integer
// in second place passes, since Promise.map adds an index there.
void check_no_more(lua_State *L, int count);

// A string argument for the system, which would cut it short at a zero byte.
const char *check_text(lua_State *L, int arg);

// Raises unless the argument is nil or a table with no keys but `names`, which ends with NULL.
void check_options(lua_State *L, int arg, const char *const names[]);

// Pushes one of those options, and says whether it is set. Raises if its type is not `type`.
bool get_option(lua_State *L, int arg, const char *name, int type);

typedef struct ObjectClass {
    const char *name;
    const luaL_Reg *methods;
    lua_CFunction close; // for <close>
    bool has_fields;     // its user value is a table of them
} ObjectClass;

// Pushes an object with one user value. Store a reference to its job where the result points.
IoJob **object_new(lua_State *L, const ObjectClass *class);

// Where the value at `index` has its job, or NULL if it is not of that class.
IoJob **object_test(lua_State *L, int index, const ObjectClass *class);

static inline bool object_is(lua_State *L, const ObjectClass *class) {
    return object_test(L, 1, class) != NULL;
}

// The job of the first argument.
void *object_check(lua_State *L, const ObjectClass *class);

#endif

// Notes are made where no script may run, so they wait here as records, each with all that the
// listener is told: its task and its loop may be gone by then.
#ifndef KIT_TRACER_RECORDS_H
#define KIT_TRACER_RECORDS_H

#include "bind/base/runtime.h"

typedef struct Records {
    struct Record *list;
    size_t count, capacity;
    bool has_lost; // for want of memory
} Records;

// Never runs Lua code. `scratch` is a thread for it to use.
void records_add(Runtime *rt, lua_State *scratch, Records *records, const Note *note);

// Pushes a record as a table, the loophost.Note of trace/jobs.lua.
void records_push(Runtime *rt, lua_State *L, const Records *records, size_t index);

void records_clear(Runtime *rt, Records *records);
void records_destroy(Runtime *rt, Records *records);

#endif

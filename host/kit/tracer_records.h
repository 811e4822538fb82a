// Notes are made where no script may run, so they wait here as records, each with all that the
// listener is told: its task and its loop may be gone by then. A record is a run of named fields,
// which starts with the field "kind". Adding one never allocates in Lua.
#ifndef KIT_TRACER_RECORDS_H
#define KIT_TRACER_RECORDS_H

#include "bind/base/runtime.h"

typedef enum FieldType {
    FIELD_KIND,     // a constant `text` that starts a record
    FIELD_CONSTANT, // a `text` that outlives the record
    FIELD_TEXT,     // a `text` that is copied
    FIELD_PLACE,    // the same, of a file whose line is `number`
    FIELD_INTEGER,  // this and the rest have no `text`
    FIELD_ORIGIN,
    FIELD_FLAG
} FieldType;

typedef struct Field {
    const char *key;
    FieldType type;
    const char *text;
    int64_t number;
} Field;

typedef struct Records {
    Memory *memory;
    Field *fields;
    size_t count, capacity;
    bool has_lost; // for want of memory
} Records;

// Adds a field to the last record, where it overrides any of that key. A field with a NULL text, a
// false flag, or the integer NEVER is left out.
void records_add(Records *records, Field field);

// Pushes the record that starts at `index` as a table, and returns where the next one starts.
size_t records_push(Runtime *rt, lua_State *L, const Records *records, size_t index);

void records_clear(Records *records);
void records_destroy(Records *records);

#endif

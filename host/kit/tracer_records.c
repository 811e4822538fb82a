#include "kit/tracer_records.h"

#include <string.h>

static bool owns_text(Field field) { return field.type == FIELD_TEXT || field.type == FIELD_PLACE; }

static bool is_empty(Field field) {
    if (field.type == FIELD_INTEGER) return field.number == NEVER;
    return field.type > FIELD_INTEGER ? !field.number : !field.text;
}

static bool make_room(Records *records) {
    if (records->count < records->capacity) return true;
    size_t capacity = 2 * records->capacity + 64;
    Field *fields = memory_resize(records->memory, records->fields,
                                  records->capacity * sizeof *fields, capacity * sizeof *fields);
    if (!fields) return false;
    records->fields = fields;
    records->capacity = capacity;
    return true;
}

void records_add(Records *records, Field field) {
    if (is_empty(field)) return;
    records->has_lost |= !make_room(records);
    if (!records->has_lost && owns_text(field)) {
        size_t size = strlen(field.text) + 1;
        char *copy = memory_new(records->memory, size);
        records->has_lost = !copy;
        if (copy) field.text = memcpy(copy, field.text, size);
    }
    if (!records->has_lost) records->fields[records->count++] = field;
}

size_t records_push(Runtime *rt, lua_State *L, const Records *records, size_t index) {
    lua_createtable(L, 0, 16);
    do {
        Field field = records->fields[index++]; // a finalizer may add one, and so move the list
        switch (field.type) {
        case FIELD_PLACE: lua_pushfstring(L, "%s:%d", field.text, (int)field.number); break;
        case FIELD_INTEGER: lua_pushinteger(L, field.number); break;
        case FIELD_ORIGIN: origin_push(rt, L, (Origin)field.number); break;
        case FIELD_FLAG: lua_pushboolean(L, true); break;
        default: lua_pushstring(L, field.text); break;
        }
        lua_setfield(L, -2, field.key);
    } while (index < records->count && records->fields[index].type != FIELD_KIND);
    return index;
}

void records_clear(Records *records) {
    for (size_t i = 0; i < records->count; i++) {
        Field field = records->fields[i];
        if (owns_text(field))
            memory_free(records->memory, (char *)field.text, strlen(field.text) + 1);
    }
    records->count = 0;
    records->has_lost = false;
}

void records_destroy(Records *records) {
    records_clear(records);
    memory_free(records->memory, records->fields, records->capacity * sizeof(Field));
    *records = (Records){.memory = records->memory};
}

// The arguments of process.spawn and process.run.
#ifndef IO_COMMAND_H
#define IO_COMMAND_H

#include "io/backend.h"

extern const char *const standard_names[STANDARD_STREAMS];

typedef enum Redirection { TO_OURS, TO_PIPE, TO_NOTHING, TO_STDOUT, TO_FILE } Redirection;

typedef struct ChildCommand {
    uv_process_options_t options;
    Redirection wanted[STANDARD_STREAMS];
    uv_file files[STANDARD_STREAMS];
    const char *input;
    size_t input_size;
} ChildCommand;

// What it points to is left on the stack.
ChildCommand command_check(lua_State *L, bool is_run);

#endif

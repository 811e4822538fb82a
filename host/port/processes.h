// The system's processes: starting one, hearing of its exit, and as much of their table as it takes
// to find a child's descendants. Unix only.
#ifndef PORT_PROCESSES_H
#define PORT_PROCESSES_H

#include "port/child.h"

// Starts a child that has descriptors 0 to 2 only, and the default for each signal. `options` are
// as for family_start, and have an environment. Returns the child's id, or one of libuv's codes.
pid_t process_start(ChildSet *children, const uv_process_options_t *options);

// Returns a descriptor that is readable once this child has exited, or -1 if none can be had.
int process_exit_descriptor(pid_t child);

typedef struct Process {
    pid_t pid, parent;
    uint64_t birth; // tells it from a later process with the same id
} Process;

// False if it has exited.
bool process_look_up(pid_t pid, Process *process);

// Returns those that live, from malloc. `after`, if not 0, is the id of a process that began less
// than a second ago: those that are older may then be left out, which saves most of the time.
Process *processes_list(pid_t after, size_t *count);

// Those "NAME=value" of its first environment that begin with `prefix`, joined, from malloc; or
// NULL.
char *process_variables(pid_t pid, const char *prefix);

// Calls `look`, in which the three functions above work even with no descriptor to spare.
void processes_look(void (*look)(void *data), void *data);

#endif

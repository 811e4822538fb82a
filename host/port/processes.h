// The system's table of processes, as far as it takes to find a child's descendants. Unix only.
#ifndef PORT_PROCESSES_H
#define PORT_PROCESSES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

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

// A stamp is a number that a process passes to all its descendants, whatever their environment.
// Only Linux has a place for one. 0 means none.
bool stamps_work(void);
uint64_t process_stamp(pid_t pid);

// Until it is called with 0, each child of this thread gets the stamp that stamp_for gives.
void stamp_children(uint64_t seed);
uint64_t stamp_for(pid_t child, uint64_t seed);

// Calls `look`, in which the functions above work even if the process has no descriptor to spare.
void processes_look(void (*look)(void *data), void *data);

#endif

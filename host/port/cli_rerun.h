// Runs the script afresh in a child process: a copy of this one where the system has fork, and
// otherwise the same command line again.
#ifndef PORT_CLI_RERUN_H
#define PORT_CLI_RERUN_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct Rerun {
    intptr_t process, output, interrupter;
} Rerun;

typedef enum RerunSide { RERUN_FAILED, RERUN_PARENT, RERUN_CHILD } RerunSide;

// The child shares the file `notes`, and writes both of its output streams to one pipe. Its input
// is ours from the start if that is a file, else nothing. A failure sets errno.
RerunSide rerun_start(Rerun *rerun, FILE *notes);

// In a child that had to start from the beginning: its parent's `notes`. Otherwise NULL.
FILE *rerun_inherit(void);

// Returns how much of the child's output it has read; 0 at the end; -1 if none came within `ms`.
long rerun_read(const Rerun *rerun, char *buffer, size_t size, int ms);

// As Ctrl-C, for the child alone.
void rerun_interrupt(const Rerun *rerun);

// Waits for the child, after killing it if asked, and returns its status as a shell would.
int rerun_end(const Rerun *rerun, bool kills);

#endif

// Ctrl-C. The first interrupts the loop; a second kills what the first could not reach.
#ifndef CLI_INTERRUPT_H
#define CLI_INTERRUPT_H

#include "loophost.h"

// Sends Ctrl-C to `loop` from now on. With NULL, it kills the process again.
void interrupt_attach(lh_loop *loop);

// Makes the next Ctrl-C count as a first one.
void interrupt_rearm(void);

// Ends the process as Ctrl-C does, so that a shell script around it stops too.
void interrupt_die(void);

#endif

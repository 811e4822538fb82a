// Ctrl-C, SIGTERM, SIGHUP and a reader that has gone. The first stops the loop between two tasks,
// or else interrupts it a second later. The command then cleans up and ends by that signal. It is
// killed if it overstays, or at a second Ctrl-C.
#ifndef CLI_INTERRUPT_H
#define CLI_INTERRUPT_H

#include "loophost.h"
#include "port/cli_signals.h"

enum { GRACE_SECONDS = 5 }; // for deferred clean-up

// Catches the signals from now on. In the REPL, Ctrl-C only interrupts.
void interrupt_attach(lh_loop *loop, bool is_repl);

// Between these, only Ctrl-C and the end of the grace time interrupt the loop.
void interrupt_begin_clean_up(void);
void interrupt_end_clean_up(void);

// Leaves the loop alone from now on. A signal is still noted.
void interrupt_detach(void);

// The signal by which the process must end, or SIGNAL_NONE.
Signal interrupt_ending(void);

// As SIGPIPE, for a loop that is being stopped anyway.
void interrupt_note_lost_reader(void);

// In the REPL: makes the next Ctrl-C count as a first one.
void interrupt_rearm(void);

// Lets the signals kill the process again, unless one is ending it already.
void interrupt_release(void);

// "SIGINT" and so on; NULL for SIGNAL_NONE.
const char *interrupt_name(Signal signal);

#endif

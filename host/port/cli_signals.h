// The signals that end the command.
#ifndef PORT_CLI_SIGNALS_H
#define PORT_CLI_SIGNALS_H

#include <stdbool.h>

// By the numbers that they have on every POSIX system.
typedef enum Signal {
    SIGNAL_NONE = 0,
    SIGNAL_HANGUP = 1,
    SIGNAL_INTERRUPT = 2,
    SIGNAL_PIPE = 13,
    SIGNAL_ALARM = 14, // only when it was asked for
    SIGNAL_TERMINATE = 15
} Signal;

// Runs while the main thread stands still at any instruction, so it may do only what a signal
// handler may. Returns in how many seconds it wants SIGNAL_ALARM; 0 changes nothing.
typedef unsigned SignalHandler(Signal signal);

// Undoes what a parent may have blocked or ignored. Call it on the main thread, before any other.
void signals_settle(void);

// With NULL, the signals kill the process again. SIGNAL_ALARM ends a blocked io.read, so that an
// interrupt can reach the script; with `ends_reads`, the others do too.
void signals_catch(SignalHandler *handler, bool ends_reads);

// Asks for SIGNAL_ALARM, in place of an earlier wish. 0 asks for none.
void signals_set_alarm(unsigned seconds);

// From any thread: as Ctrl-C, but for this process alone.
void signals_send_interrupt(void);

// The rest is safe in a handler.

// Lets a write go on that waits for a reader of standard output or error, by dropping the output.
void signals_unblock_output(void);

// Ends the process as the signal does, so that a shell script around it can tell.
_Noreturn void signals_die(Signal signal);

#endif

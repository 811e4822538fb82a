// Turns signals into interrupts of the loop: see interrupt.h.
#include "cli/interrupt.h"

#include "port/cli_terminal.h"
#include "port/system.h"
#include "state/state.h"

#include <stdatomic.h>
#include <stddef.h>

// Programs such as timeout(1) signal both the child and its group. That is one signal, not two.
enum { ECHO_MICROSECONDS = 100000 };

// After the grace time, the exit handlers get a moment. Then whatever runs is interrupted again,
// and the command gets a last one to finish the trace and the files.
enum { HANDLER_SECONDS = 1, LAST_SECONDS = 2 };

static _Atomic(lh_loop *) target;
static _Atomic Signal ending;
static atomic_bool spares_ctrl_c, has_ctrl_c, is_cleaning_up, is_overdue;
static atomic_int seconds_left; // in which the running task is asked to end, and clean-up is spared
static volatile int64_t first_time;

static _Noreturn void die(Signal signal) {
    terminal_restore();
    signals_die(signal);
}

static void interrupt_loop(void (*interrupt)(lh_loop *loop)) {
    lh_loop *loop = target;
    if (loop) interrupt(loop);
}

static unsigned on_alarm(void) {
    if (seconds_left > 0) {
        seconds_left--;
        interrupt_loop(state_interrupt_soon);
        return 1;
    }
    if (ending && atomic_exchange(&is_overdue, true)) die(ending);
    if (ending) signals_unblock_output();
    interrupt_loop(state_interrupt);
    return LAST_SECONDS;
}

static unsigned on_signal(Signal signal) {
    if (signal == SIGNAL_ALARM) return on_alarm();
    bool is_ctrl_c = signal == SIGNAL_INTERRUPT;
    if (ending || (is_ctrl_c && has_ctrl_c)) {
        bool insists = is_ctrl_c || signal == SIGNAL_TERMINATE;
        if (insists && system_time() - first_time > ECHO_MICROSECONDS) die(signal);
        return 0;
    }
    first_time = system_time();
    if (is_ctrl_c && spares_ctrl_c)
        has_ctrl_c = true;
    else
        ending = signal;
    // A script that has lost its reader, or an entry of the REPL, has no task to finish.
    if (ending && signal != SIGNAL_PIPE && !is_cleaning_up) {
        seconds_left = GRACE_SECONDS + HANDLER_SECONDS - 1;
        interrupt_loop(state_interrupt_soon);
        return 1;
    }
    if (is_ctrl_c || !is_cleaning_up) interrupt_loop(state_interrupt);
    return ending ? GRACE_SECONDS + HANDLER_SECONDS : 0;
}

void interrupt_attach(lh_loop *loop, bool is_repl) {
    spares_ctrl_c = is_repl;
    if (!atomic_exchange(&target, loop)) signals_catch(on_signal, is_repl);
}

void interrupt_begin_clean_up(void) {
    is_cleaning_up = true;
    seconds_left = 0;
    if (!is_overdue) signals_set_alarm(GRACE_SECONDS + HANDLER_SECONDS);
}

void interrupt_end_clean_up(void) {
    is_cleaning_up = false;
    if (!ending) signals_set_alarm(0);
}

void interrupt_detach(void) { target = NULL; }

Signal interrupt_ending(void) { return ending; }

void interrupt_note_lost_reader(void) {
    atomic_compare_exchange_strong(&ending, &(Signal){SIGNAL_NONE}, SIGNAL_PIPE);
}

void interrupt_rearm(void) { has_ctrl_c = false; }

void interrupt_release(void) {
    if (!ending) signals_catch(NULL, false);
}

const char *interrupt_name(Signal signal) {
    switch (signal) {
    case SIGNAL_HANGUP: return "SIGHUP";
    case SIGNAL_INTERRUPT: return "SIGINT";
    case SIGNAL_PIPE: return "SIGPIPE";
    case SIGNAL_TERMINATE: return "SIGTERM";
    default: return NULL;
    }
}

// The command line.
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "loophost.h"

enum { EXIT_USAGE = 2 };

// The options that have no short form. Those after OPTION_CLOCK ask for a view.
typedef enum OptionName {
    OPTION_PROFILE,
    OPTION_CLOCK,
    OPTION_TRACE,
    OPTION_COMPARE,
    OPTION_EXPLORE,
    OPTION_REPLAY,
    OPTION_SLACK,
    OPTION_RUNS,
    OPTION_SEED,
    OPTION_TIMEOUT,
    OPTION_COUNT
} OptionName;

// An -e or an -l. They run in their order, before the script.
typedef struct Prelude {
    const char *value;
    bool is_module;
} Prelude;

typedef struct Options {
    int argc;
    char **argv;
    int script;        // its index in argv, with its arguments after it; argc if there is none
    Prelude *preludes; // they end with one that has no value
    bool has_code;     // there is an -e, which stands in for a script
    lh_profile profile;
    lh_clock clock;
    const char *given[OPTION_COUNT]; // the value; "" if it has none; NULL if it was not given
    bool has_view;
    bool reruns; // the view runs the script many times, or repeats one of those runs
} Options;

// Ends the process after --help, --version or a wrong call.
Options options_parse(int argc, char **argv);
void options_free(Options *options);

const char *options_spelling(OptionName name);

#endif

// The command line.
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "loophost.h"

enum { EXIT_USAGE = 2 };

typedef struct options {
    int argc;
    char **argv;
    int script;        // its index in argv, with its arguments after it; argc if there is none
    const char **code; // the CODE of each -e, then NULL
    lh_profile profile;
    lh_clock clock;
} options;

// Ends the process after --help, --version or a wrong call.
options options_parse(int argc, char **argv);
void options_free(options *opts);

#endif

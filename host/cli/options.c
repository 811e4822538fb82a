#include "cli/options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char HELP[] =
    "Usage: loophost [options] [script.lua | -] [args]\n"
    "Runs a Lua script on JavaScript's event loop, until no work is left.\n"
    "With no script it reads standard input, or starts a REPL if that is a terminal.\n"
    "\n"
    "  -e CODE          run CODE, before the script if there is one\n"
    "  --profile=NAME   whose order to follow: node (default), node10 or browser\n"
    "  --clock=NAME     real (default), or virtual to skip every wait\n"
    "  --trace          tell of each job as it runs, on standard error\n"
    "  --trace=FILE     write the trace to FILE.json (Perfetto) or FILE.html (a page)\n"
    "  --compare        show the output under the three profiles, side by side\n"
    "  --explore        list every output that a race allows, each with a key\n"
    "    --slack=MS     by how much the clock may slip in one run (4)\n"
    "    --runs=N       after how many runs to sample instead (5000)\n"
    "    --seed=N       of that sampling (1)\n"
    "  --timeout=MS     how long one run of --compare or --explore may take (10000)\n"
    "  --replay=KEY     repeat one of the runs that --explore listed\n"
    "  -h, --help       show this help\n"
    "  -v, --version    show the version\n"
    "\n"
    "Exit status: 0 or loophost.exitCode; 1 after an uncaught error or an unhandled\n"
    "rejection; 2 for a wrong call.\n";

// Starts in the order of OptionName.
static const struct option LONG_OPTIONS[] = {
    {"profile", required_argument, NULL, OPTION_PROFILE},
    {"clock", required_argument, NULL, OPTION_CLOCK},
    {"trace", optional_argument, NULL, OPTION_TRACE},
    {"compare", no_argument, NULL, OPTION_COMPARE},
    {"explore", no_argument, NULL, OPTION_EXPLORE},
    {"replay", required_argument, NULL, OPTION_REPLAY},
    {"slack", required_argument, NULL, OPTION_SLACK},
    {"runs", required_argument, NULL, OPTION_RUNS},
    {"seed", required_argument, NULL, OPTION_SEED},
    {"timeout", required_argument, NULL, OPTION_TIMEOUT},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},
    {0},
};

// In the order of lh_profile and lh_clock.
static const char *const PROFILES[] = {"node", "node10", "browser", NULL};
static const char *const CLOCKS[] = {"real", "virtual", NULL};

static _Noreturn void show(const char *text) {
    if (fputs(text, stdout) >= 0 && fflush(stdout) == 0) exit(EXIT_SUCCESS);
    perror("loophost: cannot write to standard output");
    exit(EXIT_FAILURE);
}

static _Noreturn void wrong_call(void) {
    fputs("Try 'loophost --help'.\n", stderr);
    exit(EXIT_USAGE);
}

// Ends the process for the option that getopt_long has just met.
static _Noreturn void refuse(const char *problem, const char *word) {
    if (optopt > ' ' && strncmp(word, "--", 2) != 0)
        fprintf(stderr, "loophost: %s '-%c'\n", problem, optopt);
    else
        fprintf(stderr, "loophost: %s '%s'\n", problem, word);
    wrong_call();
}

// The position of an option's value among `names`.
static int choose(const char *what, const char *value, const char *const names[]) {
    for (int i = 0; names[i]; i++)
        if (strcmp(value, names[i]) == 0) return i;
    fprintf(stderr, "loophost: unknown %s '%s': use %s", what, value, names[0]);
    for (int i = 1; names[i]; i++) fprintf(stderr, "%s%s", names[i + 1] ? ", " : " or ", names[i]);
    fputc('\n', stderr);
    wrong_call();
}

Options options_parse(int argc, char **argv) {
    Options options = {.argc = argc, .argv = argv, .code = calloc(argc + 1, sizeof *options.code)};
    if (!options.code) {
        perror("loophost");
        exit(EXIT_FAILURE);
    }
    // The "+" stops at the script, whose own options are not ours. The ":" leaves the complaints
    // to us, since each libc has its own words.
    for (int chunks = 0, key;
         (key = getopt_long(argc, argv, "+:e:hv", LONG_OPTIONS, NULL)) != -1;) {
        const char *value = optarg ? optarg : "";
        if (key < OPTION_COUNT) options.given[key] = value;
        switch (key) {
        case 'e': options.code[chunks++] = optarg; break;
        case OPTION_PROFILE:
            options.profile = (lh_profile)choose("profile", value, PROFILES);
            break;
        case OPTION_CLOCK: options.clock = (lh_clock)choose("clock", value, CLOCKS); break;
        case 'h': show(HELP);
        case 'v': show("loophost " LH_VERSION " (" LUA_RELEASE ")\n");
        case '?': refuse("unknown option", argv[optind - 1]);
        case ':': refuse("no value after", argv[argc - 1]);
        default: options.has_view = true;
        }
    }
    options.script = optind;
    options.reruns = options.given[OPTION_COMPARE] || options.given[OPTION_EXPLORE] ||
                     options.given[OPTION_REPLAY];
    if (options.reruns && !options.given[OPTION_CLOCK]) options.clock = LH_CLOCK_VIRTUAL;
    return options;
}

void options_free(Options *options) { free(options->code); }

const char *options_spelling(OptionName name) { return LONG_OPTIONS[name].name; }

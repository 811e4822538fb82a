#include "cli/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char HELP[] =
    "Usage: loophost [options] [script.lua | -] [args]\n"
    "Runs a Lua script on JavaScript's event loop, until no work is left.\n"
    "With no script it reads standard input, or starts a REPL if that is a terminal.\n"
    "\n"
    "  -e CODE          run CODE, before the script if there is one\n"
    "  -l [VAR=]NAME    require NAME into the global NAME or VAR, in order with -e\n"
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

typedef enum Value { NO_VALUE, MAY_HAVE_VALUE, NEEDS_VALUE } Value;

enum { OPTION_HELP = OPTION_COUNT, OPTION_VERSION, OPTION_CODE, OPTION_MODULE, KNOWN_COUNT };

// They are read here, since MSVC has no getopt_long.
static const struct {
    const char *name;
    Value value;
    char letter;
} KNOWN[KNOWN_COUNT] = {
    [OPTION_PROFILE] = {"profile", NEEDS_VALUE, 0}, [OPTION_CLOCK] = {"clock", NEEDS_VALUE, 0},
    [OPTION_TRACE] = {"trace", MAY_HAVE_VALUE, 0},  [OPTION_COMPARE] = {"compare", NO_VALUE, 0},
    [OPTION_EXPLORE] = {"explore", NO_VALUE, 0},    [OPTION_REPLAY] = {"replay", NEEDS_VALUE, 0},
    [OPTION_SLACK] = {"slack", NEEDS_VALUE, 0},     [OPTION_RUNS] = {"runs", NEEDS_VALUE, 0},
    [OPTION_SEED] = {"seed", NEEDS_VALUE, 0},       [OPTION_TIMEOUT] = {"timeout", NEEDS_VALUE, 0},
    [OPTION_HELP] = {"help", NO_VALUE, 'h'},        [OPTION_VERSION] = {"version", NO_VALUE, 'v'},
    [OPTION_CODE] = {NULL, NEEDS_VALUE, 'e'},       [OPTION_MODULE] = {NULL, NEEDS_VALUE, 'l'},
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

static _Noreturn void refuse(const char *problem, const char *word) {
    fprintf(stderr, "loophost: %s '%s'\n", problem, word);
    wrong_call();
}

// The option that "-eCODE" or "--name=value" gives. `value` is NULL if the word has none.
static int recognize(char *word, char **value) {
    bool is_long = word[1] == '-';
    size_t length = is_long ? strcspn(word, "=") : 2;
    *value = word[length] ? word + length + is_long : NULL;
    for (int key = 0; key < KNOWN_COUNT; key++) {
        const char *name = KNOWN[key].name;
        bool matches =
            is_long ? name && strlen(name) == length - 2 && !strncmp(name, word + 2, length - 2)
                    : word[1] == KNOWN[key].letter;
        if (matches && !(*value && KNOWN[key].value == NO_VALUE)) return key;
    }
    refuse("unknown option", is_long ? word : (char[]){'-', word[1], '\0'});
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
    Options options = {.argc = argc, .argv = argv, .preludes = calloc(argc + 1, sizeof(Prelude))};
    if (!options.preludes) {
        perror("loophost");
        exit(EXIT_FAILURE);
    }
    // The options end at the script, whose own are not ours.
    int next = 1;
    for (int preludes = 0; next < argc && argv[next][0] == '-' && argv[next][1];) {
        char *word = argv[next++], *value;
        if (strcmp(word, "--") == 0) break;
        int key = recognize(word, &value);
        if (!value && KNOWN[key].value == NEEDS_VALUE && next == argc)
            refuse("no value after", word);
        if (!value) value = KNOWN[key].value == NEEDS_VALUE ? argv[next++] : "";
        if (key < OPTION_COUNT) options.given[key] = value;
        switch (key) {
        case OPTION_CODE:
        case OPTION_MODULE:
            options.preludes[preludes++] = (Prelude){value, key == OPTION_MODULE};
            options.has_code |= key == OPTION_CODE;
            break;
        case OPTION_PROFILE:
            options.profile = (lh_profile)choose("profile", value, PROFILES);
            break;
        case OPTION_CLOCK: options.clock = (lh_clock)choose("clock", value, CLOCKS); break;
        case OPTION_HELP: show(HELP);
        case OPTION_VERSION: show("loophost " LH_VERSION " (" LUA_RELEASE ")\n");
        default: options.has_view = true;
        }
    }
    options.script = next;
    options.reruns = options.given[OPTION_COMPARE] || options.given[OPTION_EXPLORE] ||
                     options.given[OPTION_REPLAY];
    if (options.reruns && !options.given[OPTION_CLOCK]) options.clock = LH_CLOCK_VIRTUAL;
    return options;
}

void options_free(Options *options) { free(options->preludes); }

const char *options_spelling(OptionName name) { return KNOWN[name].name; }

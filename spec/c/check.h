// Checks for the C tests. A test is a function; main gives each to RUN and returns report().
#ifndef SPEC_CHECK_H
#define SPEC_CHECK_H

#include "loophost.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define CHECK(condition) check(HERE, (condition), "%s", #condition)
#define CHECK_EQUAL(got, want) check_equal(HERE, #got, (double)(got), (double)(want))
#define CHECK_TEXT(got, want) check_text(HERE, (got), (want))
#define CHECK_CONTAINS(text, part) check_contains(HERE, (text), (part))
#define RUN(test) (test(), end_test(#test))

// RUN, unless the system lacks what the test needs.
#define RUN_IF(can, reason, test)                                                                  \
    ((can) ? RUN(test) : (void)printf("skipped: %s: %s\n", #test, reason))

#ifdef __EMSCRIPTEN__
#define HAS_THREADS false
#else
#define HAS_THREADS true
#endif
#define RUN_THREADED(test) RUN_IF(HAS_THREADS, "this build has no threads", test)

#ifdef __MINGW32__
#define PRINTF_STYLE __MINGW_PRINTF_FORMAT
#else
#define PRINTF_STYLE printf
#endif

#define HERE __FILE__, __LINE__

#if LUA_VERSION_NUM >= 505
#define NEW_STATE(resize, user) lua_newstate(resize, user, 0)
#else
#define NEW_STATE lua_newstate
#endif

static struct {
    int passed, failed, faults;
    char first_fault[400]; // of the test that is running, on one line
} tally;

__attribute__((format(PRINTF_STYLE, 4, 5))) static inline bool
check(const char *file, int line, bool ok, const char *format, ...) {
    if (ok) return true;
    va_list arguments;
    if (!tally.faults++) {
        char *text = tally.first_fault;
        int used = snprintf(text, sizeof tally.first_fault, "%s:%d: ", file, line);
        va_start(arguments, format);
        vsnprintf(text + used, sizeof tally.first_fault - (size_t)used, format, arguments);
        va_end(arguments);
        while ((text = strchr(text, '\n'))) *text = ' ';
    }
    va_start(arguments, format);
    printf("%s:%d: ", file, line);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
    return false;
}

static inline bool check_equal(const char *file, int line, const char *what, double got,
                               double want) {
    return check(file, line, got == want, "%s is %.15g, not %.15g", what, got, want);
}

static inline bool check_text(const char *file, int line, const char *got, const char *want) {
    return check(file, line, got && want && strcmp(got, want) == 0, "\n  want: %s\n  got:  %s",
                 want, got ? got : "NULL");
}

static inline bool check_contains(const char *file, int line, const char *text, const char *part) {
    return check(file, line, text && strstr(text, part), "no \"%s\" in: %s", part,
                 text ? text : "NULL");
}

static inline void end_test(const char *name) {
    if (tally.faults) printf("FAILED: %s: %s\n", name, tally.first_fault);
    ++*(tally.faults ? &tally.failed : &tally.passed);
    tally.faults = 0;
}

static inline int report(void) {
    printf("%d passed, %d failed\n", tally.passed, tally.failed);
    return tally.failed != 0 || tally.passed == 0;
}

#endif

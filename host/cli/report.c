#include "cli/report.h"

#include <stdio.h>

void report_message(const char *message) {
    report_error(&(lh_error){.message = message, .traceback = ""});
}

void report_error(const lh_error *error) {
    const char *prefix = error->kind == LH_UNHANDLED_REJECTION ? "unhandled rejection: " : "";
    fflush(stdout); // keeps the order when both streams go to one place
    fprintf(stderr, "loophost: %s%s\n%s%s", prefix, error->message, error->traceback,
            *error->traceback ? "\n" : "");
}

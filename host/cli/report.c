#include "cli/report.h"

#include <stdio.h>

const char *report_prefix(const lh_error *error) {
    return error->kind == LH_UNHANDLED_REJECTION ? "unhandled rejection: " : "";
}

void report_message(const char *message) {
    report_error(&(lh_error){.message = message, .traceback = ""});
}

void report_error(const lh_error *error) {
    fflush(stdout); // keeps the order when both streams go to one place
    fprintf(stderr, "loophost: %s%s\n%s%s", report_prefix(error), error->message, error->traceback,
            *error->traceback ? "\n" : "");
}

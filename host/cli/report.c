#include "cli/report.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

const char *report_prefix(const lh_error *error) {
    return error->kind == LH_UNHANDLED_REJECTION ? "unhandled rejection: " : "";
}

void report_message(const char *message) {
    report_error(&(lh_error){.message = message, .traceback = ""});
}

// The I/O modules reject where print would raise SIGPIPE. If no script cares, the end is the same.
static bool has_lost_reader(const lh_error *error) {
    static const char CODE[] = "EPIPE:";
    struct pollfd output = {.fd = STDOUT_FILENO};
    return error->kind != LH_CONTAINED_ERROR && strncmp(error->message, CODE, strlen(CODE)) == 0 &&
           poll(&output, 1, 0) > 0;
}

void report_error(const lh_error *error) {
    if (has_lost_reader(error)) raise(SIGPIPE);
    fflush(stdout); // keeps the order when both streams go to one place
    fprintf(stderr, "loophost: %s%s\n%s%s", report_prefix(error), error->message, error->traceback,
            *error->traceback ? "\n" : "");
}

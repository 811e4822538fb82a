// How the command shows an error.
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "loophost.h"

// What stands between "loophost: " and the message.
const char *report_prefix(const lh_error *error);

void report_message(const char *message);
void report_error(const lh_error *error);

#endif

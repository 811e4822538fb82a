// How the command shows an error.
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "loophost.h"

void report_message(const char *message);
void report_error(const lh_error *error);

#endif

// Line editing and history from libedit, which is loaded when the first line is read.
#ifndef PORT_POSIX_CLI_EDITOR_H
#define PORT_POSIX_CLI_EDITOR_H

#include "port/cli_terminal.h"

// Whether there is an editor. Call it on the reading thread, before each line.
bool editor_prepare(void);

// Sets `*line` to a string from malloc, for ANSWER_LINE. The terminal must pass Ctrl-C and Ctrl-Z
// on as plain keys; `suspend` is called for the latter.
Answer editor_read(const char *prompt, char **line, void (*suspend)(void));

#endif

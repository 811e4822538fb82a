// Reads lines from the terminal, on a thread, so that the loop can run and sleep in its own way.
#ifndef PORT_CLI_TERMINAL_H
#define PORT_CLI_TERMINAL_H

#include <stdbool.h>

typedef enum Answer {
    ANSWER_NONE, // yet
    ANSWER_LINE,
    ANSWER_CTRL_C, // which this process has also had as a signal
    ANSWER_END
} Answer;

// Shows the prompt and starts to read a line. The reading thread calls `wake` when it has an
// answer, which must be taken before the next question. False if there is no thread to be had.
bool terminal_ask(const char *prompt, void (*wake)(void *data), void *data);

// With ANSWER_LINE, `*line` is set to the text without its line end, until the next question.
Answer terminal_answer(const char **line);

// Gives up the question, if there is one, for good: `wake` is not called after this.
void terminal_close(void);

// Leaves the terminal as it was before the question. Safe in a signal handler.
void terminal_restore(void);

#endif

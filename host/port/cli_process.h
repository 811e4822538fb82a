// What the command's process is given: its standard streams, and its files.
#ifndef PORT_CLI_PROCESS_H
#define PORT_CLI_PROCESS_H

#include <stdbool.h>
#include <stdio.h>

// How the name of a C module's file ends.
extern const char C_MODULE_ENDING[];

// Makes the standard streams fit for use, whatever state a parent left them in. Call it first.
void streams_settle(void);

bool stream_is_terminal(int descriptor);

// Whether standard output is a pipe that nobody reads any more.
bool output_has_lost_reader(void);

// An empty binary file that goes when it is closed, or NULL.
FILE *temporary_file(void);

// Makes `file` the standard input, and closes it.
void input_replace(FILE *file);

// Writes the absolute path of the folder that holds the file, after following links.
bool path_real_folder(const char *path, char *folder, size_t size);

#endif

// The queue that makes file calls take effect in the order in which they were made.
//
// Two paths can name one file, and a folder's rename changes many, so there is one queue for all
// paths. One thread of the pool works through it, which also spares a wake-up for each call.
// A call on a pipe or a device may wait without end, so it leaves the queue, and only later writes
// to the same path wait for it.
#ifndef IO_FILE_QUEUE_H
#define IO_FILE_QUEUE_H

#include "io/backend.h"

// Work on a larger file than this is not brief.
enum { BRIEF_SIZE = 64 << 10 };

typedef struct FileWork FileWork;

struct FileWork {
    List link;
    int (*run)(FileWork *work);   // in the pool; returns 0 or an error
    void (*done)(FileWork *work); // afterwards, on the loop's thread
    const char *opens;            // the path that it opens, which may be a pipe's; or NULL
    bool writes;                  // to that path
    bool is_brief;                // a few system calls, for which earlier results can wait
    bool was_starved;             // of descriptors, which earns it one more try
};

// Returns 0, and later runs the work and calls its `done`; or returns UV_ENOMEM.
int file_queue_add(Backend *io, FileWork *work);

#endif

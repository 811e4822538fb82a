// One call of loophost.fs, from its start to the settling of its promise.
#ifndef IO_FILE_CALL_H
#define IO_FILE_CALL_H

#include "io/file_queue.h"
#include "io/values.h"

typedef struct Call Call;

// What a script has passed.
typedef struct CallArguments {
    const char *path;
    const char *data; // the content, or a second path with its zero byte; or NULL
    size_t size;
    int mode;     // permissions
    int flags;    // libuv's, for an open, a copy or a link
    int options;  // a bit for each that is true
    bool is_long; // by those options
} CallArguments;

typedef struct CallType {
    IoJobType job; // from QUERY or CHANGE
    // Reads the arguments after the path, and raises if one is wrong. Optional.
    void (*read)(lua_State *L, CallArguments *arguments);
    int (*work)(Call *call);                // in the pool; returns 0 or an error
    void (*push)(lua_State *L, Call *call); // the result, if there is one
    int arguments;                          // how many it takes, with the table of options
    int options;                            // a bit for each that it takes
    int traits;                             // of CallTraits
    int split_turns; // for a whole file: the turns that it takes under lh_splits_file_calls
    // Does the work on the loop's thread if that cannot block, and says whether it has. Optional.
    // It is tried only while no other call is under way.
    bool (*at_once)(Call *call);
} CallType;

enum CallTraits {
    CALL_OPENS = 1,     // it opens its path, which may be a pipe's
    CALL_LONG = 2,      // it may take long, whatever its arguments
    CALL_TWO_PATHS = 4, // its data is a second path, which its errors name too
};

struct Call {
    IoJob job;
    FileWork work;
    Bytes path;
    Bytes data; // the second argument, or the result
    int mode, flags, options;
    uv_file file; // or -1
    int system_calls, turns_taken;
    bool shared, is_told;
    uv_stat_t status;
    Site site; // of a change
    atomic_bool abandoned;
};

#define CALL_JOB(name, ...)                                                                        \
    {                                                                                              \
        .what = (name), .size = sizeof(Call), .run = call_settle, .stop = call_stop,               \
        .destroy = call_destroy, __VA_ARGS__                                                       \
    }

// A query can be taken back. A change runs to its end, and a stop waits for that.
#define QUERY(name) CALL_JOB(name, .cancel = job_abandon)
#define CHANGE(name) CALL_JOB(name, .wind_up = call_wind_up, .outlasts_timeouts = true)

void call_wind_up(IoJob *job, const char *cause);
void call_settle(lua_State *L, IoJob *job);
void call_stop(IoJob *job);
void call_destroy(IoJob *job);

// Pushes the call's promise.
void call_start(lua_State *L, Backend *io, const CallType *type, const CallArguments *arguments);

#endif

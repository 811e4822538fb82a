// One call of a stream's method. While it is in one of the stream's lists, it waits.
#ifndef IO_REQUEST_H
#define IO_REQUEST_H

#include "io/stream_state.h"
#include "io/values.h"

typedef struct Request {
    IoJob job;
    Stream *stream;
    List link;
    bool is_settled;
    bool is_stopping; // a stop waits for it
    // Of a read: its limit or count. Of a write: the stream's `sent` when it is done.
    uint64_t extent;
    uint64_t steps_before; // the stream's `steps_made` at the call
    ReadMode mode;
    bool is_offered;  // a read whose result the loop will ask for
    bool is_unwanted; // a read that nobody would hear of
    bool is_batched;  // a write whose task was queued before the system had its bytes
    bool is_prompt;   // a write that counts among the stream's `prompt_writes`
    Site site;        // of a write
} Request;

#define REQUEST_TYPE(name, ...)                                                                    \
    {                                                                                              \
        .what = (name), .size = sizeof(Request), .stop = request_stop, .destroy = request_destroy, \
        __VA_ARGS__                                                                                \
    }

// The `wind_up` of what a file must get even in a stop, which waits for it.
void request_go_on(IoJob *job, const char *cause);

// Counts a write among those that wait for the pending phase, or stops counting it.
static inline void request_set_prompt(Request *request, bool is_prompt) {
    request->stream->prompt_writes += is_prompt - request->is_prompt;
    request->is_prompt = is_prompt;
}

void request_stop(IoJob *job);
void request_destroy(IoJob *job);

static inline Request *request_first(List *list) {
    return list->next == list ? NULL : LINKED(Request, list->next);
}

// The oldest read that waits, or NULL if there is none or a file's step must come before it.
static inline Request *request_due_read(Stream *stream) {
    Request *request = request_first(&stream->reads);
    return request && request->steps_before == stream->steps_done ? request : NULL;
}

// Pushes its promise. NULL in a cancelled scope, whose clean-up can still write and close.
Request *request_new(lua_State *L, Stream *stream, const IoJobType *type, List *list);

// Gives it its result, which a task on `queue` delivers. Does nothing with NULL.
void request_finish(Request *request, int error, lh_queue_kind queue);
void requests_finish(List *list, int error, lh_queue_kind queue);

// That task.
void request_settle(lua_State *L, IoJob *job);

// Rejects with the error on top of the stack.
void request_reject(lua_State *L, Request *request);

#endif

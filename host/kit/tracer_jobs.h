// What a trace says of a job: its queue, its kind, and the function that it runs. Nothing here
// allocates in Lua or runs a script.
#ifndef KIT_TRACER_JOBS_H
#define KIT_TRACER_JOBS_H

#include "bind/base/runtime.h"

// The same in all the notes of one job, and in no other's while it waits.
int64_t job_id(const Runtime *rt, const Note *note);

const char *job_queue_name(const Runtime *rt, const Note *note);

// 0 for the base loop.
int loop_depth(const Runtime *rt, const Loop *loop);

// Returns the job's kind, a word that trace/page/words.js knows, and pushes its first two
// values and its subject: the function that it runs, the first value of a reply of spec.anytime, or
// nil. The note is one of scheduling or running; L needs LUA_MINSTACK free slots.
const char *job_push_subject(Runtime *rt, lua_State *L, const Note *note);

#endif

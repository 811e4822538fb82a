#include "io/file_call.h"

#include "port/descriptor.h"

#include <stdio.h>
#include <string.h>

// Node reads or writes this much in one trip to its pool.
enum { NODE_CHUNK = 512 * 1024 };

static const CallType *type_of(const Call *call) { return (const CallType *)call->job.type; }

static bool is_change(const Call *call) { return !call->job.type->cancel; }

static Call *call_of(FileWork *work) {
    return (Call *)(void *)((char *)work - offsetof(Call, work));
}

// Makes the path, which is only for the error now, read "from' to 'to".
static void name_both_paths(Call *call) {
    static const char joint[] = "' to '";
    Bytes *from = &call->path, *to = &call->data;
    if (to->size == 0 || !bytes_reserve(from, sizeof joint + to->size)) return;
    from->size--;
    bytes_append(from, joint, sizeof joint - 1);
    bytes_append(from, to->memory, to->size);
}

static int call_work(FileWork *work) {
    Call *call = call_of(work);
    bool skipped = call->abandoned && !is_change(call);
    call->job.error = skipped ? UV_ECANCELED : type_of(call)->work(call);
    return call->job.error;
}

// Every call ends here, on the loop's thread, whether or not its promise is still there. If it is
// a change, the files now have it.
static void call_done(FileWork *work) {
    Call *call = call_of(work);
    if (call->job.error && type_of(call)->traits & CALL_TWO_PATHS) name_both_paths(call);
    job_queue(&call->job, LH_POLL);
    job_unref(call);
}

// Node takes a turn for each trip to its pool, and a result must not overtake what it would there.
static int turns_in_node(const Call *call) {
    if (call->job.error) return 1;
    if (lh_splits_file_calls(call->job.io->loop)) return type_of(call)->split_turns;
    if (!type_of(call)->split_turns || call->data.size <= NODE_CHUNK) return call->system_calls;
    return 2 + (int)((call->data.size + NODE_CHUNK - 1) / NODE_CHUNK);
}

// Tells the host of a change that has failed. Only a wait for a pipe ends with ECANCELED.
static void report(const Call *call) {
    const IoJob *job = &call->job;
    if (!is_change(call) || !job->error || job->error == UV_ECANCELED) return;
    char cause[SYSTEM_ERROR_SIZE], message[sizeof cause + 2 * sizeof(Site)];
    describe_system_error(cause, job->error, job->type->what, call->path.memory);
    snprintf(message, sizeof message, SITE_FORMAT, cause, call->site.source, call->site.line);
    backend_report_text(job->io, call->site.line ? message : cause);
}

void call_settle(lua_State *L, IoJob *job) {
    Call *call = (Call *)job;
    if (++call->turns_taken < turns_in_node(call)) {
        job_queue(job, LH_POLL);
        return;
    }
    if (job->error == UV_ECANCELED) { // a stop has ended its wait for a pipe
        job_clear(L, job);
        return;
    }
    if (job->error) {
        // After a time-out, the rejection would count as handled, though nobody hears of it.
        if (lh_is_forsaken(job->io->loop, job->id)) report(call);
        backend_keep_polling(job->io);
        call->is_told = true;
        push_system_error(L, job->error, job->type->what, call->path.memory);
        site_add_to_error(L, &call->site);
        job_reject(L, job);
        return;
    }
    if (type_of(call)->push) type_of(call)->push(L, call);
    job_resolve(L, job, type_of(call)->push != NULL);
}

void call_stop(IoJob *job) { ((Call *)job)->abandoned = true; }

void call_wind_up(IoJob *job, const char *cause) {
    (void)cause;
    call_stop(job);
}

void call_destroy(IoJob *job) {
    Call *call = (Call *)job;
    if (!call->is_told) report(call);
    descriptor_close(&call->file);
    bytes_free(&call->path);
    bytes_free(&call->data);
}

void call_start(lua_State *L, Backend *io, const CallType *type, const CallArguments *arguments) {
    Call *call = job_new(L, io, &type->job);
    if (!call && type->job.cancel) return;
    // The clean-up of a cancelled scope can still remove its files.
    call = call ? job_ref(&call->job) : job_new_unowned(L, io, &type->job);
    call->mode = arguments->mode;
    call->flags = arguments->flags;
    call->options = arguments->options;
    call->file = -1;
    if (is_change(call)) site_find(L, &call->site);
    bool is_kept = bytes_append(&call->path, arguments->path, strlen(arguments->path) + 1) &&
                   bytes_append(&call->data, arguments->data, arguments->size);
    bool is_long = type->traits & CALL_LONG || arguments->is_long || arguments->size > BRIEF_SIZE;
    call->work = (FileWork){.run = call_work,
                            .done = call_done,
                            .opens = type->traits & CALL_OPENS ? call->path.memory : NULL,
                            .writes = is_change(call),
                            .is_brief = !is_long};
    if (is_kept && type->at_once && !io->files && type->at_once(call)) {
        call_done(&call->work);
    } else if (!is_kept || file_queue_add(io, &call->work) != 0) {
        call->job.error = UV_ENOMEM;
        call_done(&call->work);
    }
    if (!type->job.cancel) backend_keep_polling(io); // it may have no promise, or lose it
}

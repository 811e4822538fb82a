#include "io/transfer.h"

#include "io/files.h"
#include "io/reading.h"
#include "io/request.h"
#include "io/values.h"
#include "port/descriptor.h"
#include "port/file.h"

#include <stdio.h>

enum { FILE_CHUNK = 256 << 10 };

// A step runs even if its promise is gone, since the writes after it count on its position.
typedef struct FileStep {
    Request request;
    List link;
    Bytes output; // what must be written before it
    StepKind kind;
    int whence;
    int64_t offset; // afterwards, the new position
    uv_stat_t status;
} FileStep;

typedef struct Transfer {
    uv_work_t work; // its `data` is the stream while the pool has it, else NULL
    uv_file fd;
    List steps;
    int direction; // of the script's last read or write, or 0

    // The pool runs `step` if there is one, else writes `data`, or with none reads into it.
    FileStep *step;
    Bytes data;
    int error;
    bool was_write;
    atomic_bool abandoned;

    // Of a stream that has let go. A file still gets its output, each part at the right position.
    Bytes rest;
    size_t unread;
} Transfer;

static FileStep *first_step(Transfer *transfer) {
    List *first = transfer->steps.next;
    return first == &transfer->steps ? NULL : LINKED(FileStep, first);
}

// ---- In the pool ----

static int run_step(FileStep *step, uv_file fd) {
    if (step->kind == STEP_SYNC) return file_sync(fd);
    if (step->kind == STEP_STAT) return file_status(fd, &step->status);
    step->offset = file_seek(fd, step->offset, step->whence);
    return step->offset < 0 ? (int)step->offset : 0;
}

static int read_chunk(Transfer *transfer) {
    char *space = bytes_reserve(&transfer->data, FILE_CHUNK);
    if (!space) return UV_ENOMEM;
    ssize_t got = descriptor_read(transfer->fd, space, FILE_CHUNK, &transfer->abandoned);
    if (got <= 0) return got < 0 ? (int)got : UV_EOF;
    transfer->data.size = (size_t)got;
    return 0;
}

static void run(uv_work_t *work) {
    Transfer *transfer = (Transfer *)work;
    const Bytes *data = &transfer->data;
    if (transfer->step)
        transfer->error = run_step(transfer->step, transfer->fd);
    else if (transfer->was_write)
        transfer->error =
            descriptor_write_all(transfer->fd, bytes_data(data), data->size, &transfer->abandoned);
    else
        transfer->error = read_chunk(transfer);
}

// ---- Taking a result ----

// Drops all that is unwritten: it would follow a gap, or land in the wrong place.
static void fail_writes(Stream *stream, Transfer *transfer, int error) {
    for (List *link = transfer->steps.next; link != &transfer->steps; link = link->next)
        bytes_free(&LINKED(FileStep, link)->output);
    bytes_free(&transfer->rest);
    if (stream->driver)
        stream_fail_writes(stream, error, LH_POLL);
    else if (error != UV_ECANCELED) // a pipe or a terminal that was given up gets only what it took
        stream->failure = error;
}

static void after_step(Stream *stream, Transfer *transfer, FileStep *step) {
    int error = transfer->error;
    list_leave(&step->link);
    stream->steps_done++;
    if (step->kind == STEP_SEEK && !error) {
        reading_stop(stream);
        transfer->unread = 0;
        stream->read_error = 0;
    } else if (step->kind == STEP_SEEK && error != UV_ESPIPE && stream->sent != stream->accepted) {
        fail_writes(stream, transfer, error);
    } else if (step->kind == STEP_SYNC && stream->flags & STREAM_WRITES) {
        // EINVAL only says that a device has no disk to wait for.
        if (!stream->failure && error != UV_EINVAL) stream->failure = error;
        if (stream->failure) error = stream->failure;
    }
    request_finish(&step->request, error, LH_POLL);
    job_unref(step);
}

static void after_read(Stream *stream, Transfer *transfer, Bytes *data) {
    if (!stream->driver)
        transfer->unread += data->size;
    else if (transfer->error)
        stream->read_error = transfer->error;
    else if (stream->input.size == 0)
        stream->input = bytes_take(data);
    else if (!bytes_append(&stream->input, data->memory, data->size))
        stream->read_error = UV_ENOMEM;
}

static int finish(Transfer *transfer) {
    for (FileStep *step; (step = first_step(transfer)); job_unref(step)) list_leave(&step->link);
    int error = descriptor_close(&transfer->fd);
    bytes_free(&transfer->rest);
    free(transfer);
    return error;
}

// The end of a file's writes, if they have outlived its stream.
static void finish_alone(Stream *stream, Transfer *transfer) {
    int error = finish(transfer);
    if (!stream->failure && stream->flags & STREAM_WRITES) stream->failure = error;
    stream_finish_alone(stream);
    stream->job.io->unfinished--;
}

static void start(Stream *stream, void *source);

static void after_run(uv_work_t *work, int status) {
    (void)status;
    Transfer *transfer = (Transfer *)work;
    Stream *stream = work->data;
    Bytes data = bytes_take(&transfer->data);
    work->data = NULL;
    if (transfer->step)
        after_step(stream, transfer, transfer->step);
    else if (!transfer->was_write)
        after_read(stream, transfer, &data);
    else if (transfer->error)
        fail_writes(stream, transfer, transfer->error);
    else
        stream->sent += data.size;
    bytes_free(&data);
    if (!stream->driver) {
        start(stream, transfer);
        if (!work->data) finish_alone(stream, transfer);
    } else if (stream->job.io->loop) {
        stream_advance(stream, LH_POLL);
    }
    job_unref(stream);
}

// ---- The driver ----

// Gives the pool what is next in the order of the calls, if anything is. Between two steps there
// are only writes or only reads.
static void start(Stream *stream, void *source) {
    Transfer *transfer = source;
    if (transfer->work.data) return;
    bool is_alone = !stream->driver;
    FileStep *step = first_step(transfer);
    Bytes *output = step ? &step->output : is_alone ? &transfer->rest : &stream->output;
    transfer->data = bytes_take(output);
    transfer->was_write = transfer->data.size > 0;
    transfer->step = NULL;
    if (!transfer->was_write && (is_alone || !stream_wants_input(stream))) {
        if (!step || (!is_alone && reading_precedes_step(stream))) return;
        transfer->step = step;
        // The system's position is past the script's, by what was read ahead.
        size_t ahead = is_alone ? transfer->unread : stream->input.size;
        if (step->whence == SEEK_CUR && step->offset > -INT64_MAX / 2)
            step->offset -= (int64_t)ahead;
    }
    transfer->work.data = job_ref(&stream->job);
    uv_queue_work(&stream->job.io->uv, &transfer->work, run, after_run);
}

static bool is_busy(Stream *stream, void *source) {
    Transfer *transfer = source;
    if (!(stream->flags & STREAM_WRITES)) transfer->abandoned = true; // a device may have nothing
    return transfer->work.data != NULL;
}

static int release(Stream *stream, void *source) {
    Transfer *transfer = source;
    transfer->rest = bytes_take(&stream->output);
    transfer->unread = stream->input.size;
    transfer->abandoned = true;
    if (stream->job.io->loop) start(stream, transfer);
    if (!transfer->work.data) return finish(transfer);
    stream->is_alone = true;
    stream->job.io->unfinished++;
    return 0;
}

static const StreamDriver driver = {
    .read = start, .release = release, .write = start, .lingers = is_busy};

int transfer_adopt(Stream *stream, uv_file fd) {
    Transfer *transfer = calloc(1, sizeof *transfer);
    if (!transfer) return UV_ENOMEM;
    transfer->fd = fd;
    list_init(&transfer->steps);
    stream->flags |= STREAM_FILE;
    stream_drive(stream, &driver, transfer);
    return 0;
}

uv_file transfer_descriptor(const Stream *stream) {
    return stream->driver == &driver ? ((Transfer *)stream->source)->fd : -1;
}

// ---- Steps ----

static void step_settle(lua_State *L, IoJob *job) {
    const FileStep *step = (FileStep *)job;
    if (job->error || step->kind == STEP_SYNC) {
        request_settle(L, job);
        return;
    }
    if (step->kind == STEP_STAT)
        push_stat(L, &step->status);
    else
        lua_pushinteger(L, (lua_Integer)step->offset);
    job_resolve(L, job, 1);
}

static void step_destroy(IoJob *job) {
    bytes_free(&((FileStep *)job)->output);
    request_destroy(job);
}

#define STEP_TYPE(name)                                                                            \
    {                                                                                              \
        .what = (name), .size = sizeof(FileStep), .run = step_settle, .destroy = step_destroy,     \
        .wind_up = request_go_on, .outlasts_timeouts = true                                        \
    }

// In the order of StepKind.
static const IoJobType step_types[] = {STEP_TYPE("seek"), STEP_TYPE("sync"), STEP_TYPE("stat")};

// Takes the caller's reference to the step.
static void add_step(Stream *stream, FileStep *step, StepKind kind, int whence, int64_t offset) {
    step->request.stream = job_ref(&stream->job);
    step->kind = kind;
    step->whence = whence;
    step->offset = offset;
    if (stream->closing || stream->driver != &driver) {
        int error = stream->flags & STREAM_FILE ? stream->failure : UV_ENOTSUP;
        request_finish(&step->request, stream->closing ? UV_EBADF : error, LH_PENDING);
        job_unref(step);
        return;
    }
    step->output = bytes_take(&stream->output);
    list_add_before(&((Transfer *)stream->source)->steps, &step->link);
    stream->steps_made++;
    stream_advance(stream, LH_PENDING);
}

void transfer_step(lua_State *L, Stream *stream, StepKind kind, int whence, int64_t offset) {
    Backend *io = stream->job.io;
    FileStep *step = job_new(L, io, &step_types[kind]);
    // The clean-up of a cancelled scope can still seek and sync, as it can write.
    step = step ? job_ref(&step->request.job) : job_new_unowned(L, io, &step_types[kind]);
    add_step(stream, step, kind, whence, offset);
}

void transfer_prepare(lua_State *L, Stream *stream, int direction) {
    if (stream->driver != &driver || !(stream->flags & direction)) return;
    if (stream->read_error == UV_EOF) stream->read_error = 0; // the file may have grown since
    Transfer *transfer = stream->source;
    // As in C, a change of direction takes a seek, which gives back what was read ahead.
    bool turns = transfer->direction && transfer->direction != direction;
    FileStep *step = turns ? job_new_unowned(L, stream->job.io, &step_types[STEP_SEEK]) : NULL;
    transfer->direction = direction;
    if (step) add_step(stream, step, STEP_SEEK, SEEK_CUR, 0);
}

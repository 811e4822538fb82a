#include "io/transfer.h"

#include "io/stream_state.h"
#include "port/descriptor.h"

enum { FILE_CHUNK = 256 << 10 };

typedef struct Transfer {
    uv_work_t work; // its `data` is the stream while the pool has it, else NULL
    uv_file fd;
    Bytes data;
    Bytes rest; // the output of a stream that has let go: a file still gets it
    ssize_t result;
    atomic_bool abandoned;
} Transfer;

static void run(uv_work_t *work) {
    Transfer *transfer = (Transfer *)work;
    Bytes *data = &transfer->data;
    if (data->size > 0) {
        transfer->result =
            descriptor_write_all(transfer->fd, bytes_data(data), data->size, &transfer->abandoned);
        return;
    }
    char *space = bytes_reserve(data, FILE_CHUNK);
    transfer->result =
        space ? descriptor_read(transfer->fd, space, FILE_CHUNK, &transfer->abandoned) : UV_ENOMEM;
    if (transfer->result > 0) data->size = (size_t)transfer->result;
}

static int finish(Transfer *transfer) {
    int error = descriptor_close(&transfer->fd);
    bytes_free(&transfer->rest);
    free(transfer);
    return error;
}

static void after_run(uv_work_t *work, int status);

static void queue(Stream *stream, Transfer *transfer, Bytes *output) {
    transfer->work.data = job_ref(&stream->job);
    transfer->data = bytes_take(output);
    uv_queue_work(&stream->job.io->uv, &transfer->work, run, after_run);
}

static void go_on_alone(Stream *stream, Transfer *transfer) {
    int error = transfer->result < 0 ? (int)transfer->result : 0;
    if (!error && transfer->rest.size > 0) {
        queue(stream, transfer, &transfer->rest);
        return;
    }
    int closed = finish(transfer);
    // A pipe or a terminal that was given up gets only what it took.
    if (stream->flags & STREAM_WRITES && error != UV_ECANCELED) {
        stream->failure = error ? error : closed;
        stream_report(stream);
    }
    backend_repay(stream->job.io);
}

static void after_run(uv_work_t *work, int status) {
    (void)status;
    Transfer *transfer = (Transfer *)work;
    Stream *stream = work->data;
    Bytes data = bytes_take(&transfer->data);
    int error = transfer->result < 0 ? (int)transfer->result : 0;
    work->data = NULL;
    if (!stream->driver) {
        go_on_alone(stream, transfer);
    } else if (stream->job.io->loop) {
        if (stream->flags & STREAM_WRITES && error)
            stream_fail_writes(stream, error, LH_POLL);
        else if (stream->flags & STREAM_WRITES)
            stream->sent += data.size;
        else if (data.size == 0)
            stream->read_error = error ? error : UV_EOF;
        else if (stream->input.size == 0)
            stream->input = bytes_take(&data);
        else if (!bytes_append(&stream->input, data.memory, data.size))
            stream->read_error = UV_ENOMEM;
        stream_advance(stream, LH_POLL);
    }
    bytes_free(&data);
    job_unref(stream);
}

static void start(Stream *stream, void *source) {
    Transfer *transfer = source;
    if (!transfer->work.data) queue(stream, transfer, &stream->output);
}

static bool is_busy(Stream *stream, void *source) {
    Transfer *transfer = source;
    if (stream->flags & STREAM_READS) transfer->abandoned = true; // a device may have nothing
    return transfer->work.data != NULL;
}

static int release(Stream *stream, void *source) {
    Transfer *transfer = source;
    if (!is_busy(stream, source)) return finish(transfer);
    transfer->rest = bytes_take(&stream->output);
    transfer->abandoned = true;
    backend_owe(stream->job.io);
    return 0;
}

static const StreamDriver driver = {
    .read = start, .release = release, .write = start, .lingers = is_busy};

int transfer_adopt(Stream *stream, uv_file fd) {
    Transfer *transfer = calloc(1, sizeof *transfer);
    if (!transfer) return UV_ENOMEM;
    transfer->fd = fd;
    stream->flags |= STREAM_FILE;
    stream_drive(stream, &driver, transfer);
    return 0;
}

uv_file transfer_descriptor(const Stream *stream) {
    return stream->driver == &driver ? ((Transfer *)stream->source)->fd : -1;
}

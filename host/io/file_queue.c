#include "io/file_queue.h"

#include "port/file.h"

#include <string.h>

// After so many brief calls, the loop is woken for their results even if more are waiting.
enum { MOST_UNTOLD = 256 };

// One use of a thread of the pool. It empties the queue, unless it meets a pipe first.
typedef struct QueueRunner {
    uv_work_t trip;
    struct FileQueue *queue;
    List link;        // in the queue's `at_pipes`, while it writes to a pipe
    const char *pipe; // that pipe's path
    List followers;   // later writes to it
    bool is_starved;  // it has stopped for a lack of descriptors
} QueueRunner;

// It exists only while a runner does.
typedef struct FileQueue {
    uv_async_t news;
    Backend *io;
    int runners;
    uv_mutex_t lock; // for the rest
    List waiting, finished, at_pipes;
    int away;       // runners that have left the queue for a pipe
    bool is_served; // a runner will look at `waiting` again
} FileQueue;

static FileWork *take_first(List *list) {
    if (list->next == list) return NULL;
    FileWork *work = LINKED(FileWork, list->next);
    list_leave(&work->link);
    return work;
}

// ---- In the pool. These are entered and left with the lock held. ----

// Keeps the runner for a call on a pipe and for the writes that follow it, and has the loop find
// another for the queue.
static void serve_pipe(QueueRunner *runner, FileWork *work) {
    FileQueue *queue = runner->queue;
    queue->is_served = false;
    queue->away++;
    if (work->writes) list_add_before(&queue->at_pipes, &runner->link);
    for (; work; work = take_first(&runner->followers)) {
        runner->pipe = work->opens;
        uv_mutex_unlock(&queue->lock);
        uv_async_send(&queue->news);
        work->run(work);
        uv_mutex_lock(&queue->lock);
        list_add_before(&queue->finished, &work->link);
    }
    list_leave(&runner->link);
    queue->away--;
}

// Puts a write behind an earlier one to the same pipe, and says whether there is one.
static bool follow_writer(FileQueue *queue, FileWork *work) {
    for (List *link = queue->at_pipes.next; link != &queue->at_pipes; link = link->next) {
        QueueRunner *writer = LINKED(QueueRunner, link);
        if (strcmp(writer->pipe, work->opens) != 0) continue;
        list_add_before(&writer->followers, &work->link);
        return true;
    }
    return false;
}

static void serve_queue(QueueRunner *runner) {
    FileQueue *queue = runner->queue;
    int untold = 0;
    for (FileWork *work; (work = take_first(&queue->waiting)); untold++) {
        uv_mutex_unlock(&queue->lock);
        int64_t size = 0;
        bool is_pipe = work->opens && file_may_wait(work->opens, &size);
        if (untold > (work->is_brief && size <= BRIEF_SIZE ? MOST_UNTOLD : 0)) {
            uv_async_send(&queue->news);
            untold = 0;
        }
        int error = is_pipe ? 0 : work->run(work);
        uv_mutex_lock(&queue->lock);
        if ((error == UV_EMFILE || error == UV_ENFILE) && !work->was_starved) {
            work->was_starved = runner->is_starved = true;
            list_add_before(queue->waiting.next, &work->link);
            return; // with `is_served` still set, so that no runner starts before after_run
        }
        if (!is_pipe) {
            list_add_before(&queue->finished, &work->link);
        } else if (!work->writes || !follow_writer(queue, work)) {
            serve_pipe(runner, work);
            return;
        }
    }
    queue->is_served = false;
}

static void run(uv_work_t *trip) {
    QueueRunner *runner = (QueueRunner *)trip;
    uv_mutex_lock(&runner->queue->lock);
    serve_queue(runner);
    uv_mutex_unlock(&runner->queue->lock);
}

// ---- On the loop's thread ----

static void after_run(uv_work_t *trip, int status);

// Starts a runner if work waits for one. Returns false if there is no memory for that.
static bool find_runner(FileQueue *queue) {
    uv_mutex_lock(&queue->lock);
    bool is_needed = !queue->is_served && queue->waiting.next != &queue->waiting;
    QueueRunner *runner = is_needed ? calloc(1, sizeof *runner) : NULL;
    if (runner) queue->is_served = true;
    uv_mutex_unlock(&queue->lock);
    if (!runner) return !is_needed;
    runner->queue = queue;
    list_init(&runner->followers);
    queue->runners++;
    uv_queue_work(&queue->io->uv, &runner->trip, run, after_run);
    return true;
}

static void take_news(uv_async_t *news) {
    FileQueue *queue = (FileQueue *)news;
    List finished;
    list_init(&finished);
    uv_mutex_lock(&queue->lock);
    for (FileWork *work; (work = take_first(&queue->finished));)
        list_add_before(&finished, &work->link);
    uv_mutex_unlock(&queue->lock);
    for (FileWork *work; (work = take_first(&finished));) work->done(work);
    if (!find_runner(queue)) uv_async_send(news); // to try again
}

static void free_queue(uv_handle_t *news) {
    uv_mutex_destroy(&((FileQueue *)news)->lock);
    free(news);
}

static void close_if_idle(FileQueue *queue) {
    if (queue->runners > 0 || queue->waiting.next != &queue->waiting) return;
    queue->io->files = NULL;
    queue->io->unfinished--;
    uv_close((uv_handle_t *)&queue->news, free_queue);
}

static void after_run(uv_work_t *trip, int status) {
    (void)status;
    FileQueue *queue = ((QueueRunner *)trip)->queue;
    if (((QueueRunner *)trip)->is_starved) {
        const Backend *io = queue->io;
        if (io->loop && io->http.close_kept) io->http.close_kept(io->http.data);
        uv_mutex_lock(&queue->lock);
        queue->is_served = false;
        uv_mutex_unlock(&queue->lock);
    }
    free(trip);
    queue->runners--;
    take_news(&queue->news);
    close_if_idle(queue);
}

static FileQueue *queue_new(Backend *io) {
    FileQueue *queue = calloc(1, sizeof *queue);
    if (!queue || uv_mutex_init(&queue->lock) != 0) {
        free(queue);
        return NULL;
    }
    uv_async_init(&io->uv, &queue->news, take_news); // only a loop's first can fail
    queue->io = io;
    list_init(&queue->waiting);
    list_init(&queue->finished);
    list_init(&queue->at_pipes);
    io->unfinished++; // so that the back end does not close `news` under a runner
    return queue;
}

int file_queue_add(Backend *io, FileWork *work) {
    if (!io->files) io->files = queue_new(io);
    FileQueue *queue = io->files;
    if (!queue) return UV_ENOMEM;
    uv_mutex_lock(&queue->lock);
    list_add_before(&queue->waiting, &work->link);
    // A runner that is on its way back starts the next. Calls that only read can wait for that, and
    // so travel together instead of each waking a thread.
    bool can_wait = queue->is_served || (!work->writes && queue->runners > queue->away);
    uv_mutex_unlock(&queue->lock);
    if (can_wait || find_runner(queue)) return 0;
    list_leave(&work->link); // no runner is looking at that list
    close_if_idle(queue);
    return UV_ENOMEM;
}

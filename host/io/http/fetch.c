// The life of one fetch. libcurl's callbacks only gather; `attend` then talks to libcurl and the
// streams, and the job's task to Lua.
#include "io/http/fetch.h"

#include "io/http/client.h"

#ifdef HAS_CURL

#include "io/http/request.h"
#include "io/http/response.h"
#include "io/http/unpack.h"
#include "io/stream.h"
#include "io/values.h"
#include "port/http.h"

#include <string.h>

enum {
    READ_AHEAD = 64 << 10, // so a small body frees its connection, read or not
    HEAD_LIMIT = 256 << 10,
    TOO_LARGE = 100, // CURLE_TOO_LARGE, of 8.6
};

typedef struct Fetch {
    Exchange exchange; // its anchor is the stream that it uploads
    HttpRequest request;
    Refusal failure;
    char code[32], details[CURL_ERROR_SIZE];

    long status;
    size_t head_size;
    Bytes head, url;
    const char *location; // in `head`, if it is a redirect to follow
    bool is_sent, has_head;
    bool trusts_ca_file, has_tried_other_ca; // see choose_authorities

    Bytes ahead; // what the body has not asked for yet, as it came
    Unpacker unpacker;
    bool is_resuming;

    Stream *upload; // until its end
    Bytes outgoing;
    int64_t uploaded;
    bool needs_outgoing, is_reading;
} Fetch;

static IoJob *job_of(Fetch *transfer) { return &transfer->exchange.opening.job; }
static const Curl *curl_of(const Fetch *transfer) { return &transfer->exchange.client->curl; }
static bool has_responded(const Fetch *transfer) { return !transfer->exchange.opening.promise; }

// Returns what stops a transfer from one of libcurl's callbacks.
static size_t fail(Fetch *transfer, Refusal failure) {
    if (!transfer->failure.code) transfer->failure = failure;
    client_remind(&transfer->exchange);
    return CURL_READFUNC_ABORT;
}

static size_t run_out_of_memory(Fetch *transfer) { return fail(transfer, OUT_OF_MEMORY); }

static bool has_ahead(const Fetch *transfer) {
    return transfer->ahead.size > 0 || transfer->unpacker.has_more;
}

static bool is_wanted(const Fetch *transfer) {
    return transfer->exchange.body && stream_wants_input(transfer->exchange.body);
}

// ---- Whom to trust ----

// Whether libcurl has both a file and a folder of the system's authorities, as on Debian.
static bool has_choice_of_ca(const Fetch *transfer) {
    if (!transfer->request.uses_tls || transfer->request.is.ca) return false;
    const curl_version_info_data *build = curl_of(transfer)->version_info(CURLVERSION_NOW);
    return build->cainfo && build->capath;
}

// Given both, libcurl reads all of the file for each connection, which blocks the loop for 28 ms.
// From the folder alone it reads one certificate, and the file alone it reads once. So a request
// tries one of them, and the other only if that does not know the server's authority.
static void choose_authorities(Fetch *transfer) {
    if (!has_choice_of_ca(transfer)) return;
    if (!transfer->has_tried_other_ca)
        transfer->trusts_ca_file = transfer->exchange.client->prefers_ca_file;
    CURLoption other = transfer->trusts_ca_file ? CURLOPT_CAPATH : CURLOPT_CAINFO;
    curl_of(transfer)->easy_setopt(transfer->exchange.easy, other, (char *)NULL);
}

// ---- libcurl's callbacks ----

static bool is_redirect(long status) {
    return (status >= 301 && status <= 303) || status == 307 || status == 308;
}

// Whether the head says in a sound way where the body ends. No encoding of the transfer but chunks
// was asked for.
static bool is_well_framed(const Fetch *transfer) {
    const Curl *curl = curl_of(transfer);
    for (const char *name = NULL; (name = head_find(&transfer->head, "transfer-encoding", name));) {
        if (!curl->strequal(name, "chunked") && !curl->strequal(name, "identity")) return false;
    }
    return head_has_one_length(&transfer->head);
}

static size_t on_header(char *line, size_t one, size_t size, void *data) {
    (void)one;
    Fetch *transfer = data;
    if (transfer->has_head) return size; // a trailer
    if ((transfer->head_size += size) > HEAD_LIMIT)
        return fail(transfer, (Refusal){"EMSGSIZE", "the headers are larger than 256 KiB"});
    if (!transfer->status) {
        transfer->status = -1; // this is its line
    } else if (line[0] != '\r' && line[0] != '\n') {
        if (!head_add(&transfer->head, line, size)) return run_out_of_memory(transfer);
    } else {
        CURL *easy = transfer->exchange.easy;
        curl_of(transfer)->easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &transfer->status);
        if (!is_well_framed(transfer))
            return fail(transfer,
                        (Refusal){"EPROTO", "the headers leave the body's length unclear"});
        transfer->has_head = transfer->status >= 200;
        if (!transfer->has_head) {
            transfer->status = 0;
            bytes_free(&transfer->head);
        } else if (transfer->request.is.follows && is_redirect(transfer->status)) {
            transfer->location = head_find(&transfer->head, "location", NULL);
        }
        client_remind(&transfer->exchange);
    }
    return size;
}

static size_t on_data(char *bytes, size_t one, size_t size, void *data) {
    (void)one;
    Fetch *transfer = data;
    if (is_wanted(transfer) && !transfer->unpacker.packing && transfer->ahead.size == 0) {
        stream_feed(transfer->exchange.body, bytes, size);
        return size;
    }
    if (is_wanted(transfer)) client_remind(&transfer->exchange);
    // libcurl keeps what it has read by then. That is taken whole as it resumes.
    if (transfer->ahead.size >= READ_AHEAD && !transfer->is_resuming) {
        transfer->exchange.is_paused = true;
        return CURL_WRITEFUNC_PAUSE;
    }
    return bytes_append(&transfer->ahead, bytes, size) ? size : run_out_of_memory(transfer);
}

static size_t on_room(char *space, size_t one, size_t room, void *data) {
    (void)one;
    Fetch *transfer = data;
    size_t size = transfer->outgoing.size < room ? transfer->outgoing.size : room;
    // The last byte of a stated length waits for the end, or a longer stream would pass for whole.
    bool is_last = transfer->upload && transfer->uploaded == transfer->request.is.length;
    if (is_last && size == transfer->outgoing.size && size > 0) size--;
    if (size == 0 && transfer->upload) {
        transfer->needs_outgoing = true;
        client_remind(&transfer->exchange);
        return CURL_READFUNC_PAUSE;
    }
    if (size > 0) memcpy(space, bytes_data(&transfer->outgoing), size);
    bytes_consume(&transfer->outgoing, size);
    return size;
}

// libcurl sends a request again if a kept connection ends with no answer. But the server may have
// acted on it, so that is only for the methods that can be repeated.
static int before_sending(void *data, char *peer, char *local, int peer_port, int local_port) {
    (void)peer, (void)local, (void)peer_port, (void)local_port;
    static const char repeatable[][8] = {"GET", "HEAD", "PUT", "DELETE", "OPTIONS"};
    Fetch *transfer = data;
    bool may_send = !transfer->is_sent;
    for (size_t i = 0; i < sizeof repeatable / sizeof *repeatable; i++)
        may_send |= strcmp(transfer->request.is.method, repeatable[i]) == 0;
    transfer->is_sent = true;
    if (transfer->has_tried_other_ca)
        transfer->exchange.client->prefers_ca_file = transfer->trusts_ca_file;
    if (!may_send) fail(transfer, (Refusal){"ECONNRESET", "the connection closed with no answer"});
    return may_send ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

// ---- Going on ----

static void start(Fetch *transfer) {
    Exchange *exchange = &transfer->exchange;
    const Curl *curl = curl_of(transfer);
    if (!client_add(exchange, transfer->request.origin.memory)) {
        run_out_of_memory(transfer);
        return;
    }
    CURL *easy = exchange->easy;
    exchange->client->uses_tls |= transfer->request.uses_tls;
    transfer->is_sent = false;
    curl->easy_setopt(easy, CURLOPT_PREREQFUNCTION, before_sending);
    curl->easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    // With a connection for each transfer, a body that waits holds back its sender and no other.
    curl->easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl->easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl->easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->details);
    curl->easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl->easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl->easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_data);
    curl->easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl->easy_setopt(easy, CURLOPT_READFUNCTION, on_room);
    curl->easy_setopt(easy, CURLOPT_READDATA, transfer);
    choose_authorities(transfer);
    Refusal refusal = request_apply(&transfer->request, curl, easy);
    if (refusal.code) fail(transfer, refusal);
}

static const char *error_code(Fetch *transfer) {
    long system = 0;
    switch (transfer->exchange.result) {
    case CURLE_COULDNT_CONNECT:
        curl_of(transfer)->easy_getinfo(transfer->exchange.easy, CURLINFO_OS_ERRNO, &system);
        int error = system ? uv_translate_sys_error((int)system) : transfer->exchange.socket_error;
        return uv_err_name_r(error ? error : UV_ECONNREFUSED, transfer->code,
                             sizeof transfer->code);
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY: return "ENOTFOUND";
    case CURLE_OPERATION_TIMEDOUT: return "ETIMEDOUT";
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE: return "ECERT";
    case CURLE_OK: // it ended within the headers
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
    case CURLE_SEND_ERROR:
    case CURLE_SEND_FAIL_REWIND:
    case CURLE_RECV_ERROR: return "ECONNRESET";
    case CURLE_URL_MALFORMAT: return "EINVAL";
    case CURLE_OUT_OF_MEMORY: return "ENOMEM";
    default: return "EPROTO";
    }
}

static void note_result(Fetch *transfer) {
    CURLcode result = transfer->exchange.result;
    if (transfer->failure.code || (result == CURLE_OK && transfer->has_head)) return;
    const char *reason = *transfer->details ? transfer->details
                         : result           ? curl_of(transfer)->easy_strerror(result)
                                            : "the connection closed within the headers";
    transfer->failure = (Refusal){error_code(transfer), reason};
    // Before 8.6, libcurl calls its limit on one header a lack of memory.
    if ((int)result == TOO_LARGE ||
        (result == CURLE_OUT_OF_MEMORY && transfer->is_sent && !transfer->has_head))
        transfer->failure = (Refusal){"EMSGSIZE", "a header is too large, or there are too many"};
}

// Whether that many sockets could be opened now.
static bool has_descriptors(int count) {
    uv_os_sock_t socket;
    int error = http_socket_open(AF_INET, SOCK_STREAM, 0, &socket);
    if (error) return error != UV_EMFILE && error != UV_ENFILE;
    bool has_rest = count == 1 || has_descriptors(count - 1);
    http_socket_close(socket);
    return has_rest;
}

// Starts a request again that has failed before it was sent, if there is reason for hope. libcurl
// does not say when a lookup or the check of a certificate has failed for a lack of descriptors.
static void try_again(Fetch *transfer) {
    enum { DESCRIPTORS_TO_CONNECT = 4 };
    Exchange *exchange = &transfer->exchange;
    if (!transfer->failure.code || transfer->is_sent) return;
    if (exchange->client->pool.count > 0 && !has_descriptors(DESCRIPTORS_TO_CONNECT)) {
        client_close_kept(exchange->client);
    } else if (strcmp(transfer->failure.code, "ECERT") == 0 && has_choice_of_ca(transfer) &&
               !transfer->has_tried_other_ca) {
        transfer->has_tried_other_ca = true;
        transfer->trusts_ca_file = !transfer->trusts_ca_file;
    } else {
        return;
    }
    transfer->failure = (Refusal){0};
    client_remove(exchange);
    start(transfer);
}

// Gives the body all that is ahead, or if that is packed, what fills the scratch space.
static void feed(Fetch *transfer) {
    if (!has_ahead(transfer)) return;
    Stream *body = transfer->exchange.body;
    if (!transfer->unpacker.packing) {
        stream_feed(body, bytes_data(&transfer->ahead), transfer->ahead.size);
        bytes_free(&transfer->ahead);
        return;
    }
    char *space = job_of(transfer)->io->scratch;
    size_t size = SCRATCH_SIZE;
    Refusal refusal =
        unpack(&transfer->unpacker, &curl_of(transfer)->zlib, &transfer->ahead, space, &size);
    stream_feed(body, space, size);
    if (refusal.code) {
        bytes_free(&transfer->ahead);
        transfer->unpacker.has_more = false;
        fail(transfer, refusal);
    }
    if (has_ahead(transfer) && is_wanted(transfer)) client_remind(&transfer->exchange);
}

// A request uses its stream up, however it ends.
static void close_upload(IoJob *job) {
    Fetch *transfer = (Fetch *)job;
    Stream *upload = transfer->upload;
    if (!upload) return;
    transfer->upload = NULL;
    stream_close(upload);
    job_unref(upload);
}

static void follow(Fetch *transfer) {
    client_remove(&transfer->exchange);
    transfer->failure = request_redirect(&transfer->request, curl_of(transfer), transfer->status,
                                         transfer->location);
    close_upload(job_of(transfer));
    bytes_free(&transfer->head);
    bytes_free(&transfer->ahead);
    transfer->location = NULL;
    transfer->status = 0;
    transfer->head_size = 0;
    transfer->has_head = transfer->has_tried_other_ca = transfer->needs_outgoing = false;
    if (!transfer->failure.code) start(transfer);
}

// Lets libcurl send again, and receive if there is room.
static void resume(Fetch *transfer) {
    transfer->exchange.is_paused &= transfer->ahead.size >= READ_AHEAD;
    transfer->is_resuming = true;
    client_resume(&transfer->exchange);
    transfer->is_resuming = false;
}

static void attend(Exchange *exchange) {
    Fetch *transfer = (Fetch *)exchange;
    if (transfer->location) follow(transfer);
    if (exchange->easy && exchange->is_done) {
        note_result(transfer);
        try_again(transfer);
    }
    if (exchange->is_done || transfer->failure.code ||
        (has_responded(transfer) && !transfer->exchange.body))
        client_remove(exchange);
    if (is_wanted(transfer)) feed(transfer);
    if (exchange->is_paused && transfer->ahead.size < READ_AHEAD) resume(transfer);
    if (!exchange->easy || (transfer->needs_outgoing && !transfer->is_reading) ||
        (transfer->has_head && !has_responded(transfer)))
        job_queue(job_of(transfer), LH_POLL);
}

// ---- The body of the response ----

static void body_read(Stream *body, void *source) {
    (void)body;
    Fetch *transfer = source;
    if (has_ahead(transfer)) client_remind(&transfer->exchange);
}

static int body_release(Stream *body, void *source) {
    (void)body;
    Fetch *transfer = source;
    transfer->exchange.body = NULL;
    if (transfer->exchange.easy || has_ahead(transfer)) {
        if (!transfer->exchange.client->is_inside) client_remove(&transfer->exchange);
        client_remind(&transfer->exchange);
    }
    job_unref(transfer);
    return 0;
}

// ---- The task ----

static const char *push_message(lua_State *L, Fetch *transfer) {
    if (!transfer->url.size)
        request_show_url(&transfer->request, curl_of(transfer), &transfer->url);
    return lua_pushfstring(L, "%s: %s, fetch '%s'", transfer->failure.code,
                           transfer->failure.reason,
                           transfer->url.size ? transfer->url.memory : "");
}

static void respond(lua_State *L, Fetch *transfer) {
    static const StreamDriver driver = {.read = body_read, .release = body_release};
    if (!request_show_url(&transfer->request, curl_of(transfer), &transfer->url))
        luaL_error(L, "not enough memory");
    bool can_unpack = curl_of(transfer)->zlib.inflate;
    lua_Integer packing = response_push(L, transfer->status, transfer->url.memory, &transfer->head);
    if (can_unpack) transfer->unpacker.packing = (Packing)packing;
    bytes_free(&transfer->head);
    transfer->exchange.body = stream_push_new(L, job_of(transfer)->io, STREAM_READS);
    stream_drive(transfer->exchange.body, &driver, job_ref(job_of(transfer)));
    lua_setfield(L, -2, "body");
    opening_resolve(L, &transfer->exchange.opening);
    // At an error status libcurl sends no more, but would wait for ever on an upload that is
    // paused.
    if (transfer->upload) resume(transfer);
}

// libcurl is through with the transfer. That ends when the body has had all that is ahead.
static void end(lua_State *L, Fetch *transfer) {
    close_upload(job_of(transfer));
    if (!has_responded(transfer)) {
        push_message(L, transfer);
        wrap_error(L, transfer->failure.code);
        opening_reject(L, &transfer->exchange.opening);
        return;
    }
    if (transfer->exchange.body) feed(transfer);
    if (transfer->exchange.body && has_ahead(transfer)) return;
    if (transfer->unpacker.is_unfinished && !transfer->failure.code)
        transfer->failure = (Refusal){"EPROTO", "the packed body is cut short"};
    const char *message = transfer->failure.code ? push_message(L, transfer) : NULL;
    if (transfer->exchange.body && message)
        stream_fail(transfer->exchange.body, transfer->failure.code, message);
    else if (transfer->exchange.body)
        stream_end(transfer->exchange.body, UV_EOF);
    job_clear(L, job_of(transfer));
}

static void fail_as_upload(lua_State *L, Fetch *transfer) {
    if (!has_responded(transfer)) {
        close_upload(job_of(transfer));
        opening_reject(L, &transfer->exchange.opening);
        return;
    }
    client_remove(&transfer->exchange);
    snprintf(transfer->details, sizeof transfer->details, "%s", luaL_tolstring(L, -1, NULL));
    fail(transfer, (Refusal){"ECONNABORTED", transfer->details});
}

static void on_outgoing(lua_State *L, void *data) {
    Fetch *transfer = data;
    transfer->is_reading = transfer->needs_outgoing = false;
    if (!transfer->upload || !job_of(transfer)->id || transfer->exchange.is_done ||
        transfer->failure.code || (has_responded(transfer) && !transfer->exchange.body))
        return;
    lua_settop(L, 2);
    bool is_cut = lua_toboolean(L, 1) && lua_isnil(L, 2) && stream_is_closing(transfer->upload);
    if (is_cut) push_system_error(L, UV_EBADF, "read", NULL);
    if (is_cut || !lua_toboolean(L, 1)) {
        fail_as_upload(L, transfer);
        return;
    }
    size_t size;
    const char *chunk = lua_tolstring(L, 2, &size);
    int64_t length = transfer->request.is.length, count = transfer->uploaded += (int64_t)size;
    if (length >= 0 && (chunk ? count > length : count < length)) {
        fail(transfer, (Refusal){"EINVAL", "the body is not as long as its content-length says"});
    } else if (!bytes_append(&transfer->outgoing, chunk, size)) {
        run_out_of_memory(transfer);
    } else {
        if (!chunk) close_upload(job_of(transfer));
        (transfer->exchange.easy ? resume : start)(transfer);
    }
}

static void read_upload(lua_State *L, Fetch *transfer) {
    IoJob *job = job_of(transfer);
    transfer->is_reading = true;
    lua_pushcfunction(L, stream_method_read);
    lua_rawgeti(L, LUA_REGISTRYINDEX, job->anchor);
    if (!lh_call(job->io->loop, L, 1, (lh_callback){on_outgoing, job_unref, job_ref(job)}))
        run_out_of_memory(transfer);
}

static void transfer_run(lua_State *L, IoJob *job) {
    Fetch *transfer = (Fetch *)job;
    if (transfer->has_head && !has_responded(transfer)) respond(L, transfer);
    if (!transfer->exchange.easy)
        end(L, transfer);
    else if (transfer->needs_outgoing && transfer->upload && !transfer->is_reading)
        read_upload(L, transfer);
}

static void transfer_stop(IoJob *job) {
    Fetch *transfer = (Fetch *)job;
    if (!transfer->exchange.client) return;
    client_remove(&transfer->exchange);
    request_free(&transfer->request, curl_of(transfer));
    unpack_free(&transfer->unpacker, &curl_of(transfer)->zlib);
    bytes_free(&transfer->ahead);
    bytes_free(&transfer->outgoing);
}

// A finalizer may stop the transfer while the response is made from its head and URL.
static void transfer_destroy(IoJob *job) {
    bytes_free(&((Fetch *)job)->head);
    bytes_free(&((Fetch *)job)->url);
    if (((Fetch *)job)->upload) job_unref(((Fetch *)job)->upload);
}

int http_fetch(lua_State *L) {
    static const IoJobType type = {.what = "fetch",
                                   .size = sizeof(Fetch),
                                   .is_hold = true,
                                   .run = transfer_run,
                                   .cancel = close_upload,
                                   .stop = transfer_stop,
                                   .destroy = transfer_destroy};
    Client *client = client_get(L, backend_get(L));
    Arguments arguments = request_check(L);
    Stream *upload = stream_test(L, -1);
    Fetch *transfer = opening_new(L, backend_get(L), &type);
    if (!transfer) return 1;
    transfer->exchange.client = client;
    transfer->exchange.attend = attend;
    transfer->upload = upload ? job_ref((IoJob *)upload) : NULL;
    transfer->failure = request_init(&transfer->request, &client->curl, &arguments);
    if (transfer->failure.code)
        job_queue(job_of(transfer), LH_PENDING);
    else if (upload && arguments.length == 0)
        read_upload(L, transfer); // libcurl would not look whether it is empty
    else
        start(transfer);
    return 1;
}

#else

int http_fetch(lua_State *L) {
    return luaL_error(L, "fetch needs libcurl, and loophost was built without the headers of "
                         "version " OLDEST_CURL " or later (Debian: libcurl4-openssl-dev)");
}

#endif

// Waking the host, waiting on its back end, and releasing what belongs to it.
#include "bind/base/host.h"

#include "bind/base/runtime.h"

#define DEFAULT_STACK_BYTES ((size_t)512 * 1024)

void host_init(Host *host, const lh_config *config) {
    host->config = *config;
    if (!config->stack_bytes) host->config.stack_bytes = DEFAULT_STACK_BYTES;
    mailbox_init(&host->mailbox);
}

bool host_set_backend(Host *host, const lh_backend *backend) {
    if (host->has_backend || !backend->poll || !backend->wake) return false;
    host->backend = *backend;
    atomic_store(&host->has_backend, true);
    return true;
}

void host_wake(Host *host) {
    bell_ring(&host->mailbox.bell);
    if (atomic_load(&host->has_backend)) host->backend.wake(host->backend.data);
}

void host_call_end(Runtime *rt) {
    rt->host.calls--;
    if (rt->closed) host_close(rt);
}

void host_poll(Runtime *rt, Time span) {
    Host *host = &rt->host;
    REQUIRE(host->has_backend);
    host_call_begin(host);
    host->backend.poll(host->backend.data, span == NEVER ? -1 : (double)span / MILLISECOND);
    host_call_end(rt);
}

void host_close(Runtime *rt) {
    Host *host = &rt->host;
    rt->closed = true;
    call_attention(rt);
    // The last of the calls comes here again, unless the process is about to exit under them.
    if (host->calls && !host->has_finished) return;
    while (mailbox_has_mail(&host->mailbox)) {
        mailbox_collect(&host->mailbox);
        native_adopt(&rt->natives, (Native *)mailbox_take(&host->mailbox));
    }
    natives_close(&rt->natives);
    if (atomic_exchange(&host->has_backend, false) && host->backend.close)
        host->backend.close(host->backend.data);
}

void host_destroy(Runtime *rt) {
    rt->host.calls = 0; // os.exit may close the state in the middle of one
    for (Native *native = rt->natives.all; native; native = native->next)
        native->is_running = false;
    host_close(rt);
    natives_destroy(&rt->natives);
    bell_pipe_close(&rt->host.pipe);
    mailbox_destroy(&rt->host.mailbox);
}

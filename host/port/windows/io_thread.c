#include "port/thread.h"

void thread_accept(const Interruption *interruption) { (void)interruption; }

void thread_interrupt(uv_thread_t *thread, const Interruption *interruption) {
    if (SuspendThread(*thread) == (DWORD)-1) return;
    // Only this waits until the thread has really stopped.
    CONTEXT context = {.ContextFlags = CONTEXT_CONTROL};
    if (GetThreadContext(*thread, &context)) interruption->run(interruption->data);
    ResumeThread(*thread);
}

void thread_abandon(uv_thread_t *thread) {
    static const WCHAR landmark = 0;
    HMODULE library;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       &landmark, &library);
    CloseHandle(*thread);
}

int doorbell_open(Doorbell *bell) {
    uv_os_sock_t ends[2] = {INVALID_SOCKET, INVALID_SOCKET};
    int error = uv_socketpair(SOCK_STREAM, 0, ends, UV_NONBLOCK_PIPE, UV_NONBLOCK_PIPE);
    *bell = (Doorbell){ends[0], ends[1]};
    if (error) return error;
    ioctlsocket(bell->heard, FIONBIO, &(u_long){1});
    ioctlsocket(bell->rung, FIONBIO, &(u_long){1});
    setsockopt(bell->rung, IPPROTO_TCP, TCP_NODELAY, (const char *)&(int){1}, sizeof(int));
    return 0;
}

void doorbell_close(const Doorbell *bell) {
    closesocket(bell->heard);
    closesocket(bell->rung);
}

void doorbell_ring(const Doorbell *bell) { send(bell->rung, "", 1, 0); }

void doorbell_silence(const Doorbell *bell) {
    char rings[64];
    recv(bell->heard, rings, sizeof rings, 0);
}

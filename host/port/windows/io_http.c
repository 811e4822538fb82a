#include "port/http.h"

int http_socket_open(int family, int type, int protocol, uv_os_sock_t *made) {
    DWORD flags = WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT;
    *made = WSASocketW(family, type, protocol, NULL, 0, flags);
    return *made == INVALID_SOCKET ? uv_translate_sys_error(WSAGetLastError()) : 0;
}

int http_socket_close(uv_os_sock_t socket) { return closesocket(socket); }

// libcurl for Windows takes every host name as UTF-8.
void *http_utf8_begin(void) { return NULL; }
void http_utf8_end(void *begun) { (void)begun; }

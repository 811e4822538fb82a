// What the use of libcurl needs of the system.
#ifndef PORT_HTTP_H
#define PORT_HTTP_H

#include <uv.h>

// The names that the library goes by, in the order to try them.
#if defined _WIN32
#define LIBCURL_NAMES "libcurl.dll", "libcurl-x64.dll", "libcurl-4.dll"
#elif defined __APPLE__
#define LIBCURL_NAMES "libcurl.4.dylib"
#else
#define LIBCURL_NAMES "libcurl.so.4", "libcurl-gnutls.so.4"
#endif

// Makes a socket that no child inherits, as one from libcurl would be. Returns 0 or one of libuv's
// codes.
int http_socket_open(int family, int type, int protocol, uv_os_sock_t *made);
int http_socket_close(uv_os_sock_t socket);

#endif

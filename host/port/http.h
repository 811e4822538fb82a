// What the use of libcurl and zlib needs of the system.
#ifndef PORT_HTTP_H
#define PORT_HTTP_H

#include <uv.h>

// The names that the libraries go by, in the order to try them.
#if defined _WIN32
#define LIBCURL_NAMES "libcurl.dll", "libcurl-x64.dll", "libcurl-4.dll"
#define ZLIB_NAMES "zlib1.dll", "zlib.dll"
#elif defined __APPLE__
#define LIBCURL_NAMES "libcurl.4.dylib"
#define ZLIB_NAMES "libz.1.dylib"
#else
#define LIBCURL_NAMES "libcurl.so.4", "libcurl-gnutls.so.4"
#define ZLIB_NAMES "libz.so.1"
#endif

// Makes a socket that no child inherits, as one from libcurl would be. Returns 0 or one of libuv's
// codes.
int http_socket_open(int family, int type, int protocol, uv_os_sock_t *made);
int http_socket_close(uv_os_sock_t socket);

// Between these, this thread's locale has text in UTF-8. libcurl reads an international host name
// by the locale, and so refuses it in the "C" locale, which is Lua's.
void *http_utf8_begin(void);
void http_utf8_end(void *begun);

#endif

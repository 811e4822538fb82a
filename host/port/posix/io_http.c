#include "port/http.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <unistd.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

int http_socket_open(int family, int type, int protocol, uv_os_sock_t *made) {
#ifdef SOCK_CLOEXEC
    *made = socket(family, type | SOCK_CLOEXEC, protocol);
#else
    *made = socket(family, type, protocol);
    if (*made >= 0) fcntl(*made, F_SETFD, FD_CLOEXEC);
#endif
    return *made < 0 ? -errno : 0;
}

int http_socket_close(uv_os_sock_t socket) { return close(socket); }

void *http_utf8_begin(void) {
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    return utf8 ? uselocale(utf8) : NULL;
}

void http_utf8_end(void *begun) {
    if (begun) freelocale(uselocale(begun));
}

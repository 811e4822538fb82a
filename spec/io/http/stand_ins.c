// For LD_PRELOAD: stands in for the resolver, and for the system's certificate authorities.
//
// Every name is 127.0.0.1, and nobody is asked. The lookup of one that starts with "slow" takes
// as many milliseconds as SLOW_MS says. The folder in AUTHORITIES takes the place of
// /etc/ssl/certs, and each opening of a file there is noted on standard error.
#include <dlfcn.h>
#include <limits.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define SYSTEM_FOLDER "/etc/ssl/certs"

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    int (*real)(const char *, const char *, const struct addrinfo *, struct addrinfo **);
    *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
    const char *delay = getenv("SLOW_MS");
    if (name && delay && strncmp(name, "slow", 4) == 0) poll(NULL, 0, (int)strtol(delay, NULL, 10));
    if (hints && hints->ai_family == AF_INET6) return EAI_NONAME;
    struct addrinfo numeric = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    return real("127.0.0.1", service, &numeric, found);
}

static const char *divert(const char *path, char space[PATH_MAX]) {
    const char *folder = getenv("AUTHORITIES");
    if (!folder || strncmp(path, SYSTEM_FOLDER, strlen(SYSTEM_FOLDER)) != 0) return path;
    snprintf(space, PATH_MAX, "%s%s", folder, path + strlen(SYSTEM_FOLDER));
    return space;
}

static int look_at(const char *function, const char *path, struct stat *status) {
    int (*real)(const char *, struct stat *);
    *(void **)&real = dlsym(RTLD_NEXT, function);
    char space[PATH_MAX];
    return real(divert(path, space), status);
}

int stat(const char *path, struct stat *status) { return look_at("stat", path, status); }
int lstat(const char *path, struct stat *status) { return look_at("lstat", path, status); }

FILE *fopen64(const char *path, const char *mode) {
    FILE *(*real)(const char *, const char *);
    *(void **)&real = dlsym(RTLD_NEXT, "fopen64");
    char space[PATH_MAX];
    const char *diverted = divert(path, space);
    if (diverted != path) fprintf(stderr, "opened %s\n", path);
    return real(diverted, mode);
}

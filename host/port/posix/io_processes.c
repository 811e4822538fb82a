// Reads the system's table of processes: by sysctl on macOS, and from /proc on Linux.
#include "port/processes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *add_if_wanted(char *found, const char *variable, const char *prefix) {
    if (strncmp(variable, prefix, strlen(prefix)) != 0) return found;
    size_t used = found ? strlen(found) : 0, size = strlen(variable) + 1;
    char *longer = realloc(found, used + size);
    if (longer) memcpy(longer + used, variable, size);
    return longer ? longer : found;
}

#ifdef __APPLE__
#include <sys/sysctl.h>

// The result of sysctl, from malloc; NULL if there is none.
static void *ask(int what, int how, int about, size_t *size) {
    int name[] = {CTL_KERN, what, how, about};
    unsigned length = what == KERN_PROC ? 4 : 3;
    if (sysctl(name, length, NULL, size, NULL, 0) != 0) return NULL;
    *size *= 2; // it may grow meanwhile
    void *answer = malloc(*size + 1);
    if (answer && sysctl(name, length, answer, size, NULL, 0) == 0 && *size > 0) return answer;
    free(answer);
    return NULL;
}

static bool describe(const struct kinfo_proc *entry, Process *process) {
    struct timeval birth = entry->kp_proc.p_starttime;
    *process = (Process){entry->kp_proc.p_pid, entry->kp_eproc.e_ppid,
                         (uint64_t)birth.tv_sec * 1000000 + (uint64_t)birth.tv_usec};
    return entry->kp_proc.p_stat != SZOMB;
}

bool process_look_up(pid_t pid, Process *process) {
    size_t size;
    struct kinfo_proc *entry = ask(KERN_PROC, KERN_PROC_PID, pid, &size);
    bool lives = entry && describe(entry, process);
    free(entry);
    return lives;
}

Process *processes_list(pid_t after, size_t *count) {
    (void)after;
    size_t size;
    struct kinfo_proc *entries = ask(KERN_PROC, KERN_PROC_ALL, 0, &size);
    Process *list = entries ? calloc(size / sizeof *entries, sizeof *list) : NULL;
    *count = 0;
    for (size_t i = 0; list && i < size / sizeof *entries; i++)
        *count += describe(&entries[i], &list[*count]);
    free(entries);
    return list;
}

char *process_variables(pid_t pid, const char *prefix) {
    size_t size;
    char *strings = ask(KERN_PROCARGS2, pid, 0, &size), *found = NULL;
    if (!strings) return NULL;
    strings[size] = '\0';
    for (size_t at = sizeof(int); at < size; at += strlen(strings + at) + 1)
        found = add_if_wanted(found, strings + at, prefix);
    free(strings);
    return found;
}

void processes_look(void (*look)(void *data), void *data) { look(data); }

#else
#include <dirent.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

// Older C libraries have no names for these.
enum { CLOSE_RANGE_CALL = 436, WITH_OWN_TABLE = 2 };

typedef struct Look {
    void (*run)(void *data);
    void *data;
} Look;

// The thread takes a table of descriptors for itself, and empties that.
static void *look_apart(void *data) {
    const Look *look = data;
    syscall(CLOSE_RANGE_CALL, STDERR_FILENO + 1, ~0U, WITH_OWN_TABLE);
    look->run(look->data);
    return NULL;
}

void processes_look(void (*look)(void *data), void *data) {
    pthread_t thread;
    Look apart = {look, data};
    if (pthread_create(&thread, NULL, look_apart, &apart) == 0)
        pthread_join(thread, NULL);
    else
        look(data);
}

enum { PARENT_FIELD = 4, THREADS_FIELD = 20, BIRTH_FIELD = 22 };

static FILE *open_entry(pid_t pid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    return fopen(path, "re");
}

// Closes the file. The text is empty if there is none.
static char *read_text(FILE *file, char *text, size_t size) {
    text[file ? fread(text, 1, size - 1, file) : 0] = '\0';
    if (file) fclose(file);
    return text;
}

bool process_look_up(pid_t pid, Process *process) {
    // The second field is the name, in brackets, which may have any character.
    char text[1024], *at = strrchr(read_text(open_entry(pid, "stat"), text, sizeof text), ')');
    if (!at || strlen(at) < 4) return false;
    bool is_zombie = at[2] == 'Z' || at[2] == 'X';
    uint64_t fields[BIRTH_FIELD + 1];
    at += 3;
    for (int i = PARENT_FIELD; i <= BIRTH_FIELD; i++) fields[i] = strtoull(at, &at, 10);
    *process = (Process){pid, (pid_t)fields[PARENT_FIELD], fields[BIRTH_FIELD]};
    return !is_zombie || fields[THREADS_FIELD] > 1;
}

// Ids only rise, until they start again from the bottom.
static bool have_ids_wrapped(pid_t since) {
    char text[128];
    const char *last = strrchr(read_text(fopen("/proc/loadavg", "re"), text, sizeof text), ' ');
    return !last || strtol(last, NULL, 10) < since;
}

Process *processes_list(pid_t after, size_t *count) {
    if (after && have_ids_wrapped(after)) after = 0;
    Process *list = NULL;
    size_t capacity = *count = 0;
    DIR *folder = opendir("/proc");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || pid < after) continue;
        if (*count == capacity) {
            capacity = 2 * capacity + 16;
            Process *larger = realloc(list, capacity * sizeof *list);
            if (!larger) break;
            list = larger;
        }
        *count += process_look_up(pid, &list[*count]);
    }
    if (folder) closedir(folder);
    return list;
}

char *process_variables(pid_t pid, const char *prefix) {
    FILE *file = open_entry(pid, "environ");
    if (!file) return NULL;
    char *entry = NULL, *found = NULL;
    for (size_t capacity = 0; getdelim(&entry, &capacity, '\0', file) > 0;)
        found = add_if_wanted(found, entry, prefix);
    free(entry);
    fclose(file);
    return found;
}
#endif

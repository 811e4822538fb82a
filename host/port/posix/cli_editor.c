#include "port/posix/cli_editor.h"

#include <dlfcn.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

// What we use of histedit.h, so that the build does not need it.
enum { EL_PROMPT = 0, EL_EDITOR = 2, EL_BIND = 4, EL_SETTY = 8, EL_ADDFN = 9, EL_HIST = 10 };
enum { EL_PREP_TERM = 16 };
enum { H_SETSIZE = 1, H_ENTER = 10, H_LOAD = 17, H_SAVE = 18, H_SETUNIQUE = 20 };
enum { CC_EOF = 2, CC_REDISPLAY = 8 };

typedef struct HistEvent {
    int number;
    const char *text;
} HistEvent;

static struct {
    void *(*el_init)(const char *program, FILE *in, FILE *out, FILE *err);
    int (*el_set)(void *editor, int option, ...);
    int (*el_source)(void *editor, const char *path);
    void (*el_resize)(void *editor);
    const char *(*el_gets)(void *editor, int *count);
    void *(*history_init)(void);
    int (*history)(void *history, HistEvent *event, int action, ...);
} libedit;

enum { HISTORY_LINES = 1000 };

static struct {
    bool is_tried, has_ctrl_c;
    void *editor, *history;
    locale_t locale;
    char history_path[PATH_MAX];
    const char *prompt;
    void (*suspend)(void);
} session;

#define LOAD(library, name) (*(void **)&libedit.name = dlsym(library, #name))

static bool load(void) {
    static const char *const names[] = {"libedit.so.2", "libedit.so.0", "libedit.3.dylib"};
    void *library = NULL;
    for (size_t i = 0; !library && i < sizeof names / sizeof *names; i++)
        library = dlopen(names[i], RTLD_NOW | RTLD_LOCAL);
    return library && LOAD(library, el_init) && LOAD(library, el_set) && LOAD(library, el_source) &&
           LOAD(library, el_resize) && LOAD(library, el_gets) && LOAD(library, history_init) &&
           LOAD(library, history);
}

static const char *get_prompt(void *editor) {
    (void)editor;
    return session.prompt;
}

static unsigned char on_ctrl_c(void *editor, int key) {
    (void)editor, (void)key;
    session.has_ctrl_c = true;
    return CC_EOF;
}

static unsigned char on_ctrl_z(void *editor, int key) {
    (void)editor, (void)key;
    session.suspend();
    return CC_REDISPLAY;
}

static void open_history(void) {
    const char *path = getenv("LOOPHOST_HISTORY"), *home = getenv("HOME");
    if (path || home)
        snprintf(session.history_path, sizeof session.history_path,
                 path ? "%s" : "%s/.loophost_history", path ? path : home);
    HistEvent event;
    libedit.history(session.history, &event, H_SETSIZE, HISTORY_LINES);
    libedit.history(session.history, &event, H_SETUNIQUE, 1);
    if (*session.history_path)
        libedit.history(session.history, &event, H_LOAD, session.history_path);
    libedit.el_set(session.editor, EL_HIST, libedit.history, session.history);
}

static void bind_keys(void) {
    static const char *const keys[][2] = {
        {"^I", "ed-insert"},           {"^R", "em-inc-search-prev"},
        {"^W", "ed-delete-prev-word"}, {"\033[3~", "ed-delete-next-char"},
        {"^@", "em-delete-or-list"}, // what becomes of a Ctrl-D that was typed before the prompt
    };
    void *editor = session.editor;
    libedit.el_set(editor, EL_EDITOR, "emacs");
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        libedit.el_set(editor, EL_BIND, keys[i][0], keys[i][1], NULL);
    libedit.el_source(editor, NULL); // ~/.editrc
    libedit.el_set(editor, EL_SETTY, "-d", "-intr", "-susp", NULL);
    libedit.el_set(editor, EL_ADDFN, "loophost-interrupt", "Drop the line", on_ctrl_c);
    libedit.el_set(editor, EL_ADDFN, "loophost-suspend", "Suspend", on_ctrl_z);
    libedit.el_set(editor, EL_BIND, "^C", "loophost-interrupt", NULL);
    libedit.el_set(editor, EL_BIND, "^Z", "loophost-suspend", NULL);
}

static void open_session(void) {
    const char *terminal = getenv("TERM");
    if (!terminal || strcmp(terminal, "dumb") == 0 || !isatty(STDOUT_FILENO) || !load()) return;
    // In the "C" locale libedit drops all but ASCII. This one is the thread's alone.
    session.locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!session.locale) session.locale = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
    uselocale(session.locale);
    session.history = libedit.history_init();
    if (session.history) session.editor = libedit.el_init("loophost", stdin, stdout, stderr);
    if (!session.editor) return;
    libedit.el_set(session.editor, EL_PROMPT, get_prompt);
    bind_keys();
    open_history();
}

bool editor_prepare(void) {
    if (!session.is_tried) open_session();
    session.is_tried = true;
    return session.editor != NULL;
}

// Each line is saved at once, since os.exit or a signal may end the session.
static void remember(const char *line) {
    HistEvent event;
    if (!*line || libedit.history(session.history, &event, H_ENTER, line) <= 0) return;
    if (*session.history_path)
        libedit.history(session.history, &event, H_SAVE, session.history_path);
}

Answer editor_read(const char *prompt, char **line, void (*suspend)(void)) {
    session.prompt = prompt;
    session.suspend = suspend;
    session.has_ctrl_c = false;
    uselocale(session.locale);
    libedit.el_resize(session.editor);
    libedit.el_set(session.editor, EL_PREP_TERM, 1); // else early keys are echoed twice
    int count;
    const char *text = libedit.el_gets(session.editor, &count);
    if (session.has_ctrl_c) {
        fputs("^C", stdout);
        return ANSWER_CTRL_C;
    }
    if (!text || !(*line = strndup(text, strcspn(text, "\r\n")))) return ANSWER_END;
    remember(*line);
    return ANSWER_LINE;
}

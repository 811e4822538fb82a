// cli_manifest.xml makes UTF-8 the process's code page, so every `char *` here and in Lua is UTF-8.
#include "port/cli_process.h"

#include <fcntl.h>
#include <io.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

const char C_MODULE_ENDING[] = ".dll";

static UINT input_page, output_page; // the console's, which outlives the process

static void restore_console(void) {
    SetConsoleCP(input_page);
    SetConsoleOutputCP(output_page);
}

static HANDLE handle_of(int descriptor) { return (HANDLE)_get_osfhandle(descriptor); }

static void settle_output(int descriptor) {
    _setmode(descriptor, _O_BINARY); // a script prints the same bytes on every system
    DWORD mode;
    if (GetConsoleMode(handle_of(descriptor), &mode))
        SetConsoleMode(handle_of(descriptor), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

static void open_if_closed(FILE *stream, const char *mode) {
    if (GetFileType(handle_of(_fileno(stream))) == FILE_TYPE_UNKNOWN) freopen("NUL", mode, stream);
}

void streams_settle(void) {
    open_if_closed(stdin, "r");
    open_if_closed(stdout, "w");
    open_if_closed(stderr, "w");
    settle_output(1);
    settle_output(2);
    setvbuf(stderr, NULL, _IONBF, 0); // into a pipe it would be buffered
    input_page = GetConsoleCP();
    output_page = GetConsoleOutputCP();
    if (!output_page || output_page == CP_UTF8) return;
    SetConsoleCP(CP_UTF8);
    SetConsoleOutputCP(CP_UTF8);
    atexit(restore_console);
}

// _isatty says yes to NUL.
bool stream_is_terminal(int descriptor) {
    DWORD mode;
    return GetConsoleMode(handle_of(descriptor), &mode);
}

bool output_has_lost_reader(void) {
    DWORD written;
    return GetFileType(handle_of(1)) == FILE_TYPE_PIPE &&
           !WriteFile(handle_of(1), "", 0, &written, NULL);
}

// tmpfile wants to write to the root of the drive.
FILE *temporary_file(void) {
    char folder[MAX_PATH + 1], path[MAX_PATH];
    if (!GetTempPathA(sizeof folder, folder) || !GetTempFileNameA(folder, "lh", 0, path))
        return NULL;
    return fopen(path, "w+bTD");
}

void input_replace(FILE *file) {
    _dup2(_fileno(file), 0);
    fclose(file);
    clearerr(stdin);
}

bool path_real_folder(const char *path, char *folder, size_t size) {
    DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    HANDLE file = CreateFileA(path, 0, sharing, NULL, OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE) return false;
    DWORD length = GetFinalPathNameByHandleA(file, folder, (DWORD)size, 0);
    CloseHandle(file);
    if (length == 0 || length >= size) return false;

    // The path starts with \\?\ or \\?\UNC\, and Lua would put a module's name for that "?".
    bool is_share = strncmp(folder, "\\\\?\\UNC\\", 8) == 0;
    const char *rest = folder + (is_share ? 7 : 4);
    memmove(folder + is_share, rest, strlen(rest) + 1);
    char *name = strrchr(folder, '\\');
    if (name) *name = '\0';
    return name != NULL;
}

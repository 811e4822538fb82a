// Loading a library that is named without a folder.
#ifndef PORT_LIBRARY_H
#define PORT_LIBRARY_H

#include <stdbool.h>
#include <uv.h>

// As uv_dlopen, with nothing to close if it fails. On Windows that would also look in the current
// folder, where anyone may have left a DLL; this looks beside the program, and in the system's own.
static inline bool library_open(const char *name, uv_lib_t *library) {
#ifdef _WIN32
    *library = (uv_lib_t){LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS), NULL};
    return library->handle != NULL;
#else
    if (uv_dlopen(name, library) == 0) return true;
    uv_dlclose(library);
    return false;
#endif
}

#endif

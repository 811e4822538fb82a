// The headers that come before msvc.h, since MinGW's own need GNU's words.
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <lauxlib.h>
#include <lualib.h>

// Only some parts may see these, whose names clash with the loop's.
#ifdef WITH_WINDOWS_H
#include <uv.h>

#include <curl/curl.h>
#include <fcntl.h>
#include <io.h>
#include <iphlpapi.h>
#include <zlib.h>
#endif

// Makes MinGW's GCC refuse what MSVC would: `make check-msvc` puts this before each file.
#define __INTRIN_H_ // MinGW's is long, and written in GNU's words
#undef __GNUC__
#undef __forceinline
#define __forceinline inline
#define _AddressOfReturnAddress() __builtin_frame_address(0)

// What MinGW adds from Unix. A header that MSVC lacks is refused for the names that it declares.
#undef PATH_MAX
#undef STDIN_FILENO
#undef STDOUT_FILENO
#undef STDERR_FILENO
#undef S_ISDIR
#undef S_ISREG
#undef S_ISFIFO
#undef S_ISCHR
#undef S_ISBLK
#undef strcasecmp
#undef strncasecmp
#pragma GCC poison strcasecmp strncasecmp strtok_r tsearch tfind tdelete getopt_long opendir
#pragma GCC poison usleep nanosleep clock_gettime gettimeofday ftruncate mkstemp dirname
#pragma GCC poison pthread_create sem_init mode_t pid_t max_align_t

// GNU's words. __typeof__ is not among them: MSVC has it from Visual Studio 17.9.
#pragma GCC poison __attribute__ __extension__ __asm__ __int128 __thread __auto_type
#pragma GCC poison __builtin_expect __builtin_prefetch __builtin_frame_address __builtin_unreachable
#pragma GCC poison __builtin_clz __builtin_clzll __builtin_ctz __builtin_ctzll __builtin_popcountll
#pragma GCC poison __builtin_add_overflow __builtin_mul_overflow __builtin_trap

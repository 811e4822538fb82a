// What we tell the compiler, in the words of each.
#ifndef PORT_HINTS_H
#define PORT_HINTS_H

#include <stdint.h>

#ifdef __GNUC__
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NEVER_INLINE static __attribute__((noinline))
#define STACK_POSITION() ((uintptr_t)__builtin_frame_address(0))
#else
#include <intrin.h>
#define LIKELY(condition) (condition)
#define UNLIKELY(condition) (condition)
#define ALWAYS_INLINE static __forceinline
#define NEVER_INLINE static __declspec(noinline)
#define STACK_POSITION() ((uintptr_t)_AddressOfReturnAddress())
#endif

// States a precondition. Only the builds for tests check it.
#ifdef LH_ASSERTIONS
#include <assert.h>
#define REQUIRE(condition) assert(condition)
#else
#define REQUIRE(condition) ((void)0)
#endif

#endif

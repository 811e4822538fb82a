// Give this to the compiler with -include, for Lua 5.4's ldo.c. Each protected call and each resume
// then saves three words in place, where the C library's setjmp is a call that saves every
// register, and each yield jumps back as cheaply. Lua leaves these three names open for that.
#ifndef QUICK_TRY_H
#define QUICK_TRY_H

typedef void *quick_jump_buffer[5];

#define luai_jmpbuf quick_jump_buffer
#define LUAI_THROW(L, handler) __builtin_longjmp((handler)->b, 1)
#define LUAI_TRY(L, handler, action)                                                               \
    if (__builtin_setjmp((handler)->b) == 0) {                                                     \
        action                                                                                     \
    }

#endif

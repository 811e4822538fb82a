// What every file of the binding starts from.
//
// Two rules hold throughout host/bind. Any Lua call that allocates can raise, so allocate first and
// link afterwards. Such a call can also run a finalizer, which is a script that may use the loop,
// so look at the loop's state only after it.
#ifndef BIND_BASE_COMMON_H
#define BIND_BASE_COMMON_H

#include "core/clock.h"
#include "core/memory.h"
#include "loophost.h"

#include <lauxlib.h>

#if !defined(LUA_VERSION_RELEASE_NUM) || LUA_VERSION_RELEASE_NUM < 50404
#error "loophost needs Lua 5.4.4 or later"
#endif
#if LUA_MAXINTEGER < INT64_MAX || LUA_FLOAT_TYPE == LUA_FLOAT_FLOAT
#error "loophost needs a Lua with 64-bit integers and floats, for ids and times: not LUA_32BITS"
#endif

typedef struct lh_loop Runtime;
typedef struct Loop Loop;
typedef struct lh_scope Scope;

#endif

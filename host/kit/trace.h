// Defines lh_trace, of loophost.h: a host's way into trace.lua.
#ifndef KIT_TRACE_H
#define KIT_TRACE_H

#include "loophost.h"

#endif

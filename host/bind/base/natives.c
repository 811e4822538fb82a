// Keeps and releases the host's callbacks: see natives.h.
#include "bind/base/natives.h"

#include <stdlib.h>

#ifdef SANITIZED
#define MOST_SPARE_NATIVES 0 // a sanitizer must see each one freed
#else
#define MOST_SPARE_NATIVES 4096
#endif

static void release(lh_callback *callback) {
    lh_callback old = *callback;
    *callback = (lh_callback){0};
    if (old.release) old.release(old.data);
}

Native *native_new_letter(lh_callback callback) {
    Native *native = malloc(sizeof *native); // Lua's allocator belongs to one thread
    if (native)
        *native = (Native){.callback = callback};
    else
        release(&callback);
    return native;
}

Native *native_adopt(Natives *natives, Native *native) {
    if (!native) return NULL;
    native->next = natives->all;
    if (natives->all) natives->all->prev = native;
    return natives->all = native;
}

Native *native_new(Natives *natives, lh_callback callback) {
    Native *native = natives->spare;
    if (!native) return native_adopt(natives, native_new_letter(callback));
    natives->spare = native->next;
    natives->spare_count--;
    *native = (Native){.callback = callback};
    return native_adopt(natives, native);
}

void native_free(Natives *natives, Native *native) {
    native->is_spent = true;
    if (native->is_running) return;
    *(native->prev ? &native->prev->next : &natives->all) = native->next;
    if (native->next) native->next->prev = native->prev;
    release(&native->callback);
    if (natives->is_closed || natives->spare_count >= MOST_SPARE_NATIVES) {
        free(native);
        return;
    }
    native->next = natives->spare;
    natives->spare = native;
    natives->spare_count++;
}

void natives_close(Natives *natives) {
    natives->is_closed = true;
    for (Native *native = natives->all; native; native = native->next)
        if (!native->is_running) release(&native->callback);
}

static void free_list(Native **list) {
    for (Native *native; (native = *list); free(native)) *list = native->next;
}

void natives_destroy(Natives *natives) {
    free_list(&natives->all);
    free_list(&natives->spare);
}

// A ring of links, which are parts of what they link. Zeroed, a link is in no list.
#ifndef IO_LIST_H
#define IO_LIST_H

#include <stddef.h>

typedef struct List {
    struct List *next, *previous;
} List;

// The struct of that type whose `link` this is.
#define LINKED(type, pointer) ((type *)(void *)((char *)(pointer)-offsetof(type, link)))

static inline void list_init(List *list) { list->next = list->previous = list; }

// Before the list itself is at its end.
static inline void list_add_before(List *place, List *link) {
    *link = (List){place, place->previous};
    place->previous->next = link;
    place->previous = link;
}

static inline void list_leave(List *link) {
    if (!link->next) return;
    link->next->previous = link->previous;
    link->previous->next = link->next;
    *link = (List){0};
}

#endif

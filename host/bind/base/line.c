// The pairing heap behind line.h.
#include "bind/base/line.h"

// Makes `link` lead to `place`, which may be NULL.
static void attach(Place **link, Place *place) {
    *link = place;
    if (place) place->link = link;
}

// Makes one heap of two, and returns its root. The root's `next` and `link` are the caller's to
// set.
static Place *merge(Place *a, Place *b) {
    Place *root = b->rank < a->rank ? b : a, *other = root == a ? b : a;
    attach(&other->next, root->child);
    attach(&root->child, other);
    return root;
}

// Makes one heap of a list of siblings. Merging them in pairs first is what keeps the heap shallow.
static Place *merge_siblings(Place *first) {
    Place *pairs = NULL, *root = NULL;
    while (first) {
        Place *second = first->next, *rest = second ? second->next : NULL;
        Place *pair = second ? merge(first, second) : first;
        pair->next = pairs;
        pairs = pair;
        first = rest;
    }
    for (Place *rest; pairs; pairs = rest) {
        rest = pairs->next;
        root = root ? merge(root, pairs) : pairs;
    }
    return root;
}

void line_join(Line *line, Place *place) {
    place->child = NULL;
    attach(&line->first, line->first ? merge(line->first, place) : place);
    line->first->next = NULL;
}

void line_leave(Place *place) {
    if (!place->link) return;
    // The heap of its children takes its place among its siblings.
    Place *heir = merge_siblings(place->child);
    if (heir) attach(&heir->next, place->next);
    attach(place->link, heir ? heir : place->next);
    place->link = NULL;
}

#include "core/tasks.h"

#include <string.h>

// Empty pages that stay, so that a load which comes and goes with each frame allocates nothing.
#ifndef SPARE_PAGES
#define SPARE_PAGES 16
#endif
#define MOST_PAGES (UINT32_MAX / PAGE_TASKS)

void tasks_page_opened(TaskPool *pool, TaskPage *page) {
    page->prev = NULL;
    page->next = pool->open;
    if (pool->open) pool->open->prev = page;
    pool->open = page;
}

void tasks_page_filled(TaskPool *pool, TaskPage *page) {
    *(page->prev ? &page->prev->next : &pool->open) = page->next;
    if (page->next) page->next->prev = page->prev;
}

static void free_page(TaskPool *pool, TaskPage *page) {
    memory_free(&pool->memory, page->extras, PAGE_TASKS * sizeof *page->extras);
    memory_free(&pool->memory, page, sizeof *page);
}

void tasks_page_emptied(TaskPool *pool, TaskPage *page) {
    if (pool->empty_pages < SPARE_PAGES) {
        pool->empty_pages++;
        return;
    }
    uint32_t number = page->first / PAGE_TASKS;
    tasks_page_filled(pool, page);
    pool->room -= PAGE_TASKS;
    pool->pages[number] = NULL;
    if (number < pool->first_gap) pool->first_gap = number;
    pool->drop_values(pool->user, page->values);
    free_page(pool, page);
}

static bool grow_page_table(TaskPool *pool) {
    size_t old = pool->page_capacity, capacity = old ? 2 * old : 8;
    if (capacity > MOST_PAGES) return false;
    TaskPage **pages = memory_resize(&pool->memory, pool->pages, old * sizeof(TaskPage *),
                                     capacity * sizeof(TaskPage *));
    if (!pages) return false;
    memset(pages + old, 0, (capacity - old) * sizeof(TaskPage *));
    pool->pages = pages;
    pool->page_capacity = (uint32_t)capacity;
    return true;
}

bool tasks_add_page(TaskPool *pool, void *values) {
    uint32_t number = pool->first_gap ? pool->first_gap : 1;
    while (number < pool->page_capacity && pool->pages[number]) number++;
    if (number >= pool->page_capacity && !grow_page_table(pool)) return false;
    TaskPage *page = memory_new(&pool->memory, sizeof *page);
    if (!page) return false;

    page->values = values;
    page->extras = NULL;
    page->first = page->free = number * PAGE_TASKS;
    page->used = 0;
    page->has_pairs = false;
    for (TaskRef i = 0; i < PAGE_TASKS; i++)
        page->tasks[i] = (Task){.next = page->first + i + 1, .kind = TASK_FREE};
    page->tasks[PAGE_TASKS - 1].next = 0;

    pool->pages[number] = page;
    pool->first_gap = number + 1;
    pool->room += PAGE_TASKS;
    pool->empty_pages++;
    tasks_page_opened(pool, page);
    return true;
}

bool tasks_add_extras(TaskPool *pool, TaskRef ref) {
    TaskPage *page = task_page(pool, ref);
    if (!page->extras) page->extras = memory_new(&pool->memory, PAGE_TASKS * sizeof *page->extras);
    return page->extras != NULL;
}

TaskRef tasks_after(const TaskPool *pool, TaskRef ref) {
    while (++ref / PAGE_TASKS < pool->page_capacity) {
        if (!task_page(pool, ref))
            ref |= PAGE_TASKS - 1;
        else if (task_at(pool, ref)->kind != TASK_FREE)
            return ref;
    }
    return 0;
}

void tasks_destroy(TaskPool *pool) {
    for (uint32_t i = 0; i < pool->page_capacity; i++)
        if (pool->pages[i]) free_page(pool, pool->pages[i]);
    memory_free(&pool->memory, pool->pages, pool->page_capacity * sizeof(TaskPage *));
    *pool = (TaskPool){.memory = pool->memory};
}

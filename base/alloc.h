/* Allocation that cannot fail, and growable arrays. Running out of memory ends the process with
 * a message and status 2, so bound every size that comes from a trace before it gets here. */
#ifndef BASE_ALLOC_H
#define BASE_ALLOC_H

#include <stddef.h>
#include <stdlib.h>

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
/* Not cleared. `size` is a multiple of the alignment. */
void *xaligned_alloc(size_t alignment, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));

/* For a process that will fill gigabytes: from now on it keeps what it frees, and asks for large
 * pages, which makes filling, forking and ending it cheaper. */
void alloc_use_large_pages(void);

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* A growable array; all zero is empty. Release it with free(v.at). */
#define VEC(type)               \
    struct {                    \
        type *at;               \
        size_t count, capacity; \
    }

/* Makes room for `wanted` items in all. Items may move. */
void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
    __attribute__((returns_nonnull));

#define VEC_RESERVE(v, wanted)                                                               \
    ((wanted) > (v)->capacity                                                                \
         ? (void)((v)->at = (__typeof__((v)->at))vec_grow((v)->at, &(v)->capacity, (wanted), \
                                                          sizeof(__typeof__(*(v)->at))))     \
         : (void)0)

/* Appends an uninitialised item and gives its address. */
#define VEC_PUSH(v) (VEC_RESERVE(v, (v)->count + 1), &(v)->at[(v)->count++])

#endif

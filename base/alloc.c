#include "base/alloc.h"

#include <err.h>
#include <limits.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "base/out_of_memory.h"

int alloc_failure_status = 2;

void out_of_memory(void)
{
    errx(alloc_failure_status, "out of memory");
}

enum { LARGE_PAGE_BYTES = 2 << 20, LARGE_BLOCK_BYTES = 64 << 10, HEAP_STEP_BYTES = 32 << 20 };

static _Atomic bool uses_large_pages;

void alloc_use_large_pages(void)
{
    mallopt(M_MMAP_THRESHOLD, HEAP_STEP_BYTES);
    mallopt(M_TOP_PAD, 2 * HEAP_STEP_BYTES);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
    uses_large_pages = true;
}

/* The advice reaches past the block, since it is too late once the allocator has touched a page. */
static void *checked(void *block, size_t size)
{
    if (!block)
        out_of_memory();
    if (uses_large_pages && size >= LARGE_BLOCK_BYTES)
        madvise((void *)((uintptr_t)block & -(uintptr_t)LARGE_PAGE_BYTES),
                (size & -(size_t)LARGE_PAGE_BYTES) + 4 * LARGE_PAGE_BYTES, MADV_HUGEPAGE);
    return block;
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1), count * size);
}

void *xreallocarray(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, count ? count : 1, size ? size : 1), count * size);
}

void *xaligned_alloc(size_t alignment, size_t size)
{
    return checked(aligned_alloc(alignment, size), size);
}

char *xstrdup(const char *text)
{
    return checked(strdup(text), 0);
}

void *vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    size_t doubled = *capacity ? *capacity * 2 : 8;
    *capacity = doubled > wanted ? doubled : wanted;
    return xreallocarray(items, *capacity, item_size);
}

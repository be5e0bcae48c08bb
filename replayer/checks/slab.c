#include "replayer/checks/slab.h"

enum { ALIGNMENT = 64, LEAST_CHUNK_BYTES = 16 << 10, MOST_CHUNK_BYTES = 2 << 20 };

static void add_chunk(struct slab *slab, size_t least)
{
    size_t size = slab->size < MOST_CHUNK_BYTES ? slab->size + LEAST_CHUNK_BYTES : MOST_CHUNK_BYTES;
    size = size < least ? least : size;
    slab->next = xaligned_alloc(ALIGNMENT, size);
    slab->end = slab->next + size;
    slab->size += size;
    *VEC_PUSH(&slab->chunks) = slab->next;
}

void *slab_take(struct slab *slab, size_t size)
{
    void **spare = &slab->spare[__builtin_ctzll(size)], *block = *spare;
    if (block) {
        *spare = *(void **)block;
        return block;
    }
    if ((size_t)(slab->end - slab->next) < size)
        add_chunk(slab, size);
    block = slab->next;
    slab->next += size;
    return block;
}

void slab_give(struct slab *slab, void *block, size_t size)
{
    void **spare = &slab->spare[__builtin_ctzll(size)];
    *(void **)block = *spare;
    *spare = block;
}

void slab_free(struct slab *slab)
{
    while (slab->chunks.count)
        free(slab->chunks.at[--slab->chunks.count]);
    free(slab->chunks.at);
    *slab = (struct slab){0};
}

/* Memory for very many small things that one thread at a time makes and drops, and that all end
 * together. It lies close together, and ending it does not visit them. All zero is empty. */
#ifndef REPLAYER_CHECKS_SLAB_H
#define REPLAYER_CHECKS_SLAB_H

#include "base/alloc.h"

struct slab {
    void *spare[64]; /* a list for each power of two */
    char *next, *end;
    size_t size;
    VEC(void *) chunks;
};

/* `size` is a power of two, and a cache line at least. The memory is aligned to one, and is not
 * cleared. */
void *slab_take(struct slab *slab, size_t size);
/* With the size that it was taken with. */
void slab_give(struct slab *slab, void *block, size_t size);
/* Leaves it empty. */
void slab_free(struct slab *slab);

#endif

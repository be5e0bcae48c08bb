#include "replayer/branch/regions.h"

#include <string.h>

#include "base/search.h"

static size_t index_from(const region_vec *regions, uint64_t address)
{
    return PARTITION_POINT(middle, regions->count,
                           regions->at[middle].address + regions->at[middle].size <= address);
}

const struct region *regions_from(const region_vec *regions, uint64_t address)
{
    return regions->at + index_from(regions, address);
}

const struct region *regions_at(const region_vec *regions, uint64_t address)
{
    size_t i = index_from(regions, address);
    return i < regions->count && regions->at[i].address <= address ? &regions->at[i] : NULL;
}

bool regions_are_free(const region_vec *regions, struct range range)
{
    size_t i = index_from(regions, range.address);
    return i == regions->count || regions->at[i].address >= range.address + range.size;
}

static void insert(region_vec *regions, size_t index, struct region region)
{
    (void)VEC_PUSH(regions);
    memmove(regions->at + index + 1, regions->at + index,
            (regions->count - 1 - index) * sizeof region);
    regions->at[index] = region;
}

/* Makes a boundary there, and returns the index of what follows it. */
static size_t split(region_vec *regions, uint64_t address)
{
    size_t i = index_from(regions, address);
    if (i == regions->count || regions->at[i].address >= address)
        return i;
    struct region upper = regions->at[i];
    uint64_t below = address - upper.address;
    regions->at[i].size = below;
    upper.address += below;
    upper.offset += below;
    upper.size -= below;
    insert(regions, i + 1, upper);
    return i + 1;
}

static size_t carve(region_vec *regions, uint64_t address, uint64_t size)
{
    size_t first = split(regions, address), end = split(regions, address + size);
    if (end > first)
        memmove(regions->at + first, regions->at + end,
                (regions->count - end) * sizeof *regions->at);
    regions->count -= end - first;
    return first;
}

static void place(region_vec *regions, struct region region)
{
    size_t i = carve(regions, region.address, region.size);
    struct region *below = i ? &regions->at[i - 1] : NULL;
    if (below && below->address + below->size == region.address && below->prot == region.prot &&
        !below->object && !region.object && below->is_open == region.is_open)
        below->size += region.size;
    else
        insert(regions, i, region);
}

bool region_opens(const struct trace *trace, const struct trace_mapping *m)
{
    if (m->op != TRACE_MAP)
        return m->op == TRACE_FORGET && !m->thread;
    return m->shared || (m->object && !trace_hash_is_set(m->content) &&
                         !trace_hash_is_set(trace->objects[m->object - 1].content));
}

struct range range_reverted(const struct trace_mapping *m)
{
    if (m->op == TRACE_REMAP && m->size > m->old_size)
        return (struct range){m->address + m->old_size, m->size - m->old_size};
    return m->op == TRACE_DISCARD ? (struct range){m->address, m->size} : (struct range){0};
}

void regions_apply(region_vec *regions, const struct trace *trace, const struct trace_mapping *m)
{
    const struct region *moved = m->op == TRACE_REMAP ? regions_at(regions, m->offset) : NULL;
    if (m->op == TRACE_MAP) {
        place(regions, (struct region){m->address, m->size, m->prot, m->object, m->offset,
                                       region_opens(trace, m)});
    } else if (m->op == TRACE_UNMAP) {
        carve(regions, m->address, m->size);
    } else if (moved) {
        struct region region = *moved;
        region.offset += m->offset - region.address;
        region.address = m->address;
        region.size = m->size;
        carve(regions, m->offset, m->old_size);
        place(regions, region);
    } else if (m->op == TRACE_PROTECT || region_opens(trace, m)) {
        size_t first = split(regions, m->address), end = split(regions, m->address + m->size);
        for (size_t i = first; i < end; i++) {
            regions->at[i].prot = m->op == TRACE_PROTECT ? m->prot : regions->at[i].prot;
            regions->at[i].is_open |= m->op == TRACE_FORGET;
        }
    }
}

/* What the files of the debugging core share. */
#ifndef REPLAYER_DEBUG_CORE_H
#define REPLAYER_DEBUG_CORE_H

#include "replayer/debug/image.h"
#include "replayer/debug/inspector.h"
#include "replayer/debug/order.h"

enum { PAGE_BYTES = 4096, LINE_BYTES = 64 };

struct range {
    uint64_t address, size;
};

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* What two ranges have in common; of size 0 if nothing. */
static inline struct range range_common(struct range a, struct range b)
{
    if (b.address - a.address < a.size)
        return (struct range){b.address, min_u64(b.size, a.size - (b.address - a.address))};
    if (a.address - b.address < b.size)
        return (struct range){a.address, min_u64(a.size, b.size - (a.address - b.address))};
    return (struct range){0};
}

static inline bool range_holds(struct range outer, struct range inner)
{
    uint64_t offset = inner.address - outer.address;
    return offset < outer.size && inner.size <= outer.size - offset;
}

/* A key for a map. */
static inline uint64_t position_key(struct position at)
{
    return (uint64_t)at.thread << 44 ^ at.count;
}

struct inspector {
    const struct trace *trace;
    struct symbols *symbols;
    /* Each belongs to the file of its name. */
    struct cursors *cursors;
    struct index *index;
    struct timelines *timelines;
    struct windows *windows;
    struct layout *layout;
    struct foresight *foresights;
    struct map aliases;
    struct types *types;
    struct sieve *sieve; /* NULL unless its user has set one */
    struct order_search order;

    /* Its user is likely to, so it is worth keeping cursors behind, an index, and a player for each
     * processor. */
    bool goes_back;
    bool hurries_stacks;
    /* While it is hurried, reading memory fails and sets `was_too_far` rather than replay much. */
    bool is_hurried, was_too_far;
    uint64_t hurried_cost;
    /* If set, long work calls it often. Returning true makes that work fail as "interrupted". */
    bool (*poll)(void *context, uint64_t done, uint64_t total);
    void *poll_context;
    /* A search sets these to have its whole progress reported, instead of each replay's. */
    uint64_t search_done, search_total;
};

/* Calls the poll function, and fails if that asks to stop. A total of 0 reports no progress. */
int inspector_poll(struct inspector *in, uint64_t done, uint64_t total, struct error *err);

#endif

/* Shadow memory: for each byte, the accesses that no later one is known to follow. It is split by
 * page into a fixed number of shards, which share nothing and can run on any threads. */
#ifndef REPLAYER_CHECKS_SHADOW_H
#define REPLAYER_CHECKS_SHADOW_H

#include "replayer/checks/order.h"
#include "replayer/checks/slab.h"

enum {
    SHADOW_SHARDS = 32,
    SHARD_SUSPECTS = 1024,
    RUN_SAMPLES = 4, /* whole lines of an array that are suspects before the rest are counted */
};

/* A touch with all that its shard needs; or, with no clock, `read` bytes at `line` to forget. */
struct shadow_entry {
    struct touch touch;
    const struct clock *clock;
    access_t access;
    uint64_t rank; /* its place among all touches */
};

/* A round, by shard. One array serves all, since any shard may get most of some round. */
struct shadow_parts {
    VEC(struct shadow_entry) entries;
    size_t starts[SHADOW_SHARDS + 1]; /* of each shard's entries, and their end */
};

void shadow_scatter(const struct round *round, struct shadow_parts *parts);

/* Two epochs that are unordered and touched the same bytes of a line, one at least by writing. */
struct suspect {
    uint64_t rank; /* of the later touch */
    uint64_t line, bytes;
    access_t accesses[2]; /* the earlier, then the later */
    uint64_t count;       /* it stands for this many like it... */
    uint64_t last_line;   /* ...on its own line and those up to this */
};

enum { CONFLICT_KINDS = 4 };

/* Which of the two wrote. */
static inline unsigned conflict_kind(access_t earlier, access_t later)
{
    return (earlier & ACCESS_WRITE) * 2 + (later & ACCESS_WRITE);
}

/* All zero is empty. */
struct shard {
    struct map pages;
    struct slab slab; /* which they lie in */
    uint64_t cached_number;
    struct shadow_page *cached_page;

    VEC(struct suspect) suspects;
    uint64_t full_at;    /* the rank from which it had no room for suspects; 0 if it has */
    struct map troubles; /* from a line and a kind of conflict to 1 + an index in... */
    VEC(struct trouble) trouble;
    struct conflict_run {
        access_t access;
        uint64_t next_line, length, suspect;
    } runs[CONFLICT_KINDS];
};

void shard_check(struct shard *shard, const struct shadow_entry *entries, size_t count);
void shard_free(struct shard *shard);

#endif

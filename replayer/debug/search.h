/* Searching a run, forwards or backwards, for the next touch of given code or memory.
 *
 * Each thread's instructions have order times (timeline.h), and ties go by thread. That makes one
 * order of the whole run, which agrees with its synchronisation; searches in both directions
 * follow it, so none passes over a touch. */
#ifndef REPLAYER_DEBUG_SEARCH_H
#define REPLAYER_DEBUG_SEARCH_H

#include "replayer/debug/frontier.h"
#include "replayer/debug/scan.h"
#include "replayer/sift.h"

/* A place in that order. */
struct waypoint {
    struct position at;
    uint64_t time;
};

/* Something to stop at. */
struct target {
    struct scan_range what;
    uint32_t space;                  /* 0 for any space in which `object` is loaded */
    uint32_t object;                 /* if set, the address is that file's own */
    struct sift_condition condition; /* for the sieve: where it fails, no hit would be accepted */
};

enum { HIT_BYTES = 64 };

struct hit {
    size_t target; /* its index */
    uint32_t thread;
    struct touch touch; /* without its bytes */
    bool has_bytes;     /* unless there are more than HIT_BYTES, or a mapping changed */
    uint8_t bytes[HIT_BYTES];
};

struct search {
    struct waypoint from;
    const struct frontier *frontier; /* if set, and settled: where each thread's search begins */
    bool backward;
    /* If set, only `from`'s thread is searched, and no further than `limit`. */
    bool one_thread;
    uint64_t limit;
    uint64_t limit_time; /* if set too, other threads' accesses count, as far as this time */
    uint64_t until;      /* if set, a forward search ends at this time */
    const struct target *targets;
    size_t target_count;
    const struct verdict *verdict; /* the sieve's on them, or NULL */
    /* Returns 1 to take a hit, 0 to pass over it, or -1. It may inspect the run. It is called for
     * hits other than the one that is finally found, and not in order. NULL takes all. */
    int (*accept)(void *context, const struct hit *hit);
    void *context;
};

/* Finds the nearest hit, and where it leaves its thread: before code, and just past an access in
 * the direction of the search. Returns 1, 0 if there is none, or -1. */
int search_run(struct inspector *in, const struct search *search, struct hit *hit,
               struct waypoint *stop, struct error *err);

/* Whether a change of the mappings may change what a range holds. */
bool mapping_changes(const struct trace_mapping *mapping, struct range range);

#endif

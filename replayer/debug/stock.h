/* The intervals of a trace that a device keeps, for the sieve. A segment is cut when it is first
 * wanted, and as much of its start is kept as there is room for. */
#ifndef REPLAYER_DEBUG_STOCK_H
#define REPLAYER_DEBUG_STOCK_H

#include <sys/types.h>

#include "replayer/debug/core.h"
#include "replayer/sift.h"

/* The jobs point to kept intervals and programs, and into `marks`. The device gives each its copy
 * and its scratch. */
struct stock_question {
    const struct sift_job *jobs;
    size_t count; /* at least 1 */
    const struct sift_mark *marks;
    size_t mark_count;
};

/* After a failure, it is only closed. */
struct stock_device {
    /* Copies bytes to the device, 64-byte aligned, until it is closed. Any thread may call it.
     * Returns 1 and their address there, 0 if there is no room, or -1. */
    int (*keep)(struct stock_device *device, const void *bytes, size_t size, const void **kept,
                struct error *err);
    /* Runs the first jobs, at least one, and returns how many; or -1. */
    ssize_t (*sift)(struct stock_device *device, const struct stock_question *question,
                    struct sift_result *results, struct error *err);
    void (*close)(struct stock_device *device);
};

struct stock_interval {
    const struct interval *kept; /* on the device */
    uint64_t first;
    uint32_t instructions, size, line_count;
};

struct stock_segment {
    const struct lane_program *program;   /* on the device */
    VEC(struct stock_interval) intervals; /* they cover its counts up to `kept_to` */
    uint64_t kept_to;
    /* Counts before whose instructions memory was written, though no interval has a note of it. */
    VEC(uint64_t) unnoted;
    bool is_settled; /* no more of it will be kept */
};

struct stock {
    const struct trace *trace;
    struct stock_device *device;
    struct stock_segment *segments;       /* one for each of the trace's */
    const struct lane_program **programs; /* and for each of its spaces */
    _Atomic bool is_full;
    _Atomic uint64_t cuts, bytes; /* how many segments it began to cut, and what it has kept */
};

/* What stock_fill fails with, rather than -1, if the device has. */
enum { STOCK_LOST = -2 };

/* It takes over the device. */
struct stock *stock_new(const struct trace *trace, struct stock_device *device);
/* Takes NULL. */
void stock_free(struct stock *stock);

/* Cuts those of the segments that are not settled, on all of the inspector's players. Damage in the
 * trace is no failure: what follows it is not kept. After an interruption it may be called again.
 */
int stock_fill(struct stock *stock, struct inspector *in,
               const struct trace_segment *const *segments, size_t count, struct error *err);

#endif

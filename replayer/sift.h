/* Sifting: running an interval in a lane only to learn which of its instructions may touch given
 * code or memory. replayer/lane_sift.h does it. This header is also compiled as CUDA. */
#ifndef REPLAYER_SIFT_H
#define REPLAYER_SIFT_H

#include "replayer/lane.h"

enum { SIFT_READS = 1, SIFT_WRITES = 2, SIFT_EXECUTES = 4 };
enum { SIFT_MAX_TESTS = 4 };

/* Any comparison with a constant: it holds if `(the register - low) & mask` is at most `span`. */
struct sift_test {
    uint64_t gpr, mask, low, span;
};

/* It holds if all of its tests do, so all zero always holds. */
struct sift_condition {
    uint64_t count;
    struct sift_test tests[SIFT_MAX_TESTS];
};

/* Something to look for, by its full address. It has no padding. */
struct sift_mark {
    uint64_t address, size;
    uint32_t space, kinds;
    struct sift_condition condition; /* for code, just before the instruction */
};

struct sift_job {
    const struct interval *kept; /* which never changes */
    uint32_t size;               /* of that, whatever its header says */
    uint32_t mark_count;
    const struct sift_mark *marks;
    struct lane_job lane; /* with no findings or plan; its interval is a copy of `kept` */
};

/* If the interval verified, it meets no mark outside the thread's counts `from` to `to` - 1. Those
 * may reach one beyond it at either end. `to` is 0 if it meets none at all. */
struct sift_result {
    uint64_t from, to;
    uint32_t is_verified;
};

#endif

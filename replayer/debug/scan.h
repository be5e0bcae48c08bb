/* Finding what one stretch of a thread did to given memory, and when it ran given code. */
#ifndef REPLAYER_DEBUG_SCAN_H
#define REPLAYER_DEBUG_SCAN_H

#include "replayer/debug/cursors.h"

enum touch_kind {
    TOUCH_EXECUTE = PLAYER_EXECUTED,
    TOUCH_READ = PLAYER_READ,
    TOUCH_WRITE = PLAYER_WROTE,
};

/* An access, by its full address. An instruction that reads and writes makes two. */
struct touch {
    enum touch_kind kind;
    uint64_t count;       /* of the instruction, or of the system call on whose behalf it was */
    uint64_t done;        /* the first count that comes after it: `count` only for a signal frame */
    uint64_t pc, sp;      /* just before the instruction at `count` */
    struct range range;   /* it overlaps a range that was asked for, but may reach beyond it */
    const uint8_t *bytes; /* what was read or written; NULL for code, and for a few odd reads */
};

struct scan_range {
    struct range range;
    bool reads, writes, executes;
    bool sends; /* alone: the data that system calls send, as reads, from any range */
};

struct scan {
    const struct trace_segment *segment;
    uint64_t from, to; /* the instructions from `from` to `to` - 1 */
    const struct scan_range *ranges;
    size_t range_count;
    /* Returns 0 to go on, 1 to stop after this instruction, or -1 with the error set. It may not
     * use cursors. */
    int (*visit)(void *context, const struct touch *touch);
    void *context;
    enum cursor_user user;
    bool expects_stop; /* `visit` is likely to stop at the first touch, so do not run past it */
};

/* Whether the index shows that a segment touches none of the ranges. */
bool scan_is_ruled_out(const struct inspector *in, const struct trace_segment *segment,
                       const struct scan_range *ranges, size_t count);

/* Visits the touches in order. Returns 1 if `visit` stopped it, 0 at the end, or -1. */
int scan_run(struct inspector *in, const struct scan *scan, struct error *err);

/* How many instructions all scans have watched, in any inspector. */
uint64_t scan_total(void);

#endif

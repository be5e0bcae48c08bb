/* The sieve narrows a question about the whole run before the CPU searches. It runs the intervals
 * that a device keeps (stock.h), to learn which instructions may touch the targets.
 *
 * It only ever rules out: what is not kept, or does not verify, may touch anything. So a search
 * finds the same with it and without. */
#ifndef REPLAYER_DEBUG_SIEVE_H
#define REPLAYER_DEBUG_SIEVE_H

#include "replayer/debug/search.h"
#include "replayer/debug/stock.h"

struct sieve_request {
    struct stock_device *(*open)(struct error *err); /* called at the first question */
    void (*tell_loss)(const char *why); /* the device has failed, and the sieve has stopped */
    /* It is then only for conditions that the CPU is slow to test, and has nothing to tell if the
     * device does not open. */
    bool is_reserve;
};

/* Give the result to the trace's inspector, which frees it. */
struct sieve *sieve_new(struct sieve_request request);
/* Takes NULL. */
void sieve_free(struct sieve *sieve);

/* How many seconds the CPU should spend on conditions that lanes could test, before the sieve is
 * asked: about what asking costs. It is 0 if every question goes to the sieve, and infinite if none
 * can. */
double sieve_patience(const struct inspector *in);

/* For each segment, the spans of counts outside which nothing touches a target with its condition
 * holding. Changes of the mappings are not touches. */
struct verdict;

/* Sets `*verdict`, which lasts until the next question; or to NULL if the inspector has no sieve,
 * or that cannot help. Asking again soon costs nothing. It fails only as a search would. */
int sieve_ask(struct inspector *in, const struct target *targets, size_t count,
              const struct verdict **verdict, struct error *err);

/* The least range that holds all of a segment's spans within `counts`, or with `last`, only that
 * many of the last ones. It is `counts` itself if `verdict` is NULL. */
struct range verdict_narrow(const struct verdict *verdict, const struct trace_segment *segment,
                            struct range counts, size_t last);

struct sieve_cost {
    uint64_t cuts, intervals, instructions, bytes; /* segments that were cut, and what was kept */
    uint64_t questions;                            /* that the device ran; the rest sum over them */
    uint64_t skipped_segments, skipped_instructions, unverified;
    double cut_seconds, sift_seconds; /* the first includes starting the device */
};

const struct sieve_cost *sieve_cost(const struct sieve *sieve);

#endif

/* Takes a whole trace through the cutter and an engine's lanes, on all cores, and hands what the
 * lanes found to a consumer.
 *
 * Cutting goes by time, whatever is furthest behind first, so that a consumer can merge the
 * threads by time while holding little. Work that is ahead waits while too much is held. The
 * thread that is furthest behind never waits for a release, so holding cannot deadlock. */
#ifndef REPLAYER_PIPELINE_H
#define REPLAYER_PIPELINE_H

#include "replayer/engine.h"
#include "trace/reader.h"

/* An interval whose lane ended in the state that the cutter saw. */
struct pipeline_interval {
    struct interval header;            /* its offsets mean nothing here */
    const struct interval_note *notes; /* header.note_count of them */
    const struct finding *findings;    /* the last is FINDING_END; none if they were not wanted */
    uint32_t finding_count;
};

/* Consecutive intervals of one thread, in one space. Where parcels divide may vary from run to
 * run; where intervals do is the same on every run and engine. */
struct pipeline_parcel {
    uint32_t thread, space;
    uint64_t time; /* the thread's later parcels hold no earlier time */
    bool last;     /* the thread has no later parcel; one with no segments has none at all */
    size_t count;  /* may be 0 */
    const struct pipeline_interval *intervals;
    struct pipeline_parcel *next; /* free for the consumer's use */
};

/* Ends the consumer's use of a parcel. Any thread may call it, also after pipeline_run returns. */
void pipeline_release(struct pipeline_parcel *parcel);
/* Adds a use, which takes a release of its own. */
void pipeline_retain(struct pipeline_parcel *parcel);

struct pipeline_space {
    bool findings; /* without them, lanes only verify, which is faster */
    const struct lane_hook *hooks;
    size_t hook_count;
};

struct pipeline_request {
    const struct trace *trace;
    struct engine *engine;               /* has not been started; the caller closes it */
    const struct pipeline_space *spaces; /* one for each of the trace's; NULL for no findings */
    struct techniques *techniques;       /* NULL for none */
    void *context;

    /* Takes a parcel, and must release it some time, even if it fails. Its findings last only for
     * the call. A thread's parcels come in order, one call at a time; those of different threads
     * come at once, on the pipeline's workers. The consumer should do its work within these calls,
     * since that is what slows the cutters to its pace. A failure ends the run. May be NULL. */
    int (*consume)(void *context, struct pipeline_parcel *parcel, struct error *err);
    /* Called about ten times a second, on the caller's thread. May be NULL. */
    void (*progress)(void *context, uint64_t verified_instructions);
    /* Likewise. Returning true makes the run fail as "interrupted". */
    bool (*is_interrupted)(void);

    unsigned workers; /* 0 for one on each processor that the process may use */
    size_t memory;    /* rough limit on bytes held in parcels; 0 for a share of the machine's */
};

/* That share. */
size_t pipeline_default_memory(void);

/* Stage, name, and whose seconds they are. Workers' seconds add up over all workers. */
#define PIPELINE_STAGES(X)                                                            \
    X(START, "start")     /* opening the players, and workers waiting for a device */ \
    X(PROGRAM, "program") /* workers, turning code into micro-ops */                  \
    X(CUT, "cut")         /* workers, in the cutter */                                \
    X(COPY, "copy")       /* workers, moving parcels to a device and findings back */ \
    X(LANES, "lanes")     /* workers, running lanes on the CPU */                     \
    X(KERNEL, "kernel")   /* wall time for which a device had lanes running */        \
    X(JOIN, "join")       /* workers, in the consumer */                              \
    X(IDLE, "idle")       /* workers, with nothing to do */

enum pipeline_stage {
#define X(stage, name) STAGE_##stage,
    PIPELINE_STAGES(X)
#undef X
        STAGE_COUNT
};

extern const char *const pipeline_stage_names[STAGE_COUNT];

struct pipeline_totals {
    uint64_t instructions, intervals; /* that lanes ran */
    uint64_t verified;                /* intervals */
    uint64_t supplied;                /* instructions that took their results from the cutter */
    uint64_t handed_back;             /* intervals that a GPU left to the CPU */
    uint64_t parcel_bytes, findings;  /* what went into the lanes, and how many came out */
    double seconds;                   /* wall time */
    double stage_seconds[STAGE_COUNT];
    /* The start of the earliest interval that did not verify; thread 0 if there is none. */
    uint32_t failed_thread;
    uint64_t failed_count;
    struct error takeover; /* why the CPU took over from a device; empty if it did not */
};

/* Returns 0 if every interval was verified and consumed. Otherwise the run stops early, and the
 * error names the cause and any position; `totals` is filled either way. If a device is lost, the
 * CPU goes on from what the consumer has had. It forks. */
int pipeline_run(const struct pipeline_request *request, struct pipeline_totals *totals,
                 struct error *err);

#endif

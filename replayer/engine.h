/* An engine runs the intervals of parcels in lanes. The CPU engine is here; gpu/choose.h gives
 * the choice of both. Engines give the same results for the same parcel. */
#ifndef REPLAYER_ENGINE_H
#define REPLAYER_ENGINE_H

#include <stdbool.h>

#include "base/alloc.h"
#include "base/error.h"
#include "replayer/lane.h"
#include "replayer/techniques.h"

typedef VEC(struct finding) finding_vec;

/* One parcel on its way through an engine. All zero is empty. */
struct engine_job {
    const struct lane_program *program; /* lives until the job is collected */
    const struct warp_plan *plan;       /* for it, and as long; or NULL */
    bool wants_findings;
    struct techniques *techniques; /* of its check, or NULL; a reset keeps it */

    VEC(struct lane_result) results; /* one for each interval */
    finding_vec findings;            /* those of each verified interval in turn */
    uint32_t handed_back;            /* intervals that a device left to the CPU */

    void *ticket; /* these two are the engine's own */
    size_t ticket_index;
};

/* Where the time went. All but the last add up over the threads that called the engine. */
struct engine_seconds {
    double start;  /* waiting for a device to start */
    double copy;   /* moving parcels to it and findings back */
    double lanes;  /* running lanes on the CPU */
    double kernel; /* wall time for which it had lanes running */
};

/* A part of the staging memory that one thread uses at a time. */
enum { ENGINE_SLOT_BYTES = 6 * INTERVAL_MAX_BYTES };

/* What collect and stop fail with, rather than -1, if a device that should have served has broken
 * or has run out of memory. */
enum { ENGINE_LOST = -2 };

/* Called once for each job that was submitted, on any thread, perhaps within submit. */
typedef void engine_ready_fn(void *context, struct engine_job *job);

/* Between start and stop, any number of threads may call the rest at once. After a device fails,
 * jobs still become ready, and collect says what went wrong. An engine that finishes each job
 * within submit has no reclaim, flush or collect. */
struct engine {
    const char *name; /* "cpu" or "gpu" */

    /* `staging` is `slots` slots of whole pages. It does not wait for a device to start. */
    void (*start)(struct engine *engine, void *staging, unsigned slots, engine_ready_fn *ready,
                  void *context);
    /* Takes a parcel that passed parcel_check from `slot`, and may go on reading it. False if there
     * is no room until some job has been collected. */
    bool (*submit)(struct engine *engine, struct engine_job *job, void *slot, size_t size);
    /* Waits until a slot that was submitted may be written again. */
    void (*reclaim)(struct engine *engine, void *slot);
    /* Says that nothing may be submitted for a while, so a part-filled batch should run. */
    void (*flush)(struct engine *engine);
    /* Fills in a job that is ready. It reclaims and overwrites `slot`. */
    int (*collect)(struct engine *engine, struct engine_job *job, void *slot, struct error *err);
    /* Drops what it keeps for a program that no job uses, before that is freed. */
    void (*forget)(struct engine *engine, const struct lane_program *program);
    /* Once all jobs are collected. Fails if a device did. The engine may be started again. */
    int (*stop)(struct engine *engine, struct engine_seconds *seconds, struct error *err);
    void (*close)(struct engine *engine);
};

struct engine *engine_cpu_open(void);
/* One that interprets a block this often before it compiles it (replayer/jit/jit.h), or always. */
struct engine *engine_cpu_open_with(int patience);
enum { ENGINE_NEVER_COMPILES = -1 };

/* Empties a job for another parcel, keeping the room in its arrays. */
void engine_job_reset(struct engine_job *job, const struct lane_program *program, bool findings);
void engine_job_add_findings(struct engine_job *job, const struct finding *findings, size_t count);
/* Frees a job's arrays. */
void engine_job_free(struct engine_job *job);

#endif

/* A batch: many parcels in one piece of device memory, run by one launch on its own stream.
 *
 * From the bottom up it holds the launch's tables, the parcels, and a copy of the parcels that
 * lanes leave alone, for intervals that the CPU must run again. Scratch and findings grow down
 * from the top. Only batch_read may be called from several threads at once. */
#ifndef GPU_BATCH_H
#define GPU_BATCH_H

#include "gpu/grouping.h"
#include "gpu/kernel.h"
#include "replayer/engine.h"
#include "replayer/workspace.h"

enum { BATCH_MIN_BYTES = 128 << 20 }; /* when empty, it takes any parcel */

struct batch {
    char *memory; /* on the device */
    size_t size;
    cudaStream_t stream;
    cudaEvent_t began, ended; /* its kernels */
    float milliseconds;       /* between those */
    struct grouping grouping;
    bool may_spread; /* the divergence analysis is on, so having no plan means that lanes differ */
    size_t parcel_bytes, work_bytes;
    VEC(struct lane_job) lanes; /* with device addresses */
    VEC(struct lane_result) results;
    VEC(struct kernel_span) spans;
    VEC(struct kernel_loops) loops; /* the latest of each program */
};

/* How a parcel's lanes are to run. */
struct batch_plan {
    const struct lane_program *program; /* on the device */
    struct kernel_loops loops;          /* all zero for none; `program` is left to the batch */
    const struct engine_job *job;
    uint32_t allowance; /* room for findings in 1024 instructions, beyond those foreseen */
};

/* All zero is closed, and so is a batch that failed to open. */
int batch_open(struct batch *batch, size_t size, struct error *err);
void batch_close(struct batch *batch);
void batch_empty(struct batch *batch);

/* Makes a parcel the next span and queues its copy from pinned memory, which is free again once
 * `copied` has happened. Gives 1, or 0 if it does not fit, or -1. */
int batch_add(struct batch *batch, const struct batch_plan *plan, const void *parcel, size_t size,
              cudaEvent_t copied, struct error *err);

int batch_launch(struct batch *batch, struct error *err);
/* 1 once the lanes have run and their results are here, 0 until then, or -1. */
int batch_poll(struct batch *batch, struct error *err);

/* Fills in a job from a span that has run, by way of a pinned slot. What the device could not
 * finish runs in `workspace`; `overflows` counts those that lacked room for findings. */
int batch_read(const struct batch *batch, size_t span, struct engine_job *job, void *slot,
               struct workspace *workspace, uint32_t *overflows, struct error *err);

#endif

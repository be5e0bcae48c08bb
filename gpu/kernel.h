/* The device code, as the engine sees it. All pointers are to device memory. */
#ifndef GPU_KERNEL_H
#define GPU_KERNEL_H

#include <cuda_runtime_api.h>
#include <stdbool.h>

#include "replayer/lane.h"

/* The lanes of one parcel. Their findings lie in the same order, in one piece of memory. */
struct kernel_span {
    uint32_t first, count;
};

/* Compiled loops (gpu/loops_lane.h), for the lanes of one program. */
struct kernel_loops {
    const void *function;
    const void *binding;
    const struct lane_program *program;
};

/* Which of a launch's lanes speculate. The list is in the host's memory. */
struct kernel_speculation {
    const struct kernel_loops *loops; /* at most one for each program */
    size_t count;
    size_t spare; /* each interval has an untouched copy, this many bytes further on */
};

#ifdef __cplusplus
extern "C" {
#endif

/* Loads the code, and fails if the current device cannot run it. */
cudaError_t kernel_load(void);

/* The threads of a warp wait for each other wherever their paths differ. This gives how many of
 * `count` to put in each warp, so that a multiprocessor has about `warps` of them. */
uint32_t kernel_spread(uint32_t count, uint32_t warps);

/* Loads what gpu/compiler.h made. The function lasts until the library is unloaded. It takes
 * a build with CUDA 12.8 or later. */
cudaError_t kernel_load_loops(const void *image, void **library, const void **function);
void kernel_unload_loops(void *library);

/* Queues a lane for each job, and then closes the gaps between each span's findings, so that those
 * of its verified lanes follow each other from the first lane's. Other lanes' counts become 0.
 * A lane that speculates and is discarded gets its interval back, and runs again precisely:
 * here, or on the CPU if there are few such.
 * Lanes follow their plans if there is an `order`, in which they then fill the warps.
 * Warps are left part empty if it `spreads`, or if each lane can have its own. */
cudaError_t kernel_launch(const struct lane_job *jobs, struct lane_result *results, uint32_t count,
                          const uint32_t *order, bool spreads, const struct kernel_span *spans,
                          uint32_t span_count, struct kernel_speculation speculation,
                          cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif

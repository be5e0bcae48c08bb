#include "gpu/questions_kernel.h"

/* Blocks and registers are laid out as in gpu/kernel.cu. */
enum { WARP = 32, COPY_THREADS = 128 };
#define UOP_GPR_STRIDE WARP

#include "replayer/lane_sift.h"

/* A block to each job. */
static __global__ void __launch_bounds__(COPY_THREADS) copy_kept(const struct sift_job *jobs)
{
    const struct sift_job *job = &jobs[blockIdx.x];
    const uint4 *kept = (const uint4 *)job->kept;
    uint4 *copy = (uint4 *)job->lane.interval;
    uint32_t count = job->size / sizeof *copy;
    for (uint32_t i = threadIdx.x; i < count; i += COPY_THREADS)
        copy[i] = kept[i];
}

static __global__ void __launch_bounds__(WARP)
    sift_lanes(const struct sift_job *jobs, struct sift_result *results, uint32_t count)
{
    __shared__ uint64_t gpr[UOP_GPR_COUNT * WARP];
    uint32_t index = blockIdx.x * WARP + threadIdx.x;
    uint32_t members = __ballot_sync(~0U, index < count);
    if (index >= count)
        return;
    struct lane lane;
    struct sift sift;
    sift_begin(&lane, &sift, &jobs[index], gpr + threadIdx.x);
    struct uop_vector vectors[UOP_VECTOR_COUNT];
    UOP_LOOP
    for (uint32_t i = 0; i < UOP_VECTOR_COUNT; i++)
        vectors[i] = lane.vectors[i];
    lane.vectors = vectors;
    for (bool running = true; __any_sync(members, running);)
        running = running && sift_step(&lane, &sift);
    sift_end(&lane, &sift, &results[index]);
}

cudaError_t questions_kernel_launch(const struct sift_job *jobs, struct sift_result *results,
                                    uint32_t count, cudaStream_t stream)
{
    cudaGetLastError(); /* whatever it holds was dealt with where it arose */
    copy_kept<<<count, COPY_THREADS, 0, stream>>>(jobs);
    sift_lanes<<<(count + WARP - 1) / WARP, WARP, 0, stream>>>(jobs, results, count);
    return cudaGetLastError();
}

#include "gpu/kernel.h"

#include "gpu/loops_binding.h"

/* A block is one warp, so it leaves its multiprocessor as soon as its own lanes end. Its general
 * registers are interleaved in shared memory, free of bank conflicts. */
enum { WARP = 32, RESTORE_THREADS = 128, PACK_THREADS = 128 };
enum { BATCH_WARPS = 2 }; /* to a multiprocessor, which then has room for those of all batches */
#define UOP_GPR_STRIDE WARP

#include "replayer/warp/step.h"

/* There are two, so that plans cost nothing when there are none. */
template <bool planned>
static __global__ void __launch_bounds__(WARP)
    run_lanes(const struct lane_job *jobs, struct lane_result *results, uint32_t count,
              const uint32_t *order)
{
    __shared__ uint64_t gpr[UOP_GPR_COUNT * WARP];
    __shared__ uint16_t lines[planned ? WARP_SITES * WARP : WARP];
    uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
    if (planned && index < count)
        index = order[index];
    bool is_left = index < count && results[index].speculation < LOOPS_COMMITTED &&
                   results[index].status != LANE_NEEDS_CPU;
    uint32_t members = __ballot_sync(~0U >> (WARP - blockDim.x), is_left);
    if (!is_left)
        return;
    struct lane lane;
    lane_begin(&lane, &jobs[index], gpr + threadIdx.x);
    /* Local memory is interleaved, so lanes that are in step read a register in one piece. */
    struct uop_vector vectors[UOP_VECTOR_COUNT];
    UOP_LOOP
    for (uint32_t i = 0; i < UOP_VECTOR_COUNT; i++)
        vectors[i] = lane.vectors[i];
    lane.vectors = vectors;
    struct warp_lane own;
    warp_begin(&own, jobs[index].plan, lines + threadIdx.x);
    long long start = clock64();
    for (bool running = true; __any_sync(members, running);)
        running = running && (planned ? warp_step(&lane, &own) : lane_step(&lane));
    own.effort.cycles = clock64() - start;
    struct lane_result result;
    lane_end(&lane, &result);
    if (result.status != LANE_VERIFIED)
        result.finding_count = 0;
    result.speculation = results[index].speculation;
    result.effort = own.effort;
    results[index] = result;
}

/* A block to each lane. Of an interval, a lane changes only the lines. */
static __global__ void __launch_bounds__(RESTORE_THREADS)
    restore_discarded(const struct lane_job *jobs, const struct lane_result *results, size_t spare)
{
    uint32_t outcome = results[blockIdx.x].speculation;
    if (outcome != LOOPS_STRAYED && outcome != LOOPS_FAULTED)
        return;
    struct interval *interval = jobs[blockIdx.x].interval;
    uint4 *lines = (uint4 *)(interval + 1);
    const uint4 *untouched = (const uint4 *)((const char *)lines + spare);
    uint32_t count = interval->line_count * (INTERVAL_LINE_BYTES / sizeof *lines);
    for (uint32_t i = threadIdx.x; i < count; i += RESTORE_THREADS)
        lines[i] = untouched[i];
}

/* One block. */
static __global__ void __launch_bounds__(RESTORE_THREADS)
    hand_back_few(struct lane_result *results, uint32_t count)
{
    uint32_t left = 0;
    for (uint32_t i = threadIdx.x; i - threadIdx.x < count; i += RESTORE_THREADS)
        left += __syncthreads_count(i < count && results[i].speculation < LOOPS_COMMITTED);
    for (uint32_t i = threadIdx.x; i < count && left <= LOOPS_FEW(count); i += RESTORE_THREADS) {
        if (results[i].speculation < LOOPS_COMMITTED) {
            results[i].status = LANE_NEEDS_CPU;
            results[i].finding_count = 0;
        }
    }
}

/* A block to each span, small enough to fit where one of lanes has left. Words only move down, and
 * each round reads all before it writes any. */
static __global__ void __launch_bounds__(PACK_THREADS)
    pack_findings(const struct lane_job *jobs, const struct lane_result *results,
                  const struct kernel_span *spans)
{
    struct kernel_span span = spans[blockIdx.x];
    uint64_t *target = (uint64_t *)jobs[span.first].findings;
    for (uint32_t lane = span.first; target && lane < span.first + span.count; lane++) {
        const uint64_t *source = (const uint64_t *)jobs[lane].findings;
        uint32_t words = results[lane].finding_count * (sizeof(struct finding) / sizeof *source);
        for (uint32_t done = 0; done < words; done += PACK_THREADS) {
            uint32_t i = done + threadIdx.x;
            uint64_t word = i < words ? source[i] : 0;
            __syncthreads();
            if (i < words)
                target[i] = word;
        }
        target += words;
    }
}

cudaError_t kernel_load(void)
{
    struct cudaFuncAttributes unused;
    cudaError_t status = cudaFuncGetAttributes(&unused, run_lanes<false>);
    status = status ? status : cudaFuncGetAttributes(&unused, run_lanes<true>);
    status = status ? status : cudaFuncGetAttributes(&unused, restore_discarded);
    status = status ? status : cudaFuncGetAttributes(&unused, hand_back_few);
    return status ? status : cudaFuncGetAttributes(&unused, pack_findings);
}

#if CUDART_VERSION >= 12080
cudaError_t kernel_load_loops(const void *image, void **library, const void **function)
{
    cudaLibrary_t loaded;
    cudaError_t status = cudaLibraryLoadData(&loaded, image, NULL, NULL, 0, NULL, NULL, 0);
    if (status)
        return status;
    cudaKernel_t kernel = NULL;
    struct cudaFuncAttributes unused; /* asking for them ends the lazy part of loading */
    if ((status = cudaLibraryGetKernel(&kernel, loaded, "speculate")) ||
        (status = cudaFuncGetAttributes(&unused, (const void *)kernel)))
        cudaLibraryUnload(loaded);
    *library = loaded;
    *function = kernel;
    return status;
}

void kernel_unload_loops(void *library)
{
    cudaLibraryUnload((cudaLibrary_t)library);
}
#else
cudaError_t kernel_load_loops(const void *, void **, const void **)
{
    return cudaErrorNotSupported;
}

void kernel_unload_loops(void *)
{
}
#endif

uint32_t kernel_spread(uint32_t count, uint32_t warps)
{
    int processors = 1;
    cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0);
    uint32_t threads = count / (processors * warps) + 1;
    return threads < WARP ? threads : WARP;
}

static cudaError_t speculate(const struct lane_job *jobs, struct lane_result *results,
                             uint32_t count, struct kernel_speculation speculation,
                             cudaStream_t stream)
{
    cudaError_t status = cudaMemsetAsync(results, 0, count * sizeof *results, stream);
    for (size_t i = 0; i < speculation.count && !status; i++) {
        struct kernel_loops loops = speculation.loops[i];
        void *arguments[] = {&jobs, &results, &count, &loops.program, &loops.binding};
        status =
            cudaLaunchKernel(loops.function, (count + WARP - 1) / WARP, WARP, arguments, 0, stream);
    }
    if (speculation.count && !status) {
        restore_discarded<<<count, RESTORE_THREADS, 0, stream>>>(jobs, results, speculation.spare);
        hand_back_few<<<1, RESTORE_THREADS, 0, stream>>>(results, count);
    }
    return status;
}

cudaError_t kernel_launch(const struct lane_job *jobs, struct lane_result *results, uint32_t count,
                          const uint32_t *order, bool spreads, const struct kernel_span *spans,
                          uint32_t span_count, struct kernel_speculation speculation,
                          cudaStream_t stream)
{
    cudaGetLastError(); /* whatever it holds was dealt with where it arose */
    cudaError_t status = speculate(jobs, results, count, speculation, stream);
    if (status)
        return status;
    auto kernel = order ? run_lanes<true> : run_lanes<false>;
    uint32_t threads = kernel_spread(count, BATCH_WARPS);
    threads = spreads || threads == 1 ? threads : WARP;
    kernel<<<(count + threads - 1) / threads, threads, 0, stream>>>(jobs, results, count, order);
    pack_findings<<<span_count, PACK_THREADS, 0, stream>>>(jobs, results, spans);
    return cudaGetLastError();
}

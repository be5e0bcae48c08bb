/* A device made of the host's memory and processor, so that the GPU engine's host code is tested on
 * machines with no GPU. It stands in for the CUDA runtime and for the kernels.
 *
 * MOCK_FAIL_AT=N   the Nth call, and like a real device's all after it, fails
 * MOCK_MEMORY=N    the device has N MiB...
 * MOCK_TAKEN=1     ...though another process takes them once it has said so
 * MOCK_CALLS=FILE  gets the number of calls, at exit */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "gpu/kernel.h"
#include "gpu/loops_binding.h"
#include "gpu/order_kernel.h"
#include "gpu/questions_kernel.h"
#include "replayer/lane_sift.h"
#include "tests/mock/mock.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

enum { ALIGNMENT = 256 };

static _Atomic long calls;

static long setting(const char *name, long otherwise)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : otherwise;
}

static __attribute__((destructor)) void tell_calls(void)
{
    FILE *out = calls && getenv("MOCK_CALLS") ? fopen(getenv("MOCK_CALLS"), "w") : NULL;
    if (out) {
        fprintf(out, "%ld\n", calls);
        fclose(out);
    }
}

static cudaError_t call(void)
{
    return ++calls >= setting("MOCK_FAIL_AT", LONG_MAX) ? cudaErrorLaunchFailure : cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return error == cudaErrorMemoryAllocation ? "out of memory" : "an injected failure";
}

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    *driverVersion = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device)
{
    *value = attr == cudaDevAttrComputeCapabilityMajor ? 9 : 0;
    return call();
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total)
{
    *free = *total = (size_t)setting("MOCK_MEMORY", 600) << 20;
    return call();
}

cudaError_t cudaMalloc(void **devPtr, size_t size)
{
    cudaError_t status = setting("MOCK_TAKEN", 0) ? cudaErrorMemoryAllocation : call();
    return status                                    ? status
           : posix_memalign(devPtr, ALIGNMENT, size) ? cudaErrorMemoryAllocation
                                                     : cudaSuccess;
}

cudaError_t cudaFree(void *devPtr)
{
    free(devPtr);
    return call();
}

cudaError_t cudaMallocHost(void **ptr, size_t size)
{
    cudaError_t status = call();
    *ptr = status ? NULL : xcalloc(1, size);
    return status;
}

cudaError_t cudaFreeHost(void *ptr)
{
    return cudaFree(ptr);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    cudaError_t status = call();
    if (!status)
        memcpy(dst, src, count);
    return status;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    *event = (cudaEvent_t)event;
    return call();
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags)
{
    *pStream = NULL;
    return call();
}

/* All is done by the time that it is queued. */
#define NOTHING_TO_DO(function, ...)  \
    cudaError_t function(__VA_ARGS__) \
    {                                 \
        return call();                \
    }
NOTHING_TO_DO(cudaEventDestroy, cudaEvent_t event)
NOTHING_TO_DO(cudaEventElapsedTime, float *ms, cudaEvent_t start, cudaEvent_t end)
NOTHING_TO_DO(cudaEventRecord, cudaEvent_t event, cudaStream_t stream)
NOTHING_TO_DO(cudaEventSynchronize, cudaEvent_t event)
NOTHING_TO_DO(cudaHostRegister, void *ptr, size_t size, unsigned flags)
NOTHING_TO_DO(cudaHostUnregister, void *ptr)
NOTHING_TO_DO(cudaStreamDestroy, cudaStream_t stream)
NOTHING_TO_DO(cudaStreamQuery, cudaStream_t stream)
NOTHING_TO_DO(cudaStreamSynchronize, cudaStream_t stream)
NOTHING_TO_DO(kernel_load, void)

/* The image is from tests/mock/nvrtc.c. */
cudaError_t kernel_load_loops(const void *image, void **library, const void **function)
{
    uint64_t size;
    memcpy(&size, image, sizeof size);
    if (size >> 32)
        return cudaErrorInvalidKernelImage;
    /* The descriptor stays open, since the loader knows a library by its path. */
    int fd = memfd_create("loops", MFD_CLOEXEC);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    *library =
        write(fd, (const char *)image + sizeof size, size) > 0 ? dlopen(path, RTLD_NOW) : NULL;
    *function = *library ? dlsym(*library, "speculate") : NULL;
    return *function ? call() : cudaErrorInvalidKernelImage;
}

void kernel_unload_loops(void *library)
{
    dlclose(library);
}

/* Returns whether it is left for a precise lane. */
static bool speculate(const struct lane_job *job, struct lane_result *result,
                      struct kernel_speculation speculation)
{
    *result = (struct lane_result){0};
    for (size_t i = 0; i < speculation.count; i++)
        if (speculation.loops[i].program == job->program)
            ((mock_speculate_fn *)speculation.loops[i].function)(job, speculation.loops[i].binding,
                                                                 result);
    if (result->speculation == LOOPS_STRAYED || result->speculation == LOOPS_FAULTED)
        memcpy(job->interval + 1, (char *)(job->interval + 1) + speculation.spare,
               (size_t)job->interval->line_count * INTERVAL_LINE_BYTES);
    return result->speculation < LOOPS_COMMITTED;
}

static void run_lane(const struct lane_job *job, struct lane_result *result, bool hands_back)
{
    uint32_t outcome = result->speculation;
    if (outcome < LOOPS_COMMITTED && hands_back)
        result->status = LANE_NEEDS_CPU;
    else if (outcome < LOOPS_COMMITTED)
        lane_run(job, result);
    result->speculation = outcome;
    if (result->status != LANE_VERIFIED)
        result->finding_count = 0;
}

cudaError_t kernel_launch(const struct lane_job *jobs, struct lane_result *results, uint32_t count,
                          const uint32_t *order, bool spreads, const struct kernel_span *spans,
                          uint32_t span_count, struct kernel_speculation speculation,
                          cudaStream_t stream)
{
    (void)spreads;
    cudaError_t status = call();
    uint32_t left = 0;
    for (uint32_t i = 0; !status && i < count; i++)
        left += speculate(&jobs[i], &results[i], speculation);
    for (uint32_t i = 0; !status && i < count; i++) {
        uint32_t lane = order ? order[i] : i;
        run_lane(&jobs[lane], &results[lane], speculation.count && left <= LOOPS_FEW(count));
    }
    for (const struct kernel_span *span = spans; !status && span < spans + span_count; span++) {
        struct finding *packed = jobs[span->first].findings;
        for (uint32_t i = span->first; packed && i < span->first + span->count; i++) {
            memmove(packed, jobs[i].findings, results[i].finding_count * sizeof *packed);
            packed += results[i].finding_count;
        }
    }
    return status;
}

cudaError_t order_kernel_launch(struct order_window *windows, uint32_t count, cudaStream_t stream)
{
    cudaError_t status = call();
    for (uint32_t i = 0; i < count && !status; i++)
        order_window_solve(&windows[i]);
    return status;
}

cudaError_t questions_kernel_launch(const struct sift_job *jobs, struct sift_result *results,
                                    uint32_t count, cudaStream_t stream)
{
    cudaError_t status = call();
    for (uint32_t i = 0; i < count && !status; i++) {
        uint64_t gpr[UOP_GPR_COUNT];
        struct lane lane;
        struct sift sift;
        memcpy(jobs[i].lane.interval, jobs[i].kept, jobs[i].size);
        sift_begin(&lane, &sift, &jobs[i], gpr);
        while (sift_step(&lane, &sift))
            continue;
        sift_end(&lane, &sift, &results[i]);
    }
    return status;
}
/* NOLINTEND(misc-unused-parameters) */

/* What is kept lies on shelves, which are allocated as they fill. Lanes change their intervals, so
 * they run on copies in the bench: that holds the marks, the jobs and their results, and then each
 * job's copy and scratch. */
#include "gpu/questions.h"

#include "config.h"

#ifdef HAVE_CUDA

#include <pthread.h>
#include <string.h>

#include "gpu/device.h"
#include "gpu/questions_kernel.h"

enum {
    ALIGNMENT = 256,
    SHELF_BYTES = 32 << 20,
    STAGING_BYTES = 2 << 20,
    LEAST_BENCH_BYTES = 16 << 20,
};

struct gpu_questions {
    struct stock_device device;
    char *bench;
    size_t bench_size, most_bench_size;

    pthread_mutex_t lock; /* for the rest */
    VEC(char *) shelves;
    size_t shelf_size, shelf_used; /* of the last */
    size_t room;                   /* for more shelves */
    VEC(void *) idle_staging;      /* pinned */
};

static size_t aligned(size_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

/* 1, or 0 if another process has taken the memory, or -1. */
static int allocate(char **memory, size_t size, struct error *err)
{
    void *got = NULL;
    cudaError_t status = cudaMalloc(&got, size);
    *memory = status ? NULL : got;
    if (device_check(status, "allocate memory for intervals", err))
        return status == cudaErrorMemoryAllocation ? 0 : -1;
    return 1;
}

/* As keep. Called with the lock. */
static int find_place(struct gpu_questions *gpu, size_t size, char **place, struct error *err)
{
    if (size > gpu->shelf_size - gpu->shelf_used) {
        size_t shelf_size = max_u64(size, SHELF_BYTES);
        char *shelf;
        int status = shelf_size <= gpu->room ? allocate(&shelf, shelf_size, err) : 0;
        if (status <= 0)
            return status;
        *VEC_PUSH(&gpu->shelves) = shelf;
        gpu->room -= shelf_size;
        gpu->shelf_size = shelf_size;
        gpu->shelf_used = 0;
    }
    *place = gpu->shelves.at[gpu->shelves.count - 1] + gpu->shelf_used;
    gpu->shelf_used += size;
    return 1;
}

static cudaError_t copy(void *target, const void *source, size_t size, enum cudaMemcpyKind kind)
{
    cudaError_t status = cudaMemcpyAsync(target, source, size, kind, cudaStreamPerThread);
    return status ? status : cudaStreamSynchronize(cudaStreamPerThread);
}

/* The players' own buffers cannot be pinned, since a player that is forked later would lack them.
 */
static int keep(struct stock_device *device, const void *bytes, size_t size, const void **kept,
                struct error *err)
{
    struct gpu_questions *gpu = (struct gpu_questions *)device;
    char *place = NULL;
    pthread_mutex_lock(&gpu->lock);
    int placed = find_place(gpu, aligned(size), &place, err);
    void *staging = placed > 0 && gpu->idle_staging.count
                        ? gpu->idle_staging.at[--gpu->idle_staging.count]
                        : NULL;
    pthread_mutex_unlock(&gpu->lock);
    if (placed <= 0)
        return placed;
    if (!staging && device_check(cudaMallocHost(&staging, STAGING_BYTES), "pin memory", err))
        return -1;
    cudaError_t status = cudaSuccess;
    for (size_t done = 0, piece; done < size && !status; done += piece) {
        piece = min_u64(size - done, STAGING_BYTES);
        memcpy(staging, (const char *)bytes + done, piece);
        status = copy(place + done, staging, piece, cudaMemcpyHostToDevice);
    }
    pthread_mutex_lock(&gpu->lock);
    *VEC_PUSH(&gpu->idle_staging) = staging;
    pthread_mutex_unlock(&gpu->lock);
    *kept = place;
    return device_check(status, "keep intervals", err) ? -1 : 1;
}

static size_t work_size(const struct sift_job *job)
{
    return aligned(job->size) + aligned(job->lane.scratch_size);
}

static size_t tables_size(size_t mark_count, size_t count)
{
    return aligned(mark_count * sizeof(struct sift_mark)) +
           aligned(count * sizeof(struct sift_job)) + aligned(count * sizeof(struct sift_result));
}

/* Grows the bench towards `wanted` bytes, as far as there is memory. */
static int grow_bench(struct gpu_questions *gpu, size_t wanted, struct error *err)
{
    if (gpu->bench_size >= min_u64(wanted, gpu->most_bench_size))
        return 0;
    if (gpu->bench)
        cudaFree(gpu->bench);
    for (;;) {
        gpu->bench_size = min_u64(wanted, gpu->most_bench_size);
        int status = allocate(&gpu->bench, gpu->bench_size, err);
        if (status || gpu->bench_size <= LEAST_BENCH_BYTES)
            return status > 0 ? 0 : -1;
        gpu->most_bench_size = gpu->bench_size / 2;
    }
}

/* How many of the jobs to run at once, or -1. A launch takes about as long for few lanes as for
 * many, so those that it takes are of about the same size. */
static ssize_t choose_count(struct gpu_questions *gpu, const struct stock_question *question,
                            struct error *err)
{
    size_t wanted = tables_size(question->mark_count, question->count);
    for (size_t i = 0; i < question->count; i++)
        wanted += work_size(&question->jobs[i]);
    if (grow_bench(gpu, wanted, err))
        return -1;
    size_t launches = (wanted + gpu->bench_size - 1) / gpu->bench_size, count = 0;
    for (size_t work = 0; count < question->count && work <= wanted / launches; count++) {
        work += work_size(&question->jobs[count]);
        if (tables_size(question->mark_count, count + 1) + work > gpu->bench_size)
            break;
    }
    return count ? (ssize_t)count : error_set(err, "the GPU has no room for the question");
}

static ssize_t sift(struct stock_device *device, const struct stock_question *question,
                    struct sift_result *results, struct error *err)
{
    struct gpu_questions *gpu = (struct gpu_questions *)device;
    ssize_t count = choose_count(gpu, question, err);
    if (count < 0)
        return -1;
    size_t marks_size = question->mark_count * sizeof *question->marks;
    struct sift_mark *marks = (struct sift_mark *)gpu->bench;
    struct sift_job *jobs = (struct sift_job *)(gpu->bench + aligned(marks_size));
    struct sift_result *ends = (struct sift_result *)((char *)jobs + aligned(count * sizeof *jobs));
    char *work = gpu->bench + tables_size(question->mark_count, count);

    struct sift_job *sent = xcalloc(count, sizeof *sent);
    for (ssize_t i = 0; i < count; work += work_size(&sent[i++])) {
        sent[i] = question->jobs[i];
        sent[i].marks = marks + (sent[i].marks - question->marks);
        sent[i].lane.interval = (struct interval *)work;
        sent[i].lane.scratch = work + aligned(sent[i].size);
    }
    cudaError_t status = copy(marks, question->marks, marks_size, cudaMemcpyHostToDevice);
    status = status ? status : copy(jobs, sent, count * sizeof *jobs, cudaMemcpyHostToDevice);
    status = status ? status : questions_kernel_launch(jobs, ends, count, cudaStreamPerThread);
    status = status ? status : copy(results, ends, count * sizeof *ends, cudaMemcpyDeviceToHost);
    free(sent);
    return device_check(status, "run lanes", err) ? -1 : count;
}

static void close_device(struct stock_device *device)
{
    struct gpu_questions *gpu = (struct gpu_questions *)device;
    while (gpu->shelves.count)
        cudaFree(gpu->shelves.at[--gpu->shelves.count]);
    while (gpu->idle_staging.count)
        cudaFreeHost(gpu->idle_staging.at[--gpu->idle_staging.count]);
    if (gpu->bench)
        cudaFree(gpu->bench);
    free(gpu->shelves.at);
    free(gpu->idle_staging.at);
    free(gpu);
}

struct stock_device *gpu_questions_open(struct error *err)
{
    size_t free_bytes;
    if (device_open(&free_bytes, err))
        return NULL;
    struct gpu_questions *gpu = xcalloc(1, sizeof *gpu);
    /* The last quarter is for the lanes' stacks and other users of the card. */
    *gpu = (struct gpu_questions){{keep, sift, close_device},
                                  .most_bench_size = free_bytes / 4,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .room = free_bytes / 2};
    return &gpu->device;
}

#else

struct stock_device *gpu_questions_open(struct error *err)
{
    error_set(err, "no usable GPU: Warpback was built without the CUDA Toolkit");
    return NULL;
}

#endif

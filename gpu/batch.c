#include "gpu/batch.h"

#include <assert.h>

#include "gpu/device.h"
#include "replayer/parcel.h"

enum {
    MAX_LANES = GROUPING_MAX_LANES,
    PARCEL_FINDINGS = (64 << 20) / sizeof(struct finding), /* room in all, at most */
    FINDINGS_PER_NOTE = 12,                                /* most notes end an epoch */
    WORK_ALIGNMENT = 128,
};

struct __attribute__((aligned(256))) tables {
    struct lane_job lanes[MAX_LANES];
    struct lane_result results[MAX_LANES];
    struct kernel_span spans[MAX_LANES];
    uint32_t order[MAX_LANES];
    char plans[GROUPING_PLAN_BYTES];
};

static struct tables *tables_of(const struct batch *batch)
{
    return (struct tables *)batch->memory;
}

static char *parcels_of(const struct batch *batch)
{
    return batch->memory + sizeof(struct tables);
}

int batch_open(struct batch *batch, size_t size, struct error *err)
{
    void *memory;
    size -= size % WORK_ALIGNMENT;
    if (device_check(cudaMalloc(&memory, size), "allocate a batch", err))
        return -1;
    cudaStream_t stream;
    if (device_check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream",
                     err)) {
        cudaFree(memory);
        return -1;
    }
    *batch = (struct batch){.memory = memory, .size = size, .stream = stream};
    if (device_check(cudaEventCreateWithFlags(&batch->began, 0), "create an event", err) ||
        device_check(cudaEventCreateWithFlags(&batch->ended, 0), "create an event", err)) {
        batch_close(batch);
        return -1;
    }
    return 0;
}

void batch_close(struct batch *batch)
{
    if (batch->memory) {
        cudaStreamDestroy(batch->stream);
        cudaFree(batch->memory);
    }
    if (batch->began)
        cudaEventDestroy(batch->began);
    if (batch->ended)
        cudaEventDestroy(batch->ended);
    grouping_free(&batch->grouping);
    free(batch->lanes.at);
    free(batch->results.at);
    free(batch->spans.at);
    free(batch->loops.at);
    *batch = (struct batch){0};
}

void batch_empty(struct batch *batch)
{
    batch->parcel_bytes = batch->work_bytes = 0;
    grouping_empty(&batch->grouping);
    batch->lanes.count = batch->spans.count = batch->loops.count = 0;
}

static uint32_t finding_capacity(const struct batch_plan *plan, const struct interval *interval,
                                 uint32_t lanes_in_parcel)
{
    if (!plan->job->wants_findings)
        return 0;
    uint64_t wanted = 64 + 2 * interval->line_count + FINDINGS_PER_NOTE * interval->note_count +
                      (uint64_t)interval->instructions * plan->allowance / 1024;
    uint32_t share = PARCEL_FINDINGS / lanes_in_parcel;
    return wanted < share ? (uint32_t)wanted : share;
}

static void add_loops(struct batch *batch, const struct batch_plan *plan)
{
    size_t i = 0;
    while (i < batch->loops.count && batch->loops.at[i].program != plan->program)
        i++;
    *(i < batch->loops.count ? &batch->loops.at[i] : VEC_PUSH(&batch->loops)) =
        (struct kernel_loops){plan->loops.function, plan->loops.binding, plan->program};
}

int batch_add(struct batch *batch, const struct batch_plan *plan, const void *parcel, size_t size,
              cudaEvent_t copied, struct error *err)
{
    uint32_t count = 0;
    for (const struct interval *at = NULL; (at = parcel_next(parcel, size, at));)
        count++;
    assert(count);
    size_t scratch_bytes = 0, work_bytes = WORK_ALIGNMENT - 1;
    for (const struct interval *at = NULL; (at = parcel_next(parcel, size, at));) {
        scratch_bytes += lane_scratch_size(at->line_count);
        work_bytes += finding_capacity(plan, at, count) * sizeof(struct finding);
    }
    work_bytes = (work_bytes + scratch_bytes) / WORK_ALIGNMENT * WORK_ALIGNMENT;
    if (batch->lanes.count + count > MAX_LANES ||
        sizeof(struct tables) + 2 * (batch->parcel_bytes + size) + batch->work_bytes + work_bytes >
            batch->size)
        return 0;

    char *target = parcels_of(batch) + batch->parcel_bytes;
    if (device_check(cudaMemcpyAsync(target, parcel, size, cudaMemcpyHostToDevice, batch->stream),
                     "take a parcel", err) ||
        device_check(cudaEventRecord(copied, batch->stream), "take a parcel", err))
        return -1;
    batch->parcel_bytes += size;
    batch->work_bytes += work_bytes;
    *VEC_PUSH(&batch->spans) = (struct kernel_span){(uint32_t)batch->lanes.count, count};
    batch->may_spread = technique_is_on(plan->job->techniques, TECHNIQUE_DIVERGENCE);
    if (plan->loops.function)
        add_loops(batch, plan);

    char *scratch = batch->memory + batch->size - batch->work_bytes;
    struct finding *findings = (struct finding *)(scratch + scratch_bytes);
    for (const struct interval *at = NULL; (at = parcel_next(parcel, size, at));) {
        struct lane_job *lane = VEC_PUSH(&batch->lanes);
        *lane = (struct lane_job){
            .program = plan->program,
            .interval = (struct interval *)(target + ((const char *)at - (const char *)parcel)),
            .scratch = scratch,
            .scratch_size = lane_scratch_size(at->line_count),
            .finding_capacity = finding_capacity(plan, at, count),
            .findings = plan->job->wants_findings ? findings : NULL,
            .plan = grouping_add(&batch->grouping, plan->job, at, tables_of(batch)->plans),
        };
        scratch += lane->scratch_size;
        findings += lane->finding_capacity;
    }
    return 1;
}

static int queue_copy(const struct batch *batch, void *target, const void *source, size_t size,
                      enum cudaMemcpyKind kind, struct error *err)
{
    return device_check(cudaMemcpyAsync(target, source, size, kind, batch->stream), "copy a batch",
                        err);
}

static int read_back(const struct batch *batch, void *target, const void *source, size_t size,
                     struct error *err)
{
    if (queue_copy(batch, target, source, size, cudaMemcpyDeviceToHost, err))
        return -1;
    return device_check(cudaStreamSynchronize(batch->stream), "return results", err);
}

static int queue_plans(struct batch *batch, struct error *err)
{
    struct grouping *grouping = &batch->grouping;
    grouping_sort(grouping);
    return queue_copy(batch, tables_of(batch)->plans, grouping->plans.at, grouping->plans.count,
                      cudaMemcpyHostToDevice, err) ||
           queue_copy(batch, tables_of(batch)->order, grouping->order.at,
                      grouping->order.count * sizeof(uint32_t), cudaMemcpyHostToDevice, err);
}

int batch_launch(struct batch *batch, struct error *err)
{
    struct tables *tables = tables_of(batch);
    char *parcels = parcels_of(batch);
    const uint32_t *order = batch->grouping.plans.count ? tables->order : NULL;
    if ((order && queue_plans(batch, err)) ||
        queue_copy(batch, tables->lanes, batch->lanes.at,
                   batch->lanes.count * sizeof(struct lane_job), cudaMemcpyHostToDevice, err) ||
        queue_copy(batch, tables->spans, batch->spans.at,
                   batch->spans.count * sizeof(struct kernel_span), cudaMemcpyHostToDevice, err) ||
        queue_copy(batch, parcels + batch->parcel_bytes, parcels, batch->parcel_bytes,
                   cudaMemcpyDeviceToDevice, err))
        return -1;
    struct kernel_speculation speculation = {batch->loops.at, batch->loops.count,
                                             batch->parcel_bytes};
    cudaError_t status = cudaEventRecord(batch->began, batch->stream);
    if (!status)
        status = kernel_launch(tables->lanes, tables->results, (uint32_t)batch->lanes.count, order,
                               batch->may_spread && !order, tables->spans,
                               (uint32_t)batch->spans.count, speculation, batch->stream);
    return device_check(status ? status : cudaEventRecord(batch->ended, batch->stream),
                        "start lanes", err);
}

int batch_poll(struct batch *batch, struct error *err)
{
    cudaError_t status = cudaStreamQuery(batch->stream);
    if (status == cudaErrorNotReady)
        return 0;
    if (!status)
        status = cudaEventElapsedTime(&batch->milliseconds, batch->began, batch->ended);
    VEC_RESERVE(&batch->results, batch->lanes.count);
    if (device_check(status, "run lanes", err) ||
        read_back(batch, batch->results.at, tables_of(batch)->results,
                  batch->lanes.count * sizeof(struct lane_result), err))
        return -1;
    return 1;
}

/* Adds findings from `*next` up to `end` to the job's. */
static int read_findings(const struct batch *batch, const struct finding **next,
                         const struct finding *end, struct engine_job *job, void *slot,
                         struct error *err)
{
    while (*next != end) {
        size_t count = (size_t)(end - *next);
        if (count > ENGINE_SLOT_BYTES / sizeof(struct finding))
            count = ENGINE_SLOT_BYTES / sizeof(struct finding);
        if (read_back(batch, slot, *next, count * sizeof(struct finding), err))
            return -1;
        engine_job_add_findings(job, slot, count);
        *next += count;
    }
    return 0;
}

/* Reads a lane's interval as it was before the lane ran. */
static int read_interval(const struct batch *batch, size_t lane, void *slot, struct error *err)
{
    const char *start = (const char *)batch->lanes.at[lane].interval;
    const char *end = lane + 1 < batch->lanes.count
                          ? (const char *)batch->lanes.at[lane + 1].interval
                          : parcels_of(batch) + batch->parcel_bytes;
    return read_back(batch, slot, start + batch->parcel_bytes, (size_t)(end - start), err);
}

int batch_read(const struct batch *batch, size_t span, struct engine_job *job, void *slot,
               struct workspace *workspace, uint32_t *overflows, struct error *err)
{
    size_t first = batch->spans.at[span].first, count = batch->spans.at[span].count;
    const struct finding *next = batch->lanes.at[first].findings, *end = next;
    double share = (double)count / (double)batch->lanes.count;
    technique_count(job->techniques, TECHNIQUE_DIVERGENCE, "batches", share);
    technique_count(job->techniques, TECHNIQUE_DIVERGENCE, "batch_seconds",
                    share * batch->milliseconds / 1000);
    for (size_t lane = first; lane < first + count; lane++) {
        struct lane_result result = batch->results.at[lane];
        if (result.status == LANE_FINDINGS_FULL || result.status == LANE_NEEDS_CPU) {
            if (read_findings(batch, &next, end, job, slot, err) ||
                read_interval(batch, lane, slot, err))
                return -1;
            *overflows += result.status == LANE_FINDINGS_FULL;
            job->handed_back++;
            result = workspace_run(workspace, job, slot);
            result.speculation = batch->results.at[lane].speculation;
        } else if (result.finding_count) {
            end += result.finding_count;
        }
        *VEC_PUSH(&job->results) = result;
    }
    return read_findings(batch, &next, end, job, slot, err);
}

/* Workers share one lock, and do all real work without it. A worker first collects what the
 * engine has finished, and delivers whatever that puts in order; failing that, it cuts a parcel.
 *
 * Invariants:
 * - A delivery is in its segment's queue from its cutting until it is delivered.
 * - One worker at a time delivers for a thread, and it goes on while the next parcel is collected.
 * - With no worker busy and no job in the engine, the schedule ignores memory. So the run ends
 *   whatever the consumer holds, and it ends exactly when the schedule then has nothing to cut. */
#include "replayer/pipeline.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/processors.h"
#include "replayer/delivery.h"
#include "replayer/player.h"
#include "replayer/programs.h"
#include "replayer/takeover.h"
#include "replayer/warp/planner.h"

const char *const pipeline_stage_names[STAGE_COUNT] = {
#define X(stage, name) name,
    PIPELINE_STAGES(X)
#undef X
};

enum {
    SLOTS_PER_WORKER = 2,   /* it cuts into one while a device reads the other */
    PLAYERS_PER_WORKER = 2, /* so that cursors seldom wait for each other's player */
    COLLECTORS = 3, /* a batch ends all at once, and more than this would queue for the bus */
    LEAD_BYTES = 8 << 20,
};

static const double progress_seconds = 0.1;

struct segment_state {
    uint64_t count; /* how far it is cut */
    struct delivery *head, *tail;
};

struct thread_state {
    size_t segment, end; /* the one being delivered, and one past its last */
    bool delivering;
};

struct pipeline {
    struct pipeline_request request;
    char *staging;
    size_t staging_size;
    struct player **players;
    unsigned player_count;
    struct programs *programs; /* used by segments not cut to their end, and jobs not collected */

    pthread_mutex_t lock; /* over all below */
    pthread_cond_t work, end;
    struct schedule schedule;
    struct segment_state *segments;
    struct thread_state *threads;
    struct delivery *ready, *last_ready, *spare;
    VEC(finding_vec) spare_findings;
    unsigned busy, collecting;
    size_t in_engine, references;
    uint64_t collections;
    bool ended, failed;
    uint64_t failed_time;
    struct error error;
    struct pipeline_totals totals;
};

struct worker {
    struct pipeline *pipeline;
    pthread_t thread;
    char *slot, *other_slot; /* the engine may still be reading the other */
};

/* Leaves the lock for a stage of work, and gives the time to pass to `relock`. */
static double unlock(struct pipeline *p)
{
    pthread_mutex_unlock(&p->lock);
    return clock_seconds();
}

static void relock(struct pipeline *p, enum pipeline_stage stage, double since)
{
    double seconds = clock_seconds() - since;
    pthread_mutex_lock(&p->lock);
    p->totals.stage_seconds[stage] += seconds;
}

static void wait_for_work(struct pipeline *p)
{
    double since = clock_seconds();
    pthread_cond_wait(&p->work, &p->lock);
    p->totals.stage_seconds[STAGE_IDLE] += clock_seconds() - since;
}

/* Keeps the earliest failure. Cutting goes on up to its time, in case there is an earlier one, so
 * that every run names the same. A time of 0 stops at once. Returns whether it was kept. */
static bool fail(struct pipeline *p, uint64_t time, const struct error *err)
{
    if (p->failed && time >= p->failed_time)
        return false;
    p->failed = true;
    p->failed_time = p->schedule.last_time = time;
    p->error = *err;
    p->totals.failed_thread = 0;
    p->totals.failed_count = 0;
    return true;
}

static void fail_interval(struct pipeline *p, const struct interval *header,
                          const struct lane_result *result)
{
    struct error why, err;
    lane_describe(result, why.text, sizeof why.text);
    error_set(&err, "the interval at %" PRIu32 ":%" PRIu64 " did not verify: %s", header->thread,
              header->first, why.text);
    /* Intervals share a time until the thread logs another. */
    if (p->failed && header->start_time == p->failed_time &&
        header->thread == p->totals.failed_thread && header->first < p->totals.failed_count)
        p->failed = false;
    if (fail(p, header->start_time, &err)) {
        p->totals.failed_thread = header->thread;
        p->totals.failed_count = header->first;
    }
}

static struct delivery *take_spare(struct pipeline *p)
{
    struct delivery *delivery = p->spare;
    if (!delivery)
        return xcalloc(1, sizeof *delivery);
    p->spare = delivery->next_in_queue;
    return delivery;
}

/* A job gets room for its findings only when they come, so that it is memory that was just used,
 * and the many jobs in a device hold none. */
static void give_finding_room(struct pipeline *p, struct engine_job *job)
{
    if (p->spare_findings.count && job->wants_findings && !job->findings.at)
        job->findings = p->spare_findings.at[--p->spare_findings.count];
}

static finding_vec take_findings(struct delivery *delivery)
{
    finding_vec findings = delivery->job.findings;
    delivery->job.findings = (finding_vec){0};
    return findings;
}

static void put_finding_room(struct pipeline *p, finding_vec findings)
{
    findings.count = 0;
    if (findings.at)
        *VEC_PUSH(&p->spare_findings) = findings;
}

static void put_spare(struct pipeline *p, struct delivery *delivery)
{
    put_finding_room(p, take_findings(delivery));
    delivery->next_in_queue = p->spare;
    p->spare = delivery;
}

/* Unlocks, and frees the pipeline if neither the run nor the consumer has any of it left. */
static void drop_reference(struct pipeline *p)
{
    bool last = --p->references == 0;
    pthread_mutex_unlock(&p->lock);
    if (!last)
        return;
    while (p->spare)
        delivery_free(take_spare(p));
    while (p->spare_findings.count)
        free(p->spare_findings.at[--p->spare_findings.count].at);
    free(p->spare_findings.at);
    schedule_free(&p->schedule);
    free(p);
}

void pipeline_retain(struct pipeline_parcel *parcel)
{
    __atomic_fetch_add(&((struct delivery *)parcel)->retained, 1, __ATOMIC_RELAXED);
}

void pipeline_release(struct pipeline_parcel *parcel)
{
    struct delivery *delivery = (struct delivery *)parcel;
    if (__atomic_fetch_sub(&delivery->retained, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    delivery->retained = 0;
    struct pipeline *p = delivery->pipeline;
    pthread_mutex_lock(&p->lock);
    schedule_unhold(&p->schedule, &delivery->hold);
    put_spare(p, delivery);
    pthread_cond_signal(&p->work);
    drop_reference(p);
}

/* The findings go on counting as held, since the consumer keeps about as much in their place. */
static void deliver(struct pipeline *p, struct delivery *delivery)
{
    bool wanted = p->request.consume && !p->failed;
    struct error err;
    int status = 0;
    finding_vec findings = take_findings(delivery);
    p->references++;
    double since = unlock(p);
    if (wanted)
        status = p->request.consume(p->request.context, &delivery->parcel, &err);
    else
        pipeline_release(&delivery->parcel);
    relock(p, STAGE_JOIN, since);
    put_finding_room(p, findings);
    if (status)
        fail(p, 0, &err);
}

static void deliver_in_order(struct pipeline *p, struct thread_state *thread)
{
    if (thread->delivering)
        return;
    thread->delivering = true;
    while (thread->segment < thread->end) {
        struct segment_state *segment = &p->segments[thread->segment];
        struct delivery *delivery = segment->head;
        if (!delivery || !delivery->collected)
            break;
        segment->head = delivery->next_in_segment;
        thread->segment += delivery->ends_segment;
        delivery->parcel.last = thread->segment == thread->end;
        deliver(p, delivery);
    }
    thread->delivering = false;
}

/* Called by the engine, without the lock. */
static void job_ready(void *context, struct engine_job *job)
{
    struct pipeline *p = context;
    struct delivery *delivery = (struct delivery *)((char *)job - offsetof(struct delivery, job));
    pthread_mutex_lock(&p->lock);
    delivery->next_in_queue = NULL;
    *(p->ready ? &p->last_ready->next_in_queue : &p->ready) = delivery;
    p->last_ready = delivery;
    pthread_cond_signal(&p->work);
    pthread_mutex_unlock(&p->lock);
}

static void collect(struct pipeline *p, void *slot)
{
    struct engine *engine = p->request.engine;
    struct delivery *delivery = p->ready;
    p->ready = delivery->next_in_queue;

    struct error err;
    int status = 0;
    if (engine->collect) {
        p->collecting++;
        give_finding_room(p, &delivery->job);
        pthread_mutex_unlock(&p->lock);
        status = engine->collect(engine, &delivery->job, slot, &err);
        pthread_mutex_lock(&p->lock);
        p->collecting--;
    }
    if (status) {
        if (status == ENGINE_LOST)
            p->totals.takeover = err;
        fail(p, 0, &err);
    } else {
        warp_count_effort(&delivery->job);
        size_t bad = delivery_finish(delivery, &p->totals);
        if (bad < delivery->parcel.count)
            fail_interval(p, &delivery->parcel.intervals[bad].header,
                          &delivery->job.results.at[bad]);
    }
    schedule_unhold(&p->schedule, &delivery->hold);
    delivery->hold.bytes = delivery_bytes(delivery);
    schedule_hold(&p->schedule, &delivery->hold);
    delivery->collected = true;
    p->in_engine--;
    p->collections++;
    programs_leave(p->programs, delivery->parcel.space);
    pthread_cond_broadcast(&p->work);
    deliver_in_order(p, &p->threads[delivery->parcel.thread - 1]);
}

/* Longer intervals repeat fewer lines, but a GPU's last batch takes longer. The choice is the same
 * for both engines, so that their reports agree. */
static struct player_cut_limits cut_limits(const struct pipeline_request *request)
{
    unsigned scale = request->trace->instructions < 10000000000 ? 1 : 2;
    return (struct player_cut_limits){
        .instructions = scale * 65536, .lines = scale * 2048, .streams = request->engine->collect};
}

/* Called without the lock, by the worker that has taken the task. */
static int cut_parcel(struct worker *worker, struct schedule_task *task, struct delivery *delivery,
                      struct player_fill *fill, struct error *err)
{
    struct pipeline *p = worker->pipeline;
    struct player *player = p->players[task->player];
    const struct trace_segment *segment = task->segment;
    struct segment_state *state = &p->segments[delivery->segment];
    /* A device pays for each parcel, and the CPU for one that outgrows its cache. */
    size_t capacity = p->request.engine->collect ? ENGINE_SLOT_BYTES : ENGINE_SLOT_BYTES / 2;
    if (task->cursor < 0) {
        task->cursor = player_start(player, segment, PLAYER_CUT, err);
        state->count = segment->first;
    }
    if (task->cursor < 0 || player_cut(player, task->cursor, cut_limits(&p->request), worker->slot,
                                       capacity, fill, err))
        return -1;
    if (fill->size > capacity || fill->count > segment->end ||
        (fill->done ? fill->count != segment->end : fill->size == 0))
        return error_set(err, "the cutter lost its place after %" PRIu32 ":%" PRIu64,
                         segment->thread, state->count);
    if (delivery_load(delivery, segment, state->count, fill->count, worker->slot, fill->size, err))
        return error_set(err, "%s, after %" PRIu32 ":%" PRIu64, err->text, segment->thread,
                         state->count);
    state->count = fill->count;
    if (fill->done)
        player_drop(player, task->cursor);
    return 0;
}

static void enqueue(struct pipeline *p, struct delivery *delivery, struct schedule_task *task,
                    const struct player_fill *fill)
{
    struct segment_state *segment = &p->segments[delivery->segment];
    delivery->pipeline = p;
    delivery->parcel.time = fill->time;
    delivery->ends_segment = fill->done;
    delivery->collected = false;
    delivery->next_in_segment = NULL;
    *(segment->head ? &segment->tail->next_in_segment : &segment->head) = delivery;
    segment->tail = delivery;

    /* Its findings are yet to come, at about one for each line. */
    size_t bytes = delivery_bytes(delivery);
    size_t expected = fill->size / INTERVAL_LINE_BYTES * sizeof(struct finding);
    if (delivery->job.wants_findings && bytes < expected)
        bytes = expected;
    delivery->hold = (struct schedule_hold){
        .time = task->time, .bytes = bytes, .task = task->is_early ? NULL : task};
    schedule_hold(&p->schedule, &delivery->hold);
    p->totals.parcel_bytes += fill->size;
    p->in_engine++;
    if (!fill->done)
        programs_enter(p->programs, delivery->parcel.space);
}

static void submit(struct worker *worker, struct delivery *delivery, size_t size)
{
    struct pipeline *p = worker->pipeline;
    struct engine *engine = p->request.engine;
    for (;;) {
        uint64_t collections = p->collections;
        pthread_mutex_unlock(&p->lock);
        bool taken = engine->submit(engine, &delivery->job, worker->slot, size);
        pthread_mutex_lock(&p->lock);
        if (taken)
            break;
        while (!p->ready && p->collections == collections)
            wait_for_work(p);
        if (p->ready)
            collect(p, worker->other_slot);
    }
    if (engine->reclaim) {
        char *submitted = worker->slot;
        worker->slot = worker->other_slot;
        worker->other_slot = submitted;
    }
}

static void cut(struct worker *worker, struct schedule_task *task)
{
    struct pipeline *p = worker->pipeline;
    uint32_t space = task->segment->space;
    struct delivery *delivery = take_spare(p);
    delivery->segment = (size_t)(task - p->schedule.tasks);
    struct player_fill fill;
    struct error err;

    pthread_mutex_unlock(&p->lock);
    if (p->request.engine->reclaim)
        p->request.engine->reclaim(p->request.engine, worker->slot);
    double since = clock_seconds();
    const struct lane_program *program = programs_get(p->programs, space, &err);
    double program_seconds = clock_seconds() - since;
    int status = program ? cut_parcel(worker, task, delivery, &fill, &err) : -1;
    program_seconds -= clock_seconds();
    const struct warp_plan *plan =
        status ? NULL : programs_plan(p->programs, space, worker->slot, fill.size);
    program_seconds += clock_seconds();
    relock(p, STAGE_CUT, since + program_seconds);
    p->totals.stage_seconds[STAGE_PROGRAM] += program_seconds;

    if (status) {
        /* The player may be dead, and its other cursors would only say so. */
        fail(p, 0, &err);
        put_spare(p, delivery);
        schedule_return(&p->schedule, task, task->time, true);
        return;
    }
    delivery->job.techniques = p->request.techniques;
    engine_job_reset(&delivery->job, program, programs_want_findings(p->programs, space));
    delivery->job.plan = plan;
    if (!p->request.engine->collect)
        give_finding_room(p, &delivery->job);
    enqueue(p, delivery, task, &fill);
    schedule_return(&p->schedule, task, fill.time, fill.done);
    pthread_cond_signal(&p->work);
    submit(worker, delivery, fill.size);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct pipeline *p = worker->pipeline;
    struct engine *engine = p->request.engine;
    pthread_mutex_lock(&p->lock);
    while (!p->ended) {
        bool stalled = !p->busy && !p->in_engine;
        bool collects = p->ready && p->collecting < COLLECTORS;
        struct schedule_task *task = collects ? NULL : schedule_take(&p->schedule, stalled);
        if (task || p->ready) {
            p->busy++;
            if (task) {
                pthread_cond_signal(&p->work); /* there may be more */
                cut(worker, task);
            } else {
                collect(p, worker->slot);
            }
            p->busy--;
        } else if (stalled) {
            p->ended = true;
            pthread_cond_broadcast(&p->work);
            pthread_cond_signal(&p->end);
        } else {
            if (!p->busy && engine->flush)
                engine->flush(engine);
            wait_for_work(p);
        }
    }
    pthread_mutex_unlock(&p->lock);
    return NULL;
}

static void run_workers(struct pipeline *p)
{
    const struct pipeline_request *request = &p->request;
    struct worker *workers = xcalloc(request->workers, sizeof *workers);
    unsigned started = 0;
    int problem = 0;
    for (; started < request->workers; started++) {
        char *slots = p->staging + (size_t)started * SLOTS_PER_WORKER * ENGINE_SLOT_BYTES;
        struct worker *worker = &workers[started];
        *worker = (struct worker){p, .slot = slots, .other_slot = slots + ENGINE_SLOT_BYTES};
        problem = pthread_create(&worker->thread, NULL, work, worker);
        if (problem)
            break;
    }

    pthread_mutex_lock(&p->lock);
    if (!started) {
        struct error err;
        error_set(&err, "cannot start a thread: %s", strerror(problem));
        fail(p, 0, &err);
    }
    while (started && !p->ended) {
        clock_wait_until(&p->end, &p->lock, clock_seconds() + progress_seconds);
        uint64_t instructions = p->totals.instructions;
        pthread_mutex_unlock(&p->lock);
        if (request->progress)
            request->progress(request->context, instructions);
        pthread_mutex_lock(&p->lock);
        if (request->is_interrupted && request->is_interrupted())
            fail(p, 0, &(struct error){"interrupted"});
    }
    pthread_mutex_unlock(&p->lock);
    for (unsigned i = 0; i < started; i++)
        pthread_join(workers[i].thread, NULL);
    free(workers);
}

size_t pipeline_default_memory(void)
{
    size_t share = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE) / 8;
    size_t most = (size_t)8 << 30;
    return share < most ? share : most;
}

static void choose_defaults(struct pipeline_request *request)
{
    if (!request->workers)
        request->workers = processor_count();
    if (!request->memory)
        request->memory = pipeline_default_memory();
}

static struct pipeline *pipeline_new(const struct pipeline_request *request)
{
    const struct trace *trace = request->trace;
    struct pipeline *p = xcalloc(1, sizeof *p);
    p->request = *request;
    choose_defaults(&p->request);
    p->references = 1;
    pthread_mutex_init(&p->lock, NULL);
    pthread_cond_init(&p->work, NULL);
    pthread_cond_init(&p->end, NULL);

    p->player_count = PLAYERS_PER_WORKER * p->request.workers;
    if (p->player_count > trace->segment_count)
        p->player_count = (unsigned)trace->segment_count;
    p->players = xcalloc(p->player_count, sizeof(struct player *));
    schedule_init(&p->schedule, trace->segments, trace->segment_count, p->player_count,
                  p->request.memory);
    /* A device needs whole batches ahead of it. */
    p->schedule.most_lead = request->engine->collect ? 0 : LEAD_BYTES;

    p->segments = xcalloc(trace->segment_count, sizeof *p->segments);
    p->threads = xcalloc(trace->thread_count, sizeof *p->threads);
    p->programs = programs_new(&p->request);
    for (size_t i = 0; i < trace->segment_count; i++) {
        struct thread_state *thread = &p->threads[trace->segments[i].thread - 1];
        if (!thread->end)
            thread->segment = i;
        thread->end = i + 1;
    }
    return p;
}

static int open_players(struct pipeline *p, struct error *err)
{
    size_t size = (size_t)p->request.workers * SLOTS_PER_WORKER * ENGINE_SLOT_BYTES;
    void *staging = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (staging == MAP_FAILED)
        return error_errno(err, "cannot map staging memory");
    p->staging = staging;
    p->staging_size = size;
    for (unsigned i = 0; i < p->player_count; i++) {
        p->players[i] = player_open(p->request.trace, staging, size, err);
        if (!p->players[i])
            return -1;
    }
    return 0;
}

static int run_engine(struct pipeline *p, struct error *err)
{
    struct engine *engine = p->request.engine;
    engine->start(engine, p->staging, p->request.workers * SLOTS_PER_WORKER, job_ready, p);
    run_workers(p);
    for (unsigned i = 0; i < p->player_count; i++)
        player_dismiss(p->players[i]);
    struct engine_seconds seconds;
    int status = engine->stop(engine, &seconds, err);
    p->totals.stage_seconds[STAGE_START] += seconds.start;
    p->totals.stage_seconds[STAGE_COPY] = seconds.copy;
    p->totals.stage_seconds[STAGE_LANES] = seconds.lanes;
    p->totals.stage_seconds[STAGE_KERNEL] = seconds.kernel;
    if (p->failed)
        *err = p->error;
    /* A device that is lost once every job has been collected takes nothing with it. */
    return p->failed || (status && status != ENGINE_LOST) ? -1 : 0;
}

/* Frees all but what pipeline_release needs. */
static void pipeline_finish(struct pipeline *p)
{
    const struct trace *trace = p->request.trace;
    for (unsigned i = 0; i < p->player_count && p->players[i]; i++)
        player_close(p->players[i]);
    free(p->players);
    if (p->staging)
        munmap(p->staging, p->staging_size);
    programs_free(p->programs);
    free(p->threads);

    pthread_mutex_lock(&p->lock);
    for (size_t i = 0; i < trace->segment_count; i++) {
        for (struct delivery *left = p->segments[i].head; left; left = left->next_in_segment) {
            schedule_unhold(&p->schedule, &left->hold);
            put_spare(p, left);
        }
    }
    free(p->segments);
    drop_reference(p);
}

int pipeline_attempt(const struct pipeline_request *request, struct pipeline_totals *totals,
                     struct error *err)
{
    double start = clock_seconds();
    struct pipeline *p = pipeline_new(request);
    int status = open_players(p, err);
    p->totals.stage_seconds[STAGE_START] = clock_seconds() - start;
    if (!status)
        status = run_engine(p, err);
    *totals = p->totals;
    pipeline_finish(p);
    totals->seconds = clock_seconds() - start;
    return status;
}

#include "replayer/checks/memory/windows.h"

#include <inttypes.h>
#include <string.h>

#include "replayer/checks/memory/tracker.h"
#include "replayer/parcel.h"

enum {
    /* How far what a suspect loaded is followed after its epoch: for the first few, and the rest.
     */
    FAR_SUSPECTS = 16,
    FAR_INSTRUCTIONS = 100000,
    NEAR_INSTRUCTIONS = 2000,
    SHORTEST_INTERVAL = 512,
    LONGEST_INTERVAL = 65536,
    TRACKING_COST = 100, /* of an instruction, against one that is only replayed */
};

/* A segment's part. */
struct window_task {
    struct windows_plan *plan;
    const struct feed *feed;
    const struct trace_segment *segment;
    struct memory_suspect **suspects, **end;
    uint64_t opening_end; /* 0 if it has none */
    struct verdicts verdicts;
};

struct windows_plan {
    struct ledger *ledger;
    struct memory_suspect **suspects; /* by thread, then count */
    VEC(struct window_task) tasks;
    bool follows;

    pthread_mutex_t lock; /* for the program, which lasts while there are tasks to run */
    struct lane_program *program;
    size_t unfinished;
};

static const struct lane_program *get_program(struct windows_plan *plan, struct error *err)
{
    const struct survey *survey = plan->ledger->survey;
    pthread_mutex_lock(&plan->lock);
    struct trace_code *code =
        plan->program ? NULL : trace_code_load(survey->trace, survey->space->id, err);
    if (code) {
        plan->program =
            lane_program_build(code, survey->details.at, survey->details.count, LANE_PLAIN, err);
        trace_code_free(code);
    }
    const struct lane_program *program = plan->program;
    pthread_mutex_unlock(&plan->lock);
    return program;
}

static void put_program(struct windows_plan *plan)
{
    pthread_mutex_lock(&plan->lock);
    if (--plan->unfinished == 0) {
        free(plan->program);
        plan->program = NULL;
    }
    pthread_mutex_unlock(&plan->lock);
}

static uint64_t horizon(const struct ledger *ledger, const struct memory_suspect *suspect)
{
    bool is_far = suspect - ledger->suspects.kept.at < FAR_SUSPECTS;
    return suspect->end + (is_far ? FAR_INSTRUCTIONS : NEAR_INSTRUCTIONS);
}

struct journey {
    struct window_task *task;
    struct player *player;
    int cursor;
    void *buffer;
    uint64_t count;
    struct lane_job job;
    struct tracker tracker;
};

static int lost_place(const struct journey *j, struct error *err)
{
    return error_set(err, "the cutter lost its place after %" PRIu32 ":%" PRIu64,
                     j->task->segment->thread, j->count);
}

static int skip_to(struct journey *j, uint64_t count, struct error *err)
{
    struct player_stop stop;
    if (count <= j->count)
        return 0;
    tracker_forget(&j->tracker);
    if (player_run(j->player, j->cursor, count, &stop, err))
        return -1;
    j->count = count;
    return stop.count == count ? 0 : lost_place(j, err);
}

static int track_to(struct journey *j, uint64_t until, struct error *err)
{
    for (until = min_u64(until, j->task->segment->end); j->count < until;) {
        struct player_fill fill;
        struct player_cut_limits limits = {
            .instructions = max_u64(SHORTEST_INTERVAL, min_u64(until - j->count, LONGEST_INTERVAL)),
            .lines = INTERVAL_MAX_LINES / 2};
        if (player_cut(j->player, j->cursor, limits, j->buffer, CHORE_BUFFER_BYTES, &fill, err))
            return -1;
        struct interval *interval = memcpy(j->job.interval, j->buffer, fill.size);
        if (parcel_check(interval, fill.size, err))
            return -1;
        if (!fill.size || interval->size != fill.size || interval->first != j->count)
            return lost_place(j, err);
        if (tracker_run(&j->tracker, &j->job, err))
            return -1;
        j->count += interval->instructions;
    }
    return 0;
}

static int travel(struct journey *j, struct error *err)
{
    struct window_task *task = j->task;
    uint64_t opening = task->opening_end ? task->feed->start : UINT64_MAX;
    for (struct memory_suspect **next = task->suspects;
         next < task->end || opening != UINT64_MAX;) {
        bool opens = next == task->end || opening <= (*next)->restart;
        uint64_t from = opens ? opening : (*next)->restart;
        uint64_t until = opens ? task->opening_end : horizon(task->plan->ledger, *next++);
        opening = opens ? UINT64_MAX : opening;
        if (skip_to(j, from, err) || track_to(j, until, err))
            return -1;
    }
    return 0;
}

static int run_task(void *context, struct player *player, void *buffer, struct error *err)
{
    struct window_task *task = context;
    struct journey *j = xcalloc(1, sizeof *j);
    uint32_t scratch_size = lane_scratch_size(INTERVAL_MAX_LINES);
    char *memory = xcalloc(1, _Alignof(struct interval) + INTERVAL_MAX_BYTES + scratch_size);
    char *aligned = memory + -(uintptr_t)memory % _Alignof(struct interval);
    *j = (struct journey){task,
                          player,
                          -1,
                          buffer,
                          task->segment->first,
                          .job = {.program = get_program(task->plan, err),
                                  .interval = (struct interval *)aligned,
                                  .scratch = aligned + INTERVAL_MAX_BYTES,
                                  .scratch_size = scratch_size},
                          .tracker = {.ledger = task->plan->ledger,
                                      .feed = task->feed,
                                      .verdicts = &task->verdicts,
                                      .follows = task->plan->follows,
                                      .opening_end = task->opening_end,
                                      .next = task->suspects,
                                      .last = task->end}};
    if (j->job.program)
        j->cursor = player_start(player, task->segment, PLAYER_CUT, err);
    int status = j->cursor < 0 ? -1 : travel(j, err);
    if (!status)
        player_drop(player, j->cursor);
    tracker_forget(&j->tracker);
    put_program(task->plan);
    free(memory);
    free(j);
    return status;
}

static int compare_suspects(const void *left, const void *right)
{
    const struct memory_suspect *a = *(struct memory_suspect *const *)left;
    const struct memory_suspect *b = *(struct memory_suspect *const *)right;
    if (a->thread != b->thread)
        return a->thread < b->thread ? -1 : 1;
    return a->count != b->count ? (a->count < b->count ? -1 : 1) : (a > b) - (a < b);
}

static uint64_t opening_end(const struct ledger *ledger, const struct feed *feed,
                            const struct trace_segment *segment, uint64_t *budget)
{
    if (!ledger->survey->has_debug_info || feed->start < segment->first ||
        feed->start >= segment->end)
        return 0;
    uint64_t wanted = ledger_opening(ledger, feed);
    wanted = min_u64(min_u64(wanted, segment->end - feed->start), *budget);
    /* Even the shortest costs a cursor. */
    *budget -= min_u64(*budget, max_u64(wanted, LATER_OPENING / 8));
    return wanted ? feed->start + wanted : 0;
}

struct windows_plan *windows_plan(struct ledger *ledger, uint64_t *budget, chores *tasks)
{
    struct windows_plan *plan = xcalloc(1, sizeof *plan);
    size_t count = ledger->suspects.kept.count;
    *plan = (struct windows_plan){ledger, xcalloc(count, sizeof *plan->suspects),
                                  .follows = !ledger_is_async(ledger),
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < count; i++)
        plan->suspects[i] = &ledger->suspects.kept.at[i];
    qsort(plan->suspects, count, sizeof *plan->suspects, compare_suspects);

    struct memory_suspect **next = plan->suspects, **end = next + count;
    for (size_t i = 0; i < ledger->account_count; i++) {
        const struct feed *feed = &ledger->accounts[i].feed;
        for (size_t k = 0; k < feed->segment_count; k++) {
            const struct trace_segment *segment = feed_segment(feed, k);
            struct window_task task = {plan, feed, segment, next,
                                       .opening_end = opening_end(ledger, feed, segment, budget)};
            while (next < end && (*next)->thread == feed->thread &&
                   ((*next)->count < segment->end || k + 1 == feed->segment_count))
                next++;
            task.end = next;
            if (task.opening_end || task.suspects < task.end)
                *VEC_PUSH(&plan->tasks) = task;
        }
    }
    plan->unfinished = plan->tasks.count;
    for (struct window_task *task = plan->tasks.at; task < plan->tasks.at + plan->tasks.count;
         task++) {
        uint64_t first = task->segment->first, cost = 0;
        if (task->suspects < task->end)
            cost = task->end[-1]->count - first +
                   (task->end - task->suspects) * TRACKING_COST * NEAR_INSTRUCTIONS;
        cost += task->opening_end ? TRACKING_COST * (task->opening_end - first) : 0;
        *VEC_PUSH(tasks) = (struct chore){run_task, task, cost};
    }
    return plan;
}

void windows_finish(struct windows_plan *plan)
{
    for (size_t i = 0; i < plan->tasks.count; i++)
        verdicts_take(&plan->ledger->verdicts, &plan->tasks.at[i].verdicts);
    free(plan->program);
    free(plan->tasks.at);
    free(plan->suspects);
    free(plan);
}

#include "replayer/schedule.h"

enum { LONG_INSTRUCTIONS = 100000000 };

/* Ties keep the trace's order, so that a thread's segments never swap. */
static int compare_tasks(const void *left, const void *right)
{
    const struct schedule_task *a = *(struct schedule_task *const *)left;
    const struct schedule_task *b = *(struct schedule_task *const *)right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a > b) - (a < b);
}

void schedule_init(struct schedule *schedule, const struct trace_segment *segments, size_t count,
                   unsigned players, size_t budget)
{
    *schedule = (struct schedule){
        .tasks = xcalloc(count, sizeof(struct schedule_task)),
        .by_time = xcalloc(count, sizeof(struct schedule_task *)),
        .count = count,
        .players = xcalloc(players, sizeof(struct schedule_player)),
        .player_count = players,
        .budget = budget,
        .last_time = UINT64_MAX,
    };
    for (size_t i = 0; i < count; i++) {
        schedule->tasks[i] =
            (struct schedule_task){&segments[i], segments[i].start_time, -1, .cursor = -1};
        schedule->by_time[i] = &schedule->tasks[i];
    }
    qsort(schedule->by_time, count, sizeof(struct schedule_task *), compare_tasks);
}

void schedule_free(struct schedule *schedule)
{
    free(schedule->tasks);
    free(schedule->by_time);
    free(schedule->open.at);
    free(schedule->holds.at);
    free(schedule->players);
}

/* Parcels from the far future may be held for long. If they could use up the budget, the work
 * that the consumer waits for would trickle through a parcel at a time. So the parcels up to any
 * time get half of what the later ones have left, and never less than a small floor. */
static bool has_room(const struct schedule *schedule, uint64_t time)
{
    if (schedule->held < schedule->budget / 2)
        return true;
    size_t earlier = 0;
    for (size_t i = 0; i < schedule->holds.count; i++)
        earlier += schedule->holds.at[i].bytes & -(size_t)(schedule->holds.at[i].time <= time);
    return earlier + schedule->held < schedule->budget || earlier < schedule->budget / 16;
}

/* How far the task that is furthest behind has got. */
static uint64_t present_time(const struct schedule *schedule)
{
    uint64_t time = schedule->started < schedule->count ? schedule->by_time[schedule->started]->time
                                                        : UINT64_MAX;
    for (size_t i = 0; i < schedule->open.count; i++)
        time = schedule->open.at[i]->time < time ? schedule->open.at[i]->time : time;
    return time;
}

struct choice {
    const struct schedule *schedule;
    uint64_t present;
    bool has_leads;
    uint64_t held_up_at; /* the earliest time at which a task waits for its lead to shrink */
    struct schedule_task *best;
};

/* Short segments that have yet to begin may be many, so all that is held counts for each. */
static bool is_too_far_ahead(const struct choice *choice, const struct schedule_task *task)
{
    const struct schedule *schedule = choice->schedule;
    if (task->segment->start_time <= choice->present)
        return task->lead >= schedule->most_lead;
    return task->segment->end - task->segment->first < LONG_INSTRUCTIONS &&
           schedule->held >= schedule->most_lead * schedule->player_count;
}

static void consider(struct choice *choice, struct schedule_task *task)
{
    if (choice->has_leads && is_too_far_ahead(choice, task))
        choice->held_up_at = task->time < choice->held_up_at ? task->time : choice->held_up_at;
    else if (!choice->best || compare_tasks(&task, &choice->best) < 0)
        choice->best = task;
}

/* The free player with the fewest tasks, or -1. */
static int emptiest_player(const struct schedule *schedule)
{
    const struct schedule_player *players = schedule->players;
    int best = -1;
    for (int i = 0; i < (int)schedule->player_count; i++)
        if (!players[i].busy && (best < 0 || players[i].tasks < players[best].tasks))
            best = i;
    return best;
}

struct schedule_task *schedule_take(struct schedule *schedule, bool stalled)
{
    struct choice choice = {.schedule = schedule,
                            .present = present_time(schedule),
                            .has_leads = schedule->most_lead && !stalled,
                            .held_up_at = UINT64_MAX};
    int player = emptiest_player(schedule);
    for (size_t i = 0; i < schedule->open.count; i++)
        if (!schedule->players[schedule->open.at[i]->player].busy)
            consider(&choice, schedule->open.at[i]);
    if (schedule->started < schedule->count && player >= 0)
        consider(&choice, schedule->by_time[schedule->started]);
    struct schedule_task *task = choice.best;
    if (task && task->segment->start_time > choice.held_up_at)
        return NULL;
    if (!task || task->time > schedule->last_time || !(stalled || has_room(schedule, task->time)))
        return NULL;
    if (task->player < 0) {
        task->player = player;
        schedule->players[player].tasks++;
        schedule->started++;
        *VEC_PUSH(&schedule->open) = task;
    }
    schedule->players[task->player].busy = true;
    task->is_early = task->segment->start_time > choice.present;
    return task;
}

void schedule_return(struct schedule *schedule, struct schedule_task *task, uint64_t time,
                     bool done)
{
    schedule->players[task->player].busy = false;
    if (time > task->time)
        task->time = time;
    if (!done)
        return;
    schedule->players[task->player].tasks--;
    size_t i = 0;
    while (schedule->open.at[i] != task)
        i++;
    schedule->open.at[i] = schedule->open.at[--schedule->open.count];
}

void schedule_hold(struct schedule *schedule, struct schedule_hold *hold)
{
    hold->index = schedule->holds.count;
    *VEC_PUSH(&schedule->holds) = (struct schedule_held){hold->time, hold->bytes, hold};
    schedule->held += hold->bytes;
    if (hold->task)
        hold->task->lead += hold->bytes;
}

void schedule_unhold(struct schedule *schedule, struct schedule_hold *hold)
{
    struct schedule_held moved = schedule->holds.at[--schedule->holds.count];
    schedule->holds.at[hold->index] = moved;
    moved.hold->index = hold->index;
    schedule->held -= hold->bytes;
    if (hold->task)
        hold->task->lead -= hold->bytes;
}

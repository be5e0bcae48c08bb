/* Which segment the pipeline cuts next, and on which player. It does no work and is not locked. */
#ifndef REPLAYER_SCHEDULE_H
#define REPLAYER_SCHEDULE_H

#include "base/alloc.h"
#include "trace/catalog.h"

/* The cutting of one segment. */
struct schedule_task {
    const struct trace_segment *segment;
    uint64_t time; /* how far it has got */
    int player;    /* set when it is first taken */
    int cursor;    /* the caller's; -1 at first */
    size_t lead;   /* bytes held for it */
    bool is_early; /* when it was last taken, some other task had not reached its start */
};

/* Memory that a parcel takes, from its cutting until its release. */
struct schedule_hold {
    uint64_t time;
    size_t bytes;
    struct schedule_task *task; /* whose lead it counts in; NULL if that was early */
    size_t index;               /* among the schedule's */
};

/* Thousands of holds are added up at each choice, so their figures are kept side by side. */
struct schedule_held {
    uint64_t time;
    size_t bytes;
    struct schedule_hold *hold;
};

struct schedule_player {
    size_t tasks;
    bool busy;
};

struct schedule {
    struct schedule_task *tasks;    /* in the order of the segments */
    struct schedule_task **by_time; /* those from `started` on have never been taken */
    size_t count, started;
    VEC(struct schedule_task *) open;
    struct schedule_player *players;
    unsigned player_count;
    VEC(struct schedule_held) holds;
    size_t held, budget; /* bytes */
    size_t most_lead;    /* the caller may set it: see schedule_take */
    uint64_t last_time;  /* nothing later is cut; the caller may lower it */
};

void schedule_init(struct schedule *schedule, const struct trace_segment *segments, size_t count,
                   unsigned players, size_t budget);
void schedule_free(struct schedule *schedule);

/* The earliest task whose player is free, or NULL if there is none or too much is held. Its
 * player is busy until schedule_return. `stalled` says that nothing will be released unless more
 * is cut, and lifts the limits on memory.
 *
 * Running ahead of a slower thread, or of the consumer, finishes nothing sooner. So unless
 * `most_lead` is 0, a segment waits while it holds that much. Only long segments that have yet to
 * begin, which are what lets one thread use many cores, may fill the budget. */
struct schedule_task *schedule_take(struct schedule *schedule, bool stalled);
void schedule_return(struct schedule *schedule, struct schedule_task *task, uint64_t time,
                     bool done);

void schedule_hold(struct schedule *schedule, struct schedule_hold *hold);
void schedule_unhold(struct schedule *schedule, struct schedule_hold *hold);

#endif

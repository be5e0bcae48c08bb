/* The inspector's replay cursors. They are kept, and moved on rather than started again. */
#ifndef REPLAYER_DEBUG_CURSORS_H
#define REPLAYER_DEBUG_CURSORS_H

#include "replayer/debug/core.h"
#include "replayer/player.h"

/* Who wants a cursor. Each of them tends to move forward, but one may be ahead of another. */
enum cursor_user {
    FOR_POSITION,
    FOR_MOMENT,
    FOR_DETAIL,
    FOR_SEARCH,
    FOR_OUTPUT,
    FOR_INDEX,  /* takes no other's cursor */
    FOR_COPIES, /* left a little behind a far goal and never moved, to make going back quick */
};

struct cursor {
    struct player *player;
    int id;
    const struct trace_segment *segment; /* NULL in an unused slot */
    struct player_stop stop;
    uint64_t exact_from; /* before this count, status flags that no code reads may be wrong */
    uint64_t earliest_exact_from; /* what that was at `stop.earliest` */
    uint64_t last_used;
    uint64_t pages, measured; /* its memory, when it had come this far */
    bool is_too_large;        /* to copy */
    bool is_reserved;         /* for `user`, who had to start again because another had run ahead */
    enum cursor_user user;
    /* The predictor page that was read last. */
    bool has_page;
    uint64_t page;
    uint8_t bytes[PAGE_BYTES], marks[PAGE_BYTES];
};

/* Private, but for crew.c, which holds parts by value. */
struct cursors {
    struct stable *stables; /* a player and its cursors */
    struct shared_memory *shared;
    size_t count, open;
    uint64_t most_pages;
};

struct cursors *cursors_open(const struct trace *trace, struct error *err);
void cursors_close(struct cursors *cursors);

/* How many players the inspector may use at once. Only the first is open until all are needed. */
size_t cursors_players(const struct inspector *in);
int cursors_open_all(struct inspector *in, struct error *err);
/* Those of one open player, which a thread may use while others use other parts. */
struct cursors cursors_part(const struct cursors *cursors, size_t player);

/* The memory that it shares with its players. */
enum { CURSORS_BUFFER_BYTES = 2 << 20 };
uint8_t *cursors_buffer(const struct cursors *cursors);
/* The first of them, for a cursor that the caller starts and drops by itself. */
struct player *cursors_player(const struct cursors *cursors);

/* A cursor at `count`, with every mark since its segment began. It is the caller's until the next
 * call. */
struct cursor *cursor_at(struct inspector *in, enum cursor_user user,
                         const struct trace_segment *segment, uint64_t count, struct error *err);
/* Where that would set out from, and in which player. */
struct cursor_start {
    uint64_t count;
    size_t player;
} cursors_start_for(const struct inspector *in, enum cursor_user user,
                    const struct trace_segment *segment, uint64_t count);
/* Whether going back a little from `count` is as quick as it can be. If not, this makes it so. */
bool cursors_can_return(struct inspector *in, const struct trace_segment *segment, uint64_t count);
int cursors_prepare_return(struct inspector *in, const struct trace_segment *segment,
                           uint64_t count, struct error *err);
/* The latest count before `count` that can be reached without replaying from the start. */
uint64_t cursors_foothold(struct inspector *in, const struct trace_segment *segment,
                          uint64_t count);
/* One that is at `count` or past it already, if there is one. */
struct cursor *cursor_past(struct inspector *in, const struct trace_segment *segment,
                           uint64_t count);

/* The same as cursor_at, but for player_collect; at a segment's start, no event has applied yet.
 * The caller must then remove its watches and call cursor_moved, or drop it. */
struct cursor *cursor_to_move(struct inspector *in, enum cursor_user user,
                              const struct trace_segment *segment, uint64_t count,
                              struct error *err);
int cursor_moved(struct inspector *in, struct cursor *cursor, uint64_t count, struct error *err);
void cursor_drop(struct cursor *cursor);
/* Before a short move that is likely to be made again: see player_remember. */
int cursor_remember(struct inspector *in, struct cursor *cursor, struct error *err);
/* Takes it back as far as it remembers, or else drops it. */
int cursor_retreat(struct inspector *in, struct cursor *cursor, struct error *err);

/* What it has touched so far, until the next call. */
const struct player_summary *cursor_summarize(struct inspector *in, struct cursor *cursor,
                                              uint64_t room, struct error *err);

/* Fills `bytes` and `marks` with the page that holds `address`. */
int cursor_load_page(struct cursor *cursor, uint64_t address, struct error *err);

#endif

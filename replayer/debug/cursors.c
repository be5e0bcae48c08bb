/* Going back has three tiers. A cursor that came a long way remembers its last instructions, and
 * can return to them in place. A copy of it is kept a little further behind. Before that, the
 * segment is replayed from its start. */
#include "replayer/debug/cursors.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/processors.h"
#include "replayer/debug/index.h"

enum {
    MOST_PLAYERS = 16,
    KEPT_CURSORS = 64, /* by each player... */
    KEPT_IN_A_SEGMENT = 5,
    ALWAYS_KEPT = 3, /* ...and whatever their size */
    /* In instructions. */
    FAR = 50 * 1000 * 1000,
    NEAR = 1000 * 1000,
    COPY_BEHIND = 5 * 1000 * 1000,
    REMEMBERED = PLAYER_REMEMBERED_MOVE,
    POLLED = 50 * 1000 * 1000,
};

static const uint64_t most_bytes = 2ULL << 30; /* in all cursors; a quarter of a smaller machine */

struct stable {
    struct player *player; /* NULL until it is needed */
    struct cursor all[KEPT_CURSORS];
};

struct shared_memory {
    uint8_t buffer[CURSORS_BUFFER_BYTES];
    struct player_summary summary;
};

static _Atomic uint64_t use_clock;

static int open_player(const struct trace *trace, struct cursors *cursors, size_t index,
                       struct error *err)
{
    struct player **player = &cursors->stables[index].player;
    if (!*player)
        *player =
            player_open(trace, cursors->shared, cursors->count * sizeof *cursors->shared, err);
    return *player ? 0 : -1;
}

struct cursors *cursors_open(const struct trace *trace, struct error *err)
{
    size_t count = min_u64(processor_count(), MOST_PLAYERS);
    void *shared = mmap(NULL, count * sizeof(struct shared_memory), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        error_errno(err, "cannot start replay");
        return NULL;
    }
    struct cursors *cursors = xcalloc(1, sizeof *cursors);
    uint64_t pages = min_u64(most_bytes / PAGE_BYTES, sysconf(_SC_PHYS_PAGES) / 4);
    *cursors = (struct cursors){xcalloc(count, sizeof(struct stable)), shared, count, 1, pages};
    if (open_player(trace, cursors, 0, err) == 0)
        return cursors;
    cursors_close(cursors);
    return NULL;
}

void cursors_close(struct cursors *cursors)
{
    for (size_t i = 0; i < cursors->count; i++)
        player_close(cursors->stables[i].player);
    munmap(cursors->shared, cursors->count * sizeof *cursors->shared);
    free(cursors->stables);
    free(cursors);
}

uint8_t *cursors_buffer(const struct cursors *cursors)
{
    return cursors->shared->buffer;
}

struct player *cursors_player(const struct cursors *cursors)
{
    return cursors->stables->player;
}

size_t cursors_players(const struct inspector *in)
{
    return in->goes_back ? in->cursors->count : 1;
}

int cursors_open_all(struct inspector *in, struct error *err)
{
    struct cursors *cursors = in->cursors;
    for (; cursors->open < cursors->count; cursors->open++)
        if (open_player(in->trace, cursors, cursors->open, err) < 0)
            return -1;
    return 0;
}

struct cursors cursors_part(const struct cursors *cursors, size_t player)
{
    return (struct cursors){cursors->stables + player, cursors->shared + player, 1, 1,
                            cursors->most_pages / cursors->count};
}

static size_t slot_count(const struct cursors *cursors)
{
    return cursors->open * KEPT_CURSORS;
}

static struct cursor *slot_at(const struct cursors *cursors, size_t index)
{
    return &cursors->stables[index / KEPT_CURSORS].all[index % KEPT_CURSORS];
}

static size_t stable_of(const struct cursors *cursors, const struct cursor *cursor)
{
    size_t index = 0;
    while (cursors->stables[index].player != cursor->player)
        index++;
    return index;
}

int inspector_poll(struct inspector *in, uint64_t done, uint64_t total, struct error *err)
{
    if (in->search_total) {
        done = in->search_done;
        total = in->search_total;
    }
    if (in->poll && in->poll(in->poll_context, done, total))
        return error_set(err, "interrupted");
    return 0;
}

void cursor_drop(struct cursor *cursor)
{
    if (cursor->segment)
        player_drop(cursor->player, cursor->id);
    cursor->segment = NULL;
    cursor->last_used = 0;
}

/* Drops the least recently used until the rest fit. */
static void make_room(struct cursors *cursors)
{
    for (;;) {
        struct cursor *oldest = NULL;
        uint64_t pages = 0, count = 0;
        for (size_t i = 0; i < slot_count(cursors); i++) {
            struct cursor *c = slot_at(cursors, i);
            if (!c->segment)
                continue;
            pages += c->pages;
            count++;
            oldest = !oldest || c->last_used < oldest->last_used ? c : oldest;
        }
        if (!oldest || pages <= cursors->most_pages || count <= ALWAYS_KEPT * cursors->open)
            return;
        cursor_drop(oldest);
    }
}

/* After a move: keeps the books on its memory, and on its segment if that is done. */
static int take_stock(struct inspector *in, struct cursor *cursor, struct error *err)
{
    const struct trace_segment *segment = cursor->segment;
    uint64_t length = cursor->stop.count - segment->first;
    cursor->last_used = ++use_clock;
    if (length > cursor->measured + cursor->measured / 4 + NEAR) {
        int pages = player_measure(cursor->player, cursor->id, err);
        if (pages < 0)
            return -1;
        cursor->pages = pages;
        cursor->measured = length;
        make_room(in->cursors);
    }
    if (cursor->stop.count < segment->end || !in->goes_back || !index_wants(in, segment))
        return 0;
    const struct player_summary *summary = cursor_summarize(in, cursor, index_room(in), err);
    if (summary)
        index_add(in, segment, summary);
    return summary ? 0 : -1;
}

const struct player_summary *cursor_summarize(struct inspector *in, struct cursor *cursor,
                                              uint64_t room, struct error *err)
{
    struct player_summary *summary = &in->cursors->shared->summary;
    summary->room = room;
    return player_summarize(cursor->player, cursor->id, summary, err) < 0 ? NULL : summary;
}

static int run_cursor(struct inspector *in, struct cursor *cursor, uint64_t count,
                      struct error *err)
{
    const struct trace_segment *segment = cursor->segment;
    cursor->has_page = false;
    count = min_u64(count, segment->end);
    if (count < cursor->stop.count)
        cursor->exact_from = cursor->earliest_exact_from;
    for (;;) {
        uint64_t goal = min_u64(count, cursor->stop.count + POLLED);
        if (player_run(cursor->player, cursor->id, goal, &cursor->stop, err) < 0) {
            cursor_drop(cursor);
            return -1;
        }
        if (goal == count)
            return take_stock(in, cursor, err);
        if (inspector_poll(in, goal - segment->first, count - segment->first, err) < 0)
            return -1;
    }
}

/* Never the one that was used last. */
static struct cursor *free_slot(struct stable *stable, const struct trace_segment *segment)
{
    const struct cursor *all = stable->all;
    size_t oldest = 0, oldest_here = 0, here = 0;
    for (size_t i = 0; i < KEPT_CURSORS; i++) {
        if (all[i].last_used < all[oldest].last_used)
            oldest = i;
        if (all[i].segment == segment && (!here++ || all[i].last_used < all[oldest_here].last_used))
            oldest_here = i;
    }
    struct cursor *slot = &stable->all[here >= KEPT_IN_A_SEGMENT ? oldest_here : oldest];
    cursor_drop(slot);
    return slot;
}

static struct cursor *start_cursor(struct inspector *in, enum cursor_user user,
                                   const struct trace_segment *segment, struct error *err)
{
    struct stable *stable = &in->cursors->stables[segment->thread % in->cursors->open];
    struct cursor *cursor = free_slot(stable, segment);
    bool is_reserved = user == FOR_INDEX || cursor_past(in, segment, 0);
    int id = inspector_poll(in, 0, 0, err) < 0
                 ? -1
                 : player_start(stable->player, segment, PLAYER_INSPECT, err);
    if (id < 0)
        return NULL;
    *cursor = (struct cursor){stable->player,
                              id,
                              segment,
                              .stop = {.count = segment->first, .earliest = segment->first},
                              .last_used = ++use_clock,
                              .is_reserved = is_reserved,
                              .user = user};
    return cursor;
}

/* NULL if the player thinks it not worth while. */
static struct cursor *copy_cursor(struct cursors *cursors, struct cursor *source,
                                  enum cursor_user user)
{
    struct error ignored;
    source->last_used = ++use_clock;
    int id = player_copy(source->player, source->id, &ignored);
    source->is_too_large = id < 0;
    if (id < 0)
        return NULL;
    struct cursor *copy = free_slot(&cursors->stables[stable_of(cursors, source)], source->segment);
    *copy = *source;
    copy->id = id;
    copy->user = user;
    copy->is_reserved = user == FOR_COPIES;
    copy->stop.earliest = copy->stop.count;
    make_room(cursors);
    return copy;
}

/* Where a cursor would set out from for `count`; UINT64_MAX if it cannot get there. */
static uint64_t setting_out(const struct cursor *cursor, uint64_t count)
{
    if (cursor->stop.count <= count)
        return cursor->stop.count;
    return cursor->stop.earliest <= count ? cursor->stop.earliest : UINT64_MAX;
}

static struct cursor *nearest(const struct cursors *cursors, enum cursor_user user,
                              const struct trace_segment *segment, uint64_t count, bool moves)
{
    struct cursor *best = NULL;
    for (size_t i = 0; i < slot_count(cursors); i++) {
        struct cursor *c = slot_at(cursors, i);
        if (c->segment != segment || setting_out(c, count) == UINT64_MAX)
            continue;
        bool is_close = c->stop.earliest < c->stop.count && count < c->stop.count + REMEMBERED;
        bool is_free = c->is_reserved && c->user == user;
        if (user != FOR_COPIES && user != FOR_INDEX)
            is_free |= !c->is_reserved || is_close || (!moves && c->stop.count == count);
        if (is_free && (!best || setting_out(c, count) > setting_out(best, count)))
            best = c;
    }
    return best;
}

/* The cursor to move, or the kept one to copy; NULL if the segment must start again. */
static struct cursor *choose(const struct cursors *cursors, enum cursor_user user,
                             const struct trace_segment *segment, uint64_t count, bool moves)
{
    struct cursor *cursor = nearest(cursors, user, segment, count, moves);
    struct cursor *kept = nearest(cursors, FOR_COPIES, segment, count, true);
    bool copies = kept && user != FOR_INDEX && !kept->is_too_large &&
                  (!cursor || setting_out(cursor, count) + FAR < kept->stop.count);
    return copies ? kept : cursor;
}

struct cursor_start cursors_start_for(const struct inspector *in, enum cursor_user user,
                                      const struct trace_segment *segment, uint64_t count)
{
    const struct cursor *cursor = choose(in->cursors, user, segment, count, true);
    if (!cursor)
        return (struct cursor_start){segment->first, 0};
    return (struct cursor_start){setting_out(cursor, count), stable_of(in->cursors, cursor)};
}

int cursor_remember(struct inspector *in, struct cursor *cursor, struct error *err)
{
    if (!in->goes_back || cursor->stop.count < cursor->segment->first + NEAR ||
        cursor->stop.earliest < cursor->stop.count)
        return 0;
    cursor->earliest_exact_from = cursor->exact_from;
    return player_remember(cursor->player, cursor->id, err);
}

/* On the way to `count`, leaves what going back from there will need. */
static int prepare_return(struct inspector *in, struct cursor *cursor, uint64_t count, bool copies,
                          struct error *err)
{
    if (copies) {
        if (run_cursor(in, cursor, count - COPY_BEHIND, err) < 0)
            return -1;
        copy_cursor(in->cursors, cursor, FOR_COPIES);
    }
    if (count < cursor->segment->first + NEAR ||
        count < max_u64(cursor->stop.count, cursor->exact_from) + REMEMBERED)
        return 0;
    return run_cursor(in, cursor, count - REMEMBERED, err) < 0 ? -1
                                                               : cursor_remember(in, cursor, err);
}

static struct cursor *find_cursor(struct inspector *in, enum cursor_user user,
                                  const struct trace_segment *segment, uint64_t count, bool moves,
                                  struct error *err)
{
    struct cursor *cursor = choose(in->cursors, user, segment, count, moves), *chosen = cursor;
    if (cursor && cursor->user == FOR_COPIES && (moves || cursor->stop.count != count))
        cursor = copy_cursor(in->cursors, cursor, user);
    bool there = cursor && cursor->stop.count == count;
    if (!cursor && !(cursor = start_cursor(in, user, segment, err)))
        return NULL;
    cursor->last_used = ++use_clock;
    bool may_return = in->goes_back && user != FOR_MOMENT && user != FOR_INDEX &&
                      (count < segment->end || user == FOR_POSITION);
    bool is_far = cursor->stop.count + FAR < count;
    if (may_return && (is_far || cursor != chosen) &&
        prepare_return(in, cursor, count, is_far, err) < 0)
        return NULL;
    return there || run_cursor(in, cursor, count, err) == 0 ? cursor : NULL;
}

uint64_t cursors_foothold(struct inspector *in, const struct trace_segment *segment, uint64_t count)
{
    uint64_t best = segment->first;
    for (size_t i = 0; i < slot_count(in->cursors); i++) {
        struct cursor *c = slot_at(in->cursors, i);
        if (c->segment == segment && c->stop.earliest < count &&
            (c->user == FOR_COPIES || c->stop.earliest < c->stop.count))
            best = max_u64(best, c->stop.earliest);
    }
    return best;
}

bool cursors_can_return(struct inspector *in, const struct trace_segment *segment, uint64_t count)
{
    const struct cursor *there = cursor_past(in, segment, count);
    return count - cursors_foothold(in, segment, count + 1) <= FAR ||
           (there && there->stop.count == count && there->is_too_large);
}

int cursors_prepare_return(struct inspector *in, const struct trace_segment *segment,
                           uint64_t count, struct error *err)
{
    struct cursor *cursor = find_cursor(in, FOR_MOMENT, segment, count - COPY_BEHIND, true, err);
    if (!cursor || prepare_return(in, cursor, count, true, err) < 0)
        return -1;
    cursor->is_reserved = false;
    return run_cursor(in, cursor, count, err);
}

struct cursor *cursor_at(struct inspector *in, enum cursor_user user,
                         const struct trace_segment *segment, uint64_t count, struct error *err)
{
    return find_cursor(in, user, segment, count, false, err);
}

struct cursor *cursor_to_move(struct inspector *in, enum cursor_user user,
                              const struct trace_segment *segment, uint64_t count,
                              struct error *err)
{
    if (count > segment->first)
        return find_cursor(in, user, segment, count, true, err);
    return start_cursor(in, user, segment, err);
}

int cursor_moved(struct inspector *in, struct cursor *cursor, uint64_t count, struct error *err)
{
    cursor->has_page = false;
    cursor->exact_from = count + PLAYER_EXACT_INSNS;
    if (player_run(cursor->player, cursor->id, count, &cursor->stop, err) < 0)
        return -1;
    return take_stock(in, cursor, err);
}

int cursor_retreat(struct inspector *in, struct cursor *cursor, struct error *err)
{
    if (cursor->stop.earliest < cursor->stop.count &&
        cursor->earliest_exact_from <= cursor->stop.count)
        return run_cursor(in, cursor, cursor->stop.earliest, err);
    cursor_drop(cursor);
    return 0;
}

struct cursor *cursor_past(struct inspector *in, const struct trace_segment *segment,
                           uint64_t count)
{
    struct cursor *best = NULL;
    for (size_t i = 0; i < slot_count(in->cursors); i++) {
        struct cursor *c = slot_at(in->cursors, i);
        if (c->segment == segment && c->stop.count >= count &&
            (!best || c->stop.count < best->stop.count))
            best = c;
    }
    if (best)
        best->last_used = ++use_clock;
    return best;
}

int cursor_load_page(struct cursor *cursor, uint64_t address, struct error *err)
{
    uint64_t page = address & -(uint64_t)PAGE_BYTES;
    if (cursor->has_page && cursor->page == page)
        return 0;
    cursor->page = page;
    cursor->has_page = player_read(cursor->player, cursor->id, page, PAGE_BYTES, cursor->bytes,
                                   cursor->marks, err) == 0;
    return cursor->has_page ? 0 : -1;
}

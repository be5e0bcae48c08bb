#include "replayer/debug/scan.h"

#include <string.h>

#include "replayer/debug/index.h"

enum { LONG_SCAN = 100 * 1000 * 1000 };

static _Atomic uint64_t total;

uint64_t scan_total(void)
{
    return total;
}

static int set_watches(const struct cursor *cursor, const struct scan *scan, struct error *err)
{
    for (const struct scan_range *r = scan->ranges; r < scan->ranges + scan->range_count; r++) {
        struct range range = r->range;
        if (range.size && r->executes &&
            player_watch_code(cursor->player, cursor->id, range.address, range.size, err) < 0)
            return -1;
        if (range.size && (r->reads || r->writes || r->sends) &&
            player_watch(cursor->player, cursor->id, range.address, range.size, r->reads, r->writes,
                         err) < 0)
            return -1;
    }
    return 0;
}

/* Lowers `*end` once the visitor has had enough. The player is not trusted with sizes. */
static int visit_touches(const struct scan *scan, const uint8_t *buffer, size_t size, uint64_t *end,
                         struct error *err)
{
    for (size_t at = 0; at < size;) {
        struct player_touch got;
        memcpy(&got, buffer + at, sizeof got);
        const uint8_t *bytes = got.has_bytes ? buffer + at + sizeof got : NULL;
        at += sizeof got + (bytes ? (got.size + 7ULL) & -8ULL : 0);
        if (at > size || got.kind > PLAYER_WROTE || (got.kind == PLAYER_WROTE && !bytes) ||
            got.count < scan->from || got.count > scan->to)
            return error_set(err, "the replaying process gave an impossible answer");
        struct touch touch = {got.kind, got.count, got.count + !got.precedes,
                              got.pc,   got.sp,    {got.address, got.size},
                              bytes};
        if (touch.done > *end)
            break;
        int status = scan->visit(scan->context, &touch);
        if (status < 0)
            return -1;
        if (status)
            *end = touch.done;
    }
    return 0;
}

bool scan_is_ruled_out(const struct inspector *in, const struct trace_segment *segment,
                       const struct scan_range *ranges, size_t count)
{
    for (const struct scan_range *r = ranges; r < ranges + count; r++)
        if (r->reads || r->sends ||
            (r->writes && !index_rules_out(in, segment, INDEX_STORED, r->range)) ||
            (r->executes && !index_rules_out(in, segment, INDEX_RAN, r->range)))
            return false;
    return true;
}

int scan_run(struct inspector *in, const struct scan *scan, struct error *err)
{
    if (scan_is_ruled_out(in, scan->segment, scan->ranges, scan->range_count))
        return 0;
    struct cursor *cursor = cursor_to_move(in, scan->user, scan->segment, scan->from, err);
    if (!cursor || (scan->user == FOR_MOMENT && cursor_remember(in, cursor, err) < 0))
        return -1;
    uint8_t *buffer = cursors_buffer(in->cursors);
    uint64_t end = UINT64_MAX;
    struct player_fill fill;
    int status = set_watches(cursor, scan, err);
    for (bool more = status == 0; more;) {
        uint64_t goal = min_u64(end, scan->to);
        if (player_collect(cursor->player, cursor->id, goal, scan->expects_stop, buffer,
                           CURSORS_BUFFER_BYTES, &fill, err) < 0 ||
            visit_touches(scan, buffer, fill.size, &end, err) < 0 ||
            inspector_poll(in, fill.count - scan->from, scan->to - scan->from, err) < 0)
            status = -1;
        more = status == 0 && (!fill.done || (end == UINT64_MAX && fill.count < goal));
    }
    if (status < 0 || player_watch(cursor->player, cursor->id, 0, 0, false, false, err) < 0 ||
        cursor_moved(in, cursor, fill.count, err) < 0) {
        cursor_drop(cursor);
        return -1;
    }
    total += fill.count - scan->from;
    /* One that has been through a whole long segment is seldom wanted again, and may be large. */
    if (end == UINT64_MAX && scan->user == FOR_SEARCH && fill.count == scan->segment->end &&
        scan->to - scan->from > LONG_SCAN)
        cursor_drop(cursor);
    return end != UINT64_MAX;
}

/* Logs tell when there was output and how much, so only what is shown has to be replayed. */
#include "replayer/debug/printed.h"

#include <string.h>

#include "replayer/debug/crew.h"
#include "replayer/debug/moment.h"
#include "replayer/debug/scan.h"
#include "replayer/debug/search.h"
#include "replayer/debug/timeline.h"

struct wanted {
    const struct trace_segment *segment;
    struct emission emission;
    size_t skipped; /* at its start */
    size_t offset;  /* where the rest goes */
};

struct reading {
    struct waypoint from, to;
    VEC(struct wanted) wanted;
    struct printed *printed;
};

static bool is_before(const struct emission *e, uint32_t thread, struct waypoint place)
{
    return thread == place.at.thread ? e->count < place.at.count : e->time <= place.time;
}

static int by_time(const void *left, const void *right)
{
    const struct wanted *a = left, *b = right;
    if (a->emission.time != b->emission.time)
        return a->emission.time < b->emission.time ? -1 : 1;
    return (a->segment > b->segment) - (a->segment < b->segment);
}

static int by_place(const void *left, const void *right)
{
    const struct wanted *a = left, *b = right;
    if (a->segment != b->segment)
        return a->segment < b->segment ? -1 : 1;
    return (a->emission.count > b->emission.count) - (a->emission.count < b->emission.count);
}

/* Sorts them, and drops all but the last PRINTED_MAX_BYTES. */
static void keep_last(struct reading *r)
{
    if (!r->wanted.count)
        return;
    qsort(r->wanted.at, r->wanted.count, sizeof *r->wanted.at, by_time);
    size_t first = r->wanted.count;
    uint64_t size = 0;
    while (first && size < PRINTED_MAX_BYTES)
        size += r->wanted.at[--first].emission.size;
    r->wanted.at[first].skipped = size - min_u64(size, PRINTED_MAX_BYTES);
    r->printed->is_cut |= first || size > PRINTED_MAX_BYTES;
    r->wanted.count -= first;
    memmove(r->wanted.at, r->wanted.at + first, r->wanted.count * sizeof *r->wanted.at);
}

static int find_wanted(struct inspector *in, struct reading *r, struct error *err)
{
    uint64_t until = trace_whole_until(in->trace);
    for (size_t i = in->trace->segment_count; i-- > 0;) {
        const struct trace_segment *segment = &in->trace->segments[i];
        uint64_t since = r->printed->is_cut ? r->wanted.at[0].emission.time : r->from.time;
        if (segment_end_time(in->trace, segment) < since || segment->start_time > r->to.time)
            continue;
        const struct timeline *timeline = timeline_get(in, segment, err);
        if (!timeline || inspector_poll(in, 0, 0, err) < 0)
            return -1;
        size_t known = r->wanted.count;
        for (size_t k = 0; k < timeline->emissions.count; k++) {
            const struct emission *e = &timeline->emissions.at[k];
            if (e->time <= until && is_before(e, segment->thread, r->to) &&
                !is_before(e, segment->thread, r->from))
                *VEC_PUSH(&r->wanted) = (struct wanted){segment, .emission = *e};
        }
        if (r->wanted.count > known)
            keep_last(r);
    }
    return 0;
}

struct filling {
    const struct wanted *next;
    uint64_t taken; /* of its bytes */
    uint8_t *bytes;
    const struct wanted *end;
};

static int take_sent(void *context, const struct touch *touch)
{
    struct filling *f = context;
    for (; f->next < f->end && f->next->emission.count < touch->count; f->next++)
        f->taken = 0;
    const struct wanted *w = f->next;
    if (w == f->end || w->emission.count != touch->count || !touch->bytes)
        return 0;
    struct range kept = range_common((struct range){f->taken, touch->range.size},
                                     (struct range){w->skipped, w->emission.size - w->skipped});
    if (kept.size)
        memcpy(f->bytes + w->offset + (kept.address - w->skipped),
               touch->bytes + (kept.address - f->taken), kept.size);
    f->taken += touch->range.size;
    return 0;
}

static int recompute(struct inspector *own, const struct errand *errand, size_t index,
                     void *context, struct error *err)
{
    (void)index;
    const struct reading *r = context;
    struct filling f = {r->wanted.at, 0, r->printed->bytes, r->wanted.at + r->wanted.count};
    while (f.next->segment != errand->segment)
        f.next++;
    static const struct scan_range sent = {{0, UINT64_MAX}, .sends = true};
    struct scan scan = {errand->segment, errand->from, errand->to,          &sent, 1,
                        take_sent,       &f,           .user = errand->user};
    return scan_run(own, &scan, err);
}

int printed_between(struct inspector *in, struct position from, struct position to,
                    struct printed *printed, struct error *err)
{
    *printed = (struct printed){0};
    struct reading r = {{from, 0}, {to, UINT64_MAX}, .printed = printed};
    if (position_time(in, from, &r.from.time, err) < 0 ||
        (to.thread && position_time(in, to, &r.to.time, err) < 0))
        return -1;
    int status = r.to.time > r.from.time ? find_wanted(in, &r, err) : 0;
    size_t size = 0;
    for (struct wanted *w = r.wanted.at; w < r.wanted.at + r.wanted.count; w++) {
        w->offset = size;
        *VEC_PUSH(&printed->pieces) =
            (struct printed_piece){w->emission.stream, size, w->emission.size - w->skipped};
        size += w->emission.size - w->skipped;
    }
    printed->bytes = xcalloc(size + 1, 1);
    if (r.wanted.count)
        qsort(r.wanted.at, r.wanted.count, sizeof *r.wanted.at, by_place);
    VEC(struct errand) errands = {0};
    for (struct wanted *w = r.wanted.at; w < r.wanted.at + r.wanted.count; w++) {
        if (w == r.wanted.at || w->segment != w[-1].segment)
            *VEC_PUSH(&errands) =
                (struct errand){w->segment, FOR_OUTPUT, .from = w->emission.count};
        errands.at[errands.count - 1].to = w->emission.count + 1;
    }
    if (status == 0)
        status = crew_run(in, errands.at, errands.count, recompute, &r, err);
    free(errands.at);
    free(r.wanted.at);
    return status;
}

void printed_free(struct printed *printed)
{
    free(printed->pieces.at);
    free(printed->bytes);
}

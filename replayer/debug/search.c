#include "replayer/debug/search.h"

#include <string.h>

#include "replayer/debug/crew.h"
#include "replayer/debug/sieve.h"
#include "replayer/debug/timeline.h"

enum { KEPT_HITS = 1 << 14 }; /* going backwards, of one replay */
static const uint64_t first_slice_ticks = 1 << 20, last_slice_ticks = 1ULL << 44;

/* A long stretch of a segment, replayed side by side with others to learn where its touches are. */
struct probe {
    struct scan_range *ranges; /* NULL unless one was planned */
    size_t range_count;
    bool is_done, goes_on; /* past the first touch */
    uint64_t from, to;     /* the instructions outside these, of those searched, touch nothing */
    uint64_t unprobed;     /* where the part that it leaves out begins, or UINT64_MAX */
};

struct hunt {
    struct inspector *in;
    const struct search *search;
    struct error *err;
    bool found;
    struct hit best;
    struct waypoint stop;
    bool reports_progress;
    const struct trace_segment **order; /* nearest first */
    struct probe *probes;               /* by segment, for the slice at hand */
    uint64_t slice_start, slice_end;    /* the order times after the first, up to the second */

    /* For the segment at hand. */
    const struct trace_segment *segment;
    struct waypoint start;
    bool has_stood; /* `start` is of this thread, and no stop */
    VEC(struct scan_range) ranges;
    VEC(size_t) owners; /* the target of each range */
    VEC(struct hit) hits;
    bool dropped_hits;
    size_t reach; /* going backwards, how many of the sieve's spans to take next */
};

bool mapping_changes(const struct trace_mapping *mapping, struct range range)
{
    if (!mapping->thread || mapping->op == TRACE_PROTECT)
        return false;
    struct range now = {mapping->address, mapping->size},
                 old = {mapping->offset, mapping->old_size};
    if (mapping->op != TRACE_REMAP)
        return range_common(now, range).size;
    if (now.address != old.address)
        return range_common(now, range).size || range_common(old, range).size;
    return range_common(now, range).size != range_common(old, range).size;
}

static void add_range(struct hunt *h, size_t target, uint64_t bias)
{
    struct scan_range range = h->search->targets[target].what;
    range.range.address += bias;
    *VEC_PUSH(&h->ranges) = range;
    *VEC_PUSH(&h->owners) = target;
}

/* Whether the segment is not of the one thread that is being moved. */
static bool is_other_thread(const struct hunt *h)
{
    return h->search->one_thread && h->segment->thread != h->search->from.at.thread;
}

static int choose_ranges(struct hunt *h)
{
    size_t count;
    const struct module *modules =
        symbols_modules(h->in->symbols, h->segment->space, &count, h->err);
    if (!modules)
        return -1;
    h->ranges.count = h->owners.count = 0;
    for (size_t i = 0; i < h->search->target_count; i++) {
        const struct target *target = &h->search->targets[i];
        if (target->what.executes && is_other_thread(h))
            continue;
        if (target->space == h->segment->space)
            add_range(h, i, 0);
        for (size_t m = 0; !target->space && m < count; m++)
            if (modules[m].object == target->object &&
                modules[m].unload_time > h->segment->start_time)
                add_range(h, i, modules[m].bias);
    }
    return 0;
}

static uint64_t stop_count(const struct hunt *h, const struct touch *touch)
{
    if (touch->kind == TOUCH_EXECUTE)
        return touch->count;
    return h->search->backward && touch->done ? touch->done - 1 : touch->done;
}

static void add_hit(struct hunt *h, size_t target, const struct touch *touch)
{
    uint64_t stop = stop_count(h, touch), from = h->start.at.count;
    if (h->has_stood && (h->search->backward ? stop >= from : stop <= from))
        return;
    if (h->hits.count == 2 * (size_t)KEPT_HITS) {
        memmove(h->hits.at, h->hits.at + KEPT_HITS, KEPT_HITS * sizeof *h->hits.at);
        h->hits.count = KEPT_HITS;
        h->dropped_hits = true;
    }
    struct hit *hit = VEC_PUSH(&h->hits);
    *hit = (struct hit){target, h->segment->thread, *touch,
                        .has_bytes = touch->bytes && touch->range.size <= HIT_BYTES};
    if (touch->bytes && hit->has_bytes)
        memcpy(hit->bytes, touch->bytes, touch->range.size);
    hit->touch.bytes = NULL;
}

static int note_touch(void *context, const struct touch *touch)
{
    struct hunt *h = context;
    for (size_t i = 0; i < h->ranges.count; i++) {
        const struct scan_range *r = &h->ranges.at[i];
        bool wanted = touch->kind == TOUCH_READ    ? r->reads
                      : touch->kind == TOUCH_WRITE ? r->writes
                                                   : r->executes;
        if (wanted && range_common(r->range, touch->range).size)
            add_hit(h, h->owners.at[i], touch);
    }
    return !h->search->backward && h->hits.count;
}

static int by_count(const void *left, const void *right)
{
    const struct hit *a = left, *b = right;
    /* A signal's frame comes before the instruction, and that before its accesses. */
    uint64_t x = a->touch.count + a->touch.done, y = b->touch.count + b->touch.done;
    if (x != y)
        return x < y ? -1 : 1;
    if (a->touch.kind != b->touch.kind)
        return (int)a->touch.kind - (int)b->touch.kind;
    return (a->target > b->target) - (a->target < b->target);
}

static void add_mapping_changes(struct hunt *h, uint64_t from, uint64_t to)
{
    const struct trace *trace = h->in->trace;
    for (size_t i = 0; i < h->ranges.count; i++)
        for (size_t k = 0; h->ranges.at[i].writes && k < trace->mapping_count; k++) {
            const struct trace_mapping *m = &trace->mappings[k];
            if (m->thread == h->segment->thread && m->count >= from && m->count < to &&
                mapping_changes(m, h->ranges.at[i].range))
                add_hit(h, h->owners.at[i],
                        &(struct touch){TOUCH_WRITE, m->count, m->count + 1,
                                        .range = h->ranges.at[i].range});
        }
}

static struct probe *probe_of(const struct hunt *h)
{
    return &h->probes[h->segment - h->in->trace->segments];
}

/* The part of a range of counts that may hold touches. */
static struct range touched_range(const struct hunt *h, uint64_t from, uint64_t to)
{
    const struct probe *probe = probe_of(h);
    struct range counts = {from, to - from};
    if (scan_is_ruled_out(h->in, h->segment, h->ranges.at, h->ranges.count))
        return (struct range){0};
    if (probe->is_done)
        counts = range_common(counts, (struct range){probe->from, probe->to - probe->from});
    return verdict_narrow(h->search->verdict, h->segment, counts, 0);
}

/* The part of that to begin with. Going forwards, a scan stops at its first touch anyway. */
static struct range nearest_part(const struct hunt *h, struct range touched, size_t reach)
{
    return verdict_narrow(h->search->verdict, h->segment, touched, h->search->backward ? reach : 0);
}

/* Going forwards, the hits up to the first instruction that has any; else the last ones. Narrows
 * the range of counts to what is still to be searched. */
static int collect(struct hunt *h, uint64_t *from, uint64_t *to)
{
    struct scan scan = {h->segment, *from, *to,        h->ranges.at,        h->ranges.count,
                        note_touch, h,     FOR_SEARCH, !h->search->backward};
    struct range touched = touched_range(h, *from, *to);
    if (h->search->backward && touched.size) {
        uint64_t end = touched.address + touched.size;
        bool is_last = probe_of(h)->is_done && end == probe_of(h)->to && end < *to;
        uint64_t near = nearest_part(h, touched, h->reach).address;
        scan.from = max_u64(*from, is_last ? end - 1 : cursors_foothold(h->in, h->segment, end));
        if (near > max_u64(scan.from, touched.address)) {
            scan.from = near;
            h->reach *= 8; /* each try may replay the segment from its start */
        }
    }
    struct scan narrowed = scan;
    narrowed.from = max_u64(scan.from, touched.address);
    narrowed.to = touched.address + touched.size;
    h->hits.count = 0;
    h->dropped_hits = false;
    int stopped = touched.size ? scan_run(h->in, &narrowed, h->err) : 0;
    if (stopped < 0)
        return -1;
    if (stopped)
        scan.to = max_u64(h->hits.at[h->hits.count - 1].touch.done, scan.from + 1);
    if (h->dropped_hits)
        scan.from = min_u64(h->hits.at[0].touch.count + 1, scan.to - 1);
    add_mapping_changes(h, scan.from, scan.to);
    if (h->hits.count)
        qsort(h->hits.at, h->hits.count, sizeof *h->hits.at, by_count);
    if (h->search->backward)
        *to = scan.from;
    else
        *from = scan.to;
    return 0;
}

/* Returns whether the hit is taken, or -1. */
static int try_hit(struct hunt *h, const struct hit *hit)
{
    const struct timeline *timeline = timeline_get(h->in, h->segment, h->err);
    if (!timeline)
        return -1;
    struct waypoint stop = {{hit->thread, stop_count(h, &hit->touch)},
                            timeline_order_time(timeline, hit->touch.count)};
    const struct target *target = &h->search->targets[hit->target];
    if (!target->space) {
        const struct module *module =
            symbols_module_at(h->in->symbols, h->segment->space, stop.time, hit->touch.pc);
        if (!module || module->object != target->object)
            return 0;
    }
    int taken = h->search->accept ? h->search->accept(h->search->context, hit) : 1;
    if (taken > 0) {
        h->found = true;
        h->best = *hit;
        h->stop = stop;
    }
    return taken;
}

/* Inspecting is cheap only in increasing order, so going backwards tries ever larger batches. */
static int try_hits(struct hunt *h)
{
    bool backward = h->search->backward;
    int taken = 0;
    for (size_t end = h->hits.count, size = backward ? 1 : end; end && !taken; size *= 8) {
        size_t start = end - min_u64(size, end);
        for (size_t i = start; i < end && (backward || !taken); i++) {
            int status = try_hit(h, &h->hits.at[i]);
            if (status < 0)
                return -1;
            taken |= status;
        }
        end = start;
    }
    return taken;
}

/* Narrows a range of counts to one side of a waypoint. */
static int cut_at(struct hunt *h, struct waypoint mark, bool keep_later, uint64_t *from,
                  uint64_t *to)
{
    uint64_t count = mark.at.count;
    if (mark.at.thread != h->segment->thread &&
        frontier_cut(h->in, h->segment, mark.at.thread, mark.time, &count, h->err) < 0)
        return -1;
    if (keep_later)
        *from = max_u64(*from, count);
    else
        *to = min_u64(*to, count);
    return 0;
}

static void choose_start(struct hunt *h)
{
    const struct search *search = h->search;
    uint32_t thread = h->segment->thread;
    h->start = search->from;
    h->has_stood = thread == search->from.at.thread;
    if (search->frontier && !(search->one_thread && h->has_stood)) {
        const struct frontier_thread *t = &search->frontier->threads[thread - 1];
        h->start.at = (struct position){thread, search->backward ? t->behind : t->ahead};
        h->has_stood = search->backward || t->has_stood;
    }
}

/* Takes up a segment, and finds the counts that are left to search in it. */
static int choose_counts(struct hunt *h, const struct trace_segment *segment, uint64_t *from,
                         uint64_t *to)
{
    const struct search *search = h->search;
    bool later = !search->backward;
    struct waypoint limit = {{search->from.at.thread, search->limit + later}, search->limit_time};
    struct waypoint slice_start = {{UINT32_MAX, 0}, h->slice_start},
                    slice_end = {{UINT32_MAX, 0}, h->slice_end};
    h->segment = segment;
    *from = *to = segment->first;
    if ((is_other_thread(h) && !search->limit_time) ||
        (h->found && h->best.thread == segment->thread))
        return 0;
    if (choose_ranges(h) < 0)
        return -1;
    if (!h->ranges.count)
        return 0;
    choose_start(h);
    *to = segment->end;
    if (cut_at(h, h->start, later, from, to) < 0 ||
        (h->found && cut_at(h, h->stop, !later, from, to) < 0) ||
        (search->one_thread && cut_at(h, limit, !later, from, to) < 0) ||
        cut_at(h, slice_start, true, from, to) < 0 || cut_at(h, slice_end, false, from, to) < 0)
        return -1;
    return 0;
}

/* Whether the next collect would replay much, and blindly. */
static bool needs_probe(const struct hunt *h, uint64_t from, uint64_t to)
{
    if (from >= to || probe_of(h)->is_done || cursors_players(h->in) == 1)
        return false;
    struct range near = nearest_part(h, touched_range(h, from, to), 1);
    if (!near.size)
        return false;
    from = near.address;
    to = from + near.size;
    if (h->search->backward)
        from = max_u64(from, cursors_foothold(h->in, h->segment, to));
    return to - cursors_start_for(h->in, FOR_SEARCH, h->segment, from).count > CREW_WORTHWHILE;
}

static int note_probed(void *context, const struct touch *touch)
{
    struct probe *probe = context;
    probe->from = min_u64(probe->from, touch->done - (touch->done > 0));
    if (probe->goes_on)
        probe->to = touch->done;
    return !probe->goes_on;
}

static int run_probe(struct inspector *own, const struct errand *errand, size_t index,
                     void *context, struct error *err)
{
    (void)index;
    struct probe *probe = (struct probe *)context + (errand->segment - own->trace->segments);
    struct scan scan = {errand->segment, errand->from,       errand->to,
                        probe->ranges,   probe->range_count, note_probed,
                        probe,           FOR_SEARCH,         !probe->goes_on};
    probe->from = probe->to = errand->to;
    if (scan_run(own, &scan, err) < 0)
        return -1;
    /* A signal's frame may come before a segment's first instruction. */
    probe->to = max_u64(probe->to, errand->from + 1);
    probe->from = min_u64(probe->from, probe->unprobed);
    probe->is_done = true;
    return probe->from < probe->to;
}

static struct errand plan_probe(struct hunt *h, uint64_t from, uint64_t to)
{
    struct probe *probe = probe_of(h);
    struct range touched = touched_range(h, from, to), near = nearest_part(h, touched, 1);
    probe->unprobed = touched.address < near.address ? touched.address : UINT64_MAX;
    probe->ranges = xreallocarray(probe->ranges, h->ranges.count, sizeof *h->ranges.at);
    memcpy(probe->ranges, h->ranges.at, h->ranges.count * sizeof *h->ranges.at);
    probe->range_count = h->ranges.count;
    probe->goes_on = h->search->backward;
    return (struct errand){h->segment, FOR_SEARCH, near.address, near.address + near.size};
}

/* Probes what is left of the segment at hand, which is order[first], and those after it, until one
 * has a touch. A segment alone is left to the search itself. */
static int probe_from(struct hunt *h, size_t first, uint64_t from, uint64_t to)
{
    VEC(struct errand) errands = {0};
    int status = 0;
    for (size_t i = first; status == 0 && i < h->in->trace->segment_count; i++) {
        if (i > first)
            status = choose_counts(h, h->order[i], &from, &to);
        if (status < 0 || !needs_probe(h, from, to))
            continue;
        *VEC_PUSH(&errands) = plan_probe(h, from, to);
    }
    if (status == 0 && errands.count > 1)
        status = crew_run(h->in, errands.at, errands.count, run_probe, h->probes, h->err);
    free(errands.at);
    return status < 0 ? -1 : choose_counts(h, h->order[first], &from, &to);
}

static int search_segment(struct hunt *h, size_t index)
{
    uint64_t from, to;
    int taken = choose_counts(h, h->order[index], &from, &to);
    /* What a step looks for is usually near. */
    bool may_probe = !h->search->one_thread || h->order[index] != h->order[0];
    h->reach = 1;
    while (from < to && !taken) {
        uint64_t length = to - from;
        if (may_probe && needs_probe(h, from, to)) {
            may_probe = false;
            if (probe_from(h, index, from, to) < 0)
                return -1;
        }
        taken = collect(h, &from, &to) < 0 ? -1 : try_hits(h);
        h->in->search_done += h->reports_progress ? length - (to - from) : 0;
    }
    return taken < 0 ? -1 : 0;
}

static int nearest_first(const void *left, const void *right, void *context)
{
    const struct hunt *h = context;
    const struct trace_segment *a = *(const struct trace_segment *const *)left;
    const struct trace_segment *b = *(const struct trace_segment *const *)right;
    const struct waypoint *from = &h->search->from;
    /* All that were running at the start tie, and its own thread is the likeliest to hit. */
    bool backward = h->search->backward;
    uint64_t x = backward ? ~min_u64(segment_end_time(h->in->trace, a), from->time)
                          : max_u64(a->start_time, from->time);
    uint64_t y = backward ? ~min_u64(segment_end_time(h->in->trace, b), from->time)
                          : max_u64(b->start_time, from->time);
    if (x != y)
        return x < y ? -1 : 1;
    if ((a->thread == from->at.thread) != (b->thread == from->at.thread))
        return a->thread == from->at.thread ? -1 : 1;
    return backward ? (a < b) - (a > b) : (a > b) - (a < b);
}

/* Going forwards, all threads move on together, so that none runs far past another's hit. */
static int search_in_slices(struct hunt *h)
{
    const struct search *search = h->search;
    uint64_t end = search->until ? search->until : UINT64_MAX;
    bool is_sliced = !search->backward && !search->one_thread;
    for (uint64_t ticks = first_slice_ticks; !h->found && h->slice_end < end; ticks *= 2) {
        h->slice_start = h->slice_end;
        h->slice_end =
            is_sliced && ticks < last_slice_ticks ? min_u64(search->from.time + ticks, end) : end;
        for (size_t i = 0; i < h->in->trace->segment_count; i++)
            h->probes[i].is_done = false;
        for (size_t i = 0; i < h->in->trace->segment_count; i++)
            if (search_segment(h, i) < 0)
                return -1;
    }
    return 0;
}

int search_run(struct inspector *in, const struct search *search, struct hit *hit,
               struct waypoint *stop, struct error *err)
{
    const struct trace *trace = in->trace;
    struct hunt h = {.in = in, .search = search, .err = err};
    const struct trace_segment **order = xcalloc(trace->segment_count + 1, sizeof *order);
    for (size_t i = 0; i < trace->segment_count; i++)
        order[i] = &trace->segments[i];
    qsort_r(order, trace->segment_count, sizeof *order, nearest_first, &h);
    h.order = order;
    h.probes = xcalloc(trace->segment_count + 1, sizeof *h.probes);
    /* Testing a hit may take a search of its own, which is then part of this one's progress. */
    h.reports_progress = !in->search_total;
    if (h.reports_progress) {
        in->search_done = 0;
        in->search_total = trace->instructions;
    }
    int status = search_in_slices(&h);
    if (h.reports_progress)
        in->search_total = 0;
    for (size_t i = 0; i < trace->segment_count; i++)
        free(h.probes[i].ranges);
    free(h.probes);
    free(order);
    free(h.ranges.at);
    free(h.owners.at);
    free(h.hits.at);
    *hit = h.best;
    *stop = h.stop;
    return status < 0 ? -1 : h.found;
}

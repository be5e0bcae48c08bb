#include "replayer/debug/chronicle.h"

#include <stdatomic.h>
#include <string.h>

#include "replayer/debug/crew.h"
#include "replayer/debug/memory.h"
#include "replayer/debug/sieve.h"
#include "replayer/debug/timeline.h"

enum { MOST_BYTES = 1 << 30, CELL_BYTES = 8 };

struct collection {
    struct scan_range ranges[HISTORY_MAX_SUBJECTS];
    size_t range_count;
    struct records *by_errand;
    atomic_uint_fast64_t count, bytes;
};

struct collector {
    struct collection *collection;
    struct records *records;
};

static bool is_too_much(const struct collection *c)
{
    return c->count > HISTORY_MAX_ACCESSES || c->bytes > MOST_BYTES;
}

static bool is_same_load(const struct records *records, size_t index, const struct record *b,
                         const uint8_t *bytes)
{
    const struct record *a = &records->all.at[index];
    return !a->stores && !b->stores && a->address == b->address && a->size == b->size &&
           memcmp(records->bytes.at + a->bytes, bytes, a->size) == 0;
}

static void add_record(struct collector *c, struct record record, const uint8_t *bytes)
{
    struct records *records = c->records;
    /* Of a run of equal loads, as in a spin, the first and the last say all. */
    size_t count = records->all.count;
    if (count > 1 && is_same_load(records, count - 2, &record, bytes) &&
        is_same_load(records, count - 1, &record, bytes)) {
        records->all.at[count - 1].count = record.count;
        records->all.at[count - 1].pc = record.pc;
        return;
    }
    record.bytes = (uint32_t)records->bytes.count;
    *VEC_PUSH(&records->all) = record;
    VEC_RESERVE(&records->bytes, records->bytes.count + record.size);
    memcpy(records->bytes.at + records->bytes.count, bytes, record.size);
    records->bytes.count += record.size;
    c->collection->count++;
    c->collection->bytes += record.size;
}

static int note_access(void *context, const struct touch *touch)
{
    struct collector *c = context;
    for (size_t i = 0; touch->bytes && i < c->collection->range_count; i++) {
        struct range both = range_common(touch->range, c->collection->ranges[i].range);
        if (both.size)
            add_record(c,
                       (struct record){touch->count, touch->pc, both.address,
                                       .size = (uint32_t)both.size, .subject = (uint8_t)i,
                                       .stores = touch->kind == TOUCH_WRITE,
                                       .is_signal = touch->done == touch->count},
                       touch->bytes + (both.address - touch->range.address));
    }
    return is_too_much(c->collection);
}

static int collect_segment(struct inspector *own, const struct errand *errand, size_t index,
                           void *context, struct error *err)
{
    struct collection *all = context;
    struct scan scan = {errand->segment,
                        errand->from,
                        errand->to,
                        all->ranges,
                        all->range_count,
                        note_access,
                        &(struct collector){all, &all->by_errand[index]},
                        .user = errand->user};
    return scan_run(own, &scan, err);
}

/* `previous` is the thread's access before it in the segment, or NULL. */
static void set_times(const uint8_t *bytes, const struct timeline *timeline, struct record *r,
                      const struct record *previous)
{
    const struct point *own = r->is_signal ? NULL : timeline_made_by(timeline, r->count);
    const struct point *point = timeline_at_count(timeline, r->count);
    r->is_atomic = own && own->atomic;
    r->time = own ? own->time : point->time;
    r->after = r->stores ? point->time : timeline_fenced_at(timeline, r->count);
    r->before = timeline_visible_by(timeline, r->count + 1);
    /* A load of something new did not come from the thread's store buffer, so it was over when
     * the next time was logged. */
    if (!r->stores && previous && previous->address == r->address && previous->size == r->size &&
        memcmp(bytes + previous->bytes, bytes + r->bytes, r->size) != 0)
        r->before = point[1].time;
}

static int append_segment(struct chronicle *c, const struct trace_segment *segment,
                          const struct records *found)
{
    struct records *all = &c->records;
    const struct timeline *timeline = timeline_get(c->in, segment, c->err);
    if (!timeline || inspector_poll(c->in, 0, 0, c->err) < 0)
        return -1;
    for (struct record *r = found->all.at; r < found->all.at + found->all.count; r++) {
        r->thread = segment->thread;
        set_times(found->bytes.at, timeline, r, r > found->all.at ? r - 1 : NULL);
        *VEC_PUSH(&all->all) = *r;
        all->all.at[all->all.count - 1].bytes += all->bytes.count;
    }
    VEC_RESERVE(&all->bytes, all->bytes.count + found->bytes.count);
    memcpy(all->bytes.at + all->bytes.count, found->bytes.at, found->bytes.count);
    all->bytes.count += found->bytes.count;
    return 0;
}

static int by_time(const void *left, const void *right, void *context)
{
    const struct record *records = context;
    uint32_t a = ((const struct order_turn *)left)->access,
             b = ((const struct order_turn *)right)->access;
    if (records[a].time != records[b].time)
        return records[a].time < records[b].time ? -1 : 1;
    return (a > b) - (a < b);
}

static void free_records(struct records *records)
{
    free(records->all.at);
    free(records->bytes.at);
    *records = (struct records){0};
}

void chronicle_free(struct chronicle *c)
{
    free_records(&c->records);
    free(c->order.at);
}

int chronicle_collect(struct chronicle *c, bool reads)
{
    const struct trace *trace = c->in->trace;
    struct collection all = {.range_count = c->query->count};
    struct target targets[HISTORY_MAX_SUBJECTS];
    for (size_t i = 0; i < all.range_count; i++) {
        all.ranges[i] = (struct scan_range){c->query->subjects[i], .reads = reads, .writes = true};
        targets[i] = (struct target){all.ranges[i], .space = c->query->space};
    }
    const struct verdict *verdict = NULL;
    if (sieve_patience(c->in) == 0 &&
        sieve_ask(c->in, targets, all.range_count, &verdict, c->err) < 0)
        return -1;
    VEC(struct errand) errands = {0};
    for (const struct trace_segment *s = trace->segments;
         s < trace->segments + trace->segment_count; s++) {
        struct range whole = {s->first, s->end - s->first},
                     left = verdict_narrow(verdict, s, whole, 0);
        if (s->space == c->query->space && (left.size || !whole.size) &&
            !scan_is_ruled_out(c->in, s, all.ranges, all.range_count))
            *VEC_PUSH(&errands) =
                (struct errand){s, FOR_SEARCH, left.address, left.address + left.size};
    }
    all.by_errand = xcalloc(errands.count + 1, sizeof *all.by_errand);
    int status = crew_run(c->in, errands.at, errands.count, collect_segment, &all, c->err) < 0
                     ? -1
                     : is_too_much(&all);
    if (status == 0)
        free_records(&c->records);
    for (size_t i = 0; i < errands.count; i++) {
        if (status == 0 && all.by_errand[i].all.count)
            status = append_segment(c, errands.at[i].segment, &all.by_errand[i]);
        free_records(&all.by_errand[i]);
    }
    free(all.by_errand);
    free(errands.at);
    if (status)
        return status;
    for (c->order.count = 0; c->order.count < c->records.all.count;) {
        struct order_turn turn = {(uint32_t)c->order.count, ORDER_NONE};
        *VEC_PUSH(&c->order) = turn;
    }
    if (c->order.count)
        qsort_r(c->order.at, c->order.count, sizeof *c->order.at, by_time, c->records.all.at);
    return 0;
}

bool chronicle_has_race(const struct chronicle *c)
{
    struct map latest = {0};
    bool races = false;
    for (size_t i = 0; i < c->order.count && !races; i++) {
        const struct record *r = &c->records.all.at[c->order.at[i].access];
        unsigned unit = c->query->subjects[r->subject].size > PAGE_BYTES ? LINE_BYTES : CELL_BYTES;
        for (uint64_t at = r->address & -(uint64_t)unit; at < r->address + r->size; at += unit) {
            const struct record *other = (const struct record *)map_get(&latest, at);
            races |= other && other->thread != r->thread && other->before > r->time &&
                     !(other->is_atomic && r->is_atomic);
            map_put(&latest, at, (uintptr_t)r);
        }
    }
    map_free(&latest);
    return races;
}

/* The records as accesses to cells. */
struct division {
    struct map edges;   /* by word: a bit for each byte at which some record starts or ends */
    struct map numbers; /* by address: one more than the cell's */
    VEC(struct order_cell) cells;
    VEC(struct order_access) accesses;
    VEC(uint32_t) owners; /* the record of each */
};

static void add_edge(struct division *d, uint64_t address)
{
    if (address % CELL_BYTES)
        map_put(&d->edges, address / CELL_BYTES,
                map_get(&d->edges, address / CELL_BYTES) | 1U << address % CELL_BYTES);
}

static uint64_t cell_size(const struct division *d, uint64_t address)
{
    uint64_t edges = map_get(&d->edges, address / CELL_BYTES) | 1U << CELL_BYTES;
    return 1 + __builtin_ctzll(edges >> (address % CELL_BYTES + 1));
}

static uint32_t cell_at(struct division *d, uint64_t address)
{
    uint64_t number = map_get(&d->numbers, address);
    if (number)
        return (uint32_t)number - 1;
    *VEC_PUSH(&d->cells) = (struct order_cell){0};
    map_put(&d->numbers, address, d->cells.count);
    return (uint32_t)d->cells.count - 1;
}

static void divide_record(struct division *d, const struct records *records, uint32_t index)
{
    const struct record *r = &records->all.at[index];
    bool has_store = r->is_atomic && !r->stores && index + 1 < records->all.count &&
                     r[1].thread == r->thread && r[1].count == r->count;
    for (uint64_t at = 0; at < r->size;) {
        struct order_access a = {.after = r->after,
                                 .before = r->before,
                                 .thread = r->thread,
                                 .cell = cell_at(d, r->address + at),
                                 .stores = r->stores,
                                 .locked = r->is_atomic};
        uint64_t size = cell_size(d, r->address + at);
        memcpy(&a.value, records->bytes.at + r->bytes + at, size);
        at += size;
        a.joined = at < r->size ? r->is_atomic || r->size <= CELL_BYTES : has_store;
        *VEC_PUSH(&d->accesses) = a;
        *VEC_PUSH(&d->owners) = index;
    }
}

/* What the cells held before the first access to any, a page at a time. */
static int read_first_values(struct chronicle *c, struct division *d)
{
    const struct record *first = &c->records.all.at[c->order.at[0].access];
    struct position at = {first->thread, first->count};
    struct moment moment = moment_at(c->in, at, at);
    moment.settled_only = true;
    int status = 0;
    for (size_t s = 0; s < c->query->count; s++) {
        struct range subject = c->query->subjects[s];
        for (uint64_t page = subject.address & -(uint64_t)PAGE_BYTES;
             status == 0 && page < subject.address + subject.size; page += PAGE_BYTES) {
            struct range part = range_common(subject, (struct range){page, PAGE_BYTES});
            uint8_t bytes[PAGE_BYTES], gaps[PAGE_BYTES + CELL_BYTES] = {0};
            bool is_read = false;
            for (uint64_t i = 0; status == 0 && i < part.size; i++) {
                uint64_t number = map_get(&d->numbers, part.address + i), gap = 0;
                if (!d->cells.at || !number--)
                    continue;
                if (!is_read)
                    status = memory_read(&moment, part.address, part.size, bytes, gaps, c->err);
                is_read = true;
                memcpy(&d->cells.at[number].value, bytes + i, cell_size(d, part.address + i));
                memcpy(&gap, gaps + i, cell_size(d, part.address + i));
                d->cells.at[number].is_known = !gap;
            }
        }
    }
    moment_free(&moment);
    return status;
}

static int order_division(struct chronicle *c, struct division *d)
{
    if (read_first_values(c, d) < 0)
        return -1;
    struct order_turn *turns = xcalloc(d->accesses.count, sizeof *turns);
    size_t unexplained = order_find(d->accesses.at, (uint32_t)d->accesses.count, d->cells.at,
                                    (uint32_t)d->cells.count, turns, &c->in->order);
    c->order.count = 0;
    for (const struct order_turn *t = turns; t < turns + d->accesses.count; t++) {
        uint32_t record = d->owners.at[t->access];
        if (t->access == 0 || d->owners.at[t->access - 1] != record)
            *VEC_PUSH(&c->order) = (struct order_turn){
                record, t->passed == ORDER_NONE ? ORDER_NONE : d->owners.at[t->passed]};
    }
    free(turns);
    return unexplained != 0;
}

int chronicle_order_by_values(struct chronicle *c)
{
    const struct records *records = &c->records;
    if (!records->all.count ||
        records->all.at[0].thread == records->all.at[records->all.count - 1].thread)
        return 0;
    struct division d = {0};
    for (const struct record *r = records->all.at; r < records->all.at + records->all.count; r++) {
        add_edge(&d, r->address);
        add_edge(&d, r->address + r->size);
    }
    for (uint32_t i = 0; i < records->all.count && d.accesses.count <= HISTORY_MAX_ACCESSES; i++)
        divide_record(&d, records, i);
    int status = d.accesses.count > HISTORY_MAX_ACCESSES ? 1 : order_division(c, &d);
    map_free(&d.edges);
    map_free(&d.numbers);
    free(d.cells.at);
    free(d.accesses.at);
    free(d.owners.at);
    return status;
}

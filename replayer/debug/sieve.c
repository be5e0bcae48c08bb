#include "replayer/debug/sieve.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/search.h"

enum {
    KEPT_VERDICTS = 8,
    MOST_MARKS = 64, /* in a space: a lane tries each at every step */
};

typedef VEC(struct sift_mark) mark_vec;
typedef VEC(struct range) span_vec;

struct verdict {
    const struct trace *trace;
    mark_vec marks;  /* the question, by space */
    span_vec *spans; /* by segment, in order and apart */
};

struct sieve {
    struct sieve_request request;
    struct stock *stock; /* NULL until the first question, and once it is lost */
    bool is_lost;
    struct verdict *verdicts[KEPT_VERDICTS];
    size_t oldest;
    struct sieve_cost cost;
};

/* A question on its way to a verdict. */
struct inquest {
    struct inspector *in;
    struct verdict *verdict;
    VEC(const struct trace_segment *) segments; /* those that are worth sifting */
    VEC(struct sift_job) jobs;                  /* for their kept intervals, in turn */
    struct sift_result *results;
    struct error *err;
};

struct sieve *sieve_new(struct sieve_request request)
{
    struct sieve *sieve = xcalloc(1, sizeof *sieve);
    sieve->request = request;
    return sieve;
}

static void verdict_free(struct verdict *verdict)
{
    if (!verdict)
        return;
    for (size_t i = 0; i < verdict->trace->segment_count; i++)
        free(verdict->spans[i].at);
    free(verdict->spans);
    free(verdict->marks.at);
    free(verdict);
}

void sieve_free(struct sieve *sieve)
{
    if (!sieve)
        return;
    stock_free(sieve->stock);
    for (size_t i = 0; i < KEPT_VERDICTS; i++)
        verdict_free(sieve->verdicts[i]);
    free(sieve);
}

const struct sieve_cost *sieve_cost(const struct sieve *sieve)
{
    return &sieve->cost;
}

/* The figures are an H100's with 16 cores: see docs/speculation.md. */
double sieve_patience(const struct inspector *in)
{
    const double start_seconds = 0.5, cut_rate = 1e10, sift_rate = 2e10;
    const struct sieve *sieve = in->sieve;
    if (!sieve || sieve->is_lost)
        return INFINITY;
    if (!sieve->request.is_reserve)
        return 0;
    double size = (double)in->trace->instructions;
    return size / sift_rate + (sieve->stock ? 0 : start_seconds + size / cut_rate);
}

static void add_mark(mark_vec *marks, uint32_t space, const struct target *target, uint64_t bias)
{
    struct scan_range what = target->what;
    *VEC_PUSH(marks) = (struct sift_mark){what.range.address + bias, what.range.size, space,
                                          what.reads * SIFT_READS | what.writes * SIFT_WRITES |
                                              what.executes * SIFT_EXECUTES,
                                          target->condition};
}

/* A space that would have too many has none, and is not sifted. Nor is one that is damaged. */
static mark_vec choose_marks(struct inspector *in, const struct target *targets, size_t count)
{
    mark_vec marks = {0};
    for (uint32_t space = 1; space <= in->trace->space_count; space++) {
        size_t first = marks.count, module_count;
        struct error damage;
        const struct module *modules = symbols_modules(in->symbols, space, &module_count, &damage);
        for (const struct target *t = targets; modules && t < targets + count; t++) {
            if (t->space == space)
                add_mark(&marks, space, t, 0);
            for (size_t m = 0; !t->space && m < module_count; m++)
                if (modules[m].object == t->object)
                    add_mark(&marks, space, t, modules[m].bias);
        }
        if (marks.count - first > MOST_MARKS)
            marks.count = first;
    }
    return marks;
}

static const struct sift_mark *marks_of(const struct verdict *verdict, uint32_t space,
                                        uint32_t *count)
{
    const mark_vec *marks = &verdict->marks;
    size_t first = PARTITION_POINT(i, marks->count, marks->at[i].space < space);
    *count = PARTITION_POINT(i, marks->count, marks->at[i].space <= space) - first;
    return marks->at + first;
}

/* Not if it has no marks, or the index has ruled it out already. */
static bool is_worth_sifting(const struct inquest *q, const struct trace_segment *segment)
{
    uint32_t count;
    const struct sift_mark *marks = marks_of(q->verdict, segment->space, &count);
    for (const struct sift_mark *m = marks; m < marks + count; m++) {
        struct scan_range range = {{m->address, m->size},
                                   .reads = m->kinds & SIFT_READS,
                                   .writes = m->kinds & SIFT_WRITES,
                                   .executes = m->kinds & SIFT_EXECUTES};
        if (!scan_is_ruled_out(q->in, segment, &range, 1))
            return segment->first < segment->end;
    }
    return false;
}

static const struct stock_segment *stock_of(const struct inquest *q,
                                            const struct trace_segment *segment)
{
    return &q->in->sieve->stock->segments[segment - q->in->trace->segments];
}

static void count_stock(struct sieve *sieve)
{
    const struct stock *stock = sieve->stock;
    struct sieve_cost *cost = &sieve->cost;
    cost->cuts = stock->cuts;
    cost->bytes = stock->bytes;
    cost->intervals = cost->instructions = 0;
    for (size_t i = 0; i < stock->trace->segment_count; i++) {
        cost->intervals += stock->segments[i].intervals.count;
        cost->instructions += stock->segments[i].kept_to - stock->trace->segments[i].first;
    }
}

/* This and the next fail as stock_fill does. */
static int fill_stock(struct inquest *q)
{
    struct sieve *sieve = q->in->sieve;
    if (!sieve->stock) {
        /* Forking is cheaper before the device starts. */
        if (cursors_open_all(q->in, q->err) < 0)
            return -1;
        struct stock_device *device = sieve->request.open(q->err);
        if (!device)
            return STOCK_LOST;
        sieve->stock = stock_new(q->in->trace, device);
    }
    int status = stock_fill(sieve->stock, q->in, q->segments.at, q->segments.count, q->err);
    count_stock(sieve);
    return status;
}

static int run_jobs(struct inquest *q)
{
    struct stock_device *device = q->in->sieve->stock->device;
    for (size_t i = 0; i < q->segments.count; i++) {
        const struct stock_segment *own = stock_of(q, q->segments.at[i]);
        struct sift_job job = {.lane.program = own->program};
        job.marks = marks_of(q->verdict, q->segments.at[i]->space, &job.mark_count);
        for (size_t k = 0; k < own->intervals.count; k++) {
            job.kept = own->intervals.at[k].kept;
            job.size = own->intervals.at[k].size;
            job.lane.scratch_size = lane_scratch_size(own->intervals.at[k].line_count);
            *VEC_PUSH(&q->jobs) = job;
        }
    }
    q->results = xcalloc(q->jobs.count + 1, sizeof *q->results);
    for (size_t done = 0; done < q->jobs.count;) {
        struct stock_question rest = {q->jobs.at + done, q->jobs.count - done, q->verdict->marks.at,
                                      q->verdict->marks.count};
        ssize_t count = device->sift(device, &rest, q->results + done, q->err);
        if (count < 0)
            return STOCK_LOST;
        done += count;
        if (inspector_poll(q->in, done, q->jobs.count, q->err) < 0)
            return -1;
    }
    return 0;
}

static void add_span(span_vec *spans, const struct trace_segment *segment, uint64_t from,
                     uint64_t to)
{
    from = max_u64(from, segment->first);
    to = min_u64(to, segment->end);
    if (from < to)
        *VEC_PUSH(spans) = (struct range){from, to - from};
}

static int by_start(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* Returns how many counts they hold. */
static uint64_t join_spans(span_vec *spans)
{
    if (!spans->count)
        return 0;
    qsort(spans->at, spans->count, sizeof *spans->at, by_start);
    struct range *last = spans->at;
    uint64_t earlier = 0;
    for (const struct range *next = last + 1; next < spans->at + spans->count; next++) {
        if (next->address - last->address < last->size) {
            last->size = max_u64(last->size, next->address + next->size - last->address);
        } else {
            earlier += last->size;
            *++last = *next;
        }
    }
    spans->count = last + 1 - spans->at;
    return earlier + last->size;
}

static void judge_segment(struct inquest *q, const struct trace_segment *segment,
                          const struct sift_result *results)
{
    const struct stock_segment *own = stock_of(q, segment);
    struct sieve_cost *cost = &q->in->sieve->cost;
    span_vec *spans = &q->verdict->spans[segment - q->in->trace->segments];
    spans->count = 0;
    /* Whatever is not known reaches one instruction back, for a signal's frame at its start. */
    for (size_t i = 0; i < own->intervals.count; i++) {
        uint64_t first = own->intervals.at[i].first;
        if (results[i].is_verified)
            add_span(spans, segment, results[i].from, results[i].to);
        else
            add_span(spans, segment, first - (first > 0),
                     first + own->intervals.at[i].instructions);
        cost->unverified += !results[i].is_verified;
    }
    if (own->kept_to < segment->end)
        add_span(spans, segment, own->kept_to - (own->kept_to > 0), segment->end);
    for (const uint64_t *at = own->unnoted.at; at < own->unnoted.at + own->unnoted.count; at++)
        add_span(spans, segment, *at - (*at > 0), *at + 1);
    cost->skipped_instructions += segment->end - segment->first - join_spans(spans);
    cost->skipped_segments += !spans->count;
}

static int judge(struct inquest *q)
{
    const struct trace *trace = q->in->trace;
    struct sieve_cost *cost = &q->in->sieve->cost;
    for (size_t i = 0; i < trace->segment_count; i++) {
        add_span(&q->verdict->spans[i], &trace->segments[i], 0, UINT64_MAX);
        if (is_worth_sifting(q, &trace->segments[i]))
            *VEC_PUSH(&q->segments) = &trace->segments[i];
    }
    if (!q->segments.count)
        return 0;
    double start = clock_seconds();
    int status = fill_stock(q);
    double filled = clock_seconds();
    status = status ? status : run_jobs(q);
    cost->cut_seconds += filled - start;
    cost->sift_seconds += clock_seconds() - filled;
    if (status)
        return status;
    cost->questions++;
    const struct sift_result *results = q->results;
    for (size_t i = 0; i < q->segments.count; i++) {
        judge_segment(q, q->segments.at[i], results);
        results += stock_of(q, q->segments.at[i])->intervals.count;
    }
    return 0;
}

static const struct verdict *recall(const struct sieve *sieve, const mark_vec *marks)
{
    for (size_t i = 0; i < KEPT_VERDICTS; i++) {
        const struct verdict *verdict = sieve->verdicts[i];
        if (verdict && verdict->marks.count == marks->count &&
            memcmp(verdict->marks.at, marks->at, marks->count * sizeof *marks->at) == 0)
            return verdict;
    }
    return NULL;
}

static void give_up(struct sieve *sieve, const char *why)
{
    if (sieve->stock || !sieve->request.is_reserve)
        sieve->request.tell_loss(why);
    stock_free(sieve->stock);
    sieve->stock = NULL;
    sieve->is_lost = true;
}

int sieve_ask(struct inspector *in, const struct target *targets, size_t count,
              const struct verdict **verdict, struct error *err)
{
    struct sieve *sieve = in->sieve;
    *verdict = NULL;
    if (!sieve || sieve->is_lost)
        return 0;
    mark_vec marks = choose_marks(in, targets, count);
    if (!marks.count || (*verdict = recall(sieve, &marks))) {
        free(marks.at);
        return 0;
    }
    struct error problem;
    struct inquest q = {in, xcalloc(1, sizeof *q.verdict), .err = &problem};
    *q.verdict =
        (struct verdict){in->trace, marks, xcalloc(in->trace->segment_count + 1, sizeof(span_vec))};
    int status = judge(&q);
    free(q.segments.at);
    free(q.jobs.at);
    free(q.results);
    if (status == 0) {
        struct verdict **slot = &sieve->verdicts[sieve->oldest++ % KEPT_VERDICTS];
        verdict_free(*slot);
        *verdict = *slot = q.verdict;
        return 0;
    }
    verdict_free(q.verdict);
    if (status != STOCK_LOST)
        return error_set(err, "%s", problem.text);
    give_up(sieve, problem.text);
    return 0;
}

struct range verdict_narrow(const struct verdict *verdict, const struct trace_segment *segment,
                            struct range counts, size_t last)
{
    if (!verdict || !counts.size)
        return counts;
    const span_vec *spans = &verdict->spans[segment - verdict->trace->segments];
    const struct range *at = spans->at;
    size_t first = PARTITION_POINT(i, spans->count, at[i].address + at[i].size <= counts.address);
    size_t end = PARTITION_POINT(i, spans->count, at[i].address < counts.address + counts.size);
    if (first >= end)
        return (struct range){0};
    if (last && end - first > last)
        first = end - last;
    uint64_t from = at[first].address, to = at[end - 1].address + at[end - 1].size;
    return range_common(counts, (struct range){from, to - from});
}

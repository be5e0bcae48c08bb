#include "replayer/debug/breakpoints.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "replayer/debug/condition.h"
#include "replayer/debug/expr.h"
#include "replayer/debug/part.h"
#include "replayer/debug/sieve.h"

/* Only a change of the mappings touches more at once. */
enum { LARGEST_COMPARED = 1 << 20 };

struct breakpoint *breakpoints_add(struct breakpoints *list, struct breakpoint breakpoint)
{
    breakpoint.number = ++list->last_number;
    *VEC_PUSH(&list->all) = breakpoint;
    return &list->all.at[list->all.count - 1];
}

struct breakpoint *breakpoints_find(struct breakpoints *list, unsigned number)
{
    for (size_t i = 0; i < list->all.count; i++)
        if (list->all.at[i].number == number)
            return &list->all.at[i];
    return NULL;
}

void breakpoints_delete(struct breakpoints *list, struct breakpoint *breakpoint)
{
    free(breakpoint->text);
    free(breakpoint->condition);
    free(breakpoint->sites.all.at);
    struct breakpoint *end = list->all.at + --list->all.count;
    memmove(breakpoint, breakpoint + 1, (end - breakpoint) * sizeof *breakpoint);
}

void breakpoints_free(struct breakpoints *list)
{
    while (list->all.count)
        breakpoints_delete(list, &list->all.at[list->all.count - 1]);
    free(list->all.at);
}

struct value *breakpoint_value(struct eval *e, const struct breakpoint *watchpoint,
                               const struct hit *hit, bool as_hit, const char **path)
{
    struct range range = watchpoint->range, shown = {0};
    struct value like = {watchpoint->type, .address = range.address,
                         .bit_offset = watchpoint->bit_offset, .bit_size = watchpoint->bit_size};
    *path = "";
    if (range.size > PART_SHOWN_WHOLE) {
        range = range_common(range, hit->touch.range);
        range.size = min_u64(range.size, LARGEST_COMPARED);
        like = *part_exactly(e, &like, range, path);
    }
    uint8_t *bytes = pool_alloc(&e->pool, 2, range.size), *gaps = bytes + range.size;
    if (as_hit && hit->has_bytes)
        shown = range_common(range, hit->touch.range);
    if (shown.size < range.size &&
        memory_read(&e->view->moment, range.address, range.size, bytes, gaps, e->err) < 0)
        return NULL;
    if (shown.size) {
        memcpy(bytes + (shown.address - range.address),
               hit->bytes + (shown.address - hit->touch.range.address), shown.size);
        memset(gaps + (shown.address - range.address), GAP_NONE, shown.size);
    }
    return value_from_memory(e, &like, bytes, gaps);
}

struct run {
    struct inspector *in;
    struct error *err;
    double patience; /* what is left of sieve_patience; below 0, the search gives up */
    VEC(struct target) targets;
    VEC(struct breakpoint *) owners;
};

/* The bits of a watched byte that matter. */
static uint8_t watched_bits(const struct breakpoint *b, uint64_t address)
{
    if (!b->bit_size)
        return 0xff;
    unsigned __int128 bits = (((unsigned __int128)1 << b->bit_size) - 1) << b->bit_offset;
    return (uint8_t)(bits >> 8 * (address - b->range.address));
}

static int read_at(struct run *run, uint32_t thread, uint64_t count, struct range range,
                   uint8_t *bytes, uint8_t *gaps)
{
    struct position at = {thread, count};
    struct moment moment = moment_at(run->in, at, at);
    int status = memory_read(&moment, range.address, range.size, bytes, gaps, run->err);
    moment_free(&moment);
    return status;
}

/* Where the old value is not known, a write may have changed it. */
static int changes_value(struct run *run, const struct breakpoint *b, const struct hit *hit)
{
    struct range both = range_common(hit->touch.range, b->range);
    if (hit->touch.done == 0 || both.size > LARGEST_COMPARED)
        return 1;
    uint8_t *old = xcalloc(4, both.size), *now = old + both.size;
    uint8_t *old_gaps = now + both.size, *now_gaps = old_gaps + both.size;
    int changed = read_at(run, hit->thread, hit->touch.done - 1, both, old, old_gaps);
    if (hit->has_bytes)
        memcpy(now, hit->bytes + (both.address - hit->touch.range.address), both.size);
    else if (changed == 0)
        changed = read_at(run, hit->thread, hit->touch.done, both, now, now_gaps);
    for (size_t i = 0; changed == 0 && i < both.size; i++)
        changed =
            old_gaps[i] || now_gaps[i] || (old[i] ^ now[i]) & watched_bits(b, both.address + i);
    free(old);
    return changed;
}

void breakpoint_choose_frame(const struct breakpoint *b, struct view *view)
{
    const struct frame *top = view->frames.at;
    for (const struct code_site *site = b->sites.all.at;
         site < b->sites.all.at + b->sites.all.count; site++) {
        if (top->module && site->module->object == top->module->object &&
            site->address == top->address - top->module->bias) {
            view_hide_inlined(view, lines_inlined_at(view->in, site));
            return;
        }
    }
}

/* Returns whether it holds. One that cannot be tested holds, and sets `trouble`. */
static int test_condition(struct run *run, const struct breakpoint *b, const struct hit *hit,
                          struct error *trouble)
{
    struct position at = {hit->thread,
                          hit->touch.kind == TOUCH_EXECUTE ? hit->touch.count : hit->touch.done};
    struct view view;
    struct eval e = {.view = &view, .err = trouble};
    bool holds = true;
    int status = view_open(&view, run->in, at, at, run->err);
    if (status == 0) {
        breakpoint_choose_frame(b, &view);
        status = view_frame(&view, 0, &e.frame, run->err);
    }
    if (status > 0 && value_to_truth(&e, expr_evaluate(&e, b->condition), &holds) == 0)
        trouble->text[0] = '\0';
    pool_free(&e.pool);
    view_close(&view);
    return status < 0 || inspector_poll(run->in, 0, 0, run->err) < 0 ? -1 : holds;
}

static int accept_hit(void *context, const struct hit *hit)
{
    struct run *run = context;
    const struct breakpoint *b = run->owners.at[hit->target];
    struct error trouble;
    if (b->thread && b->thread != hit->thread)
        return 0;
    double start = clock_seconds();
    int taken = b->condition ? test_condition(run, b, hit, &trouble) : 1;
    if (!taken && run->targets.at[hit->target].condition.count &&
        (run->patience -= clock_seconds() - start) < 0)
        return -1;
    return taken > 0 && b->kind == BREAK_CHANGE ? changes_value(run, b, hit) : taken;
}

static void add_targets(struct run *run, struct breakpoint *b)
{
    struct scan_range what = {b->range, .reads = b->kind == BREAK_READ || b->kind == BREAK_ACCESS,
                              .writes = b->kind == BREAK_CHANGE || b->kind == BREAK_ACCESS,
                              .executes = b->kind == BREAK_CODE};
    for (size_t i = 0; i < max_u64(b->sites.all.count, 1); i++) {
        struct target target = {what, .space = b->space};
        if (b->sites.all.count) {
            target.what.range = (struct range){b->sites.all.at[i].address, 1};
            target.object = b->sites.all.at[i].module->object;
            target.space = 0;
        }
        if (isfinite(run->patience) && b->kind == BREAK_CODE && b->condition)
            target.condition = condition_compile(
                run->in, b->sites.all.count ? &b->sites.all.at[i] : NULL, b->condition);
        *VEC_PUSH(&run->targets) = target;
        *VEC_PUSH(&run->owners) = b;
    }
}

static int search_targets(struct run *run, struct search *course, struct breakpoint_stop *stop)
{
    if (run->patience > 0) {
        int found = search_run(run->in, course, &stop->hit, &stop->stop, run->err);
        if (found >= 0 || run->patience >= 0)
            return found;
    }
    run->patience = INFINITY;
    if (sieve_ask(run->in, course->targets, course->target_count, &course->verdict, run->err) < 0)
        return -1;
    return search_run(run->in, course, &stop->hit, &stop->stop, run->err);
}

int breakpoints_run(struct inspector *in, struct breakpoints *list, struct search course,
                    struct breakpoint_stop *stop, struct error *err)
{
    /* A step is over sooner than a question to the sieve. */
    struct run run = {in, err, .patience = course.one_thread ? INFINITY : sieve_patience(in)};
    for (size_t i = 0; i < list->all.count; i++)
        if (!list->all.at[i].is_disabled)
            add_targets(&run, &list->all.at[i]);
    course.targets = run.targets.at;
    course.target_count = run.targets.count;
    course.accept = accept_hit;
    course.context = &run;
    *stop = (struct breakpoint_stop){0};
    int found = run.targets.count ? search_targets(&run, &course, stop) : 0;
    if (found > 0) {
        stop->breakpoint = run.owners.at[stop->hit.target];
        stop->breakpoint->hits++;
        if (stop->breakpoint->condition &&
            test_condition(&run, stop->breakpoint, &stop->hit, &stop->trouble) < 0)
            found = -1;
    }
    free(run.targets.at);
    free(run.owners.at);
    return found;
}

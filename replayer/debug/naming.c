/* From an address to the name of the variable there. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "replayer/debug/location.h"
#include "replayer/debug/names.h"
#include "replayer/debug/part.h"
#include "replayer/debug/timeline.h"

enum { MOST_FRAMES = 100000 };
/* How far below its first stack pointer a thread's frames are looked for, and how far above it
 * its thread-local blocks. */
enum { STACK_REACH = 1 << 30, TLS_REACH = 1 << 20 };

struct question {
    struct range range;
    const char *name; /* the answer */
    struct part part; /* its offset is an address */
    struct pool pool;
};

/* Returns whether the variable holds the range, and if so names the part. */
static bool name_part(struct eval *e, struct question *q, const char *name,
                      const struct value *value)
{
    if (!name || !value->in_memory ||
        !range_holds((struct range){value->address, type_size(value->type)}, q->range))
        return false;
    struct range within = {q->range.address - value->address, q->range.size};
    q->part = part_leading(e, value->type, within);
    q->part.offset += value->address;
    q->name = pool_printf(&q->pool, "%s%s", name, q->part.path);
    return true;
}

static int name_static(struct eval *e, struct question *q, const struct module *module)
{
    struct image *image = symbols_module_image(e->view->in->symbols, module);
    for (size_t u = 0; u < units_count(image); u++) {
        struct unit *unit = units_get(image, u, true);
        for (size_t i = 0; i < unit->entries.count; i++) {
            Dwarf_Die *die = &unit->entries.at[i].die;
            if (unit->entries.at[i].tag != DW_TAG_variable || !die_is_static(die))
                continue;
            const struct value *value = names_static_value(e, module, die);
            if (!value)
                return -1;
            if (value->address <= q->range.address &&
                name_part(e, q, units_name(image, die), value))
                return 1;
        }
    }
    return 0;
}

static int name_global(struct eval *e, struct question *q, const struct module *module)
{
    int found = name_static(e, q, module);
    if (found)
        return found;
    struct image *image = symbols_module_image(e->view->in->symbols, module);
    const struct image_symbol *symbol = image_symbol_at(image, q->range.address - module->bias);
    if (!symbol)
        return 0;
    const char *name = image_plain_name(image, symbol->name);
    uint64_t offset = q->range.address - module->bias - symbol->address;
    q->name = offset ? pool_printf(&q->pool, "%s+%" PRIu64, name, offset) : name;
    return 1;
}

static int name_thread_local(struct eval *e, struct question *q)
{
    size_t count;
    const struct module **modules = names_modules(e, &count);
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr tls;
        uint64_t block;
        struct image *image = symbols_module_image(e->view->in->symbols, modules[i]);
        if (image_is_system_library(image, modules[i]) || !units_count(image) ||
            !image_segment(image, PT_TLS, &(size_t){0}, &tls))
            continue;
        int gap = tls_block(e->view, modules[i], &block, e->err);
        if (gap < 0)
            return -1;
        if (!gap && range_holds((struct range){block, tls.p_memsz}, q->range))
            return name_static(e, q, modules[i]);
    }
    return 0;
}

static int name_in_frame(struct eval *e, struct question *q)
{
    size_t count;
    const struct local *locals = names_locals(e, &count);
    for (size_t i = 0; i < count; i++) {
        const struct value *value = names_local_value(e, &locals[i]);
        /* One that is too large to hold when optimized out is not in memory. */
        if (value && name_part(e, q, locals[i].name, value))
            return 1;
    }
    return 0;
}

static int name_local(struct eval *e, struct question *q)
{
    uint64_t address = q->range.address, bottom = e->frame.regs[COLUMN_RSP] - RED_ZONE_BYTES;
    if (address - bottom > STACK_REACH)
        return 0;
    for (size_t level = 0; level < MOST_FRAMES; level++) {
        int found = view_frame(e->view, level, &e->frame, e->err);
        if (found <= 0 || e->frame.regs[COLUMN_RSP] - RED_ZONE_BYTES > address)
            return found < 0 ? -1 : 0;
        if (name_in_frame(e, q))
            return 1;
    }
    return 0;
}

static int name_in_thread(struct inspector *in, struct position at, struct question *q,
                          struct error *err)
{
    struct view view;
    struct eval e = {.view = &view, .err = err};
    int found = view_open(&view, in, at, at, err) < 0 ? -1 : view_frame(&view, 0, &e.frame, err);
    if (found > 0) {
        const struct module *module = view_module_at(&view, q->range.address);
        found = module ? name_global(&e, q, module) : name_thread_local(&e, q);
        if (!found && !module)
            found = name_local(&e, q);
    }
    pool_free(&e.pool);
    view_close(&view);
    return found;
}

static int first_stack_pointer(const struct trace *trace, const struct trace_segment *segment,
                               uint64_t *rsp, struct error *err)
{
    struct trace_log *log = trace_log_open(trace, segment);
    struct trace_event event;
    int got = trace_log_next(log, &event, err);
    *rsp = 0;
    if (got > 0 && event.kind == EVENT_KEYFRAME && event.size == sizeof(struct trace_regs))
        memcpy(rsp, event.bytes + offsetof(struct trace_regs, gpr[GPR_RSP]), sizeof *rsp);
    trace_log_close(log);
    return got < 0 ? -1 : 0;
}

/* Finds the live threads whose stacks begin next above the address, and next below it. */
static int find_neighbours(struct inspector *in, uint32_t space, uint64_t time, uint64_t address,
                           uint32_t threads[2], struct error *err)
{
    const struct trace *trace = in->trace;
    uint64_t above = STACK_REACH, below = TLS_REACH, top;
    for (const struct trace_segment *s = trace->segments;
         s < trace->segments + trace->segment_count; s++) {
        uint64_t ended = trace->threads[s->thread - 1].end_time;
        if (s->space != space || (s->index && s[-1].space == space) || s->start_time > time ||
            (ended && ended < time))
            continue;
        if (first_stack_pointer(trace, s, &top, err) < 0)
            return -1;
        if (top - address < above) {
            above = top - address;
            threads[0] = s->thread;
        } else if (address - top < below) {
            below = address - top;
            threads[1] = s->thread;
        }
    }
    return 0;
}

/* The other thread is somewhere between two logged times, so both ends get a say. */
static int name_in_other_thread(struct inspector *in, uint32_t thread, uint64_t time,
                                struct question *q, struct error *err)
{
    struct position early;
    if (position_at_time(in, thread, time, &early, err) < 0)
        return -1;
    const struct timeline *timeline =
        timeline_get(in, trace_segment_at(in->trace, thread, early.count), err);
    if (!timeline)
        return -1;
    const struct point *point = timeline_at_time(timeline, time);
    bool is_last = point == &timeline->points.at[timeline->points.count - 1];
    struct position late = {thread, point[!is_last].count};
    int found = name_in_thread(in, early, q, err);
    const char *first = q->name;
    if (found < 0 || late.count <= early.count + 1)
        return found;
    if (name_in_thread(in, late, q, err) < 0)
        return -1;
    return q->name && (!first || strcmp(first, q->name) == 0);
}

int inspector_variable(struct inspector *inspector, struct position at, uint64_t address,
                       size_t size, struct named_part *variable, struct error *err)
{
    struct question q = {.range = {address, size ? size : 1}};
    int found = name_in_thread(inspector, at, &q, err);
    uint64_t time = 0;
    uint32_t threads[2] = {0};
    if (!found) {
        uint32_t space = trace_segment_at(inspector->trace, at.thread, at.count)->space;
        if (position_time(inspector, at, &time, err) < 0 ||
            find_neighbours(inspector, space, time, address, threads, err) < 0)
            found = -1;
    }
    for (size_t i = 0; i < COUNT_OF(threads) && !found; i++)
        if (threads[i] && threads[i] != at.thread)
            found = name_in_other_thread(inspector, threads[i], time, &q, err);
    if (found > 0) {
        *variable = (struct named_part){.type = q.part.is_bit_field ? NULL : q.part.type,
                                        .address = q.part.offset};
        snprintf(variable->name, sizeof variable->name, "%s", q.name);
    }
    pool_free(&q.pool);
    return found;
}

int inspector_variable_name(struct inspector *inspector, struct position at, uint64_t address,
                            size_t size, char *name, size_t capacity, struct error *err)
{
    struct named_part variable;
    int found = inspector_variable(inspector, at, address, size, &variable, err);
    if (found > 0)
        snprintf(name, capacity, "%s", variable.name);
    return found;
}

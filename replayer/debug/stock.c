#include "replayer/debug/stock.h"

#include "replayer/debug/crew.h"
#include "replayer/lane_program.h"
#include "replayer/parcel.h"
#include "trace/event.h"

/* A question takes as long as one lane does, and shorter intervals would repeat more lines. A
 * lane's table of lines doubles just above 2,048. */
static const struct player_cut_limits limits = {.instructions = 65536, .lines = 1920};

struct filling {
    struct stock *stock;
    _Atomic bool is_lost;
};

struct stock *stock_new(const struct trace *trace, struct stock_device *device)
{
    struct stock *stock = xcalloc(1, sizeof *stock);
    stock->trace = trace;
    stock->device = device;
    stock->segments = xcalloc(trace->segment_count + 1, sizeof *stock->segments);
    stock->programs = xcalloc(trace->space_count + 1, sizeof(struct lane_program *));
    for (size_t i = 0; i < trace->segment_count; i++)
        stock->segments[i].kept_to = trace->segments[i].first;
    return stock;
}

void stock_free(struct stock *stock)
{
    if (!stock)
        return;
    stock->device->close(stock->device);
    for (size_t i = 0; i < stock->trace->segment_count; i++) {
        free(stock->segments[i].intervals.at);
        free(stock->segments[i].unnoted.at);
    }
    free(stock->segments);
    free(stock->programs);
    free(stock);
}

/* As the device's. */
static int keep(struct filling *f, const void *bytes, size_t size, const void **kept,
                struct error *err)
{
    struct stock *stock = f->stock;
    int status = stock->is_full ? 0 : stock->device->keep(stock->device, bytes, size, kept, err);
    if (status < 0)
        f->is_lost = true;
    else if (status == 0)
        stock->is_full = true;
    else
        stock->bytes += size;
    return status;
}

/* The space's program stays NULL if it cannot be built or kept. */
static int keep_program(struct filling *f, uint32_t space, struct error *err)
{
    struct stock *stock = f->stock;
    if (stock->programs[space - 1] || stock->is_full)
        return 0;
    struct error damage;
    struct trace_code *code = trace_code_load(stock->trace, space, &damage);
    if (!code)
        return 0;
    struct lane_program *program = lane_program_build(code, NULL, 0, LANE_TUNED, &damage);
    trace_code_free(code);
    const void *kept = NULL;
    int status = program ? keep(f, program, program->size, &kept, err) : 0;
    free(program);
    if (status > 0)
        stock->programs[space - 1] = kept;
    return status < 0 ? -1 : 0;
}

/* The cutter makes no note of the user's alterations, or of what follows the last instruction.
 * False if the log is damaged. */
static bool find_unnoted(const struct trace *trace, const struct trace_segment *segment,
                         struct stock_segment *own)
{
    struct trace_log *log = trace_log_open(trace, segment);
    struct trace_event event;
    struct error damage;
    int got;
    own->unnoted.count = 0;
    while ((got = trace_log_next(log, &event, &damage)) > 0)
        if (event.kind == EVENT_ALTER || (event.kind == EVENT_WRITE && event.count >= segment->end))
            *VEC_PUSH(&own->unnoted) = event.count;
    trace_log_close(log);
    return got == 0;
}

/* Keeps the intervals that are new: a segment whose cutting was interrupted is cut again from its
 * start. Returns 1 to go on, 0 if no more can be kept, or -1. */
static int keep_parcel(struct filling *f, const struct trace_segment *segment, const char *parcel,
                       size_t size, struct error *err)
{
    struct stock_segment *own = &f->stock->segments[segment - f->stock->trace->segments];
    const struct interval *at = parcel_next(parcel, size, NULL);
    while (at && at->first < own->kept_to)
        at = parcel_next(parcel, size, at);
    if (!at)
        return 1;
    const char *start = (const char *)at;
    const void *kept;
    int status = keep(f, start, parcel + size - start, &kept, err);
    for (; status > 0 && at; at = parcel_next(parcel, size, at)) {
        if (at->first != own->kept_to || at->instructions > segment->end - own->kept_to)
            return 0;
        *VEC_PUSH(&own->intervals) =
            (struct stock_interval){(const void *)((const char *)kept + ((const char *)at - start)),
                                    own->kept_to, at->instructions, at->size, at->line_count};
        own->kept_to += at->instructions;
    }
    return status;
}

static int cut_segment(struct filling *f, struct inspector *in, const struct trace_segment *segment,
                       struct error *err)
{
    enum { ALIGNMENT = _Alignof(struct interval), CAPACITY = CURSORS_BUFFER_BYTES - ALIGNMENT };
    struct player *player = cursors_player(in->cursors);
    char *parcel = (char *)cursors_buffer(in->cursors);
    parcel += -(uintptr_t)parcel % ALIGNMENT;
    struct error damage; /* a search that comes to it reports it */
    int cursor = player_start(player, segment, PLAYER_CUT, &damage);
    if (cursor < 0)
        return 0;
    f->stock->cuts++;
    struct player_fill fill = {0};
    int status = 1;
    while (status > 0 && !fill.done) {
        if (player_cut(player, cursor, limits, parcel, CAPACITY, &fill, &damage) < 0 ||
            !fill.size || fill.size > CAPACITY || parcel_check(parcel, fill.size, &damage) < 0)
            break;
        status = keep_parcel(f, segment, parcel, fill.size, err);
        if (status > 0 &&
            inspector_poll(in, fill.count - segment->first, segment->end - segment->first, err) < 0)
            status = -1;
    }
    player_drop(player, cursor);
    return status < 0 ? -1 : 0;
}

static int fill_segment(struct inspector *in, const struct errand *errand, size_t index,
                        void *context, struct error *err)
{
    (void)index;
    struct filling *f = context;
    struct stock_segment *own = &f->stock->segments[errand->segment - in->trace->segments];
    if (!f->stock->is_full && find_unnoted(in->trace, errand->segment, own) &&
        cut_segment(f, in, errand->segment, err) < 0)
        return -1;
    own->is_settled = true;
    return 0;
}

int stock_fill(struct stock *stock, struct inspector *in,
               const struct trace_segment *const *segments, size_t count, struct error *err)
{
    struct filling f = {.stock = stock};
    VEC(struct errand) errands = {0};
    int status = 0;
    for (size_t i = 0; status == 0 && i < count; i++) {
        const struct trace_segment *segment = segments[i];
        struct stock_segment *own = &stock->segments[segment - stock->trace->segments];
        if (own->is_settled)
            continue;
        status = inspector_poll(in, 0, 0, err) < 0 ? -1 : keep_program(&f, segment->space, err);
        if ((own->program = stock->programs[segment->space - 1]))
            *VEC_PUSH(&errands) = (struct errand){segment, FOR_INDEX, segment->first, segment->end};
        else
            own->is_settled = status == 0;
    }
    if (status == 0)
        status = crew_run(in, errands.at, errands.count, fill_segment, &f, err);
    free(errands.at);
    return f.is_lost ? STOCK_LOST : status;
}

#include "replayer/debug/walker.h"

#include "replayer/debug/timeline.h"
#include "replayer/debug/unwind.h"

enum { FIRST_TRAIL = 1 << 8, LONGEST_TRAIL = 1 << 20, MOST_FUNCTIONS = 64 };

static int note_footprint(void *context, const struct touch *touch)
{
    struct walker *w = context;
    *VEC_PUSH(&w->trail) = (struct footprint){touch->pc, touch->sp};
    return 0;
}

static int footprint_at(struct walker *w, uint64_t count, struct footprint *print)
{
    const struct trace_segment *segment = trace_segment_at(w->in->trace, w->thread, count);
    if (!w->backward || count == segment->end) {
        const struct cursor *cursor = cursor_at(w->in, FOR_POSITION, segment, count, w->err);
        if (cursor)
            *print = (struct footprint){cursor->stop.regs.rip, cursor->stop.regs.gpr[GPR_RSP]};
        return cursor ? 0 : -1;
    }
    if (count - w->trail_start >= w->trail.count) {
        static const struct scan_range all_code = {{0, UINT64_MAX}, .executes = true};
        uint64_t length = min_u64(max_u64(FIRST_TRAIL, 8 * w->trail.count), LONGEST_TRAIL);
        w->trail_start = count - min_u64(count - segment->first, length);
        w->trail.count = 0;
        struct scan scan = {segment, w->trail_start, count + 1, &all_code,
                            1,       note_footprint, w,         .user = FOR_DETAIL};
        if (scan_run(w->in, &scan, w->err) < 0)
            return -1;
    }
    if (count - w->trail_start >= w->trail.count)
        return error_set(w->err, "the trace lacks an instruction of thread %u", w->thread);
    *print = w->trail.at[count - w->trail_start];
    return 0;
}

static void decode_spot(struct spot *spot, const struct image *image)
{
    uint64_t address = spot->print.pc - spot->module->bias;
    size_t size = ZYDIS_MAX_INSTRUCTION_LENGTH;
    while (size && !image_bytes_at(image, address, size))
        size--;
    struct x86_insn insn;
    if (!size || !x86_decode(&insn, address, image_bytes_at(image, address, size), size))
        return;
    ZydisMnemonic mnemonic = insn.z.mnemonic;
    spot->length = insn.z.length;
    spot->transfer = mnemonic == ZYDIS_MNEMONIC_CALL  ? CALLS
                     : mnemonic == ZYDIS_MNEMONIC_RET ? RETURNS
                                                      : GOES_ON;
    /* That code is a move of 7 bytes and a system call. */
    spot->ends_signal =
        unwind_is_restorer(image, address - (mnemonic == ZYDIS_MNEMONIC_SYSCALL ? 7 : 0));
}

void walker_describe(const struct walker *w, struct spot *spot)
{
    struct image *image = symbols_module_image(w->in->symbols, spot->module);
    decode_spot(spot, image);
    uint64_t entry = lines_function_at(w->in, spot->module, spot->print.pc).address;
    spot->has_symbol = entry;
    spot->is_entry = entry == spot->print.pc;
    struct scopes scopes;
    units_scopes(image, spot->print.pc - spot->module->bias, &scopes);
    for (size_t i = 0; i < scopes.count; i++)
        if (i == 0 || dwarf_tag(&scopes.dies[i]) == DW_TAG_inlined_subroutine)
            spot->functions[spot->depth++] = scopes.dies[i].addr;
    spot->statement = lines_statement(w->in, spot->module, spot->print.pc);
    spot->depth -= spot->statement.strays;
    if (spot->statement.is_left_over) /* a stop there would show it in the caller's frame */
        spot->statement.place.line = 0;
}

/* Fills in a spot from its footprint. */
static int describe(struct walker *w, uint64_t count, struct spot *spot)
{
    const struct trace_segment *segment = trace_segment_at(w->in->trace, w->thread, count);
    uint64_t time;
    if (position_time(w->in, (struct position){w->thread, count}, &time, w->err) < 0)
        return -1;
    spot->module = symbols_module_at(w->in->symbols, segment->space, time, spot->print.pc);
    if (spot->module)
        walker_describe(w, spot);
    return 0;
}

int walker_spot(struct walker *w, uint64_t count, struct spot *spot)
{
    *spot = (struct spot){0};
    if (inspector_poll(w->in, 0, 0, w->err) < 0 || footprint_at(w, count, &spot->print) < 0)
        return -1;
    return describe(w, count, spot);
}

bool walker_enters_handler(const struct walker *w, uint64_t count)
{
    struct error ignored;
    const struct timeline *timeline =
        timeline_get(w->in, trace_segment_at(w->in->trace, w->thread, count), &ignored);
    return timeline && map_get(&timeline->handlers, count);
}

static struct search search_from(const struct walker *w, const struct target *targets, size_t count)
{
    return (struct search){.from = {{w->thread, w->count}, 0},
                           .backward = w->backward,
                           .one_thread = true,
                           .limit = w->backward ? 0 : w->end,
                           .targets = targets,
                           .target_count = count};
}

static int is_above(void *context, const struct hit *hit)
{
    return hit->touch.sp > *(uint64_t *)context;
}

int walker_find_frames_above(struct walker *w, uint64_t slot)
{
    struct position at = {w->thread, w->count};
    struct target targets[MOST_FUNCTIONS];
    struct view view;
    struct frame frame;
    size_t count = 0;
    int found = view_open(&view, w->in, at, at, w->err) < 0 ? -1 : 1;
    for (size_t level = 0; found > 0 && count < COUNT_OF(targets) &&
                           (found = view_frame(&view, level, &frame, w->err)) > 0;
         level++) {
        struct range code = lines_function_at(w->in, frame.module, frame.address);
        /* One that never runs above the slot would be met at each instruction, in vain. */
        uint64_t own;
        bool is_below =
            unwind_return_slot(&view, &frame, &own, &(struct error){""}) == 0 && own && own <= slot;
        if (code.address && !is_below &&
            (!count || targets[count - 1].what.range.address != code.address))
            targets[count++] =
                (struct target){{code, .executes = true}, .space = view.moment.space};
    }
    view_close(&view);
    struct search search = search_from(w, targets, count);
    search.accept = is_above;
    search.context = &slot;
    struct waypoint stop;
    if (found >= 0 &&
        (found = count ? search_run(w->in, &search, &(struct hit){0}, &stop, w->err) : 0) > 0)
        w->count = stop.at.count;
    return found;
}

struct leaving {
    struct walker *w;
    uint64_t slot;
};

/* Others read a return address too: setjmp, and the unwinder of exceptions. */
static int is_return_or_store(void *context, const struct hit *hit)
{
    const struct leaving *l = context;
    if (hit->touch.kind == TOUCH_WRITE || hit->touch.sp != l->slot)
        return hit->touch.kind == TOUCH_WRITE;
    struct spot spot = {.print = {hit->touch.pc, hit->touch.sp}};
    return describe(l->w, hit->touch.count, &spot) < 0 ? -1
                                                       : !spot.module || spot.transfer == RETURNS;
}

static int find_return_or_store(struct walker *w, uint64_t slot, struct hit *hit,
                                struct waypoint *stop)
{
    struct target target = {{{slot, 8}, .reads = !w->backward, .writes = true},
                            .space = trace_segment_at(w->in->trace, w->thread, w->count)->space};
    struct search search = search_from(w, &target, 1);
    search.accept = is_return_or_store;
    search.context = &(struct leaving){w, slot};
    return search_run(w->in, &search, hit, stop, w->err);
}

int walker_leave(struct walker *w, uint64_t slot)
{
    struct hit hit;
    struct waypoint stop;
    int found = find_return_or_store(w, slot, &hit, &stop);
    if (found < 0)
        return -1;
    if (w->backward || (found && hit.touch.kind == TOUCH_READ)) {
        w->count = found ? stop.at.count : 0;
        return found ? STEP_NEW_FRAME : STEP_AT_LIMIT;
    }
    /* It never returned. A longjmp or an exception may have landed in a frame further out. */
    uint64_t gone = found ? max_u64(hit.touch.count, w->count) : w->end;
    int landed = walker_find_frames_above(w, slot);
    if (landed == 0)
        w->count = gone;
    return landed < 0 ? -1 : landed || found ? STEP_ABANDONED : STEP_AT_LIMIT;
}

/* Returns whether the stack at a count shows a frame with its return address at `slot`, or -1. */
static int find_frame(const struct walker *w, uint64_t count, uint64_t slot, struct frame *frame)
{
    struct position at = {w->thread, count};
    struct view view;
    uint64_t own = 0;
    int found = view_open(&view, w->in, at, at, w->err) < 0 ? -1 : 1;
    for (size_t level = 0; found > 0 && own != slot; level++)
        if ((found = view_frame(&view, level, frame, w->err)) > 0 &&
            unwind_return_slot(&view, frame, &own, w->err) < 0)
            found = -1;
    view_close(&view);
    return found;
}

/* As walker_leave, but no further than `count`. If it gets there, `frame` is the one of `slot`, or
 * is zeroed where the stack does not show that. Only such a frame can have been jumped out of,
 * which is costly to rule out. */
static int leave_before(struct walker *w, uint64_t count, uint64_t slot, struct frame *frame)
{
    uint64_t end = w->end;
    w->end = count;
    int left = find_return_or_store(w, slot, &(struct hit){0}, &(struct waypoint){0});
    int stands = left ? 0 : find_frame(w, count, slot, frame);
    int outcome = left < 0 || stands < 0 ? -1 : stands ? STEP_AT_LIMIT : walker_leave(w, slot);
    if (stands > 0)
        w->count = count;
    else
        *frame = (struct frame){0};
    w->end = end;
    return outcome;
}

/* The goal is sought first, since it is usually near and the frame may last for the whole run. */
int walker_reach(struct walker *w, const struct goal *goal, size_t *target)
{
    for (struct search search = search_from(w, goal->targets, goal->count);;) {
        struct hit hit;
        struct waypoint stop;
        struct frame frame;
        int found = goal->count ? search_run(w->in, &search, &hit, &stop, w->err) : 0;
        if (found < 0)
            return -1;
        *target = found ? hit.target : 0;
        if (!goal->slot) {
            w->count = found ? stop.at.count : w->end;
            return found ? STEP_SAME_FRAME : STEP_AT_LIMIT;
        }
        if (!found)
            return walker_leave(w, goal->slot);
        int outcome = leave_before(w, stop.at.count, goal->slot, &frame);
        if (outcome != STEP_AT_LIMIT)
            return outcome;
        if (!goal->only_in_frame || frame.is_top)
            return STEP_SAME_FRAME;
        /* The rest of this call may pass the goal many times more. */
        struct walker callee = {w->in, w->err, w->thread, w->count, .end = w->end};
        if (frame.in_call && walker_leave(&callee, frame.regs[COLUMN_RSP] - 8) < 0)
            return -1;
        search.from.at.count = max_u64(w->count, callee.count - 1);
    }
}

int walker_reach_back(struct walker *w, const struct goal *goal)
{
    for (struct search search = search_from(w, goal->targets, goal->count);;) {
        struct waypoint stop;
        struct frame frame = {0};
        int found = search_run(w->in, &search, &(struct hit){0}, &stop, w->err);
        if (found <= 0 || (found = find_frame(w, stop.at.count, goal->slot, &frame)) <= 0)
            return found;
        if (frame.is_top) {
            w->count = stop.at.count;
            return 1;
        }
        struct walker callee = {w->in, w->err, w->thread, stop.at.count, w->end, .backward = true};
        if (frame.in_call && walker_leave(&callee, frame.regs[COLUMN_RSP] - 8) < 0)
            return -1;
        search.from.at.count = min_u64(callee.count + 1, stop.at.count);
    }
}

/* Going backwards, the call is usually on the trail. */
int walker_back_to_call(struct walker *w, uint64_t slot)
{
    for (uint64_t i = w->count - w->trail_start; i > 0 && i < w->trail.count; i--) {
        if (w->trail.at[i - 1].sp <= slot || w->trail.at[i].sp != slot)
            continue;
        struct spot spot;
        if (walker_spot(w, w->trail_start + i - 1, &spot) < 0)
            return -1;
        if (spot.transfer != CALLS || spot.print.sp != slot + 8)
            break;
        w->count = w->trail_start + i - 1;
        return STEP_NEW_FRAME;
    }
    return walker_leave(w, slot);
}

int walker_pass_handlers(struct walker *w, struct spot *spot)
{
    while (walker_enters_handler(w, w->count)) {
        int outcome = walker_leave(w, spot->print.sp);
        if (outcome < 0 || walker_spot(w, w->count, spot) < 0)
            return -1;
        if (outcome != STEP_NEW_FRAME)
            return outcome;
        while (spot->ends_signal && w->count < w->end)
            if (walker_spot(w, ++w->count, spot) < 0)
                return -1;
    }
    return STEP_SAME_FRAME;
}

int walker_advance(struct walker *w, struct spot *spot)
{
    if (w->count == w->end)
        return STEP_AT_LIMIT;
    return walker_spot(w, ++w->count, spot) < 0 ? -1 : walker_pass_handlers(w, spot);
}

int walker_retreat(struct walker *w, struct spot *spot)
{
    if (w->count == 0)
        return STEP_AT_LIMIT;
    if (walker_spot(w, --w->count, spot) < 0)
        return -1;
    while (spot->ends_signal) {
        int outcome = walker_leave(w, spot->print.sp - 8);
        if (outcome != STEP_NEW_FRAME || walker_spot(w, w->count, spot) < 0)
            return outcome == STEP_AT_LIMIT ? outcome : -1;
    }
    return STEP_SAME_FRAME;
}

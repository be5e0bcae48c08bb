#include "replayer/debug/step.h"

#include "replayer/debug/scan.h"
#include "replayer/debug/skip.h"
#include "replayer/debug/unwind.h"

enum {
    LONGEST_STUB = 8, /* instructions */
    LONGEST_LOOKUP = 100000,
    SLOW_STEPS = 100, /* before a line is taken for a loop */
    MOST_CALLS = 30,  /* in such a line */
    SKIP_STEPS = 500, /* before it pays to look at all the code of the function */
};

static bool has_source(const struct walker *w, const struct spot *spot)
{
    return spot->depth && !image_is_system_library(
                              symbols_module_image(w->in->symbols, spot->module), spot->module);
}

/* Whether `spot` lies in the function, real or inlined, that `frame` lies in at `depth`. */
static bool is_within(const struct spot *spot, const struct spot *frame, size_t depth)
{
    return depth && spot->depth >= depth &&
           spot->functions[depth - 1] == frame->functions[depth - 1];
}

static bool is_same_line(const struct spot *a, const struct spot *b)
{
    return a->statement.place.line == b->statement.place.line && a->depth == b->depth &&
           a->statement.place.file == b->statement.place.file;
}

/* Just after a call: goes on through the linker's stubs to the function itself. */
static int pass_stubs(struct walker *w, struct spot *spot)
{
    uint64_t sp = spot->print.sp;
    int outcome = STEP_SAME_FRAME, steps = 0;
    for (; outcome == STEP_SAME_FRAME && spot->module && !spot->depth; steps++) {
        if (spot->has_symbol)
            break;
        if (steps == LONGEST_STUB || spot->transfer != GOES_ON)
            return outcome;
        const struct module *module = spot->module;
        outcome = walker_advance(w, spot);
        if (spot->module != module)
            break;
    }
    /* The loader's lookup starts with two words pushed, and drops them just before it jumps. */
    if (outcome != STEP_SAME_FRAME || spot->print.sp != sp - 16)
        return outcome;
    for (steps = 0; outcome == STEP_SAME_FRAME && spot->print.sp < sp && steps < LONGEST_LOOKUP;
         steps++)
        outcome = walker_advance(w, spot);
    return outcome == STEP_SAME_FRAME ? walker_advance(w, spot) : outcome;
}

static int pass_prologue(struct walker *w, struct spot *spot)
{
    uint64_t entry = spot->print.pc, body = lines_after_prologue(w->in, spot->module, entry);
    while (spot->print.pc - entry < body - entry && spot->transfer == GOES_ON) {
        int outcome = walker_advance(w, spot);
        if (outcome != STEP_SAME_FRAME)
            return outcome;
    }
    return STEP_NEW_FRAME;
}

/* Just after a call. Returns STEP_NEW_FRAME if it stops in the callee. */
static int follow_call(struct walker *w, struct spot *spot, uint64_t slot, bool into)
{
    int outcome = into ? pass_stubs(w, spot) : STEP_SAME_FRAME;
    if (outcome != STEP_SAME_FRAME)
        return outcome;
    if (into && has_source(w, spot))
        return pass_prologue(w, spot);
    outcome = walker_leave(w, slot);
    if (outcome < 0 || walker_spot(w, w->count, spot) < 0)
        return -1;
    return outcome == STEP_NEW_FRAME ? walker_pass_handlers(w, spot) : outcome;
}

static int note_first(void *context, const struct touch *touch)
{
    *(uint64_t *)context = touch->count;
    return 1;
}

/* Runs at full speed through a loop within one line, up to its next call or its exit. */
static int run_through_line(struct walker *w, struct spot *spot)
{
    const struct image *image = symbols_module_image(w->in->symbols, spot->module);
    struct range code = spot->statement.code;
    struct scan_range stops[MOST_CALLS + 2] = {
        {{0, code.address}, .executes = true},
        {{code.address + code.size, ~(code.address + code.size)}, .executes = true}};
    size_t count = 2;
    const uint8_t *bytes = image_bytes_at(image, code.address - spot->module->bias, code.size);
    struct x86_insn insn;
    for (uint64_t at = 0; at < code.size; at += insn.z.length) {
        if (!bytes || count == COUNT_OF(stops) || !x86_decode(&insn, 0, bytes + at, code.size - at))
            return walker_advance(w, spot);
        if (insn.z.mnemonic == ZYDIS_MNEMONIC_CALL || insn.z.mnemonic == ZYDIS_MNEMONIC_RET)
            stops[count++] = (struct scan_range){{code.address + at, 1}, .executes = true};
    }
    const struct trace_segment *segment = trace_segment_at(w->in->trace, w->thread, w->count);
    uint64_t reached = segment->end;
    struct scan scan = {segment,    w->count + 1, segment->end, stops, count,
                        note_first, &reached,     FOR_POSITION, true};
    if (w->count == w->end)
        return STEP_AT_LIMIT;
    if (scan_run(w->in, &scan, w->err) < 0 || walker_spot(w, w->count = reached, spot) < 0)
        return -1;
    return walker_pass_handlers(w, spot);
}

/* Makes a spot in an inlined call one of its caller at `depth`, on the line of the call, which
 * starts where the call is entered. */
static void fold(const struct walker *w, struct spot *spot, size_t depth)
{
    Dwarf_Die call;
    uint64_t entry;
    Dwarf *dwarf = image_dwarf(symbols_module_image(w->in->symbols, spot->module));
    struct place places[SCOPES_MAX];
    spot->folded = spot->depth + spot->statement.strays - depth;
    size_t count =
        symbols_places(w->in->symbols, spot->module, spot->print.pc, places, spot->folded + 1);
    spot->statement.place = places[count - 1];
    spot->statement.starts = dwarf_die_addr_die(dwarf, spot->functions[depth], &call) &&
                             die_entry_address(&call, &entry) &&
                             entry + spot->module->bias == spot->print.pc;
    spot->depth = depth;
}

/* Whether another line of the same frame starts here, with an inlined call. */
static bool starts_with_call(struct walker *w, const struct spot *line, struct spot spot)
{
    if (!is_within(&spot, line, line->depth) || spot.depth == line->depth)
        return false;
    fold(w, &spot, line->depth);
    w->hidden = spot.statement.starts && !is_same_line(&spot, line) ? spot.folded : 0;
    return w->hidden;
}

/* Where a walk begins, as the user sees it. */
static struct spot as_shown(struct walker *w, struct spot spot)
{
    if (w->hidden && w->hidden < spot.depth)
        fold(w, &spot, spot.depth - w->hidden);
    w->hidden = 0;
    return spot;
}

/* Whether a step that began on the line of `line` ends here. It may take up another line. */
static bool ends_step(struct spot *line, const struct spot *spot, bool into, bool *moved)
{
    if (spot->ends_signal)
        return false;
    if (!spot->depth)
        return true;
    bool within = is_within(spot, line, line->depth);
    if ((within && spot->depth > line->depth && !into) || !spot->statement.place.line)
        return false;
    *moved |= !within;
    if (spot->statement.starts && !(within && is_same_line(spot, line))) {
        *moved |= spot->depth != line->depth;
        return true;
    }
    if (!within || (spot->statement.is_marked && spot->depth == line->depth))
        *line = *spot;
    return false;
}

/* Counts a slow step, and returns whether it is time to skip from here. */
static bool is_skip_due(unsigned *slow_steps, const struct spot *spot)
{
    if (++*slow_steps < SKIP_STEPS || spot->transfer != GOES_ON)
        return false;
    *slow_steps = 0;
    return true;
}

static bool is_dull_ahead(const struct walker *w, const void *step, struct spot spot)
{
    const struct spot *line = step;
    struct spot later = *line;
    struct walker trial = *w;
    bool moved = false;
    return !starts_with_call(&trial, line, spot) && !ends_step(&later, &spot, false, &moved) &&
           !moved && is_same_line(&later, line);
}

/* Goes on from `spot` with a step that began on the line of `line`. */
static int finish_step(struct walker *w, struct spot line, struct spot spot, bool into, bool moved)
{
    for (unsigned steps = 1, slow_steps = 0;; steps++) {
        enum transfer transfer = spot.transfer;
        uint64_t sp = spot.print.sp;
        void *function = spot.functions[0];
        bool loops = steps % SLOW_STEPS == 0 && transfer == GOES_ON && spot.statement.place.line;
        bool skips = !into && line.depth && is_skip_due(&slow_steps, &spot);
        int outcome = skips   ? skip_dull_code(w, &spot, is_dull_ahead, &line)
                      : loops ? run_through_line(w, &spot)
                              : walker_advance(w, &spot);
        if (skips && outcome == STEP_NEW_FRAME)
            outcome = STEP_ABANDONED;
        /* A jump to another function is a call that returns to this one's caller. */
        bool jumps_away = transfer == GOES_ON && function && spot.functions[0] != function;
        if (outcome == STEP_SAME_FRAME && (transfer == CALLS || jumps_away))
            outcome = follow_call(w, &spot, jumps_away ? spot.print.sp : sp - 8, into);
        if (outcome != STEP_SAME_FRAME && outcome != STEP_ABANDONED)
            return outcome;
        if (transfer == RETURNS || jumps_away || outcome == STEP_ABANDONED) {
            moved = true;
            line.depth = 0;
        }
        if (starts_with_call(w, &line, spot) || ends_step(&line, &spot, into, &moved))
            return moved || !spot.depth ? STEP_NEW_FRAME : STEP_SAME_FRAME;
    }
}

static int step_forward(struct walker *w, bool into)
{
    struct spot spot;
    if (walker_spot(w, w->count, &spot) < 0)
        return -1;
    return finish_step(w, as_shown(w, spot), spot, into, false);
}

/* Passes the instructions before this one that are plainly of the same line. */
static void retreat_through_line(struct walker *w, struct spot *spot)
{
    struct range code = spot->statement.code;
    for (uint64_t i = w->count - w->trail_start; i > 1 && i < w->trail.count; i--) {
        const struct footprint *two = &w->trail.at[i - 2];
        if (two[0].pc - code.address >= code.size || two[1].pc - code.address >= code.size ||
            two[0].sp != spot->print.sp || two[1].sp != spot->print.sp)
            break;
        w->count--;
        spot->statement.starts = false;
    }
}

/* Just after a retreat from `later`: if that led into a callee, goes back to its call. */
static int back_over_call(struct walker *w, struct spot *spot, const struct spot *later)
{
    bool jumped = spot->transfer == GOES_ON && spot->functions[0] != later->functions[0] &&
                  !has_source(w, spot) && !walker_enters_handler(w, w->count + 1);
    if (spot->transfer != RETURNS && !jumped)
        return STEP_SAME_FRAME;
    uint64_t count = w->count;
    /* A jump to a function's entry is from a linker's stub, which is part of the call. */
    if (!jumped || later->is_entry) {
        int outcome = walker_back_to_call(w, jumped ? later->print.sp : spot->print.sp);
        if (outcome != STEP_NEW_FRAME || walker_spot(w, w->count, spot) < 0)
            return outcome == STEP_AT_LIMIT ? outcome : -1;
        if (spot->transfer == CALLS || !spot->module)
            return STEP_SAME_FRAME;
    }
    /* Control came from longjmp, or with an exception. */
    w->count = count + 1;
    int found = walker_find_frames_above(w, later->print.sp - 1);
    w->count -= found == 0;
    return found < 0 || walker_spot(w, w->count, spot) < 0 ? -1 : STEP_SAME_FRAME;
}

static bool is_dull_behind(const struct walker *w, const void *step, struct spot spot)
{
    const struct spot *line = step;
    if (!is_within(&spot, line, line->depth))
        return false;
    if (spot.depth > line->depth)
        fold(w, &spot, line->depth);
    return !spot.statement.place.line || is_same_line(&spot, line);
}

/* Back over the rest of a long line, to its first start, or else to just after its entry. */
static int skip_back(struct walker *w, struct spot *spot, const struct spot *line)
{
    uint64_t from = w->count;
    if (skip_dull_code(w, spot, is_dull_behind, line) < 0)
        return -1;
    for (uint64_t last = min_u64(from, w->count + SKIP_STEPS / 2);;) {
        if (spot->depth > line->depth)
            fold(w, spot, line->depth);
        if (w->count >= last || spot->transfer != GOES_ON ||
            walker_enters_handler(w, w->count + 1) ||
            (spot->statement.starts && is_same_line(spot, line)))
            return 0;
        if (walker_spot(w, ++w->count, spot) < 0)
            return -1;
    }
}

static int step_backward(struct walker *w, bool into)
{
    struct spot frame, line = {0}, spot, later;
    if (walker_spot(w, w->count, &spot) < 0)
        return -1;
    frame = as_shown(w, spot);
    /* The earliest start of the line so far, which other code may yet precede. */
    uint64_t start = 0;
    size_t start_folded = 0;
    bool moved = false, has_line = false;
    for (unsigned slow_steps = 0;;) {
        if (!into && line.depth && line.depth == frame.depth && is_same_line(&spot, &line) &&
            is_skip_due(&slow_steps, &spot) && skip_back(w, &spot, &line) < 0)
            return -1;
        later = spot;
        uint64_t count = w->count;
        if (line.depth && is_same_line(&later, &line) && later.statement.starts) {
            has_line = true;
            start = count;
            start_folded = later.folded;
        }
        int outcome = walker_retreat(w, &spot);
        if (outcome != STEP_SAME_FRAME)
            return outcome;
        bool enters = spot.transfer == RETURNS && into && has_source(w, &spot);
        if (!enters && (outcome = back_over_call(w, &spot, &later)) != STEP_SAME_FRAME)
            return outcome;
        bool leaves = (spot.transfer == CALLS && spot.print.sp > later.print.sp) ||
                      !is_within(&spot, &frame, frame.depth) || walker_enters_handler(w, count);
        bool is_inlined = !leaves && !enters && spot.depth > frame.depth;
        if (is_inlined && !into)
            fold(w, &spot, frame.depth);
        if (has_line && (leaves || enters || (is_inlined && into) ||
                         (spot.statement.place.line && !is_same_line(&spot, &line)))) {
            w->hidden = start_folded;
            w->count = start;
            return moved ? STEP_NEW_FRAME : STEP_SAME_FRAME;
        }
        if (!spot.depth && spot.transfer == CALLS)
            return STEP_NEW_FRAME;
        if (leaves || enters || (is_inlined && into)) {
            moved = true;
            frame = spot;
        }
        if (spot.depth == frame.depth && spot.statement.place.line) {
            line = spot;
            retreat_through_line(w, &spot);
        }
    }
}

static struct walker walker_at(const struct view *view, bool backward, struct error *err)
{
    return (struct walker){view->in,
                           err,
                           view->at.thread,
                           view->at.count,
                           trace_thread_instructions(view->in->trace, view->at.thread),
                           .backward = backward};
}

static int walker_end(struct walker *w, int outcome, uint64_t *count)
{
    *count = w->count;
    free(w->trail.at);
    return outcome;
}

static bool is_dull_within(const struct walker *w __attribute__((unused)), const void *step,
                           struct spot spot)
{
    const struct spot *call = step;
    return is_within(&spot, call, call->depth);
}

/* The frame is inlined, so only its instructions tell when it is left. */
static int leave_inlined(struct walker *w, const struct frame *frame)
{
    struct spot start, spot;
    if (walker_spot(w, w->count, &start) < 0)
        return -1;
    spot = start;
    start.depth -= min_u64(frame->inlined_here, start.depth);
    for (unsigned slow_steps = 0; is_within(&spot, &start, start.depth);) {
        if (is_skip_due(&slow_steps, &spot)) {
            int outcome = skip_dull_code(w, &spot, is_dull_within, &start);
            if (outcome != STEP_SAME_FRAME)
                return outcome;
            continue;
        }
        struct spot before = spot;
        int outcome = w->backward ? walker_retreat(w, &spot) : walker_advance(w, &spot);
        if (outcome == STEP_SAME_FRAME && !w->backward && before.transfer == CALLS)
            outcome = follow_call(w, &spot, before.print.sp - 8, false);
        if (outcome == STEP_SAME_FRAME && w->backward)
            outcome = back_over_call(w, &spot, &before);
        if (outcome != STEP_SAME_FRAME)
            return outcome;
    }
    return STEP_NEW_FRAME;
}

static int find_return_slot(struct view *view, const struct frame *frame, uint64_t *slot,
                            struct error *err)
{
    if (unwind_return_slot(view, frame, slot, err) < 0)
        return -1;
    return *slot ? 0 : error_set(err, "cannot tell where this frame returns to");
}

int step_out_of(struct view *view, const struct frame *frame, bool backward, uint64_t *count,
                struct error *err)
{
    struct walker w = walker_at(view, backward, err);
    uint64_t slot;
    if (!frame->place.inlined)
        return walker_end(
            &w, find_return_slot(view, frame, &slot, err) < 0 ? -1 : walker_leave(&w, slot), count);
    int outcome = STEP_NEW_FRAME;
    if (!frame->is_top)
        outcome = walker_leave(&w, frame->regs[COLUMN_RSP] - 8);
    return walker_end(&w, outcome == STEP_NEW_FRAME ? leave_inlined(&w, frame) : outcome, count);
}

static size_t hidden_calls(const struct view *view, const struct frame *top)
{
    size_t strays = lines_statement(view->in, top->module, top->address).strays;
    return view->hidden - min_u64(view->hidden, strays);
}

int step_line(struct view *view, bool into, bool backward, uint64_t *count, size_t *hidden,
              struct error *err)
{
    struct walker w = walker_at(view, backward, err);
    struct frame top;
    *hidden = 0;
    if (view_frame(view, 0, &top, err) < 0)
        return -1;
    if (!top.place.file && backward && !w.count)
        return walker_end(&w, STEP_AT_LIMIT, count);
    if (!top.place.file) {
        uint64_t above;
        if (unwind_frame_address(view, &top, &above, err) > 0)
            return error_set(err, "this code has no lines, and no caller to step out to; "
                                  "\"start\" goes to main, and \"stepi\" by instructions");
        return step_out_of(view, &top, backward, count, err);
    }
    w.hidden = hidden_calls(view, &top);
    int outcome = STEP_NEW_FRAME;
    if (w.hidden && into && !backward)
        w.hidden--;
    else
        outcome = backward ? step_backward(&w, into) : step_forward(&w, into);
    *hidden = w.hidden;
    return walker_end(&w, outcome, count);
}

/* From a line that jumps back: to the code above it, and on to the start of a line. */
static int leave_loop(struct walker *w, const struct goal *goal, struct spot line)
{
    struct spot spot;
    int outcome = walker_reach(w, goal, &(size_t){0});
    if (outcome < 0 || outcome == STEP_AT_LIMIT)
        return outcome;
    if (walker_spot(w, w->count, &spot) < 0)
        return -1;
    bool moved = outcome != STEP_SAME_FRAME;
    line.depth = moved ? 0 : line.depth;
    if (starts_with_call(w, &line, spot) || ends_step(&line, &spot, false, &moved))
        return moved || !spot.depth ? STEP_NEW_FRAME : STEP_SAME_FRAME;
    return finish_step(w, line, spot, false, moved);
}

int step_until(struct view *view, uint64_t *count, size_t *hidden, struct error *err)
{
    int outcome = step_line(view, false, false, count, hidden, err);
    struct walker w = walker_at(view, false, err);
    struct spot start, next;
    struct frame top;
    if (outcome < 0 || outcome == STEP_AT_LIMIT)
        return outcome;
    if (walker_spot(&w, *count, &next) < 0 || walker_spot(&w, w.count, &start) < 0 ||
        view_frame(view, 0, &top, err) < 0)
        return -1;
    struct range function = lines_function_at(w.in, start.module, start.print.pc);
    uint64_t above = start.statement.code.address + start.statement.code.size;
    if (!start.depth || !function.address || next.print.pc < function.address ||
        next.print.pc >= above)
        return outcome;
    uint64_t end = max_u64(function.address + function.size, above);
    struct target rest = {{{above, end - above}, .executes = true}, .space = view->moment.space};
    struct goal goal = {&rest, end > above, .only_in_frame = true};
    if (find_return_slot(view, &top, &goal.slot, err) < 0)
        return -1;
    w.hidden = hidden_calls(view, &top);
    outcome = leave_loop(&w, &goal, as_shown(&w, start));
    *hidden = w.hidden;
    return walker_end(&w, outcome, count);
}

int step_to_sites(struct view *view, const struct frame *frame, const struct code_sites *sites,
                  bool only_in_frame, uint64_t *count, size_t *hidden, struct error *err)
{
    struct walker w = walker_at(view, false, err);
    struct target *targets = xcalloc(sites->all.count, sizeof *targets);
    for (size_t i = 0; i < sites->all.count; i++)
        targets[i] = (struct target){{{sites->all.at[i].address, 1}, .executes = true},
                                     .object = sites->all.at[i].module->object};
    struct goal goal = {targets, sites->all.count, .only_in_frame = only_in_frame};
    size_t reached = 0;
    int outcome = unwind_return_slot(view, frame, &goal.slot, err) < 0
                      ? -1
                      : walker_reach(&w, &goal, &reached);
    free(targets);
    *hidden = outcome == STEP_SAME_FRAME ? lines_inlined_at(w.in, &sites->all.at[reached]) : 0;
    return walker_end(&w, outcome == STEP_SAME_FRAME ? STEP_NEW_FRAME : outcome, count);
}

int step_over_instruction(struct view *view, bool backward, uint64_t *count, struct error *err)
{
    struct walker w = walker_at(view, backward, err);
    struct spot spot;
    if (walker_spot(&w, w.count, &spot) < 0)
        return walker_end(&w, -1, count);
    bool calls = spot.transfer == CALLS;
    uint64_t sp = spot.print.sp;
    int outcome = backward ? walker_retreat(&w, &spot) : walker_advance(&w, &spot);
    if (outcome == STEP_SAME_FRAME && !backward && calls)
        outcome = follow_call(&w, &spot, sp - 8, false);
    else if (outcome == STEP_SAME_FRAME && backward && spot.transfer == RETURNS)
        outcome = walker_back_to_call(&w, spot.print.sp);
    return walker_end(&w, outcome == STEP_NEW_FRAME ? STEP_SAME_FRAME : outcome, count);
}

int step_out_of_code(struct view *view, struct range code, bool backward, uint64_t *count,
                     struct error *err)
{
    struct walker w = walker_at(view, backward, err);
    struct spot spot;
    int outcome = backward ? walker_retreat(&w, &spot) : walker_advance(&w, &spot);
    for (unsigned steps = 1; outcome == STEP_SAME_FRAME && spot.print.pc - code.address < code.size;
         steps++) {
        spot.statement.code = code;
        outcome = backward ? walker_retreat(&w, &spot)
                  : steps % SLOW_STEPS == 0 && spot.transfer == GOES_ON && spot.module
                      ? run_through_line(&w, &spot)
                      : walker_advance(&w, &spot);
    }
    return walker_end(&w, outcome, count);
}

int step_past_prologue(struct view *view, uint64_t *count, struct error *err)
{
    struct walker w = walker_at(view, false, err);
    struct spot spot;
    return walker_end(&w, walker_spot(&w, w.count, &spot) < 0 ? -1 : pass_prologue(&w, &spot),
                      count);
}

#include "replayer/debug/skip.h"

#include "replayer/debug/unwind.h"

typedef VEC(struct target) targets;

static void add_target(targets *list, uint32_t space, struct range code)
{
    struct range *last = list->count ? &list->at[list->count - 1].what.range : NULL;
    if (last && last->address + last->size == code.address)
        last->size += code.size;
    else
        *VEC_PUSH(list) = (struct target){{code, .executes = true}, .space = space};
}

/* The function's entry and returns are among them, so that no search runs far out of the frame. */
static int find_targets(const struct walker *w, const struct spot *here, skip_test *is_dull,
                        const void *step, targets *list)
{
    const struct module *module = here->module;
    uint32_t space = trace_segment_at(w->in->trace, w->thread, w->count)->space;
    Dwarf *dwarf = image_dwarf(symbols_module_image(w->in->symbols, module));
    Dwarf_Die function;
    Dwarf_Addr base, at, end;
    if (!dwarf_die_addr_die(dwarf, here->functions[0], &function))
        return 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(&function, next, &base, &at, &end)) > 0;)
        for (uint64_t start = at, size; at < end; at += size) {
            struct spot spot = {.print.pc = at + module->bias, .module = module};
            if (inspector_poll(w->in, 0, 0, w->err) < 0)
                return -1;
            walker_describe(w, &spot);
            size = spot.length ? spot.length : end - at;
            if (!spot.length || at == start || spot.transfer == RETURNS || !is_dull(w, step, spot))
                add_target(list, space, (struct range){spot.print.pc, size});
        }
    return 0;
}

/* Leaves it 0 where the stack does not tell. */
static int find_slot(const struct walker *w, uint64_t *slot)
{
    struct position at = {w->thread, w->count};
    struct view view;
    int status = view_open(&view, w->in, at, at, w->err) < 0
                     ? -1
                     : unwind_return_slot(&view, view.frames.at, slot, w->err);
    view_close(&view);
    return status;
}

static int skip_forward(struct walker *w, struct spot *spot, const struct goal *goal)
{
    int outcome = walker_reach(w, goal, &(size_t){0});
    return outcome < 0 || walker_spot(w, w->count, spot) < 0 ? -1 : outcome;
}

static int skip_backward(struct walker *w, struct spot *spot, const struct goal *goal)
{
    uint64_t start = w->count;
    int found = walker_reach_back(w, goal);
    if (found <= 0)
        return found < 0 ? -1 : STEP_SAME_FRAME;
    struct walker ahead = {w->in, w->err, w->thread, w->count, w->end, .backward = false};
    if (walker_spot(&ahead, ahead.count, spot) < 0)
        return -1;
    bool calls = spot->transfer == CALLS;
    uint64_t slot = spot->print.sp - 8;
    int outcome = walker_advance(&ahead, spot);
    if (calls && outcome == STEP_SAME_FRAME)
        outcome = walker_leave(&ahead, slot);
    /* After a jump out of the callee, only the slow way finds the place. */
    w->count = outcome > STEP_NEW_FRAME ? start : min_u64(ahead.count, start);
    return outcome < 0 || walker_spot(w, w->count, spot) < 0 ? -1 : STEP_SAME_FRAME;
}

static bool is_among(const targets *list, uint64_t pc)
{
    for (size_t i = 0; i < list->count; i++)
        if (pc - list->at[i].what.range.address < list->at[i].what.range.size)
            return true;
    return false;
}

int skip_dull_code(struct walker *w, struct spot *spot, skip_test *is_dull, const void *step)
{
    struct goal goal = {.only_in_frame = true};
    targets list = {0};
    int outcome = STEP_SAME_FRAME;
    if (spot->depth && (find_slot(w, &goal.slot) < 0 ||
                        (goal.slot && find_targets(w, spot, is_dull, step, &list) < 0)))
        outcome = -1;
    goal.targets = list.at;
    goal.count = list.count;
    if (outcome == STEP_SAME_FRAME && goal.count && !is_among(&list, spot->print.pc))
        outcome = (w->backward ? skip_backward : skip_forward)(w, spot, &goal);
    free(list.at);
    return outcome;
}

/* One step back of a slice: data, control and source lines. See slicer.h. */
#include <string.h>

#include "replayer/flow/slicer.h"

static void add_lines(struct slicer *s, uint32_t number)
{
    while (s->lines.count < number) {
        const struct place *place = &walk_lines(s->walk)->all.at[s->lines.count].place;
        struct slicer_line *line = VEC_PUSH(&s->lines);
        *line = (struct slicer_line){0};
        for (size_t i = 0; i < s->prunes.count; i++) {
            const struct slice_prune *p = &s->prunes.at[i].given;
            line->is_pruned |=
                p->file && place->file && p->line == place->line && !strcmp(p->file, place->file);
        }
    }
}

static inline struct slicer_line *line_numbered(struct slicer *s, uint32_t number)
{
    if (s->lines.count < number)
        add_lines(s, number);
    return &s->lines.at[number - 1];
}

bool slicer_is_muted(struct slicer *s, const struct site *site)
{
    if (!s->prunes.count)
        return false;
    return site->line ? line_numbered(s, site->line)->is_pruned : s->thread->frame.is_muted;
}

static inline bool is_quiet(const struct slicer *s, const struct site *site)
{
    return site->is_runtime || s->thread->frame.is_quiet || s->request->copies_only;
}

/* A library that keeps its own books passes values on, but its caller has no part in them. An
 * allocator is another matter, since it clears and copies the caller's data. */
static inline bool keeps_books(const struct slicer *s, const struct site *site)
{
    return is_quiet(s, site) && !site->is_user && !s->thread->frame.allocates &&
           !s->request->copies_only;
}

static struct position position_of(const struct slicer *s, const struct move *move)
{
    return (struct position){s->stride.thread, stride_count(&s->stride, move)};
}

/* Returns its index, or SIZE_MAX if it is only counted. */
static size_t add_instance(struct slicer *s, enum slice_kind kind, const struct site *site,
                           const struct move *move, bool is_kept)
{
    struct slice *slice = s->slice;
    struct slicer_line *line = line_numbered(s, site->line);
    if (!line->index) {
        const struct source_line *source = &walk_lines(s->walk)->all.at[site->line - 1];
        *VEC_PUSH(&slice->lines) = (struct slice_line){source->module, source->place, {0}};
        line->index = slice->lines.count;
    }
    if (slice->lines.at[line->index - 1].counts[kind]++ >= s->request->instances_a_line && !is_kept)
        return SIZE_MAX;
    *VEC_PUSH(&slice->instances) =
        (struct slice_instance){kind, position_of(s, move), site->address, line->index - 1};
    return slice->instances.count - 1;
}

void slicer_end_statement(struct slicer *s)
{
    struct slicer_frame *frame = &s->thread->frame;
    if (frame->in_slice && frame->instance != SIZE_MAX) {
        s->slice->instances.at[frame->instance].at.count = frame->count;
        s->slice->instances.at[frame->instance].pc = frame->pc;
    }
    frame->in_slice = false;
}

/* A source belongs to the first statement of its thread that the walk then marks. */
static void claim_sources(struct slicer *s, const struct site *site, const struct move *move)
{
    struct slicer_frame *frame = &s->thread->frame;
    for (size_t i = 0; i < s->slice->sources.count; i++) {
        struct slice_source *source = &s->slice->sources.at[i];
        if (source->instance != SIZE_MAX || source->kind == SOURCE_ALTERED ||
            source->at.thread != s->stride.thread)
            continue;
        if (frame->instance == SIZE_MAX) {
            s->slice->lines.at[line_numbered(s, site->line)->index - 1].counts[SLICE_STATEMENT]--;
            frame->instance = add_instance(s, SLICE_STATEMENT, site, move, true);
        }
        source->instance = frame->instance;
    }
    s->thread->pending = 0;
}

static inline void set_pending(struct slicer_thread *t)
{
    t->pending = t->callers.count + 1;
    if (!++t->epoch && t->seen.count)
        memset(t->seen.at, 0xff, t->seen.count * sizeof *t->seen.at);
}

void slicer_mark(struct slicer *s, const struct site *site, const struct move *move)
{
    struct slicer_frame *frame = &s->thread->frame;
    set_pending(s->thread);
    if (!site->line)
        return;
    if (!frame->in_slice) {
        struct slicer_line *line = line_numbered(s, site->line);
        if (line->lap != frame->lap || !line->index || s->request->copies_only)
            line->instance = add_instance(s, SLICE_STATEMENT, site, move, false);
        line->lap = frame->lap;
        frame->instance = line->instance;
        frame->in_slice = true;
    }
    if (s->request->copies_only)
        claim_sources(s, site, move);
}

void slicer_add_source(struct slicer *s, struct slice_source source, const struct site *site,
                       const struct move *move)
{
    source.at = position_of(s, move);
    source.module = site->module;
    source.instance = SIZE_MAX;
    if (s->request->copies_only && s->slice->sources.count < SLICE_MAX_SOURCES)
        *VEC_PUSH(&s->slice->sources) = source;
}

void slicer_unwind(struct slicer *s, size_t depth)
{
    struct slicer_thread *t = s->thread;
    for (; t->callers.count > depth; t->frame = t->callers.at[--t->callers.count])
        slicer_end_statement(s);
}

static bool is_pruned_store(const struct slicer *s, const struct move *move, uint64_t size)
{
    for (const struct slicer_prune *p = s->prunes.at; p < s->prunes.at + s->prunes.count; p++) {
        bool is_earlier = p->given.at.thread == s->stride.thread
                              ? stride_count(&s->stride, move) < p->given.at.count
                              : s->stride.time <= p->time;
        if (is_earlier && !p->is_over && p->space == s->stride.code->space &&
            range_common(p->given.range, (struct range){move->address, size}).size)
            return true;
    }
    return false;
}

static inline void want_slots(struct wanted *wanted, uint64_t slots, uint32_t bytes)
{
    for (; slots; slots &= slots - 1)
        want(wanted, __builtin_ctzll(slots), bytes);
}

/* Turns a need for the micro-op's own access into one for memory. */
static inline void want_loaded(struct slicer *s, const struct move *move)
{
    const struct uop *u = &s->stride.code->uops[move->uop];
    uint32_t bytes = unwant(&s->thread->wanted, SLOT_MEMORY, ALL_BYTES);
    if (u->op == UOP_SKIP)
        s->thread->reads_needed = bytes;
    else if (bytes)
        needs_add(s->memory, move->address, u->width, bytes,
                  tape_bytes(s->stride.tape, &move->loaded, u->width));
}

/* Wants what steers a branch. */
static void want_inputs(struct slicer *s, const struct operation *op, const struct move *move)
{
    const struct effect *e = &op->effect;
    struct wanted *wanted = &s->thread->wanted;
    want_slots(wanted, e->decides & ~(1ULL << SLOT_FLAGS), 0xff);
    want_slots(wanted, e->address, 0xff);
    want(wanted, SLOT_FLAGS, e->tested);
    want_loaded(s, move);
}

static void turn_x87_stack(struct wanted *wanted, int pushes)
{
    uint32_t old[8];
    for (int i = 0; i < 8; i++)
        old[i] = unwant(wanted, SLOT_X87 + i, ALL_BYTES);
    for (int i = 0; i < 8; i++)
        if (i - pushes >= 0 && i - pushes < 8)
            want(wanted, SLOT_X87 + i - pushes, old[i]);
}

/* Wants the inputs behind some bytes of a result. False if they are to be followed no further. */
static inline bool follow_rule(struct slicer *s, const struct effect *e, const struct rule *rule,
                               uint32_t bytes)
{
    bool follows = false;
    for (size_t i = 0; i < rule->input_count; i++) {
        uint32_t sources = effect_sources(e, &rule->inputs[i], bytes);
        if (sources && (rule->inputs[i].use == USE_COPY || !s->request->copies_only)) {
            want(&s->thread->wanted, rule->inputs[i].slot, sources);
            follows = true;
        }
    }
    return follows;
}

/* A pruned value was as right before it was copied from another register. */
static bool takes_right_value(struct slicer_thread *t, const struct effect *e)
{
    uint64_t written = t->right & e->writes;
    const struct input *input = e->rules[0].inputs;
    t->right ^= written;
    if (written && e->rules[0].input_count && input->use == USE_COPY && input->slot != SLOT_MEMORY)
        t->right |= effect_slot_bit(input->slot);
    return written;
}

/* `stored` is what it wrote of the needed memory. */
static void explain(struct slicer *s, const struct operation *op, const struct move *move,
                    uint32_t stored, bool is_right)
{
    const struct effect *e = &op->effect;
    struct wanted *wanted = &s->thread->wanted;
    uint32_t results[EFFECT_MAX_RULES], any = 0;
    for (size_t i = 0; i < e->rule_count; i++) {
        const struct rule *rule = &e->rules[i];
        if (rule->when && (rule->when == WHEN_HOLDS) != move->holds)
            results[i] = 0;
        else
            results[i] =
                rule->slot == SLOT_MEMORY ? stored : unwant(wanted, rule->slot, rule->bytes);
        any |= results[i];
    }
    if (e->x87_pushes > 0)
        turn_x87_stack(wanted, e->x87_pushes);
    if (!any || is_right || (!e->is_scaffold && slicer_is_muted(s, op->site)))
        return;
    for (size_t i = 0; i < e->rule_count; i++) {
        const struct rule *rule = &e->rules[i];
        if (results[i] && !follow_rule(s, e, rule, results[i]) && s->request->copies_only &&
            (results[i] & 1 || rule->slot == SLOT_MEMORY)) {
            bool computes = rule->input_count || s->stride.code->uops[move->uop].op == UOP_SKIP;
            slicer_add_source(
                s, (struct slice_source){.kind = computes ? SOURCE_COMPUTED : SOURCE_CONSTANT},
                op->site, move);
        }
    }
    if (!is_quiet(s, op->site))
        want_slots(wanted, e->address, 0xff);
    want_loaded(s, move);
    if (!e->is_scaffold && !keeps_books(s, op->site))
        slicer_mark(s, op->site, move);
}

static inline void take_uop(struct slicer *s, const struct operation *op, const struct move *move)
{
    const struct effect *e = &op->effect;
    struct slicer_thread *t = s->thread;
    const struct uop *u = &s->stride.code->uops[move->uop];
    uint32_t stored = 0;
    bool is_right = t->right && takes_right_value(t, e);
    if (u->op == UOP_SKIP) {
        stored = t->filled.size ? ALL_BYTES : 0;
        t->filled.size = t->reads_needed = false;
        if (e->state == STATE_RESTORED)
            slicer_stash(s, ((1ULL << SLOT_FLAGS) - 1) & -(1ULL << SLOT_VECTORS));
        else if (e->state == STATE_SAVED)
            slicer_unstash(s, false);
        if (e->x87_pushes < 0)
            turn_x87_stack(&t->wanted, e->x87_pushes);
    } else if (u->form & UOP_STORE && (u->op != UOP_CMPXCHG || move->holds)) {
        stored = needs_take(s->memory, move->address, u->width,
                            tape_bytes(s->stride.tape, &move->value, u->width));
        is_right |= stored && s->prunes.count && is_pruned_store(s, move, u->width);
    }
    if (stored || t->wanted.live & e->writes || e->x87_pushes)
        explain(s, op, move, stored, is_right);
}

static inline void take_condition(struct slicer *s, const struct operation *op,
                                  const struct move *move)
{
    struct slicer_thread *t = s->thread;
    struct site *site = op->site;
    if (t->pending <= t->callers.count || is_quiet(s, site) || slicer_is_muted(s, site))
        return;
    const struct site *join = site->has_join ? site->join : listing_join(s->stride.code, site);
    if (join && join->id < t->seen.count && t->seen.at[join->id] == t->epoch)
        return;
    want_inputs(s, op, move);
    slicer_mark(s, site, move);
    if (site->line && move->kind == MOVE_UOP)
        add_instance(s, SLICE_CONDITION, site, move, false);
}

/* An allocator's result depends on all its earlier calls, which explains nothing. */
static void take_return(struct slicer *s, const struct site *site, const struct move *move)
{
    struct slicer_thread *t = s->thread;
    struct listing *code = s->stride.code;
    const struct module *module =
        symbols_module_at(s->in->symbols, code->space, s->stride.time, move->loaded);
    enum role role = site->line
                         ? ROLE_NONE
                         : listing_role_before(code, listing_site(code, module, move->loaded));
    bool muted =
        s->prunes.count && slicer_is_muted(s, listing_site(code, module, move->loaded - 1));
    *VEC_PUSH(&t->callers) = t->frame;
    t->frame = (struct slicer_frame){
        move->address, .is_quiet = t->frame.is_quiet || role >= ROLE_PLUMBING,
        .allocates = t->frame.allocates || (role_allocates(role) && !t->frame.is_quiet),
        .is_muted = muted};
    if (role_allocates(role) && unwant(&t->wanted, GPR_RAX, ALL_BYTES) && !muted) {
        slicer_add_source(s, (struct slice_source){.kind = SOURCE_ALLOCATED}, site, move);
        set_pending(t);
    }
}

/* The criterion's registers in outer frames, and the locals that are pruned, end with their calls.
 */
static void pass_frame(struct slicer *s, const struct move *move)
{
    const struct slice_criterion *c = &s->request->criterion;
    struct slicer_thread *t = s->thread;
    for (size_t i = 0, awaits = t->awaits_frame; awaits && i < c->register_count; i++) {
        if (c->registers[i].frame_sp != move->address + 8)
            continue;
        t->awaits_frame = false;
        if (effect_slot_bit(slicer_slot(c->registers[i])))
            want(&t->wanted, slicer_slot(c->registers[i]), low_bytes(c->registers[i].size));
    }
    for (struct slicer_prune *p = s->prunes.at; p < s->prunes.at + s->prunes.count; p++) {
        const struct slice_prune *given = &p->given;
        if (given->at.thread != t->id || stride_count(&s->stride, move) >= given->at.count ||
            p->is_over)
            continue;
        p->is_over = given->held.size ? given->held.frame_sp == move->address + 8
                                      : given->range.address >= given->sp - RED_ZONE_BYTES &&
                                            given->range.address < move->address;
        if (p->is_over && given->held.size)
            t->right |= 1ULL << slicer_slot(given->held);
    }
}

/* A frame that the walk did not enter by a return was left by a jump, or is where it began. */
static bool leave_frames(struct slicer *s, const struct move *move)
{
    struct slicer_thread *t = s->thread;
    size_t depth = t->callers.count;
    while (depth &&
           (depth == t->callers.count ? t->frame : t->callers.at[depth]).slot <= move->address)
        depth--;
    bool is_matched = depth < t->callers.count;
    bool governs = t->pending > depth + is_matched;
    slicer_unwind(s, depth);
    if (!is_matched)
        t->frame.line = t->frame.pc = 0;
    return governs;
}

/* An OpenMP worker runs a region because another thread named its function, not because it was
 * once created. */
static void take_call(struct slicer *s, const struct operation *op, const struct move *move)
{
    struct slicer_thread *t = s->thread;
    if (slicer_is_muted(s, op->site)) {
        set_pending(t);
        return;
    }
    if (!t->frame.is_quiet && !s->request->copies_only)
        want_inputs(s, op, move);
    slicer_mark(s, op->site, move);
    if (op->site->is_runtime && (op->effect.decides || op->site->role >= ROLE_PLUMBING) &&
        !s->request->copies_only)
        t->pending = 0;
}

/* Optimised code interleaves lines, so all that a line does between two jumps back is one instance.
 */
static inline void track_line(struct slicer *s, const struct site *site, const struct move *move)
{
    struct slicer_frame *frame = &s->thread->frame;
    if (site->line != frame->line || site->address > frame->pc)
        slicer_end_statement(s);
    if (site->address > frame->pc)
        frame->lap = ++s->laps;
    frame->line = site->line;
    frame->count = stride_count(&s->stride, move);
    frame->pc = site->address;
}

static inline void note_seen(struct slicer_thread *t, const struct site *site)
{
    while (site->id >= t->seen.count)
        *VEC_PUSH(&t->seen) = t->epoch - 1;
    t->seen.at[site->id] = t->epoch;
}

static void take_range(struct slicer *s, const struct move *move)
{
    struct slicer_thread *t = s->thread;
    struct range range = {move->address, move->value};
    if (move->kind == MOVE_READ) {
        if (t->reads_needed)
            needs_add_range(s->memory, range);
        return;
    }
    struct range taken = needs_take_range(s->memory, range, NULL, 0);
    if (taken.size && !is_pruned_store(s, move, range.size))
        t->filled = taken;
}

static void heed_pruned_registers(struct slicer *s, const struct move *move)
{
    for (struct slicer_prune *p = s->prunes.at; p < s->prunes.at + s->prunes.count; p++) {
        const struct slice_prune *given = &p->given;
        if (given->held.size && !given->held.frame_sp && !p->is_over &&
            given->at.thread == s->stride.thread &&
            given->at.count == stride_count(&s->stride, move) + 1) {
            s->thread->right |= 1ULL << slicer_slot(given->held);
            p->is_over = true;
        }
    }
}

int slicer_walk_stride(struct slicer *s)
{
    struct slicer_thread *t = s->thread;
    struct listing *code = s->stride.code;
    for (const struct move *move = s->stride.end; move-- > s->stride.first;) {
        const struct operation *op = listing_operation(code, move->uop, s->stride.time);
        const struct site *site = op->site;
        bool governs = false;
        if (s->prunes.count)
            heed_pruned_registers(s, move);
        if (move->kind == MOVE_RETURN)
            take_return(s, site, move);
        if (move->kind == MOVE_CALL) {
            governs = leave_frames(s, move);
            pass_frame(s, move);
        }
        if (site->line)
            track_line(s, site, move);
        if (move->kind == MOVE_UOP)
            take_uop(s, op, move);
        else if (governs)
            take_call(s, op, move);
        else if (move->kind == MOVE_READ || move->kind == MOVE_WRITE)
            take_range(s, move);
        else if (move->kind == MOVE_SIGNAL)
            slicer_unstash(s, true);
        else if (move->kind == MOVE_SYSCALL && slicer_take_syscall(s, site, move))
            return -1;
        if (site->is_condition && op->effect.decides && code->uops[move->uop].form & UOP_RETIRES)
            take_condition(s, op, move);
        if (t->pending > t->callers.count)
            note_seen(t, site);
    }
    return 0;
}

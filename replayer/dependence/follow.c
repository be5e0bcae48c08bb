/* Carries tags along the data flow of the parallel run. */
#include "replayer/dependence/follow.h"

#include <sys/syscall.h>

#include "trace/event.h"

enum {
    WORD_TABLE_BYTES = 768 << 20,
    TAG_TABLE_BYTES = 384 << 20,
    MOST_TAINTED = 1 << 20,
    LOOK_AHEAD = 48
};

struct read *follower_read(struct follower *f, uint32_t serial)
{
    struct read *read = &f->reads[serial % KEPT_READS];
    return serial && read->serial == serial ? read : NULL;
}

static inline bool is_set(struct tag tag)
{
    return tag.labels || tag.serial || tag.flags;
}

static inline void set_slot(struct follower_thread *t, unsigned slot, struct tag tag)
{
    t->tags[slot] = tag;
    t->tagged = (t->tagged & ~(1ULL << slot)) | (uint64_t)is_set(tag) << slot;
}

/* Of two reads behind a value, a suspect counts before another, and then the later. */
static inline void join_tags(struct follower *f, struct tag *into, struct tag other)
{
    into->labels |= other.labels;
    into->flags |= other.flags;
    if (into->is_suspect && other.is_suspect) {
        const struct read *a = follower_read(f, into->serial), *b = follower_read(f, other.serial);
        if (a && b && a != b && a->suspect == b->suspect)
            into->flags |= TAG_MERGED;
    }
    if (other.serial && other.serial == into->serial) {
        into->use = into->use == USE_COPY ? other.use : USE_OTHER;
    } else if (other.serial && (!into->serial || (other.is_suspect == into->is_suspect
                                                      ? (int32_t)(other.serial - into->serial) > 0
                                                      : other.is_suspect))) {
        into->serial = other.serial;
        into->use = other.use;
        into->is_suspect = other.is_suspect;
    }
}

static inline struct tag load_tag(struct follower *f, uint64_t address, uint64_t size)
{
    struct tag tag = {0};
    for (uint64_t at = address & -WORD_BYTES; at < address + size; at += WORD_BYTES) {
        const struct tag *kept = table_item(f->tags, at, false);
        if (!kept || !kept->bytes || !(kept->bytes & bytes_of_word(at, address, size)))
            continue;
        if (!tag.serial)
            tag = (struct tag){tag.labels, kept->serial, kept->use, tag.flags,
                               .is_suspect = kept->is_suspect};
        tag.labels |= kept->labels;
        tag.flags |= kept->flags;
    }
    return tag;
}

static inline void store_tag(struct follower *f, uint64_t address, uint64_t size, struct tag tag)
{
    for (uint64_t at = address & -WORD_BYTES; at < address + size; at += WORD_BYTES) {
        struct tag *kept = table_item(f->tags, at, is_set(tag));
        uint8_t bytes = bytes_of_word(at, address, size);
        if (kept)
            kept->bytes &= ~bytes;
        if (kept && is_set(tag))
            *kept = (struct tag){tag.labels | (kept->bytes ? kept->labels : 0),
                                 tag.serial,
                                 tag.use,
                                 tag.flags,
                                 tag.is_suspect,
                                 kept->bytes | bytes};
    }
}

static inline struct tag address_tag(const struct follower_thread *t, const struct effect *e)
{
    struct tag tag = {0};
    for (uint64_t slots = e->address & t->tagged; slots; slots &= slots - 1) {
        tag.labels |= t->tags[__builtin_ctzll(slots)].labels;
        tag.flags |= t->tags[__builtin_ctzll(slots)].flags & TAG_POINTER;
    }
    return tag;
}

static inline struct tag apply_rule(struct follower *f, const struct effect *e,
                                    const struct rule *rule, const struct uop *u)
{
    struct follower_thread *t = f->thread;
    struct tag result = {0};
    for (const struct input *in = rule->inputs; in < rule->inputs + rule->input_count; in++) {
        if (!(t->tagged >> in->slot & 1) ||
            !(in->feeds & (in->spread == SPREAD_PERMUTED ? ALL_BYTES : 1)))
            continue;
        struct tag tag = t->tags[in->slot];
        enum use use = u->op == UOP_F_RESIZE ? USE_COPY : in->use;
        if (in->slot == SLOT_FLAGS)
            tag = (struct tag){.labels = tag.labels};
        else if (use != USE_COPY)
            tag.use = tag.use == USE_COPY || tag.use == use ? use : USE_OTHER;
        if (in->use != USE_COPY && is_set(tag))
            tag.flags = e->is_float ? tag.flags | TAG_FLOAT : tag.flags;
        join_tags(f, &result, tag);
    }
    return result;
}

static void turn_x87_stack(struct follower_thread *t, int pushes)
{
    struct tag old[8];
    for (int i = 0; i < 8; i++)
        old[i] = t->tags[SLOT_X87 + i];
    for (int i = 0; i < 8; i++)
        set_slot(t, SLOT_X87 + i,
                 i - pushes >= 0 && i - pushes < 8 ? old[i - pushes] : (struct tag){0});
}

static inline void take_load(struct follower *f, const struct operation *op, const struct uop *u,
                             const struct move *move)
{
    struct tag tag = load_tag(f, move->address, u->width);
    if (!(u->form & UOP_STACK) && run_reads(f->run, op->site) &&
        owners_cross(table_item(f->crossing, move->address, false)))
        suspect_load(f,
                     (struct access){move->address,
                                     tape_bytes(f->run->stride.tape, &move->loaded, u->width),
                                     u->width},
                     u->form & UOP_VECTOR && u->width <= 8, &tag);
    join_tags(f, &tag, address_tag(f->thread, &op->effect));
    set_slot(f->thread, SLOT_MEMORY, tag);
}

/* A vector store may begin in one thread's part of an array and end in another's. */
static inline bool any_word_crosses(struct follower *f, uint64_t address, uint64_t size)
{
    for (uint64_t at = address & -WORD_BYTES; at < address + size; at += WORD_BYTES)
        if (owners_cross(table_item(f->crossing, at, false)))
            return true;
    return false;
}

static inline void take_store(struct follower *f, const struct operation *op, const struct uop *u,
                              const struct move *move, struct tag tag, struct tag address)
{
    struct access access = {move->address, tape_bytes(f->run->stride.tape, &move->value, u->width),
                            u->width};
    bool writes = !(u->form & UOP_STACK) && run_writes(f->run, op->site);
    if (!writes && !op->effect.is_scaffold && f->run->thread->frame.is_plumbing)
        tag = (struct tag){0};
    /* A wrong value is evidence even where no other thread goes on to read it. So is a wrong place,
     * for the first thread, which reads its own share of the results. */
    bool is_doubted = tag.is_suspect || (address.labels && f->run->thread == f->run->founder);
    if (any_word_crosses(f, move->address, u->width) ||
        (writes && is_doubted && !run_is_on_first_stack(f->run, move->address) &&
         run_cell(f->run, move->address).variable)) {
        if (writes)
            suspect_store(f, access, address, &tag);
        else
            suspect_forget(f, move->address, u->width);
    }
    store_tag(f, move->address, u->width, tag);
}

/* Only the outermost such condition is kept track of. */
static void take_condition(struct follower *f, struct site *site)
{
    struct follower_thread *t = f->thread;
    uint64_t label = suspect_test(f, t->tags[SLOT_FLAGS]);
    if (label && !t->governing) {
        t->join = listing_join(f->run->stride.code, site);
        t->join_depth = f->run->thread->callers.count;
    }
    t->governing |= label;
}

static inline void take_uop(struct follower *f, const struct operation *op, const struct move *move)
{
    struct follower_thread *t = f->thread;
    const struct effect *e = &op->effect;
    const struct uop *u = &f->run->stride.code->uops[move->uop];
    if (u->form & UOP_LOAD)
        take_load(f, op, u, move);
    if (t->tagged >> SLOT_FLAGS & 1 && e->tested && op->site->is_user)
        take_condition(f, op->site);
    if (!t->tagged && !t->governing && !(u->form & UOP_STORE))
        return;
    struct tag results[EFFECT_MAX_RULES];
    struct tag address = u->form & UOP_STORE ? address_tag(t, e) : (struct tag){0};
    for (size_t i = 0; i < e->rule_count; i++) {
        results[i] = apply_rule(f, e, &e->rules[i], u);
        results[i].labels |= e->is_scaffold ? 0 : t->governing;
    }
    if (e->x87_pushes > 0)
        turn_x87_stack(t, e->x87_pushes);
    if (u->op == UOP_CMPXCHG || u->op == UOP_CMOV || u->op == UOP_SETCC)
        suspect_test(f, t->tags[u->op == UOP_CMPXCHG ? SLOT_MEMORY : SLOT_FLAGS]);
    set_slot(t, SLOT_MEMORY, (struct tag){0});
    for (size_t i = 0; i < e->rule_count; i++) {
        const struct rule *rule = &e->rules[i];
        if (rule->when && (rule->when == WHEN_HOLDS) != move->holds)
            continue;
        if (rule->slot == SLOT_MEMORY && u->op != UOP_SKIP)
            take_store(f, op, u, move, results[i], address);
        else
            set_slot(t, rule->slot, results[i]);
    }
    if (e->x87_pushes < 0)
        turn_x87_stack(t, e->x87_pushes);
}

static void take_output(struct follower *f, const struct interval_syscall *call)
{
    const struct trace *trace = f->run->in->trace;
    uint32_t stream = call->file - 1 < trace->file_count ? trace->files[call->file - 1].stream : 0;
    if (stream - 1 >= 2 || !(call->flags & SYSCALL_WRITES) || call->result <= 0)
        return;
    __auto_type tainted = &f->found->tainted[stream - 1];
    uint64_t start = f->found->written[stream - 1];
    f->found->written[stream - 1] += call->result;
    for (int64_t i = 0;
         call->number == SYS_write && i < call->result && tainted->count < MOST_TAINTED; i++) {
        struct tag tag = load_tag(f, call->args[1] + i, 1);
        size_t last = tainted->count - 1;
        if (!tag.labels || tag.flags & TAG_INEXACT)
            continue;
        if (tainted->count && tainted->at[last].labels == tag.labels &&
            tainted->at[last].offset + tainted->at[last].size == start + i)
            tainted->at[last].size++;
        else
            *VEC_PUSH(tainted) = (struct tainted){start + i, 1, tag.labels};
    }
}

static void take_move(struct follower *f, const struct move *move)
{
    struct run *run = f->run;
    struct follower_thread *t = f->thread;
    const struct operation *op = listing_operation(run->stride.code, move->uop, run->stride.time);
    if (move->kind == MOVE_RETURN && role_allocates(run->thread->frame.role))
        set_slot(t, GPR_RAX, (struct tag){0});
    run_take(run, op->site, move);
    f->at.count = stride_count(&run->stride, move);
    if (t->governing && run->thread->callers.count < t->join_depth + (op->site == t->join))
        t->governing = 0;
    if (move->kind == MOVE_UOP) {
        take_uop(f, op, move);
    } else if (move->kind == MOVE_READ && move->value <= 32) {
        set_slot(t, SLOT_MEMORY, load_tag(f, move->address, move->value));
    } else if (move->kind == MOVE_WRITE) {
        store_tag(f, move->address, move->value, t->tags[SLOT_MEMORY]);
        suspect_forget(f, move->address, move->value);
    } else if (move->kind == MOVE_SYSCALL) {
        take_output(f, tape_syscall(run->stride.tape, move));
        set_slot(t, GPR_RAX, (struct tag){0});
        set_slot(t, SLOT_MEMORY, (struct tag){0});
    }
}

/* Most of the time would go in waiting for the words' states and for the filter. */
static inline void look_ahead(struct follower *f, const struct move *move)
{
    struct run *run = f->run;
    const struct uop *u = &run->stride.code->uops[move->uop];
    const struct operation *op = run->stride.code->operations[move->uop];
    if (move->kind != MOVE_UOP || (u->form & (UOP_LOAD | UOP_STACK)) != UOP_LOAD || !op ||
        !op->site->line)
        return;
    const struct word *word = table_item(f->words, move->address, false);
    if (!word || !owners_cross(table_item(f->crossing, move->address, false)))
        return;
    __builtin_prefetch(word, 1);
    struct cell cell = run_cell(run, move->address);
    if (cell.variable && cell.variable->size > LINE_BYTES)
        reference_prefetch(f->reference, cell,
                           (struct access){move->address,
                                           tape_bytes(run->stride.tape, &move->loaded, u->width),
                                           u->width},
                           run_line_identity(run, op->site->line));
}

int follow_run(struct run *run, struct table *crossing, const struct reference *reference,
               struct evidences *found, struct error *err)
{
    size_t thread_count = run->in->trace->thread_count;
    struct follower f = {run,
                         crossing,
                         table_new(sizeof(struct word), WORD_TABLE_BYTES),
                         table_new(sizeof(struct tag), TAG_TABLE_BYTES),
                         reference,
                         found,
                         xcalloc(thread_count + 1, sizeof *f.threads),
                         .reads = xcalloc(KEPT_READS, sizeof *f.reads)};
    int got;
    while ((got = run_next(run, err)) > 0) {
        f.at.thread = run->stride.thread;
        if (!f.threads[f.at.thread])
            f.threads[f.at.thread] = xcalloc(1, sizeof *f.thread);
        f.thread = f.threads[f.at.thread];
        const struct move *end = run->stride.tape->moves.at + run->stride.tape->moves.count;
        for (const struct move *move = run->stride.first; move < run->stride.end; move++) {
            if (end - move > LOOK_AHEAD)
                look_ahead(&f, move + LOOK_AHEAD);
            take_move(&f, move);
        }
    }
    found->is_partial = f.words->is_full || f.tags->is_full;
    for (size_t i = 0; i <= thread_count; i++)
        free(f.threads[i]);
    free(f.threads);
    free(f.reads);
    table_free(f.words);
    table_free(f.tags);
    map_free(&f.suspects);
    return got;
}

void evidences_free(struct evidences *found)
{
    free(found->suspects.at);
    free(found->updaters.at);
    free(found->results.at);
    free(found->tainted[0].at);
    free(found->tainted[1].at);
}

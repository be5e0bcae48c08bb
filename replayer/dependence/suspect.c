/* What a load or a store of a word that crosses threads says about the reads behind it. */
#include <string.h>

#include "replayer/dependence/follow.h"

enum {
    MOST_SUSPECTS = 4096,
    RESULTS_A_SUSPECT = 16,
    MOST_TWINS = 4,
    POINTER_SAMPLES = 4,
    OPERAND_REACH = 16,
    LEAST_POINTER = 1 << 22
};

static struct instance instance_of(struct follower *f, struct access access, bool is_float)
{
    struct instance instance = {f->at,
                                access.address,
                                .cell = run_cell(f->run, access.address),
                                .line = f->run->thread->frame.line,
                                .size = min_u64(access.size, 8),
                                .is_float = is_float};
    memcpy(&instance.value, access.bytes, instance.size);
    return instance;
}

/* Addresses differ between any two runs. */
static bool is_pointer(struct follower *f, struct access access)
{
    const struct trace *trace = f->run->in->trace;
    uint64_t value = 0;
    memcpy(&value, access.bytes, min_u64(access.size, 8));
    if (access.size < 8 || value < LEAST_POINTER || value >> 47)
        return false;
    if (value >> 44 == 7 || (f->mapping && value - f->mapping->address < f->mapping->size))
        return true;
    for (const struct trace_mapping *m = trace->mappings;
         m < trace->mappings + trace->mapping_count; m++) {
        if (m->op == TRACE_MAP && value - m->address < m->size) {
            f->mapping = m;
            return true;
        }
    }
    return false;
}

/* Whether an access overlaps the word's last store. */
static bool overlaps(const struct word *word, uint64_t address, uint64_t size)
{
    return word->bytes & bytes_of_word(address & -WORD_BYTES, address, size);
}

static bool is_foreign(const struct follower *f, const struct word *word)
{
    const struct trace_thread *thread = &f->run->in->trace->threads[f->at.thread - 1];
    return word->thread && word->thread != f->at.thread && word->phase == f->run->thread->phase &&
           !(word->thread == thread->parent && word->count < thread->parent_count);
}

/* Whether a word holds what a read of it found. If not, the threads' times have misled us. */
static bool holds(const struct word *word, const struct instance *load)
{
    uint32_t shift = load->address % WORD_BYTES * 8;
    uint32_t mask = load->size < WORD_BYTES ? (1U << 8 * load->size) - 1 : UINT32_MAX;
    return !((word->value ^ (uint32_t)load->value << shift) & mask << shift);
}

/* NULL if there are too many. */
static struct suspect *suspect_of(struct follower *f, struct read *read)
{
    __auto_type suspects = &f->found->suspects;
    const struct variable *variable = read->load.cell.variable;
    uint64_t key = mix(variable ? variable->family ? variable->family : variable->key : 0,
                       (uint64_t)read->load.line << 32 | read->writer_line);
    if (!read->suspect && !(read->suspect = map_get(&f->suspects, key))) {
        f->found->is_partial |= suspects->count == MOST_SUSPECTS;
        if (suspects->count == MOST_SUSPECTS)
            return NULL;
        uint64_t label = suspects->count < 64 ? 1ULL << suspects->count : 0;
        *VEC_PUSH(suspects) = (struct suspect){label, .example = *read};
        map_put(&f->suspects, key, read->suspect = suspects->count);
    }
    return &suspects->at[read->suspect - 1];
}

static void add_evidence(struct follower *f, struct read *read, enum evidence_kind kind,
                         const struct instance *store, const struct word *word)
{
    struct suspect *suspect = suspect_of(f, read);
    struct evidence *evidence = suspect ? &suspect->evidence[kind] : NULL;
    if (evidence &&
        (!evidence->count++ || (read->is_foreign && !evidence->read.is_foreign && kind >= ESCAPED)))
        *evidence = (struct evidence){evidence->count, *read, *store, {word->thread, word->count}};
}

static bool commutes(const struct word *word)
{
    return word->use != USE_COPY && word->use != USE_OTHER;
}

/* The value's own past is judged here, so its tag begins anew. Returns whether what is made of it
 * must still be watched: a right value may be read at the wrong time. */
static bool take_result(struct follower *f, struct read *read, const struct word *word,
                        struct access access, struct tag *tag)
{
    struct cell cell = read->load.cell;
    bool is_covered = reference_covers(cell, access.size);
    bool is_right = is_covered && reference_read(f->reference, cell, access);
    uint64_t inputs = is_right ? 0 : tag->labels & ~f->update_labels;
    *tag = (struct tag){inputs, .flags = word->is_float && commutes(word) ? TAG_INEXACT : 0};
    read->kind = is_right && word->is_carried ? READ_PLAIN : READ_SETTLED;
    read->load.is_float |= word->is_float;
    if (!read->kind || !suspect_of(f, read))
        return false;
    if (is_right || commutes(word))
        return !word->is_float;
    uint32_t blamed = word->culprit ? word->culprit : read->suspect;
    struct suspect *culprit = &f->found->suspects.at[blamed - 1];
    *tag = (struct tag){inputs | culprit->label, .flags = word->culprit ? TAG_BLAMED : 0};
    if (culprit->results < RESULTS_A_SUSPECT && !is_pointer(f, access) &&
        (word->is_carried || (is_covered && cell.variable->size <= LARGEST_SCALAR))) {
        culprit->results++;
        struct result *result = VEC_PUSH(&f->found->results);
        *result = (struct result){*read, blamed};
        result->read.load.cell.variable = is_covered ? cell.variable : NULL;
    }
    return !word->culprit;
}

static void compare_read(struct follower *f, struct read *read, struct word *word,
                         struct access access)
{
    struct cell cell = read->load.cell;
    if (!cell.variable || word->is_contested || word->is_unknown ||
        word->cleared_line == read->load.line)
        return;
    read->is_displaced =
        reference_lacks(f->reference, cell, run_line_identity(f->run, read->load.line),
                        run_line_identity(f->run, word->line));
    if (!read->kind && (word->thread != f->at.thread || word->phase != f->run->thread->phase) &&
        (read->is_displaced ||
         (reference_covers(cell, access.size) && !reference_read(f->reference, cell, access) &&
          (!word->thread || !read->load.value ||
           reference_held(f->reference, cell, access, false)))))
        read->kind = READ_EARLY;
    else if (!read->kind && !read->is_displaced && access.size >= WORD_BYTES)
        word->cleared_line = read->load.line;
}

static void note_example(struct follower *f, struct suspect *suspect, const struct read *read,
                         struct access access)
{
    struct cell cell = read->load.cell;
    suspect->count += read->is_foreign || read->kind >= READ_EARLY;
    suspect->kinds |= 1 << read->kind;
    if (suspect->example_rank == 2 || !(read->is_foreign || read->kind >= READ_EARLY))
        return;
    int rank = 1 + (reference_covers(cell, access.size) &&
                    !reference_held(f->reference, cell, access, false));
    if (rank > suspect->example_rank) {
        suspect->example = *read;
        suspect->example_rank = rank;
    }
}

static struct recent *recent_of(struct follower *f, uint64_t address)
{
    return &f->thread->recent[(address * 0x9e3779b97f4a7c15 >> 32) % RECENT_WORDS];
}

void suspect_load(struct follower *f, struct access access, bool is_float, struct tag *tag)
{
    struct word *word = table_item(f->words, access.address, true);
    if (!word || !f->run->has_threads)
        return;
    struct read read = {instance_of(f, access, is_float),
                        {word->thread, word->count},
                        word->line,
                        .culprit = word->culprit,
                        .version = word->version,
                        .is_foreign = is_foreign(f, word)};
    bool is_settled = word->is_contested && word->phase < f->run->thread->phase;
    if (word->thread && !(overlaps(word, access.address, access.size) && holds(word, &read.load)))
        return;
    bool is_watched = true;
    if (is_settled)
        is_watched = take_result(f, &read, word, access, tag);
    else if (word->is_contested)
        read.kind = READ_CONTESTED;
    else if (read.is_foreign && !(tag->flags & TAG_BLAMED))
        read.kind = READ_HANDED;
    if (!(tag->flags & TAG_BLAMED))
        compare_read(f, &read, word, access);
    struct suspect *suspect = read.kind ? suspect_of(f, &read) : NULL;
    if (suspect) {
        note_example(f, suspect, &read, access);
        if (!suspect->is_pointer && suspect->samples < POINTER_SAMPLES && read.load.value) {
            suspect->samples++;
            suspect->is_pointer = is_pointer(f, access);
        }
        tag->flags |= suspect->is_pointer ? TAG_POINTER : 0;
        tag->labels |= suspect->label;
    }
    bool is_suspect = suspect && is_watched;
    const struct owners *owners = table_item(f->crossing, access.address, false);
    if (!is_suspect && (tag->is_suspect || owners->writer != OWNERS_SEVERAL))
        return;
    struct recent *recent = recent_of(f, access.address);
    const struct read *twin = follower_read(f, recent->loaded);
    if (twin && twin->load.address == access.address && twin->version == read.version)
        read.twin = twin->serial;
    /* A thread that only waits for a sum takes it for a result. */
    if (word->is_float && word->is_contested && commutes(word) &&
        recent->stored_address != access.address) {
        tag->flags |= TAG_INEXACT;
        tag->labels &= ~(f->update_labels | (suspect ? suspect->label : 0));
    }
    recent->loaded = read.serial = f->serial += 1 + (f->serial == UINT32_MAX);
    f->reads[read.serial % KEPT_READS] = read;
    *tag = (struct tag){tag->labels, read.serial, USE_COPY, tag->flags & ~TAG_MERGED,
                        .is_suspect = is_suspect};
}

uint64_t suspect_test(struct follower *f, struct tag tag)
{
    const struct read *read = follower_read(f, tag.serial);
    struct recent *recent = read ? recent_of(f, read->load.address) : NULL;
    if (recent && read->load.at.thread == f->at.thread &&
        (recent->stored_address != read->load.address ||
         recent->stored_count < read->load.at.count))
        recent->tested = tag.serial;
    if (!read || !tag.is_suspect || tag.flags & TAG_POINTER ||
        updater_counts(evidences_updater(f->found, read->writer_line)))
        return 0;
    return f->found->suspects.at[read->suspect - 1].label;
}

static void note_update(struct follower *f, const struct read *read, const struct instance *store,
                        struct tag tag)
{
    __auto_type updaters = &f->found->updaters;
    while (updaters->count <= store->line)
        *VEC_PUSH(updaters) = (struct updater){0};
    struct updater *updater = &updaters->at[store->line];
    uint64_t step = store->value - read->load.value;
    updater->steady += (!updater->updates++ || step == updater->step) && !(tag.flags & TAG_FLOAT);
    updater->step = step;
    for (int i = 0; read && i < MOST_TWINS; i++, read = follower_read(f, read->twin)) {
        if (read->suspect) {
            f->found->suspects.at[read->suspect - 1].updates = true;
            f->update_labels |= f->found->suspects.at[read->suspect - 1].label;
        }
    }
}

/* Workers that update one scalar in turn, with barriers or joins between them, also set its order.
 */
static bool takes_over(struct follower *f, const struct word *word, const struct instance *store)
{
    const struct variable *variable = store->cell.variable;
    return word->is_carried && word->thread != f->at.thread && f->run->thread != f->run->founder &&
           word->thread != f->run->founder->id &&
           (variable ? variable->size <= LINE_BYTES
                     : run_is_on_first_stack(f->run, store->address));
}

/* Keeps track of whether the stores to a word in one phase commute, and who is to blame if not. */
static void take_turn(struct follower *f, struct word *word, struct read *own,
                      const struct instance *store, struct tag tag)
{
    bool foreign = is_foreign(f, word) && overlaps(word, store->address, store->size);
    bool is_new_phase = word->phase != f->run->thread->phase;
    if (is_new_phase && own && tag.use != USE_COPY && takes_over(f, word, store) &&
        suspect_of(f, own)) {
        word->is_contested = true;
        word->culprit = word->culprit ? word->culprit : own->suspect;
    } else if (is_new_phase) {
        *word = (struct word){.value = word->value,
                              .version = word->version,
                              .bytes = word->bytes,
                              .blamed = word->blamed,
                              .was_handed_out = word->was_handed_out};
    }
    enum use use = own && tag.use != USE_COPY ? tag.use : USE_OTHER;
    word->is_contested |= foreign;
    word->is_float |= own && tag.flags & TAG_FLOAT;
    word->is_carried = own && tag.use != USE_COPY;
    if (own || word->is_contested)
        word->use = word->use == USE_COPY || word->use == use ? use : USE_OTHER;
    if (own && word->is_carried)
        note_update(f, own, store, tag);
    if (own && own->is_foreign && own->suspect && !word->culprit && word->is_carried)
        word->culprit = own->suspect;
    if (!foreign && !word->is_contested)
        return;
    struct read *tested = follower_read(f, recent_of(f, store->address)->tested);
    if (own && word->is_carried && own->version != word->version && !holds(word, &own->load)) {
        add_evidence(f, own, LOST_UPDATE, store, word);
        word->use = USE_ADD; /* so that its result makes no second fault */
    } else if (tested && tested->load.address == store->address &&
               tested->version != word->version && foreign && !holds(word, &tested->load)) {
        add_evidence(f, tested, STALE_CHECK, store, word);
        word->use = USE_OTHER;
        word->culprit = tested->suspect;
    }
}

/* A wrong value counts only while it stands: threads may pass through such on their way, and an
 * iteration may mend it in a later round. */
static void clear_blame(struct follower *f, struct word *word, const struct instance *store,
                        struct access access)
{
    if (!word->blamed || !overlaps(word, access.address, access.size))
        return;
    bool is_undone = word->phase == f->run->thread->phase;
    if (!is_undone && word->line == store->line) {
        if (!reference_covers(store->cell, access.size) ||
            !reference_held(f->reference, store->cell, access, store->is_float))
            return;
        is_undone = true;
    }
    struct evidence *evidence = f->found->suspects.at[word->blamed - 1].evidence;
    evidence[ESCAPED].count -= is_undone;
    evidence[HANDED_OUT].count -= is_undone && word->was_handed_out;
    word->blamed = word->was_handed_out = 0;
}

static void judge_store(struct follower *f, struct word *word, const struct instance *store,
                        struct access access, struct tag address, struct tag *tag)
{
    struct read *read = tag->is_suspect ? follower_read(f, tag->serial) : NULL;
    struct suspect *suspects = f->found->suspects.at;
    if (word->is_contested || tag->flags & (TAG_BLAMED | TAG_INEXACT))
        return;
    /* Which buffer a job gets from a pool depends on the schedule. */
    if (address.flags & TAG_POINTER && store->cell.variable && !store->cell.variable->name)
        return;
    /* Who last wrote a flag or a count may be a matter of timing in any run. */
    if (read && read->is_displaced && read->load.cell.variable->size > LINE_BYTES)
        add_evidence(f, read, DISPLACED, store, word);
    if (!reference_covers(store->cell, access.size) ||
        reference_held(f->reference, store->cell, access, tag->flags & TAG_FLOAT) ||
        is_pointer(f, access))
        return;
    for (uint64_t labels = tag->labels | address.labels; labels; labels &= labels - 1)
        add_evidence(f, &suspects[__builtin_ctzll(labels)].example, MISPLACED, store, word);
    tag->labels |= address.labels;
    if (!read || tag->flags & TAG_MERGED || word->blamed)
        return;
    add_evidence(f, read, ESCAPED, store, word);
    word->blamed = read->suspect;
    word->was_handed_out = (tag->use == USE_COPY || tag->use == USE_ADD) &&
                           !(address.labels & suspects[read->suspect - 1].label);
    if (word->was_handed_out)
        add_evidence(f, read, HANDED_OUT, store, word);
    tag->flags |= TAG_BLAMED;
}

static void note_extent(struct follower *f, const struct instance *store, struct access access)
{
    struct variable *variable = store->cell.variable;
    if (!variable || !store->value)
        return;
    extent_add(&variable->filled[PARALLEL], store->cell.offset, access.size);
    if (!f->run->has_threads && reference_covers(store->cell, access.size) &&
        !is_pointer(f, access))
        ++*(reference_held(f->reference, store->cell, access, access.size == 8)
                ? &variable->agreed
                : &variable->differed);
}

/* The read of the word that a store updates it from, or NULL. A tag names only the later of two
 * operands, so the earlier is taken for the word if it was read just before. */
static struct read *find_own_read(struct follower *f, const struct word *word, uint64_t address,
                                  struct tag tag)
{
    struct read *named = follower_read(f, tag.serial);
    if (!named || named->load.at.thread != f->at.thread)
        return NULL;
    if (named->load.address == address)
        return named;
    struct read *loaded = follower_read(f, recent_of(f, address)->loaded);
    bool is_operand = loaded && loaded->load.address == address &&
                      loaded->version == word->version &&
                      f->at.count - loaded->load.at.count <= OPERAND_REACH &&
                      loaded->load.line == f->run->thread->frame.line &&
                      !recent_of(f, address)->tested && tag.use != USE_COPY && tag.use != USE_OTHER;
    return is_operand ? loaded : NULL;
}

void suspect_store(struct follower *f, struct access access, struct tag address, struct tag *tag)
{
    struct word *word = table_item(f->words, access.address, true);
    if (!word)
        return;
    struct instance store = instance_of(f, access, tag->flags & TAG_FLOAT);
    struct read *own = find_own_read(f, word, access.address, *tag);
    note_extent(f, &store, access);
    clear_blame(f, word, &store, access);
    take_turn(f, word, own, &store, *tag);
    if (!own && (tag->labels || address.labels || tag->is_suspect))
        judge_store(f, word, &store, access, address, tag);
    if (!tag->is_suspect || own)
        *tag = (struct tag){.labels = tag->labels,
                            .flags = tag->flags &
                                     ~(TAG_MERGED | (own && word->is_contested ? TAG_INEXACT : 0))};
    *recent_of(f, access.address) =
        (struct recent){.stored_address = access.address, .stored_count = f->at.count};

    uint32_t offset = access.address % WORD_BYTES;
    for (uint32_t done = 0, size; done < access.size; done += size, offset = 0) {
        struct word *next = done ? table_item(f->words, access.address + done, true) : word;
        size = min_u64(WORD_BYTES - offset, access.size - done);
        if (!next)
            continue;
        if (done) {
            clear_blame(f, next, &store, access);
            struct word old = *next;
            *next = *word;
            next->blamed = old.blamed;
            next->was_handed_out = old.was_handed_out;
        }
        memcpy((uint8_t *)&next->value + offset, access.bytes + done, size);
        next->bytes = low_bytes(size) << offset;
        next->count = f->at.count;
        next->thread = f->at.thread;
        next->line = store.line;
        next->phase = f->run->thread->phase;
        next->version++;
        next->is_unknown = false;
        next->cleared_line = 0;
    }
}

void suspect_forget(struct follower *f, uint64_t address, uint64_t size)
{
    for (uint64_t at = address & -WORD_BYTES; at < address + size; at += WORD_BYTES) {
        struct word *word =
            table_item(f->words, at, owners_cross(table_item(f->crossing, at, false)));
        if (word)
            *word = (struct word){.is_unknown = true};
    }
}

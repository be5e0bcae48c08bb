#include "replayer/branch/logbook.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <xxhash.h>

#include "recorder/revive.h"
#include "replayer/debug/crew.h"
#include "trace/writer.h"

enum { MOST_TAKINGS = 8 << 20, LEAST_SLAB = 4 << 10, MOST_SLAB = 1 << 20, POLLED_EVENTS = 1 << 16 };

struct loaded_chunk {
    const struct trace_segment *segment;
    uint32_t chunk;
    uint8_t bytes[TRACE_CHUNK_BYTES];
};

/* What the readers of all segments share. */
struct readers {
    const struct logbook *book;
    struct map mappings; /* by position: the first of a call's records */
    atomic_size_t takings;
    struct reader *all;
};

/* One segment's part of the book. */
struct reader {
    struct readers *shared;
    struct logbook_thread thread;
    VEC(struct piece) pieces;
    VEC(struct taking) takings;
    struct map atomics;
    struct pool pool;
    uint8_t *slab;
    size_t slab_size, slab_left;
};

static uint8_t *keep(struct reader *r, const struct trace_event *event)
{
    if (event->size > r->slab_left) {
        r->slab_size = min_u64(2 * r->slab_size + LEAST_SLAB + event->size, MOST_SLAB);
        r->slab = pool_keep(&r->pool, xreallocarray(NULL, r->slab_left = r->slab_size, 1));
    }
    r->slab_left -= event->size;
    return r->slab ? memcpy(r->slab + r->slab_left, event->bytes, event->size) : NULL;
}

/* These hand something over without waiting, and another thread may have it before they return. */
static bool acts_at_entry(const struct trace_syscall *made)
{
    switch (made->number) {
    case SYS_clone:
    case SYS_clone3:
    case SYS_munmap:
    case SYS_mremap:
    case SYS_mprotect:
    case SYS_madvise:
    case SYS_close:
    case SYS_tgkill:
    case SYS_kill:
        return true;
    default:
        return false;
    }
}

static void add_call(struct reader *r, const struct trace_segment *segment,
                     const struct trace_event *event, size_t first_piece)
{
    const struct trace *trace = r->shared->book->trace;
    struct call call = {.thread = segment->thread,
                        .count = event->count,
                        .time = event->time,
                        .first_piece = first_piece,
                        .piece_count = r->pieces.count - first_piece};
    memcpy(&call.made, event->bytes, sizeof call.made);
    if (call.made.file > trace->file_count || call.made.source > trace->file_count)
        call.made.file = call.made.source = 0;
    call.made.duration = min_u64(call.made.duration, call.time);
    call.time -= acts_at_entry(&call.made) ? call.made.duration : 0;
    call.mappings = (void *)map_get(&r->shared->mappings,
                                    position_key((struct position){call.thread, call.count}));
    for (const struct trace_mapping *m = call.mappings;
         m && m < trace->mappings + trace->mapping_count && m->thread == call.thread &&
         m->count == call.count;
         m++)
        call.mapping_count++;
    *VEC_PUSH(&r->thread.calls) = call;
}

static void add_piece(struct reader *r, const struct trace_segment *segment,
                      const struct trace_event *e, struct trace_log_place place)
{
    bool writes = e->kind == EVENT_WRITE, is_long = writes && e->size >= PAGE_BYTES;
    *VEC_PUSH(&r->pieces) = (struct piece){e->kind,
                                           e->size,
                                           e->address,
                                           e->value,
                                           writes && !is_long ? keep(r, e) : NULL,
                                           is_long ? segment : NULL,
                                           place.chunk,
                                           place.next - e->size};
}

static struct reading reading_of(struct reader *r, const struct trace_event *event)
{
    return (struct reading){event->kind,
                            event->size,
                            event->count,
                            event->time,
                            event->kind == EVENT_RESULT ? event->value : event->address,
                            keep(r, event)};
}

bool logbook_shares(const struct logbook *book, uint64_t address)
{
    for (size_t i = 0; i < book->shared.count; i++)
        if (address - book->shared.at[i].address < book->shared.at[i].size)
            return true;
    return false;
}

static void add_sightings(struct reader *r, const struct trace_event *event)
{
    const uint8_t *bytes = keep(r, event);
    for (uint32_t done = 0, size; done < event->size; done += size) {
        uint64_t address = event->address + done;
        size = min_u64(event->size - done, LINE_BYTES - address % LINE_BYTES);
        *VEC_PUSH(&r->thread.sightings) =
            (struct reading){event->kind, size, event->count, event->time, address, bytes + done};
    }
}

static void add_taking(struct reader *r, uint32_t thread, const struct trace_event *event)
{
    struct taking taking = {event->time, event->count, event->address, 0, thread};
    memcpy(&taking.value, event->bytes, min_u64(event->size, sizeof taking.value));
    map_put(&r->atomics, event->address, event->size);
    if (r->shared->takings + r->takings.count < MOST_TAKINGS)
        *VEC_PUSH(&r->takings) = taking;
}

static int read_segment(struct inspector *in, const struct errand *errand, size_t index,
                        void *readers, struct error *err)
{
    struct reader *r = &((struct readers *)readers)->all[index];
    const struct logbook *book = (r->shared = readers)->book;
    const struct trace_segment *segment = errand->segment;
    bool wants_takings = book->trace->thread_count > 1 &&
                         segment->space == book->lineage.at[book->lineage.count - 1];
    struct trace_log *log = trace_log_open(book->trace, segment);
    struct trace_event e;
    size_t first_piece = 0;
    int got;
    for (size_t events = 1; (got = trace_log_next(log, &e, err)) > 0; events++) {
        if (events % POLLED_EVENTS == 0 &&
            (got = inspector_poll(in, e.count - segment->first, segment->end - segment->first,
                                  err)) < 0)
            break;
        if (e.kind == EVENT_INPUT || e.kind == EVENT_SENT || e.kind == EVENT_WRITE) {
            add_piece(r, segment, &e, trace_log_tell(log));
        } else if (e.kind == EVENT_SYSCALL) {
            add_call(r, segment, &e, first_piece);
        } else if (e.kind == EVENT_SIGNAL) {
            *VEC_PUSH(&r->thread.calls) = (struct call){
                {CALL_SIGNAL, {e.value}, .result = 0}, segment->thread, e.count, .time = e.time};
        } else if (e.kind == EVENT_MARK || (e.kind == EVENT_RESULT && e.value & RESULT_OUTSIDE) ||
                   (e.kind == EVENT_PATCH && e.address - book->clock.address < book->clock.size)) {
            *VEC_PUSH(&r->thread.readings) = reading_of(r, &e);
        } else if (e.kind == EVENT_RESULT && e.value == CPUID_RESULT) {
            *VEC_PUSH(&r->thread.identities) = reading_of(r, &e);
        } else if (e.kind == EVENT_KEYFRAME) {
            memcpy(&r->thread.stack_top, e.bytes + offsetof(struct trace_regs, gpr[GPR_RSP]),
                   sizeof r->thread.stack_top);
        } else if (e.kind == EVENT_ATOMIC && wants_takings) {
            add_taking(r, segment->thread, &e);
        }
        if ((e.kind == EVENT_PATCH || e.kind == EVENT_ATOMIC) && logbook_shares(book, e.address))
            add_sightings(r, &e);
        /* A signal's frame, an alteration and a new thread's id belong to no call. */
        if (e.kind == EVENT_SYSCALL || e.kind == EVENT_STATE ||
            (e.kind == EVENT_WRITE && !e.count && !segment->first &&
             book->trace->threads[segment->thread - 1].parent))
            first_piece = r->pieces.count;
    }
    trace_log_close(log);
    r->shared->takings += r->takings.count;
    return got;
}

#define MOVE_ALL(to, from)                         \
    do {                                           \
        for (size_t i = 0; i < (from)->count; i++) \
            *VEC_PUSH(to) = (from)->at[i];         \
        free((from)->at);                          \
    } while (0)

static void bind_part(struct logbook *book, struct logbook_thread *thread, struct reader *r,
                      bool keeps_takings)
{
    for (size_t i = 0; i < r->thread.calls.count; i++)
        r->thread.calls.at[i].first_piece += book->pieces.count;
    thread->stack_top = thread->stack_top ? thread->stack_top : r->thread.stack_top;
    r->takings.count *= keeps_takings;
    MOVE_ALL(&thread->calls, &r->thread.calls);
    MOVE_ALL(&thread->readings, &r->thread.readings);
    MOVE_ALL(&thread->sightings, &r->thread.sightings);
    MOVE_ALL(&thread->identities, &r->thread.identities);
    MOVE_ALL(&book->pieces, &r->pieces);
    MOVE_ALL(&book->takings, &r->takings);
    MOVE_ALL(&book->pool.blocks, &r->pool.blocks);
    for (size_t i = 0; i < r->atomics.capacity; i++)
        if (r->atomics.slots[i].value)
            map_put(&book->atomics, r->atomics.slots[i].key, r->atomics.slots[i].value);
    map_free(&r->atomics);
}

static int read_segments(struct logbook *book, struct inspector *in, struct error *err)
{
    const struct trace *trace = book->trace;
    VEC(struct errand) errands = {0};
    for (size_t k = 0; k < book->lineage.count; k++)
        for (const struct trace_segment *s = trace->segments;
             s < trace->segments + trace->segment_count; s++)
            if (s->space == book->lineage.at[k])
                *VEC_PUSH(&errands) = (struct errand){s, FOR_INDEX, s->first, s->end};
    struct readers readers = {book, .all = xcalloc(errands.count + 1, sizeof *readers.all)};
    for (size_t i = trace->mapping_count; i--;)
        if (trace->mappings[i].thread)
            map_put(&readers.mappings,
                    position_key(
                        (struct position){trace->mappings[i].thread, trace->mappings[i].count}),
                    (uint64_t)&trace->mappings[i]);
    int status = crew_run(in, errands.at, errands.count, read_segment, &readers, err);
    for (size_t i = 0; i < errands.count; i++)
        bind_part(book, &book->threads[errands.at[i].segment->thread - 1], &readers.all[i],
                  readers.takings < MOST_TAKINGS);
    map_free(&readers.mappings);
    free(readers.all);
    free(errands.at);
    return status;
}

/* The kernel's clock pages are the unknown ones that lie just below the vdso. */
static void find_clock(struct logbook *book)
{
    const struct trace *trace = book->trace;
    for (size_t i = trace->mapping_count; i--;) {
        const struct trace_mapping *m = &trace->mappings[i];
        if (m->space != book->lineage.at[0] || m->thread)
            continue;
        if (m->object && !strcmp(trace->objects[m->object - 1].path, "[vdso]")) {
            book->vdso = (struct range){m->address, m->size};
            book->clock = (struct range){m->address, 0};
        } else if (m->op == TRACE_FORGET && m->address + m->size == book->clock.address) {
            book->clock = (struct range){m->address, book->clock.size + m->size};
        }
    }
}

static uint64_t text_key(const char *text)
{
    return XXH3_64bits(text, strlen(text));
}

static bool is_in_lineage(const struct logbook *book, uint32_t space)
{
    for (size_t k = 0; k < book->lineage.count; k++)
        if (book->lineage.at[k] == space)
            return true;
    return false;
}

/* Shared mappings that go through a fork, or whose file another space can write through its own. */
static void find_shared(struct logbook *book)
{
    const struct trace *trace = book->trace;
    const struct trace_mapping *end = trace->mappings + trace->mapping_count;
    struct map written = {0}, forks = {0};
    for (size_t i = 0; i < trace->space_count; i++)
        map_put(&forks, trace->spaces[i].parent, 1);
    for (const struct trace_mapping *m = trace->mappings; m < end; m++)
        if (m->op == TRACE_MAP && m->shared && m->prot & PROT_WRITE && m->object &&
            !is_in_lineage(book, m->space))
            map_put(&written, text_key(trace->objects[m->object - 1].path), 1);
    for (const struct trace_mapping *m = trace->mappings; m < end; m++)
        if (m->op == TRACE_MAP && m->shared && is_in_lineage(book, m->space) &&
            ((m->prot & PROT_WRITE && map_get(&forks, m->space)) ||
             (m->object && map_get(&written, text_key(trace->objects[m->object - 1].path)))))
            *VEC_PUSH(&book->shared) = (struct range){m->address, m->size};
    map_free(&written);
    map_free(&forks);
}

static int by_time(const void *left, const void *right)
{
    const struct call *a = *(const struct call *const *)left,
                      *b = *(const struct call *const *)right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return a->thread != b->thread ? (a->thread < b->thread ? -1 : 1) : (a > b) - (a < b);
}

const struct trace_space *logbook_fork(const struct logbook *book, size_t generation)
{
    return generation + 1 < book->lineage.count
               ? &book->trace->spaces[book->lineage.at[generation + 1] - 1]
               : NULL;
}

/* Of an ancestor, only the calls before its fork. */
static void list_calls(struct logbook *book, size_t generation)
{
    const struct trace *trace = book->trace;
    const struct trace_space *fork = logbook_fork(book, generation);
    uint32_t process = trace->spaces[book->lineage.at[generation] - 1].process;
    uint64_t until = UINT64_MAX;
    for (size_t i = 0; fork && i < book->threads[fork->parent_thread - 1].calls.count; i++) {
        const struct call *call = &book->threads[fork->parent_thread - 1].calls.at[i];
        until = call->count <= fork->parent_count ? call->time : until;
    }
    size_t first = book->calls.count;
    for (size_t t = 0; t < trace->thread_count; t++) {
        for (size_t i = 0; trace->threads[t].process == process && i < book->threads[t].calls.count;
             i++) {
            const struct call *call = &book->threads[t].calls.at[i];
            if (fork && call->thread == fork->parent_thread ? call->count < fork->parent_count
                                                            : call->time < until)
                *VEC_PUSH(&book->calls) = call;
        }
    }
    if (book->calls.count > first)
        qsort(book->calls.at + first, book->calls.count - first, sizeof *book->calls.at, by_time);
}

static int find_lineage(struct logbook *book, uint32_t space, struct error *err)
{
    for (uint32_t id = space; id; id = book->trace->spaces[id - 1].parent) {
        const struct trace_space *record = &book->trace->spaces[id - 1];
        if (record->parent >= id || !record->process || (record->parent && !record->parent_thread))
            return error_set(err, "damaged trace: address space %u has an impossible origin", id);
        (void)VEC_PUSH(&book->lineage);
        memmove(book->lineage.at + 1, book->lineage.at, (book->lineage.count - 1) * sizeof id);
        book->lineage.at[0] = id;
    }
    return 0;
}

int logbook_read(struct logbook *book, struct inspector *in, uint32_t space, struct error *err)
{
    const struct trace *trace = in->trace;
    *book = (struct logbook){.trace = trace,
                             .threads = xcalloc(trace->thread_count, sizeof *book->threads)};
    if (find_lineage(book, space, err) < 0)
        return -1;
    book->loaded = pool_alloc(&book->pool, 1, sizeof *book->loaded);
    find_clock(book);
    find_shared(book);
    int status = read_segments(book, in, err);
    for (size_t k = 0; !status && k < book->lineage.count; k++)
        list_calls(book, k);
    return status;
}

void logbook_free(struct logbook *book)
{
    for (size_t i = 0; book->trace && i < book->trace->thread_count; i++) {
        free(book->threads[i].calls.at);
        free(book->threads[i].readings.at);
        free(book->threads[i].sightings.at);
        free(book->threads[i].identities.at);
    }
    free(book->threads);
    free(book->lineage.at);
    free(book->calls.at);
    free(book->pieces.at);
    free(book->takings.at);
    free(book->shared.at);
    map_free(&book->atomics);
    pool_free(&book->pool);
    *book = (struct logbook){0};
}

const struct piece *logbook_piece(const struct logbook *book, const struct call *call,
                                  enum trace_event_kind kind, uint64_t address)
{
    for (size_t i = 0; i < call->piece_count; i++) {
        const struct piece *piece = &book->pieces.at[call->first_piece + i];
        if (piece->kind == kind && address - piece->address < piece->size)
            return piece;
    }
    return NULL;
}

/* The chunk was read without fault once already. */
const uint8_t *logbook_bytes(const struct logbook *book, const struct piece *piece)
{
    struct loaded_chunk *loaded = book->loaded;
    if (!piece->segment)
        return piece->bytes;
    if (loaded->segment != piece->segment || loaded->chunk != piece->chunk)
        trace_read_chunk(book->trace, piece->segment, piece->chunk, loaded->bytes, &(size_t){0},
                         &(struct error){""});
    loaded->segment = piece->segment;
    loaded->chunk = piece->chunk;
    return loaded->bytes + piece->offset;
}

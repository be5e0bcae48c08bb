#include "replayer/cutter.h"

#include <string.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "replayer/interval.h"

enum {
    LINE = INTERVAL_LINE_BYTES,
    SCAN_LINES = 4,        /* after this many in a row, as many are pulled at once */
    SIDE_BYTES = 64 << 10, /* of events and notes, after which an interval ends */
    PARCEL_INTERVALS = 32, /* since findings can weigh far more than the lines that they are of */
    INDEX_SLOTS = 2 * INTERVAL_MAX_LINES,
    MXCSR_CONTROL = 0xffc0,
    LOOKAHEAD = 16, /* lines */
    NOTE_MOST_BYTES = (1 << 28) - 1,
};

/* The interval being cut. Its lines go straight to the parcel; the rest follows them at its end. */
static struct {
    struct native *n;
    uint8_t *predictor;
    struct interval *header;
    bool started; /* the header has its registers */
    struct player_cut_limits limits;
    uint32_t line_count, indexed;
    uint32_t numbers[INTERVAL_MAX_LINES];
    uint16_t index[INDEX_SLOTS]; /* 1 + a line's place, for the first `indexed` of them */
    VEC(uint8_t) events;
    VEC(struct interval_note) notes;
    size_t mergeable;            /* 1 + the index of the latest note, if that is a range */
    struct interval_regs before; /* the instruction that lanes skip */
} cut;

static uint8_t *seen(const struct native *n, uint64_t line)
{
    return n->predictor + X86_SEEN_AT + line * (LINE / 8);
}

#define KEEPS_REGISTERS __attribute__((target("general-regs-only"), no_caller_saved_registers))

/* A line's last word counts as seen only once the next line is there too. */
static inline __attribute__((always_inline, target("general-regs-only"))) void
pull_line(uint64_t line)
{
    uint8_t *words = cut.predictor + X86_SEEN_AT + line * 8;
    if (words[0])
        return;
    const volatile uint64_t *from = (uint64_t *)(cut.predictor + line * LINE);
    uint64_t *to = (uint64_t *)(cut.header + 1) + cut.line_count * 8;
    if (cut.limits.streams) {
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            __asm__ volatile("movnti %1, %0" : "=m"(to[i]) : "r"(from[i]));
    } else {
        __builtin_prefetch(to + 8 * 8, 1);
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            to[i] = from[i];
    }
    cut.numbers[cut.line_count++] = line;
    *(uint64_t *)words = 0x01010101010101 | (uint64_t)words[8] << 56;
    words[-1] = words[-8];
}

KEEPS_REGISTERS static void pull(void)
{
    struct x86_context *cpu = (struct x86_context *)(cut.predictor + X86_CONTEXT_AT);
    uint64_t line = cpu->pull_word / 8, last = (cpu->pull_word + cpu->pull_words) / 8;
    const uint8_t *words = cut.predictor + X86_SEEN_AT + last * 8;
    if (line >= SCAN_LINES && words[-8] & words[-16] & words[-8 * SCAN_LINES])
        last += SCAN_LINES - 1;
    for (; line <= last; line++) {
        pull_line(line);
        /* Accesses that were checked together may lie on both sides of a multiple of 4 GiB. */
        if (line >= INTERVAL_TAIL_LINE)
            pull_line(line - INTERVAL_TAIL_LINE);
    }
    if (cut.line_count >= cut.limits.lines) { /* spend the budget, so that the next block stops */
        cut.n->limit -= cpu->host[X86_BUDGET];
        cpu->host[X86_BUDGET] = 0;
    }
}

static uint16_t *index_slot(uint32_t line)
{
    size_t slot = (line * 0x9e3779b1U) >> (32 - __builtin_ctz(INDEX_SLOTS));
    while (cut.index[slot] && cut.numbers[cut.index[slot] - 1] != line)
        slot = (slot + 1) % INDEX_SLOTS;
    return &cut.index[slot];
}

/* Most intervals never ask, so the index is brought up to date only now. */
static uint16_t place_of_line(uint32_t line)
{
    for (; cut.indexed < cut.line_count; cut.indexed++)
        *index_slot(cut.numbers[cut.indexed]) = cut.indexed + 1;
    return *index_slot(line) - 1;
}

static uint32_t now(void)
{
    return cut.n->count - cut.header->first;
}

static void add_event(struct interval_event event, const void *bytes)
{
    size_t padded = (event.size + 7U) & -8U;
    VEC_RESERVE(&cut.events, cut.events.count + sizeof event + padded + 8);
    uint8_t *at = mempcpy(cut.events.at + cut.events.count, &event, sizeof event);
    if (bytes)
        memset(mempcpy(at, bytes, event.size), 0, 8);
    cut.events.count += sizeof event + padded;
}

/* Lines that are not there yet will be pulled with these bytes in them. */
static void tell_bytes(uint64_t address, uint64_t size, const uint8_t *bytes)
{
    for (uint64_t at = (uint32_t)address, piece; size; at += piece, bytes += piece, size -= piece) {
        piece = LINE - at % LINE < size ? LINE - at % LINE : size;
        if (*seen(cut.n, at / LINE))
            add_event((struct interval_event){now(), place_of_line(at / LINE), INTERVAL_BYTES,
                                              at % LINE, piece},
                      bytes);
    }
}

static void add_note(enum interval_note_kind kind, uint64_t time, uint64_t address, uint32_t size,
                     uint64_t value)
{
    bool range = kind == NOTE_READ || kind == NOTE_WRITE;
    struct interval_note *latest = cut.notes.at + cut.mergeable - 1;
    if (range && cut.mergeable && latest->kind == kind && latest->at == now() &&
        latest->address + latest->size == address && latest->size + size <= NOTE_MOST_BYTES) {
        latest->size += size;
        return;
    }
    *VEC_PUSH(&cut.notes) = (struct interval_note){now(), kind, size, time, address, value};
    cut.mergeable = range ? cut.notes.count : 0;
}

static void note_syscall(const struct trace_event *event)
{
    const uint64_t *gpr = cut.n->cpu->host;
    struct trace_syscall call;
    memcpy(&call, event->bytes, sizeof call);
    struct interval_syscall told = {.number = (uint32_t)gpr[GPR_RAX],
                                    .args = {gpr[GPR_RDI], gpr[GPR_RSI], gpr[GPR_RDX],
                                             cut.n->cpu->home[GPR_R10], gpr[GPR_R8], gpr[GPR_R9]},
                                    .result = call.result,
                                    .entry_time = event->time - call.duration,
                                    .offset = call.offset,
                                    .file = call.file,
                                    .source = call.source,
                                    .flags = call.flags};
    add_note(NOTE_SYSCALL, event->time, 0, 0, 0);
    VEC_RESERVE(&cut.notes, cut.notes.count + NOTES_PER_SYSCALL);
    memcpy(cut.notes.at + cut.notes.count, &told, sizeof told);
    cut.notes.count += NOTES_PER_SYSCALL - 1;
}

static void capture(struct interval_regs *regs)
{
    const struct native *n = cut.n;
    for (unsigned i = 0; i < GPR_COUNT; i++)
        regs->gpr[i] = *x86_context_gpr(n->cpu, i);
    regs->rip = n->pc;
    regs->rflags = x86_context_rflags(n->cpu);
    regs->fs_base = n->cpu->fs_base;
    regs->gs_base = n->cpu->gs_base;
    for (int i = 0; i < 16; i++)
        memcpy(regs->ymm[i], n->vectors.zmm[i], sizeof regs->ymm[i]);
}

static void start_running(void)
{
    if (cut.started)
        return;
    cut.started = true;
    cut.header->version = cut.n->version;
    cut.header->mxcsr = native_mxcsr(cut.n);
    capture(&cut.header->start);
}

static void begin_skip(bool repeats)
{
    capture(&cut.before);
    add_event((struct interval_event){.at = now(), .kind = INTERVAL_SKIP, .index = repeats}, NULL);
    cut.header->supplied++;
}

/* A lane's dead flags may be anything, so flags that were written are told even if unchanged. */
static void end_skip(bool wrote_flags)
{
    enum { WORDS = offsetof(struct interval_regs, ymm) / 8, RIP = GPR_COUNT, RFLAGS };
    struct interval_regs after;
    capture(&after);
    for (unsigned i = 0; i < WORDS; i++) {
        const uint8_t *word = (uint8_t *)&after + 8 * i;
        if (i != RIP &&
            ((i == RFLAGS && wrote_flags) || memcmp(word, (uint8_t *)&cut.before + 8 * i, 8) != 0))
            add_event((struct interval_event){now(), 0, INTERVAL_WORD, i, 8}, word);
    }
    for (unsigned i = 0; i < 16; i++)
        if (memcmp(after.ymm[i], cut.before.ymm[i], sizeof after.ymm[i]) != 0)
            add_event((struct interval_event){now(), 0, INTERVAL_YMM, i, sizeof after.ymm[i]},
                      after.ymm[i]);
}

static size_t find_accesses(const struct x86_insn *insn, struct x86_access *accesses)
{
    struct trace_regs regs;
    if (!x86_memory_operand(insn))
        return 0;
    if (x86_is_masked(insn))
        native_regs(cut.n, &regs);
    else
        native_general_regs(cut.n, &regs);
    return x86_accesses(insn, &regs, accesses);
}

static int supply_stepped(struct error *err)
{
    struct native *n = cut.n;
    const struct x86_insn *insn = native_code_insn(n->block, n->index);
    struct x86_access accesses[X86_MAX_ACCESSES];
    size_t count = find_accesses(insn, accesses);
    for (size_t i = 0; i < count && insn->category != X86_ATOMIC; i++) {
        if (accesses[i].reads)
            add_note(NOTE_READ, n->time, accesses[i].address, accesses[i].size, 0);
        if (accesses[i].writes)
            add_note(NOTE_WRITE, n->time, accesses[i].address, accesses[i].size, 0);
    }
    begin_skip(false);
    if (native_step(n, err))
        return -1;
    end_skip(insn->flags_written);
    for (size_t i = 0; i < count; i++)
        if (accesses[i].writes)
            tell_bytes(accesses[i].address, accesses[i].size,
                       n->predictor + (uint32_t)accesses[i].address);
    return 0;
}

static void note_logged_reads(void)
{
    struct native *n = cut.n;
    struct x86_access accesses[X86_MAX_ACCESSES];
    size_t count =
        native_here(n) ? find_accesses(native_code_insn(n->block, n->index), accesses) : 0;
    for (size_t i = 0; i < count; i++)
        if (accesses[i].reads && !accesses[i].writes)
            add_note(NOTE_READ, n->time, accesses[i].address, accesses[i].size, 0);
}

static int pass_on(const struct trace_event *event, struct error *err)
{
    struct native *n = cut.n;
    uint64_t old = 0;
    bool retires = event->kind == EVENT_RESULT || event->kind == EVENT_SYSCALL;
    bool wrote_flags = event->kind == EVENT_RESULT && event->value & RESULT_FLAGS;
    switch (event->kind) {
    case EVENT_ATOMIC:
        memcpy(&old, event->bytes, event->size < 8 ? event->size : 8);
        add_note(NOTE_ATOMIC, event->time, event->address, event->size, old);
        if (memcmp(n->predictor + (uint32_t)event->address, event->bytes, event->size) != 0)
            tell_bytes(event->address, event->size, event->bytes);
        break;
    case EVENT_STORE:
    case EVENT_WRITE:
        if (!n->is_altered) /* the user's write races with nothing */
            add_note(NOTE_WRITE, event->time, event->address, event->size, 0);
        tell_bytes(event->address, event->size, event->bytes);
        break;
    case EVENT_PATCH:
        add_note(NOTE_TIME, event->time, 0, 0, 0);
        tell_bytes(event->address, event->size, event->bytes);
        break;
    case EVENT_INPUT:
    case EVENT_SENT:
        add_note(NOTE_READ, event->time, event->address, event->size, 0);
        break;
    case EVENT_HEARTBEAT:
        add_note(NOTE_TIME, event->time, 0, 0, 0);
        break;
    case EVENT_SIGNAL:
        add_note(NOTE_SIGNAL, event->time, event->address, 0, event->value);
        break;
    case EVENT_SYSCALL:
        note_syscall(event);
        break;
    case EVENT_RESULT:
        note_logged_reads();
        break;
    default:
        break;
    }
    if (retires) {
        start_running();
        begin_skip(event->kind == EVENT_RESULT && event->value & RESULT_REPEAT);
    }
    if (native_apply(n, err))
        return -1;
    if (retires)
        end_skip(wrote_flags);
    return 0;
}

static bool is_full(void)
{
    return now() >= cut.limits.instructions || cut.line_count >= cut.limits.lines ||
           cut.events.count + cut.notes.count * sizeof *cut.notes.at >= SIDE_BYTES;
}

/* Whether what comes next cannot be part of this interval. */
static bool must_end(const struct trace_event *due, bool after_skip)
{
    if (due &&
        (due->kind == EVENT_SIGNAL || due->kind == EVENT_STATE || due->kind == EVENT_VERSION))
        return true;
    return after_skip && (native_mxcsr(cut.n) ^ cut.header->mxcsr) & MXCSR_CONTROL;
}

static int run_interval(struct error *err)
{
    struct native *n = cut.n;
    uint64_t retired = n->count;
    uint32_t supplied = 0;
    while (n->count < n->segment->end) {
        const struct trace_event *due = native_due(n);
        bool moved = n->count != retired; /* an instruction's events all go in one interval */
        if (now() &&
            ((moved && !n->index && is_full()) || must_end(due, supplied != cut.header->supplied)))
            break;
        retired = n->count;
        supplied = cut.header->supplied;
        int result;
        if (due) {
            result = pass_on(due, err);
        } else if (start_running(), native_must_step(n)) {
            result = supply_stepped(err);
        } else {
            uint64_t until = cut.header->first + cut.limits.instructions;
            if (is_full())
                until = n->count + (n->block ? n->block->count - n->index : 1);
            result = native_execute(n, until < n->segment->end ? until : n->segment->end, err);
        }
        if (result < 0)
            return -1;
    }
    return 0;
}

/* Also empties the seen map and the index. */
static uint64_t hash_lines(void)
{
    uint64_t sum = 0;
    for (uint32_t i = 0; i < cut.line_count; i++) {
        if (i + LOOKAHEAD < cut.line_count) {
            uint64_t later = cut.numbers[i + LOOKAHEAD];
            __builtin_prefetch(cut.predictor + later * LINE);
            __builtin_prefetch(seen(cut.n, later), 1);
        }
        sum +=
            interval_line_hash((uint64_t *)(cut.n->predictor + (uint64_t)cut.numbers[i] * LINE), i);
        memset(seen(cut.n, cut.numbers[i]), 0, LINE / 8);
    }
    if (cut.indexed)
        memset(cut.index, 0, sizeof cut.index);
    return sum;
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static int finish_interval(struct error *err)
{
    struct interval *h = cut.header;
    h->instructions = now();
    h->end_time = cut.n->time;
    h->end_memory = hash_lines();
    capture(&h->end);
    h->line_count = cut.line_count;
    h->numbers_offset = sizeof *h + cut.line_count * LINE;
    h->events_offset = round_up(h->numbers_offset + cut.line_count * sizeof *cut.numbers, 8);
    size_t notes_offset = h->events_offset + cut.events.count;
    size_t size = round_up(notes_offset + cut.notes.count * sizeof *cut.notes.at, 64);
    if (size > INTERVAL_MAX_BYTES)
        return native_diverged(cut.n, "one system call has more buffers than an interval holds",
                               err);
    h->events_size = cut.events.count;
    h->notes_offset = notes_offset;
    h->note_count = cut.notes.count;
    h->size = size;
    memcpy((uint8_t *)h + h->numbers_offset, cut.numbers, cut.line_count * sizeof *cut.numbers);
    memcpy((uint8_t *)h + h->events_offset, cut.events.at, cut.events.count);
    memcpy((uint8_t *)h + h->notes_offset, cut.notes.at, cut.notes.count * sizeof *cut.notes.at);
    return 0;
}

/* What is logged at a segment's very end still has to hold. */
static int finish_segment(struct native *n, struct error *err)
{
    while (native_due(n) && !native_due_is_effect(n))
        if (native_apply(n, err))
            return -1;
    return 0;
}

int cutter_fill(struct native *n, struct player_cut_limits limits, uint8_t *parcel, size_t capacity,
                struct player_fill *fill, struct error *err)
{
    if (!limits.instructions || !limits.lines || limits.lines > INTERVAL_MAX_LINES / 2)
        return error_set(err, "the limits of an interval are out of range");
    cut.n = n;
    cut.predictor = n->predictor;
    n->cpu->pull = pull;
    cut.limits = limits;
    VEC_RESERVE(&cut.events, SIDE_BYTES);
    VEC_RESERVE(&cut.notes, 64);
    *fill = (struct player_fill){0};
    while (n->count < n->segment->end && capacity - fill->size >= INTERVAL_MAX_BYTES &&
           fill->items < PARCEL_INTERVALS) {
        cut.header = (struct interval *)(parcel + fill->size);
        *cut.header = (struct interval){.thread = n->segment->thread,
                                        .space = n->segment->space,
                                        .first = n->count,
                                        .start_time = n->time};
        cut.started = false;
        cut.line_count = cut.indexed = cut.events.count = cut.notes.count = cut.mergeable = 0;
        if (run_interval(err) || finish_interval(err))
            return -1;
        fill->size += cut.header->size;
        fill->items++;
    }
    __builtin_ia32_sfence(); /* for lines that were streamed */
    fill->done = n->count == n->segment->end;
    if (fill->done && finish_segment(n, err))
        return -1;
    fill->count = n->count;
    fill->time = n->time;
    return 0;
}

KEEPS_REGISTERS static void pull_nothing(void)
{
    const struct x86_context *cpu = (struct x86_context *)(cut.predictor + X86_CONTEXT_AT);
    volatile uint64_t *lines = (uint64_t *)(cut.predictor + X86_SEEN_AT);
    for (uint64_t i = cpu->pull_word / 8; i <= (cpu->pull_word + cpu->pull_words) / 8; i++)
        lines[i] = 0x0101010101010101;
}

int cutter_skip(struct native *n, struct inspector *inspector, uint64_t count,
                struct player_stop *stop, struct error *err)
{
    cut.predictor = n->predictor;
    n->cpu->pull = pull_nothing;
    int status = inspector_run(inspector, count, stop, err);
    madvise(n->region, X86_PREDICTOR_BYTES / 8 + (16 << 10), MADV_DONTNEED);
    return status;
}

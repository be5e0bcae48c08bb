#include "replayer/checks/intake.h"

#include <string.h>
#include <sys/syscall.h>

#include "replayer/trim.h"

enum {
    OPEN_PAGES = 32,
    UNFILTERED_TOUCHES = 32,
    LOOKAHEAD = 24,        /* lines */
    MAX_WRITTEN = 1 << 28, /* what a note can hold */
};

/* An interval, part read. */
struct reading {
    uint64_t first;
    const struct interval_note *note, *notes_end;
    uint64_t plain_from; /* the count after its latest atomic or system call */
};

void intake_take_probes(struct intake *intake, uint64_t count)
{
    for (struct probe *probe; (probe = intake->probe) && probe->at.count < count;) {
        for (size_t i = 0; i < intake->held.count && i < NESTING_MAX_HELD; i++)
            probe->held[probe->held_count++] = intake->held.at[i].object & ADDRESS_MASK;
        *VEC_PUSH(&intake->batch->steps) =
            (struct step){intake->step_time, probe->at.count, STEP_PROBE, probe->index, 0};
        intake->probe = probe->next;
    }
}

void intake_early_step(struct intake *intake, enum step_kind kind, uint64_t count, uint64_t key,
                       uint64_t size)
{
    if (kind != STEP_TOUCH)
        intake_begin_epoch(intake, count);
    *VEC_PUSH(&intake->batch->steps) = (struct step){intake->step_time, count, kind, key, size};
    if (kind != STEP_TOUCH && kind != STEP_ACQUIRE) {
        intake->releases++;
        intake->touches_since = 0;
        intake->polled.line = 0;
    }
}

void intake_step(struct intake *intake, enum step_kind kind, uint64_t count, uint64_t key,
                 uint64_t size)
{
    intake->step_time = intake->held_time ? intake->held_time : intake->time;
    if (kind == STEP_ACQUIRE && intake->omp.levels.count)
        omp_synchronises(intake, key);
    intake_early_step(intake, kind, count, key, size);
}

void intake_forget(struct intake *intake, uint64_t count, uint64_t address, uint64_t size)
{
    if (count >= intake->checks_from && size && address <= ADDRESS_MASK &&
        size <= ADDRESS_MASK - address)
        intake_step(intake, STEP_FORGET, count, intake_address(intake, address), size);
}

static void advance(struct intake *intake, uint64_t time)
{
    if (time > intake->time) {
        intake->time = time;
        intake->polled.line = 0;
    }
}

/* Accesses */

/* The batch has room. Between locks, the few lines are all different, and not worth looking up. */
static inline __attribute__((always_inline)) void add_touch(struct intake *intake,
                                                            struct touch touch)
{
    if (++intake->touches_since > UNFILTERED_TOUCHES)
        touch = seen_sift(&intake->seen, touch, intake->releases);
    struct batch *batch = intake->batch;
    batch->touches.at[batch->touches.count] = touch;
    batch->touches.count += (touch.read | touch.written) != 0;
}

/* Puts whole lines together by page, in place. Returns how many touches are left. */
static size_t pack_pages(struct touch *touches, size_t size)
{
    struct touch *open[OPEN_PAGES] = {0}, *kept = touches;
    for (size_t i = 0; i < size; i++) {
        if (!touch_is_whole(touches[i])) {
            *kept++ = touches[i];
            continue;
        }
        struct touch touch = touch_as_page(touches[i]);
        struct touch **page = &open[touch.line / TOUCH_PAGE_BYTES % OPEN_PAGES];
        if (*page && (*page)->line == touch.line) {
            (*page)->read |= touch.read;
            (*page)->written |= touch.written;
        } else {
            *(*page = kept++) = touch;
        }
    }
    return kept - touches;
}

/* Makes a step of the touches that were added since there were `before`. */
static void end_touches(struct intake *intake, size_t before, uint64_t count, unsigned flags)
{
    size_t added = intake->batch->touches.count - before;
    if (intake->plan->runtime.count)
        flags |= omp_sift(intake, intake->batch->touches.at + before, added, count);
    if (added > UNFILTERED_TOUCHES) {
        added = pack_pages(intake->batch->touches.at + before, added);
        intake->batch->touches.count = before + added;
    }
    if (intake->held.count)
        flags |= ACCESS_LOCKED;
    if (intake->files_held || intake_in_stdio(intake)) {
        flags |= ACCESS_STDIO;
        intake->releases++; /* they must not stand for the same touches without the flag */
        intake->touches_since = 0;
    }
    if (count > intake->epoch_start && !(flags & ACCESS_SYNC))
        count = intake->epoch_start;
    /* The locks inside stdio make no steps, yet they put these after the making of other threads'
     * streams, which forgets their blocks' past. */
    if (added && flags & ACCESS_STDIO)
        intake_step(intake, STEP_TOUCH, count, flags, added);
    else if (added)
        intake_early_step(intake, STEP_TOUCH, count, flags, added);
}

static void touch_range(struct intake *intake, const struct interval_note *note, uint64_t count)
{
    if (count < intake->checks_from)
        return;
    size_t before = intake->batch->touches.count;
    uint64_t address = intake_address(intake, note->address), end = address + note->size;
    VEC_RESERVE(&intake->batch->touches, before + note->size / LINE_BYTES + 2);
    while (address < end) {
        uint64_t line = address & -LINE_BYTES, mask = line_bytes(address - line, end - address);
        struct touch touch = {line, note->kind == NOTE_READ ? mask : 0,
                              note->kind == NOTE_READ ? 0 : mask};
        if (note->kind == NOTE_ATOMIC)
            *VEC_PUSH(&intake->batch->touches) = touch;
        else
            add_touch(intake, touch);
        address = line + LINE_BYTES;
    }
    end_touches(intake, before, count, note->kind == NOTE_ATOMIC ? ACCESS_SYNC : 0);
}

void intake_touch_written(struct intake *intake, uint64_t count, uint64_t address, uint64_t size)
{
    if (size < MAX_WRITTEN)
        touch_range(intake, &(struct interval_note){.kind = NOTE_WRITE, size, .address = address},
                    count);
}

/* Leaves out global offset tables, and the bytes of `spared`. */
static void touch_lines(struct intake *intake, const struct finding *lines, size_t size,
                        uint64_t count, struct link_line spared)
{
    const struct link_line *links = intake->plan->links;
    size_t before = intake->batch->touches.count;
    VEC_RESERVE(&intake->batch->touches, before + size);
    for (size_t i = 0; i < size; i++) {
        uint64_t line = lines[i].head;
        if (i + LOOKAHEAD < size)
            __builtin_prefetch(seen_line(&intake->seen, lines[i + LOOKAHEAD].head), 1);
        const struct link_line *link = &links[line / LINE_BYTES % LINK_LINES];
        uint64_t keep =
            ~(link->line == line ? link->bytes : 0) & ~(spared.line == line ? spared.bytes : 0);
        add_touch(intake, (struct touch){intake_address(intake, line), lines[i].a & keep,
                                         lines[i].b & keep});
    }
    end_touches(intake, before, count, 0);
}

/* What an epoch touches that needs no check: the word that pthread_once synchronises by, or the
 * return address of the opaque call that `boundary` may be. */
static struct link_line spared_bytes(const struct intake *intake, const struct finding *boundary)
{
    uint64_t address = 0, size = 0;
    if (intake_is_inside(intake, HOOK_ONCE)) {
        address = intake_innermost(intake)->args[0];
        size = sizeof(int);
    } else if ((boundary->head & FINDING_KIND_MASK) == FINDING_CALL &&
               hook_is_opaque(finding_hook(boundary))) {
        address = boundary[1].head >> 6;
        size = sizeof address;
    }
    return (struct link_line){address & -LINE_BYTES, line_bytes(address % LINE_BYTES, size)};
}

/* A step for each run of objects that `mask` reaches. */
static void sync_bytes(struct intake *intake, enum step_kind kind, uint64_t count, uint64_t line,
                       uint64_t mask)
{
    const uint64_t word = (1 << OBJECT_BYTES) - 1;
    while (mask) {
        unsigned first = __builtin_ctzll(mask) & -OBJECT_BYTES, end = first;
        for (; end < LINE_BYTES && mask >> end & word; end += OBJECT_BYTES)
            mask &= ~(word << end);
        intake_step(intake, kind, count, intake_address(intake, line) + first,
                    (end - first) / OBJECT_BYTES);
    }
}

/* One instruction. The turns of a loop that polls with it are all alike until the time moves. */
static void sync_move(struct intake *intake, const struct finding *lines, size_t size,
                      uint64_t count)
{
    for (size_t i = 0; i < size; i++) {
        struct touch touch = {intake_address(intake, lines[i].head), lines[i].a, lines[i].b};
        if (!memcmp(&touch, &intake->polled, sizeof touch))
            continue;
        sync_bytes(intake, STEP_ACQUIRE, count, touch.line, touch.read);
        *VEC_PUSH(&intake->batch->touches) = touch;
        end_touches(intake, intake->batch->touches.count - 1, count, ACCESS_SYNC);
        sync_bytes(intake, STEP_RELEASE, count + 1, touch.line, touch.written);
        if (!touch.written)
            intake->polled = touch;
    }
}

/* Notes */

/* An atomic's time is read after it has run, so a plain load may see its result and still log an
 * earlier time. It therefore releases at the time before, and acquires again at its own. */
static void take_atomic(struct intake *intake, const struct interval_note *note, uint64_t count)
{
    struct open_call *call = intake_innermost(intake);
    if (intake_is_opaque(intake) || (count < intake->checks_from && !intake->ending)) {
        advance(intake, note->time);
        if (intake_is_opaque(intake))
            call->contends = true;
        if (call_is_opaque(call) && call->releases)
            call_release(intake, call, count);
        return;
    }
    uint64_t first = intake_object(intake, note->address);
    uint64_t objects =
        (note->address % OBJECT_BYTES + note->size + OBJECT_BYTES - 1) / OBJECT_BYTES;
    bool acquires = !intake->ending && intake->blind_until != count + 1;
    if (acquires)
        intake_step(intake, STEP_ACQUIRE, count, first, objects);
    if (call && call->hook == HOOK_ONCE && call->args[0] == note->address)
        call->releases = true;
    else
        touch_range(intake, note, count);
    intake_step(intake, STEP_RELEASE, count + 1, first, objects);
    advance(intake, note->time);
    if (acquires)
        intake_step(intake, STEP_ACQUIRE, count + 1, first, objects);
}

static void touch_noted(struct intake *intake, const struct interval_note *note,
                        const struct interval_note *end, enum interval_note_kind kind,
                        uint64_t count)
{
    if (call_is_hidden(intake_innermost(intake)))
        return;
    for (; note < end; note += note->kind == NOTE_SYSCALL ? NOTES_PER_SYSCALL : 1)
        if (note->kind == kind)
            touch_range(intake, note, count);
}

static void take_syscall(struct intake *intake, const struct interval_note *note,
                         const struct interval_note *group, const struct interval_note *end,
                         uint64_t count)
{
    struct interval_syscall call;
    memcpy(&call, note + 1, sizeof call);
    /* A futex is compared atomically, and a signal's frame is the kernel's own. */
    bool touches = call.number != SYS_futex && call.number != SYS_rt_sigreturn;
    if (touches)
        touch_noted(intake, group, end, NOTE_READ, count);
    intake_begin_epoch(intake, count + 1);
    advance(intake, call.entry_time);
    kernel_enter(intake, &call, count);
    advance(intake, note->time);
    kernel_leave(intake, &call, count);
    if (touches)
        touch_noted(intake, group, end, NOTE_WRITE, count);
    if (call.number == SYS_rt_sigreturn)
        calls_end_handler(intake);
}

/* Takes the notes of the next instruction that has any, or those up to a signal's entry. */
static void take_notes(struct intake *intake, struct reading *reading)
{
    const struct interval_note *group = reading->note, *end = group, *syscall = NULL;
    uint64_t count = reading->first + group->at;
    uint64_t time = 0;
    bool has_ranges = false, signalled = false;
    while (!signalled && end < reading->notes_end && end->at == group->at) {
        const struct interval_note *note = end++;
        if (note->kind == NOTE_SYSCALL) {
            syscall = reading->notes_end - note >= NOTES_PER_SYSCALL ? note : NULL;
            end = syscall ? note + NOTES_PER_SYSCALL : reading->notes_end;
        } else if (note->kind == NOTE_ATOMIC) {
            advance(intake, time);
            take_atomic(intake, note, count);
            reading->plain_from = count + 1;
        } else if (note->kind == NOTE_TIME || note->kind == NOTE_SIGNAL) {
            time = note->time;
            signalled = note->kind == NOTE_SIGNAL;
        } else {
            has_ranges = true;
        }
    }
    reading->note = end;
    /* The patches of a system call's inputs are logged after it, too late to date its release. */
    if (!syscall)
        advance(intake, time);
    if (signalled) {
        calls_open(intake, (struct open_call){.hook = HOOK_COUNT, .rsp = UINT64_MAX}, count);
        while (reading->note < reading->notes_end && reading->note->at == group->at &&
               reading->note->kind == NOTE_WRITE)
            reading->note++;
    } else if (syscall) {
        take_syscall(intake, syscall, group, end, count);
        reading->plain_from = count + 1;
    } else if (has_ranges) {
        touch_noted(intake, group, end, NOTE_READ, count);
        touch_noted(intake, group, end, NOTE_WRITE, count);
    }
}

static bool has_note_before(const struct reading *reading, uint64_t at)
{
    return reading->note < reading->notes_end && reading->note->at < at;
}

/* Epochs */

/* The instructions from `start` up to `end`, which touched `lines`. */
static void take_epoch(struct intake *intake, struct reading *reading, const struct finding *lines,
                       size_t size, uint32_t start, uint32_t end, bool is_sync_move)
{
    if (end <= start)
        return;
    reading->plain_from = reading->first + start;
    while (has_note_before(reading, start + 1))
        take_notes(intake, reading);

    if (size && !call_is_hidden(intake_innermost(intake)) &&
        reading->plain_from >= intake->checks_from) {
        if (is_sync_move && end == start + 1)
            sync_move(intake, lines, size, reading->plain_from);
        else
            touch_lines(intake, lines, size, reading->plain_from,
                        spared_bytes(intake, lines + size));
    }
    /* pthread_once ends with a plain store, which may be in any epoch. */
    if (intake_is_inside(intake, HOOK_ONCE) && intake_innermost(intake)->releases)
        intake_early_step(intake, STEP_RELEASE, reading->first + end,
                          intake_object(intake, intake_innermost(intake)->args[0]), 1);
    while (has_note_before(reading, end))
        take_notes(intake, reading);
}

/* A handler that is entered at the interval's start comes before a hook there. */
static void take_signals(struct intake *intake, struct reading *reading)
{
    const struct interval_note *note = reading->note;
    for (; note < reading->notes_end && note->at == 0 && note->kind != NOTE_SYSCALL; note++)
        while (note->kind == NOTE_SIGNAL && reading->note <= note)
            take_notes(intake, reading);
}

static void take_interval(struct intake *intake, const struct pipeline_interval *interval)
{
    struct reading reading = {.first = interval->header.first,
                              .note = interval->notes,
                              .notes_end = interval->notes + interval->header.note_count};
    const struct finding *finding = interval->findings, *end = finding + interval->finding_count;
    uint32_t start = 0;
    bool is_sync_move = false;
    take_signals(intake, &reading);
    while (finding < end) {
        const struct finding *lines = finding;
        while (finding + 1 < end && FINDING_TOUCHES(finding))
            finding++;
        uint32_t at = finding->head >> 32;
        take_epoch(intake, &reading, lines, finding - lines, start, at, is_sync_move);
        is_sync_move = false;
        start = at;
        unsigned kind = finding->head & FINDING_KIND_MASK;
        if (kind == FINDING_CALL && finding + 1 < end)
            is_sync_move = calls_take(intake, finding++, end, reading.first + at);
        else if (kind == FINDING_RETURN)
            calls_close(intake, finding->b + 1, reading.first + at, finding->b, &finding->a);
        while (++finding < end && (finding->head & FINDING_KIND_MASK) == FINDING_WORDS)
            continue;
    }
    while (reading.note < reading.notes_end)
        take_notes(intake, &reading);
}

static void enter_space(struct intake *intake, const struct interval *first)
{
    size_t count;
    const struct trace_segment *segments =
        trace_thread_segments(intake->trace, intake->thread->id, &count);
    for (size_t i = 0; i < count; i++)
        if (segments[i].space == first->space)
            intake->leaves_at = segments[i].end;
    intake->plan = &intake->plans[first->space - 1];
    intake->calls.count = intake->held.count = 0;
    intake->ending = false;
    intake->held_time = intake->files_held = 0;
    free(intake->omp.levels.at);
    intake->omp = (struct omp_thread){0};
    intake->checks_from =
        intake->plan->founder == intake->thread->id ? intake->plan->alone_until : 0;
    seen_open(&intake->seen, intake->trace->thread_count);
    intake_step(intake, STEP_START, first->first,
                key_of(KEY_THREAD, intake_address(intake, first->start.fs_base)), 0);
    kernel_take_stack(intake, first);
    for (size_t i = 0; i < intake->plan->midway.count; i++) {
        const struct midway_call *call = &intake->plan->midway.at[i];
        if (call->thread == intake->thread->id)
            calls_open(intake, (struct open_call){.hook = call->hook, .rsp = call->rsp}, 0);
    }
}

/* It may end inside the call that creates a thread. The GNU C library's pthread_t is the thread
 * pointer. */
static void leave_space(struct intake *intake, const struct interval *last)
{
    kernel_make_children(intake, intake->leaves_at);
    intake->held_time = 0;
    /* A watchdog's handler may end the program from inside a call that hangs. */
    calls_end_handler(intake);
    calls_abandon(intake);
    intake_step(intake, STEP_END, intake->leaves_at + 1,
                key_of(KEY_THREAD, intake_address(intake, last->end.fs_base)), 0);
    seen_close(&intake->seen);
    VEC_FREE(&intake->calls);
    VEC_FREE(&intake->held);
    intake->plan = NULL;
}

void intake_parcel(struct intake *intake, const struct pipeline_parcel *parcel, struct batch *batch)
{
    struct trace_segment place = {.thread = parcel->thread, .space = parcel->space};
    intake->batch = batch;
    for (size_t i = 0; i < parcel->count && plans_cover(intake->plans, intake->trace, &place);
         i++) {
        const struct interval *header = &parcel->intervals[i].header;
        advance(intake, header->start_time);
        intake->step_time = intake->held_time ? intake->held_time : intake->time;
        if (!intake->plan)
            enter_space(intake, header);
        intake->omp.pointer = header->end.fs_base;
        if (header->first >= intake->segment_end) {
            intake->segment_start = header->first;
            intake->segment_end =
                trace_segment_at(intake->trace, parcel->thread, header->first)->end;
            intake_begin_epoch(intake, header->first);
        }
        seen_adapt(&intake->seen);
        take_interval(intake, &parcel->intervals[i]);
        intake_take_probes(intake, header->first + header->instructions);
        advance(intake, header->end_time);
        if (header->first + header->instructions >= intake->leaves_at)
            leave_space(intake, header);
    }
    if (intake->held_time && intake->held_time < batch->time)
        batch->time = intake->held_time;
}

void intake_free(struct intake *intake)
{
    free(intake->children.at);
    free(intake->calls.at);
    free(intake->held.at);
    free(intake->omp.levels.at);
    seen_close(&intake->seen);
    *intake = (struct intake){0};
}

/* A lane that sifts (replayer/sift.h), for the CPU and for a CUDA kernel. It is used as
 * replayer/lane_core.h is, with sift_begin, sift_step and sift_end. */
#ifndef REPLAYER_LANE_SIFT_H
#define REPLAYER_LANE_SIFT_H

#include "replayer/lane_core.h"
#include "replayer/sift.h"

struct sift {
    const struct sift_mark *marks;
    uint32_t mark_count;
    int32_t from, to; /* as in struct sift_result, but from the interval's start */
};

UOP_FN void sift_include(struct sift *sift, int32_t from, int32_t to)
{
    sift->from = from < sift->from ? from : sift->from;
    sift->to = to > sift->to ? to : sift->to;
}

UOP_FN bool sift_meets(const struct sift_mark *mark, uint32_t kinds, uint64_t address,
                       uint64_t size)
{
    return mark->kinds & kinds &&
           (address - mark->address < mark->size || mark->address - address < size);
}

UOP_FN bool sift_holds(const struct sift_condition *condition, const uint64_t *gpr)
{
    bool holds = true;
    UOP_LOOP
    for (uint32_t i = 0; i < condition->count; i++) {
        const struct sift_test *test = &condition->tests[i];
        holds = holds && ((UOP_GPR(gpr, test->gpr) - test->low) & test->mask) <= test->span;
    }
    return holds;
}

/* What the kernel and skipped instructions touched. A signal's frame is written between two
 * instructions, and a search meets it on leaving the first. False if the notes are malformed. */
UOP_FN bool sift_notes(struct sift *sift, const struct interval *interval)
{
    const struct interval_note *notes =
        (const struct interval_note *)((const char *)interval + interval->notes_offset);
    uint64_t count = interval->note_count;
    bool valid = interval->notes_offset % 8 == 0 &&
                 interval->notes_offset + count * sizeof *notes <= interval->size;
    UOP_LOOP
    for (uint32_t i = 0; valid && i < count; i++) {
        struct interval_note note = notes[i];
        uint32_t kinds = note.kind == NOTE_READ     ? SIFT_READS
                         : note.kind == NOTE_WRITE  ? SIFT_WRITES
                         : note.kind == NOTE_ATOMIC ? SIFT_READS | SIFT_WRITES
                                                    : 0;
        valid = note.at <= LANE_MAX_INSTRUCTIONS;
        UOP_LOOP
        for (uint32_t k = 0; valid && k < sift->mark_count; k++)
            if (sift_meets(&sift->marks[k], kinds, note.address, note.size))
                sift_include(sift, (int32_t)note.at - 1, (int32_t)note.at + 1);
        if (note.kind == NOTE_SYSCALL)
            i += NOTES_PER_SYSCALL - 1;
    }
    return valid;
}

UOP_FN void sift_begin(struct lane *lane, struct sift *sift, const struct sift_job *job,
                       uint64_t *gpr)
{
    sift->marks = job->marks;
    sift->mark_count = job->mark_count;
    sift->from = LANE_MAX_INSTRUCTIONS;
    sift->to = 0;
    job->lane.interval->size = job->size;
    lane_begin(lane, &job->lane, gpr);
    /* It runs in the default floating-point mode, wherever that is. */
    if (lane->mxcsr)
        lane->status = LANE_NEEDS_CPU;
    if (!sift_notes(sift, lane->interval))
        lane->status = LANE_MALFORMED;
}

/* Looks at the micro-op that is about to run. An instruction's first finds the registers as the
 * shell shows them there; testing them again at its others can only add a false hit. */
UOP_FN void sift_look(const struct lane *lane, struct sift *sift)
{
    const struct lane_cursor *at = &lane->cursor;
    const struct lane_program *program = lane->program;
    const uint64_t *pc = (const uint64_t *)((const char *)program + program->addresses_offset) +
                         (at->uop - lane_uops(program));
    struct uop u = lane_fetch(at->uop);
    uint32_t kinds = (u.form & UOP_LOAD ? SIFT_READS : 0) | (u.form & UOP_STORE ? SIFT_WRITES : 0);
    uint64_t address = lane_read_operands(&u, at->gpr).address;
    int32_t now = (int32_t)lane_retired(lane, at);
    UOP_LOOP
    for (uint32_t i = 0; i < sift->mark_count; i++) {
        const struct sift_mark *mark = &sift->marks[i];
        bool is_code = mark->kinds & SIFT_EXECUTES;
        if (sift_meets(mark, kinds, address, u.width) ||
            (is_code && pc[0] - mark->address < mark->size &&
             sift_holds(&mark->condition, at->gpr)))
            sift_include(sift, now, now + 1);
        /* The branch of a fused pair has no step of its own. */
        if (is_code && u.form & UOP_FUSED && pc[1] - mark->address < mark->size)
            sift_include(sift, now + 1, now + 2);
    }
}

/* As lane_step. */
UOP_FN bool sift_step(struct lane *lane, struct sift *sift)
{
    if (lane->cursor.budget <= 0)
        lane_refill(lane);
    bool running = lane->cursor.budget > 0;
    if (running) {
        sift_look(lane, sift);
        lane_run_uop(lane, &lane->cursor);
    }
    return running;
}

UOP_FN void sift_end(struct lane *lane, const struct sift *sift, struct sift_result *result)
{
    struct lane_result ended;
    lane_end(lane, &ended);
    uint64_t first = lane->interval->first;
    result->from = first || sift->from > 0 ? first + sift->from : 0;
    result->to = sift->to ? first + sift->to : 0;
    result->is_verified = ended.status == LANE_VERIFIED;
}

#endif

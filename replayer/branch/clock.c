/* Time and randomness that come with no system call. A thread's Nth reading of the kernel's clock
 * pages finds them as its Nth did in the recording, and likewise for rdtsc and rdrand. When those
 * run out, the counter goes on by virtual time and random numbers by a fixed sequence.
 *
 * A reading loads a sequence number, reads the counter, loads the rest, and begins again if the
 * kernel has changed the number meanwhile. So at each mark and each result, the pages change to
 * what the recording saw before the next of either. Wherever a branch starts, it then begins again
 * just where the recording did, and nothing here has to recognise that. */
#include "replayer/branch/world.h"

#include <string.h>

enum { MARKS = 1 << EVENT_MARK, RESULTS = 1 << EVENT_RESULT };

static const struct logbook_thread *readings_of(const struct world *w, const struct actor *actor)
{
    static const struct logbook_thread none;
    return actor->id <= w->recorded->trace->thread_count ? &w->recorded->threads[actor->id - 1]
                                                         : &none;
}

/* The index of the first reading, from `from` on, that is of these kinds; or their count. */
static size_t next_of(const struct logbook_thread *thread, size_t from, unsigned kinds)
{
    while (from < thread->readings.count && !(kinds >> thread->readings.at[from].kind & 1))
        from++;
    return from;
}

void clock_learn(struct world *w)
{
    for (size_t t = 0; t < w->recorded->trace->thread_count; t++) {
        const struct logbook_thread *thread = &w->recorded->threads[t];
        for (size_t i = 0; i < thread->readings.count; i++)
            if (thread->readings.at[i].kind == EVENT_MARK)
                map_put(&w->clock_sites, thread->readings.at[i].address, 1);
    }
}

static void see(const struct world *w, struct actor *actor, const struct reading *patch)
{
    struct range clock = w->recorded->clock;
    struct range both = range_common(clock, (struct range){patch->address, patch->size});
    struct range *seen = &actor->clock_seen;
    if (!actor->clock) {
        actor->clock = xcalloc(clock.size, 1);
        *seen = both;
    }
    memcpy(actor->clock + (both.address - clock.address), patch->bytes, both.size);
    uint64_t end = max_u64(seen->address + seen->size, both.address + both.size);
    seen->address = min_u64(seen->address, both.address);
    seen->size = end - seen->address;
}

/* Sees all patches up to the first reading, from `from` on, that is of these kinds. */
static void see_until(struct world *w, struct actor *actor, size_t from, unsigned kinds)
{
    const struct logbook_thread *thread = readings_of(w, actor);
    for (size_t end = next_of(thread, from, kinds); actor->next_unseen < end;) {
        const struct reading *reading = &thread->readings.at[actor->next_unseen++];
        if (reading->kind != EVENT_PATCH)
            continue;
        see(w, actor, reading);
        if (w->clock_shown == actor->id)
            w->clock_shown = 0;
    }
}

/* Goes past the thread's next mark at this address, if one is near. */
static void pass_mark(struct world *w, struct actor *actor, uint64_t address)
{
    enum { MOST_SKIPPED = 64 };
    const struct logbook_thread *thread = readings_of(w, actor);
    actor->next_mark = next_of(thread, actor->next_mark, MARKS);
    size_t end = min_u64(thread->readings.count, actor->next_mark + MOST_SKIPPED);
    for (size_t i = actor->next_mark; i < end; i++) {
        if (thread->readings.at[i].kind == EVENT_MARK &&
            thread->readings.at[i].address == address) {
            actor->next_mark = i + 1;
            actor->next_result = max_u64(actor->next_result, i);
            see_until(w, actor, i + 1, MARKS | RESULTS);
            return;
        }
    }
}

/* Goes past the thread's next result and returns it, if it has this mask; else NULL. The pages go
 * on in any case, since an altered thread may have used up the result of the reading under way. */
static const struct reading *pass_result(struct world *w, struct actor *actor, uint64_t mask)
{
    const struct logbook_thread *thread = readings_of(w, actor);
    const struct reading *all = thread->readings.at;
    size_t due = next_of(thread, actor->next_unseen, MARKS | RESULTS);
    if (due < thread->readings.count && all[due].kind == EVENT_RESULT)
        see_until(w, actor, due + 1, MARKS | RESULTS);
    actor->next_result = next_of(thread, actor->next_result, RESULTS);
    if (actor->next_result == thread->readings.count || all[actor->next_result].address != mask)
        return NULL;
    return &all[actor->next_result++];
}

static bool is_counter(uint64_t mask)
{
    return mask >> GPR_RAX & mask >> GPR_RDX & 1;
}

/* rax comes first, and rdx last. */
static void note_counter(struct world *w, const struct reading *result)
{
    uint32_t low, high;
    if (!is_counter(result->address) || result->size < 16)
        return;
    memcpy(&low, result->bytes, sizeof low);
    memcpy(&high, result->bytes + result->size - 8, sizeof high);
    w->counter = max_u64(w->counter, (uint64_t)high << 32 | low);
    w->counter_read_at = w->now;
}

void clock_catch_up(struct world *w, const struct logbook *parent, const struct cut *cut)
{
    for (uint32_t id = 1; id <= parent->trace->thread_count; id++) {
        const struct logbook_thread *thread = &parent->threads[id - 1];
        for (size_t i = 0; cut->threads[id - 1].state == CUT_LIVING && i < thread->readings.count &&
                           thread->readings.at[i].count < cut->threads[id - 1].count;
             i++) {
            const struct reading *reading = &thread->readings.at[i];
            struct actor *actor = actor_of(w, id);
            if (reading->kind == EVENT_MARK) {
                pass_mark(w, actor, reading->address);
            } else if (reading->kind == EVENT_RESULT) {
                pass_result(w, actor, reading->address);
                note_counter(w, reading);
            }
        }
    }
}

void clock_show(struct world *w, const struct actor *actor)
{
    struct range seen = actor->clock_seen;
    if (!actor->clock || w->clock_shown == actor->id)
        return;
    revived_poke(w->supervisor, seen.address,
                 actor->clock + (seen.address - w->recorded->clock.address), seen.size);
    w->clock_shown = actor->id;
}

/* Shows the pages as the first thread to pass a mark at this address saw them, if any did. */
static void borrow_reading(struct world *w, uint64_t address)
{
    for (uint32_t id = 1; !w->has_clock && id <= w->recorded->trace->thread_count; id++) {
        struct actor other = {.id = id};
        pass_mark(w, &other, address);
        if (other.next_unseen)
            see_until(w, &other, other.next_unseen, MARKS);
        clock_show(w, &other);
        w->clock_shown = 0;
        w->has_clock = other.clock;
        free(other.clock);
    }
}

enum service clock_on_hook(struct world *w, struct actor *actor)
{
    if (!map_get(&w->clock_sites, actor->rt->pc) && !actor->clock)
        return world_stop(w, actor, BRANCH_STARVED,
                          "thread %u reads a clock that the recording never read", actor->id);
    pass_mark(w, actor, actor->rt->pc);
    if (!actor->clock)
        borrow_reading(w, actor->rt->pc);
    w->has_clock = true;
    clock_show(w, actor);
    return SERVED;
}

uint64_t world_random(struct world *w)
{
    return mix(mix(0, ++w->random), w->recorded->trace->run.start_unix_ns);
}

/* A program that maps the machine moves to each processor in turn and asks cpuid for its id, which
 * is in rbx or rdx. A branch does not move. The log lacks the question, so the thread's Nth answer
 * stands only if all else agrees with what this processor has just said. */
static void repeat_identity(const struct world *w, struct actor *actor)
{
    const struct logbook_thread *thread = readings_of(w, actor);
    uint64_t *regs = actor->rt->cpu.host, then[GPR_RBX + 1];
    size_t next = actor->next_identity++;
    if (next >= thread->identities.count || thread->identities.at[next].size != sizeof then)
        return;
    memcpy(then, thread->identities.at[next].bytes, sizeof then);
    if (then[GPR_RAX] == regs[GPR_RAX] && then[GPR_RCX] == regs[GPR_RCX] &&
        (then[GPR_RBX] == regs[GPR_RBX] || then[GPR_RDX] == regs[GPR_RDX]))
        memcpy(regs, then, sizeof then);
}

void clock_on_result(struct world *w, struct actor *actor)
{
    struct x86_context *cpu = &actor->rt->cpu;
    uint64_t mask = actor->rt->steering.detail;
    if (mask == CPUID_RESULT) {
        repeat_identity(w, actor);
        return;
    }
    const struct reading *recorded = pass_result(w, actor, mask);
    clock_show(w, actor);
    uint64_t counter = w->counter ? w->counter : w->recorded->trace->run.end_time;
    counter += w->now - w->counter_read_at;
    for (unsigned n = 0, at = 0; n < GPR_COUNT; n++) {
        uint64_t *reg = x86_context_gpr(cpu, n);
        if (!(mask >> n & 1))
            continue;
        if (recorded && at + sizeof *reg <= recorded->size)
            memcpy(reg, recorded->bytes + at, sizeof *reg);
        else if (is_counter(mask))
            *reg = n == GPR_RAX ? (uint32_t)counter : n == GPR_RDX ? counter >> 32 : 0;
        else
            *reg = mask & RESULT_FLAGS ? (uint32_t)world_random(w) : 0;
        at += sizeof *reg;
    }
    if (recorded)
        note_counter(w, recorded);
}

/* deadlock, where there is no cycle of locks: a lock's holder has ended, or every thread of a
 * process waits, with no time limit, for something that only another could do. */
#include <inttypes.h>

#include "base/text.h"
#include "replayer/checks/lock_name.h"
#include "replayer/checks/nesting.h"

static const struct trace_thread *thread_of(const struct checker *checker, uint32_t id)
{
    return &checker->trace->threads[id - 1];
}

static char *name_of(struct checker *checker, const struct nestings *nestings,
                     const struct nesting *call, struct lock_use use)
{
    return lock_name(checker, (struct position){call->thread, call->count},
                     nestings->addresses.at[use.lock - 1] & ADDRESS_MASK, NULL);
}

static int add_site(struct checker *checker, const struct nestings *nestings, struct fault *fault,
                    const struct nesting *call)
{
    struct fault_site *site = &fault->sites[fault->site_count++];
    *site = (struct fault_site){.thread = call->thread, .count = call->count, .knows_locks = true};
    if (site_find_stack(checker, site))
        return -1;
    for (uint32_t i = 0; i < call->held_count; i++)
        if (!(*VEC_PUSH(&site->locks) = name_of(checker, nestings, call, call->held[i])))
            return -1;
    char *wanted = call->wanted.lock ? name_of(checker, nestings, call, call->wanted) : NULL;
    if (call->wanted.lock && !wanted)
        return -1;
    site->knows_locks = call->manner != HOLD_ENDED;
    site->action = wanted         ? text_format("lock of %s%s", wanted,
                                        call->manner == HOLD_ENDED ? ", never undone" : "")
                   : call->joined ? text_format("join of thread %" PRIu32, call->joined)
                                  : xstrdup("wait");
    if (wanted && !fault->variable && *wanted != '0')
        fault->variable = xstrdup(wanted);
    free(wanted);
    return 0;
}

static int report(struct checker *checker, const struct nestings *nestings,
                  const struct nesting *const *calls, size_t count, const char *summary)
{
    struct fault fault = {.kind = FAULT_DEADLOCK, .count = 1, .summary = xstrdup(summary)};
    int status = 0;
    for (size_t i = 0; i < count && i < FAULT_MAX_SITES && !status; i++)
        status = add_site(checker, nestings, &fault, calls[i]);
    if (!status) {
        fault_set_id(&fault);
        checker_add_fault(checker, &fault);
    }
    fault_free(&fault);
    return status;
}

static bool ended_long_before(const struct checker *checker, uint32_t thread, uint64_t time)
{
    const struct trace_thread *ended = thread_of(checker, thread);
    return ended->end == TRACE_END_EXIT &&
           is_long_wait(&checker->trace->run, ended->end_time, time);
}

static int find_orphans(struct checker *checker, const struct nestings *nestings, bool *explained)
{
    const struct nesting *first = nestings->blocked.at, *end = first + nestings->blocked.count;
    struct map orphans = {0}; /* from a lock to the call that took it for good */
    int status = 0;
    for (const struct nesting *call = first; call < end; call++)
        if (call->manner == HOLD_ENDED)
            map_put(&orphans, call->wanted.lock, (uintptr_t)call);
    for (const struct nesting *call = first; call < end && !status; call++) {
        const struct trace_thread *thread = thread_of(checker, call->thread);
        const struct nesting *pair[] = {call, (void *)map_get(&orphans, call->wanted.lock)};
        if (!call->is_long || !pair[1] || explained[thread->process] ||
            !ended_long_before(checker, pair[1]->thread, thread->end_time))
            continue;
        explained[thread->process] = true;
        status =
            report(checker, nestings, pair, 2, "a thread waits for a lock whose holder has ended");
    }
    map_free(&orphans);
    return status;
}

/* Those that wait for a lock tell the most, then those that hold one. */
static int rank_of(const struct nesting *call)
{
    return call->wanted.lock ? 0 : call->held_count ? 1 : call->joined ? 3 : 2;
}

static int compare_calls(const void *left, const void *right)
{
    const struct nesting *a = *(const struct nesting *const *)left;
    const struct nesting *b = *(const struct nesting *const *)right;
    return rank_of(a) != rank_of(b) ? rank_of(a) - rank_of(b) : (int)a->thread - (int)b->thread;
}

/* The holder may only be slow, or a leader that waits for work. So this is no fault, but in a run
 * that failed or was killed it is the first thing to look at. */
static int note_long_wait(struct checker *checker, const struct nestings *nestings,
                          uint32_t process)
{
    const struct nesting *first = NULL, *end = nestings->blocked.at + nestings->blocked.count;
    for (const struct nesting *call = nestings->blocked.at; call < end; call++)
        if (call->is_long && call->wanted.lock &&
            thread_of(checker, call->thread)->process == process &&
            (!first || call->thread < first->thread))
            first = call;
    if (!first || !checker->trace->processes[process - 1].wait_status)
        return 0;
    char *name = name_of(checker, nestings, first, first->wanted);
    if (!name)
        return -1;
    checker_add_caveat(checker,
                       "whether the wait for %s at %" PRIu32 ":%" PRIu64
                       " would have ended: it was long, but another thread could still go on",
                       name, first->thread, first->count);
    free(name);
    return 0;
}

/* `waits` has, by thread id, the call that each was long in. */
static int find_standstill(struct checker *checker, const struct nestings *nestings,
                           const struct nesting *const *waits, const struct trace_thread *one)
{
    const struct trace *trace = checker->trace;
    VEC(const struct nesting *) calls = {0};
    size_t threads = 0;
    bool all_wait = true;
    for (const struct trace_thread *thread = trace->threads;
         all_wait && thread < trace->threads + trace->thread_count; thread++) {
        if (thread->process != one->process)
            continue;
        threads++;
        all_wait = waits[thread->id] || ended_long_before(checker, thread->id, one->end_time);
        if (waits[thread->id] && waits[thread->id]->manner != HOLD_IDLE)
            *VEC_PUSH(&calls) = waits[thread->id];
    }
    int status = 0;
    if (all_wait && threads > 1 && calls.count) {
        qsort(calls.at, calls.count, sizeof *calls.at, compare_calls);
        status = report(checker, nestings, calls.at, calls.count,
                        "every thread waits, and none is left to wake another");
    } else {
        status = note_long_wait(checker, nestings, one->process);
    }
    free(calls.at);
    return status;
}

int check_hangs(struct checker *checker, const struct nestings *nestings, bool *explained)
{
    const struct nesting **waits = xcalloc(checker->trace->thread_count + 1, sizeof *waits);
    int status = find_orphans(checker, nestings, explained);
    for (size_t i = 0; i < nestings->blocked.count; i++)
        if (nestings->blocked.at[i].is_long)
            waits[nestings->blocked.at[i].thread] = &nestings->blocked.at[i];
    for (uint32_t id = 1; id <= checker->trace->thread_count && !status; id++) {
        const struct trace_thread *thread = thread_of(checker, id);
        if (waits[id] && !explained[thread->process] && thread->end != TRACE_END_DETACHED &&
            thread->end != TRACE_END_UNKNOWN) {
            explained[thread->process] = true;
            status = find_standstill(checker, nestings, waits, thread);
        }
    }
    free(waits);
    return status;
}
